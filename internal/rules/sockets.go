package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/socket"
)

// registrationSuffix follows a driver's name in that of its registration socket.
const registrationSuffix = "-reg.sock"

// shortestName stands for a driver's name that is not known.
const shortestName = "a.io"

const effectUndialled = "the kubelet cannot dial it, and the plugin never registers"

// tooLong returns the fault of a socket's path, if it has one. The advice names the
// root and also.
func tooLong(name string, at object.Path, effect, also string) []Finding {
	if len(name) <= socket.MaxPath || strings.Contains(name, "$") {
		return nil
	}
	return []Finding{findingf(report.Error, report.RuleSocketLength, at,
		"the socket path %s is %d bytes long, and %d fit", name, len(name), socket.MaxPath).causes(effect).
		byHand("shorten the kubelet's root%s by %s", also, report.Count(len(name)-socket.MaxPath, "byte"))}
}

// checkSocketLengths checks the sockets that the kubelet dials, by their host paths,
// and those that containers name, by theirs.
func (p *plan) checkSocketLengths() {
	check := func(name string, at object.Path, effect, remedy string) {
		for _, f := range tooLong(name, at, effect, remedy) {
			p.broken(f)
		}
	}
	for _, c := range p.registrars() {
		check(c.endpoint.advertised, c.endpoint.at(), effectUndialled, " or the socket's directory")
		dir, at := p.registry(c)
		if room := socket.MaxPath - len(dir+"/"+registrationSuffix); len(c.endpoint.socketDir()) <= room && !p.Facts.hasDriverLongerThan(room) {
			continue // whichever name is the driver's, it fits
		}
		if driver := p.driverName(c); driver != "" {
			check(path.Join(dir, driver+registrationSuffix), at, effectUndialled, " or the driver's name")
		}
	}
	for _, m := range p.mounts {
		if m.place.in(entryRegistry) && p.registrars() == nil {
			check(path.Join(m.after.host, shortestName+registrationSuffix), m.hostAt(), "whatever its name, "+effectUndialled, "")
		} else if m.place.in(entryPodResources) {
			check(p.Layout.PodResourcesSocket(), m.hostAt(), "the kubelet cannot listen there, and exits", "")
		}
		if p.advertises(m) {
			for _, f := range p.draSockets(m) {
				if f.Severity == report.Error {
					p.broken(f)
				}
			}
		}
	}
	for _, c := range p.containers {
		for _, a := range c.args {
			for _, r := range a.refs {
				if a.at != nil && (strings.HasSuffix(r.path, "sock") || strings.HasSuffix(r.path, "socket") || strings.HasPrefix(a.value, "unix:")) {
					check(r.path, a.source().at, "listening or connecting fails with \"invalid argument\"", " or the path")
				}
			}
		}
	}
}

// registry returns the host directory in which a registrar makes its socket,
// which may be below the kubelet's registry, and where that is written.
func (p *pod) registry(c *container) (string, object.Path) {
	if i := slices.IndexFunc(c.mounts, func(m *mount) bool { return m.place.in(entryRegistry) }); i >= 0 {
		return c.mounts[i].after.host, c.mounts[i].hostAt()
	}
	return p.Layout.PluginRegistry(), c.endpoint.at()
}

// socketDir returns the name of the directory of the advertised socket, which
// is by custom the driver's.
func (e *endpoint) socketDir() string {
	if e.advertised == "" {
		return ""
	}
	return path.Base(path.Dir(e.advertised))
}

// driverName returns the name of the driver that a container registers: that of
// its CSIDriver object if the input has one, and else its socket's directory.
// Cloud Director's name is one byte too long on MicroK8s.
func (p *pod) driverName(c *container) string {
	dir, facts := c.endpoint.socketDir(), p.Facts.consult()
	if slices.Contains(facts.drivers, dir) {
		return dir
	}
	// A driver whose name is another pod's directory is that pod's.
	unclaimed := slices.DeleteFunc(slices.Clone(facts.drivers), func(name string) bool { return facts.socketDirs[name] })
	best, bestScore := dir, 0
	for _, name := range unclaimed {
		score := sharedWords(name, dir)
		if p.says(name) {
			score += 100
		}
		if len(unclaimed) == 1 || score > bestScore {
			best, bestScore = name, score
		}
	}
	return best
}

// says reports whether some arg of the pod ends in this value.
func (p *pod) says(value string) bool {
	return slices.ContainsFunc(p.containers, func(c *container) bool {
		return slices.ContainsFunc(c.args, func(a *arg) bool { return a.value == value || strings.HasSuffix(a.value, "="+value) })
	})
}

// sharedWords counts the telling words of a driver's name that dir holds too.
func sharedWords(name, dir string) int {
	n := 0
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '.' || r == '-' }) {
		if len(word) > 2 && !slices.Contains([]string{"csi", "com", "org", "k8s", "driver", "plugin"}, word) && strings.Contains(dir, word) {
			n++
		}
	}
	return n
}
