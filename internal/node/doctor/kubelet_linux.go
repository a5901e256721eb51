package doctor

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// The checks in this file are about whether the kubelet runs, and could start.

func (n *node) unfinishedMove() []report.Finding {
	findings, _ := move.Unfinished(n.View)
	return findings
}

// A service that systemd has restarted counts as up once it has lasted for settling.
// One that it has not may take until starting to bring up its kubelet.
const settling, starting = 10 * time.Second, 2 * time.Minute

const watchStep = time.Second / 4

// findService learns how the kubelet's service stands. A kubelet in a crash loop
// may be up just now, so one that systemd has only just restarted is watched.
func (n *node) findService(ctx context.Context) error {
	if n.detected.Next.Service == "" {
		return nil
	}
	if n.install, _ = distro.Read(n.Dir); n.install == nil { // detection has just read the same
		return nil
	}
	// From a container systemd cannot be asked, and the files must do.
	n.service, _ = n.ServiceState(ctx, n.install.Service)
	first := n.service
	if !n.detected.Running || first.Restarts == 0 {
		return nil
	}
	for up := first.Up; up < settling && !n.crashed && !n.service.Stopped; up += watchStep {
		if err := pause(ctx, watchStep); err != nil {
			return err
		}
		n.service, _ = n.ServiceState(ctx, n.install.Service)
		n.crashed = n.service.Failing || n.service.Restarts > first.Restarts
	}
	return nil
}

// watchSupervised watches a young kubelet that some other program than systemd runs.
// k0s starts its own again and again, while its service stays up.
func (n *node) watchSupervised(ctx context.Context) error {
	pid := n.detected.PID
	if pid == 0 || n.Parent(pid) <= 1 {
		return nil
	}
	for {
		age, alive := n.Age(pid)
		if n.ended = !alive; n.ended || age >= settling {
			n.crashed = n.crashed || n.ended
			return nil
		}
		if err := pause(ctx, watchStep); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// kubeletDown reports a kubelet that does not run, or could not start again.
func (n *node) kubeletDown() []report.Finding {
	findings := n.whyDown()
	if findings == nil {
		return nil
	}
	// These say why themselves, and their remedies are the safe ones.
	if _, held := move.Unfinished(n.View); held || report.Broken(slices.Concat(n.movedRoot(), n.bootMounts())) {
		return nil
	}
	return findings
}

func (n *node) whyDown() []report.Finding {
	f := report.Finding{Rule: report.RuleKubeletDown, Severity: report.Warning}
	up := n.detected.Running && !n.crashed
	if !up {
		f.Effect = "the node is not Ready: no pod starts or stops, and no volume is mounted or unmounted"
	}
	// Files that are missing because their directory is are the same fault.
	obstacles := n.blockedDirs()
	if obstacles == nil && n.install != nil {
		if !up && n.install.Unjoined() && len(n.pods) == 0 {
			f.Message = fmt.Sprintf("the kubelet is not running, and has no %s: the node has not joined a cluster, or has been reset", n.install.Kubeconfig)
			f.Remedy = "join it to a cluster, if it is to be a node"
			return []report.Finding{f}
		}
		obstacles = n.missingFiles()
	}
	var causes, steps []string
	for _, o := range obstacles {
		causes, steps = append(causes, o.cause), append(steps, o.remedy)
	}
	if up && causes == nil {
		return nil
	}
	if f.Severity, f.Message = n.howDown(); up {
		f.Severity, f.Message = report.Warning, "the kubelet runs, but could not start again"
		f.Effect = "after a restart or reboot the node is not Ready"
	} else if causes != nil {
		f.Severity = report.Error
	}
	if causes != nil {
		f.Message += ": " + strings.Join(causes, "; ")
	}
	switch {
	case up:
	case n.install == nil:
		steps = append(steps, "start it, and run 'reroot doctor' again")
	default:
		service := report.ShellWord(n.install.Service)
		if causes == nil && !n.service.Stopped {
			steps = append(steps, "no fault was found in its directories or files; read its log: systemctl status --no-pager --full "+service)
		}
		if slices.ContainsFunc(n.stranded, func(data host.Stranded) bool { return !data.Doubtful }) {
			steps = append(steps, "rescue the stranded data, which a kubelet that starts may bury")
		}
		if n.service.Stopped {
			steps = append(steps, "start it: systemctl restart "+service)
		} else if causes != nil || !n.service.Active { // systemd refuses a service that has failed too often
			steps = append(steps, fmt.Sprintf("start it: systemctl reset-failed %s; systemctl restart %[1]s", service))
		}
	}
	f.Remedy = numbered(steps...)
	return []report.Finding{f}
}

// howDown says what is known of a kubelet that does not run.
func (n *node) howDown() (report.Severity, string) {
	const down = "the kubelet is not running"
	if n.ended {
		return report.Error, fmt.Sprintf("the kubelet has ended within %v of its start, as in a crash loop", settling)
	}
	if n.install == nil {
		return report.Warning, down + ", and no service is known that should start it"
	}
	switch s, name := n.service, n.install.Service; {
	case s.Restarts > 0 && (s.Failing || s.Active):
		return report.Error, fmt.Sprintf("the kubelet keeps failing, and systemd has restarted %s %s", name, report.Count(s.Restarts, "time"))
	case s.Failing:
		return report.Error, fmt.Sprintf("%s, and %s has failed", down, name)
	case s.Active && s.Up < starting:
		return report.Warning, fmt.Sprintf("%s yet, and %s was started %v ago", down, name, s.Up.Round(time.Second))
	case s.Active:
		return report.Error, fmt.Sprintf("%s, though %s is", down, name)
	case n.install.Wanted():
		return report.Error, fmt.Sprintf("%s, though %s is enabled", down, name)
	default:
		return report.Warning, fmt.Sprintf("%s, and %s is disabled", down, name)
	}
}

// An obstacle is something on the node that no kubelet can start with.
type obstacle struct{ cause, remedy string }

func (n *node) blockedDirs() []obstacle {
	layout := n.detected.Layout
	if n.install != nil {
		layout = n.install.Layout()
	}
	var found []obstacle
	for _, dir := range []string{layout.PodsDir(), layout.Path("plugins"), layout.PluginRegistry(), layout.Path("pod-resources"), layout.DevicePluginDir, layout.CertDir} {
		if o, blocked := n.blocked(dir); blocked && !slices.Contains(found, o) {
			found = append(found, o)
		}
	}
	return found
}

// missingFiles returns none unless the kubelet needs one of them.
func (n *node) missingFiles() (found []obstacle) {
	files, needed := n.install.StartFiles(), false
	for _, file := range files {
		if n.exists(file.Path) {
			continue
		}
		o := obstacle{fmt.Sprintf("%s, %s, is missing", file.Path, file.What), "put " + file.Path + " back from a backup, or join the node afresh"}
		if from, to := n.strayed(file.Path); from != "" {
			o.cause += ", and went to " + from
			o.remedy = fmt.Sprintf("copy it back: mkdir -p %s && cp -a %s %[1]s/", report.ShellWord(path.Dir(to)), report.ShellWord(from))
		} else if file.Optional {
			continue
		}
		found, needed = append(found, o), needed || !file.Optional
	}
	if !needed {
		return nil
	}
	return found
}

// blocked finds what keeps the kubelet from making or using a directory.
func (n *node) blocked(dir string) (obstacle, bool) {
	if !path.IsAbs(dir) || dir == "/" {
		return obstacle{}, false
	}
	if o, blocked := n.blocked(path.Dir(dir)); blocked {
		return o, true
	}
	const gone = "if its files are gone for good, start afresh: "
	place, err := n.Describe(dir)
	if err != nil {
		return obstacle{err.Error(), "make " + dir + " a directory that can be reached"}, true
	}
	m, mounted := n.At(place.Real)
	switch source, deleted := strings.CutSuffix(m.Root, "//deleted"); {
	case mounted && deleted:
		if names := n.NamesOf(host.Location{Device: m.Device, Path: source}); len(names) > 0 {
			source = names[0]
		}
		return obstacle{
			fmt.Sprintf("%s is a bind of %s, which has been deleted", place.Real, source),
			fmt.Sprintf("restore %s if you can, and bind it again: mkdir -p %s && umount %s && mount --bind %[2]s %[3]s", source, report.ShellWord(source), report.ShellWord(place.Real)),
		}, true
	case place.Kind == host.Link && !n.exists(dir):
		return obstacle{
			fmt.Sprintf("%s is a link to %s, which does not exist", dir, place.Real),
			"mount or restore " + place.Real + "; " + gone + "mkdir -p " + report.ShellWord(place.Real),
		}, true
	case place.Kind == host.File:
		return obstacle{dir + " is a file", "put a directory in its place"}, true
	}
	return obstacle{}, false
}

// exists follows links. What cannot be looked at is not known to be missing.
func (n *node) exists(p string) bool {
	place, err := n.Describe(p)
	if err == nil && place.Kind == host.Link {
		place, err = n.Describe(place.Real)
	}
	return err != nil || place.Kind != host.Absent
}

// strayed looks for a missing file of one root's in the others, where moving a root
// takes it. It returns the entry that holds it there, and where that entry belongs.
func (n *node) strayed(file string) (from, to string) {
	for _, old := range n.names {
		rest, inside := strings.CutPrefix(file, old+"/")
		entry, _, _ := strings.Cut(rest, "/")
		for _, root := range n.names {
			// The current certificate is a link by the old name, and so dangles there.
			if place, err := n.Describe(path.Join(root, rest)); inside && err == nil && place.Kind != host.Absent && !n.Same(root, old) {
				return path.Join(root, entry), path.Join(old, entry)
			}
		}
	}
	return "", ""
}

// numbered makes a remedy of steps.
func numbered(steps ...string) string {
	if steps = slices.Compact(steps); len(steps) > 1 {
		for i := range steps {
			steps[i] = fmt.Sprintf("%d. %s", i+1, steps[i])
		}
	}
	return strings.Join(steps, "\n")
}
