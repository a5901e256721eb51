package rules

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// An endpoint is what a CSI registrar tells the kubelet, and what it knows.
type endpoint struct {
	flag flagValue
	// advertised is the clean host path that the kubelet is told to dial, or ""
	// if the manifest does not show it.
	advertised string
	// address is the driver's socket in the registrar's container.
	address string
	// elsewhere is the driver's socket on the host, if it is known not to be
	// the advertised one.
	elsewhere string
}

// registrationFlag gives node-driver-registrar the path to advertise.
const registrationFlag = "kubelet-registration-path"

// Where node-driver-registrar looks for the driver and the registry by default.
const (
	defaultCSIAddress      = "/run/csi/socket"
	defaultRegistrationDir = "/registration"
)

func (c *container) readEndpoint() *endpoint {
	flag := c.flag(registrationFlag)
	if flag.arg == nil {
		return nil
	}
	e := &endpoint{flag: flag, advertised: c.socketPath(flag), address: defaultCSIAddress}
	if address := c.flag("csi-address"); address.arg != nil {
		e.address = c.socketPath(address)
	}
	return e
}

// socketPath returns the clean path in a flag's value, which a script may take
// from a variable, or "" if its start is unknown.
func (c *container) socketPath(f flagValue) string {
	s := f.String()
	if !strings.Contains(s, "$(") {
		s = os.Expand(s, func(ref string) string { return c.shellValue(ref, f.arg.value[:f.start]) })
	}
	if s = strings.TrimPrefix(s, "unix:"); !path.IsAbs(s) {
		return ""
	}
	return path.Clean(s)
}

// shellValue returns what a shell would make of ${ref} after running script, if
// the manifest shows that, and else the reference itself. Safety: a path that is
// not known is not checked.
func (c *container) shellValue(ref, script string) string {
	name, fallback, hasFallback := strings.Cut(ref, ":-")
	for _, word := range slices.Backward(strings.FieldsFunc(script, func(r rune) bool { return strings.ContainsRune(" \t\n;&", r) })) {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return strings.Trim(value, `"'`)
		}
	}
	if value, ok := c.env.lookup(name); ok {
		return value
	} else if hasFallback && !c.hasEnv(name) {
		return fallback
	}
	return "${" + ref + "}"
}

// at is where the advertised path is written.
func (e *endpoint) at() object.Path { return e.flag.arg.source().at }

// listening returns the host path of the driver's socket, if the manifest shows it.
func (c *container) listening() string { return c.hostPath(c.endpoint.address) }

// registrars returns the containers that register a CSI driver.
func (p *pod) registrars() []*container {
	var all []*container
	for _, c := range p.containers {
		if c.endpoint != nil {
			all = append(all, c)
		}
	}
	return all
}

// misdirected returns where the driver's socket is on the host, if that is
// known and is not the path that the registrar advertises.
func (p *pod) misdirected(c *container) string {
	advertised, listening := c.endpoint.advertised, c.listening()
	pl := p.bases.locate(advertised)
	if advertised == "" || !pl.ok && !p.bases.locate(listening).ok {
		return ""
	}
	if listening != "" && listening != advertised && pl == p.bases.locate(listening) {
		return listening
	}
	// The driver may reach the same socket through a mount of its own.
	for _, other := range p.containers {
		for _, m := range other.refs {
			if host := other.hostPath(m.path); pl.ok && m.entry == pl.entry && host != "" && host != advertised {
				return host
			}
		}
	}
	fixed, _, open := strings.Cut(advertised, "$")
	if listening != "" && !open && !strings.Contains(listening, "$") {
		if listening == advertised || p.opens(advertised) {
			return ""
		}
		return listening
	}
	// Little is known, so it is enough that some mount can hold the socket.
	switch {
	case slices.ContainsFunc(p.mounts, func(m *mount) bool {
		return m.place.ok && (within(advertised, m.host) || open && strings.HasPrefix(m.host, fixed))
	}):
		return ""
	case listening == "" && pl.ok && advertised != p.Layout.Path(pl.entry):
		return p.Layout.Path(pl.entry)
	}
	return listening
}

// opens reports whether some container names a path that is this socket on the
// host, as a driver with a second socket does. Safety: the webhook would refuse it.
func (p *pod) opens(socket string) bool {
	return slices.ContainsFunc(p.mounts, func(m *mount) bool {
		rest, ok := below(socket, m.host)
		return ok && m.host != "" && m.container.endpoint == nil &&
			slices.ContainsFunc(m.container.args, func(a *arg) bool { return strings.HasSuffix(a.value, path.Join(m.path, rest)) })
	})
}

// holdsEndpoint reports whether m is where an advertised socket is rightly
// found, which need not be under the root. The kubelet dials it anywhere, as it does DRANET's.
func (p *pod) holdsEndpoint(m *mount) bool {
	if !p.csi {
		return m.place.in(entryPlugins) && slices.ContainsFunc(m.volume.mounts, func(other *mount) bool {
			return p.advertises(other) && other.path == other.host && other.host == m.host
		})
	}
	if m.place.covers(entryStaging) || m.place.in(entryRegistry) || !m.place.ok || m.volume.mustExist || p.Layout.keeps(m.place.entry) && m.host != onDefaultNode(m.place.entry) {
		return false
	}
	return slices.ContainsFunc(p.registrars(), func(c *container) bool {
		e := c.endpoint
		return e.elsewhere == "" && (within(e.advertised, m.host) || e.advertised != "" && within(m.host, path.Dir(e.advertised)))
	})
}

// namesEndpoint reports whether a reference is of a directory that rightly holds
// an advertised socket.
func (p *pod) namesEndpoint(n pathRef) bool {
	return slices.ContainsFunc(p.mounts, func(m *mount) bool { return m.place.ok && within(n.path, m.host) && p.holdsEndpoint(m) })
}

// checkEndpoints checks that what a plugin advertises is the socket that it listens on.
func (p *plan) checkEndpoints() {
	const effect = "the kubelet dials an empty place, and the plugin never registers"
	for _, c := range p.registrars() {
		if socket := c.endpoint.elsewhere; socket != "" {
			f := findingf(report.Error, report.RuleEndpoint, c.endpoint.at(),
				"container %q advertises %s, but on the host the driver's socket is %s", c.name, c.endpoint.advertised, socket).causes(effect)
			f.Remedy = "edit the path or the socket's volume by hand, so that both name the same socket"
			p.broken(f)
		}
		dir := cmp.Or(c.socketPath(c.flag("plugin-registration-path")), defaultRegistrationDir)
		if m := c.covering(dir); m != nil && m.volume.name != "" && !c.mountsEntry(entryRegistry) && !p.bases.locate(m.resolve(dir)).in(entryRegistry) {
			p.broken(findingf(report.Error, report.RuleRegistry, m.at, "container %q registers in %s, which is not the kubelet's registry", c.name, dir).
				causes("the plugin never registers").byHand("make volume %q the hostPath %s", m.volume.name, p.Layout.PluginRegistry()))
		}
	}
	for _, m := range p.mounts {
		switch {
		case p.advertises(m) && m.path != m.host:
			at := m.pathAt()
			if m.path == m.after.path {
				at = m.hostAt()
			}
			p.broken(findingf(report.Error, report.RuleEndpoint, at,
				"container %q advertises a socket in %s, but on the host that directory is %s", m.container.name, m.path, m.host).causes(effect))
		case p.advertises(m) && m.volume.mustExist && m.host != p.Layout.Path(m.place.entry):
			p.broken(findingf(report.Error, report.RuleEndpoint, m.volume.at.Key("hostPath", "type"),
				"volume %q must exist at %s, which this kubelet does not make", m.volume.name, m.host).causes("the pod does not start"))
		case p.fallsBack(m) && m.path != p.Layout.Path(m.place.entry):
			p.broken(findingf(report.Error, report.RuleEndpoint, m.pathAt(),
				"container %q finds a registry at %s and advertises a socket there, but the host's is %s", m.container.name, m.path, p.Layout.PluginRegistry()).causes(effect))
		}
	}
}
