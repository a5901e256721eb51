package doctor

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// bootMounts checks the mounts that should hold the root: that each is there,
// and that the kubelet cannot start without it.
func (n *node) bootMounts() []report.Finding {
	if n.unknown != nil {
		return nil
	}
	var findings []report.Finding
	service := n.detected.Next.Service
	mounts, err := distro.BootMounts(n.Dir, service, n.Resolve)
	if err != nil {
		findings = append(findings, notChecked(fmt.Sprintf("the mounts that the root needs at boot were not all checked: %v", err), ""))
		service = "" // what it waits for may be in that file
	}
	// A link or bind needs the disk that it is on, and the one that it leads to.
	var needed []string
	for _, dir := range []string{path.Dir(n.root()), n.root(), n.root() + "/pods", n.root() + "/plugins"} {
		if real, err := n.Resolve(dir); err == nil {
			needed = append(needed, real, n.Names(real)[0])
		}
	}
	for _, m := range mounts {
		if m.Point == "/" || !slices.ContainsFunc(needed, func(dir string) bool { return host.Within(dir, m.Point) }) {
			continue
		}
		switch _, mounted := n.At(m.Point); {
		case !mounted:
			findings = append(findings, n.missingMount(m))
		case !m.Awaited && service != "" && m.Point != "/var": // without /var, little else starts either
			findings = append(findings, report.Finding{
				Rule: report.RuleBootOrder, Severity: report.Warning,
				Message: fmt.Sprintf("the kubelet's files need the mount at %s (%s), and %s does not wait for it", m.Point, m.File, service),
				Effect:  "if that mount is late or fails at a boot, the kubelet starts on the empty directory beneath it",
				Remedy: fmt.Sprintf("printf '[Unit]\\nRequiresMountsFor=%%s\\n' %s | install -Dm644 /dev/stdin %s && systemctl daemon-reload",
					report.ShellWord(host.UnitQuote(m.Point)), report.ShellWord(path.Join(host.UnitDir, service+".d", "needs-"+host.MountUnitName(m.Point)+".conf"))),
			})
		}
	}
	return findings
}

func (n *node) missingMount(m distro.BootMount) report.Finding {
	mount := "systemctl start " + report.ShellWord(host.MountUnitName(m.Point))
	if path.Ext(m.File) != ".mount" {
		mount = "mount " + report.ShellWord(m.Point)
	}
	f := report.Finding{
		Rule: report.RuleMissingMount, Severity: report.Error,
		Message: fmt.Sprintf("%s asks for a mount at %s, which the kubelet's files need, and nothing is mounted there", m.File, m.Point),
		Effect:  "the kubelet's real files are out of sight, and were not searched for stranded data",
		Remedy:  "before the kubelet starts: " + mount,
	}
	if n.detected.Running {
		f.Effect = "the kubelet runs on the directory beneath, without the state and settings that are on that disk"
		f.Remedy = "1. do not mount it yet: that would hide the running pods' files\n" +
			"2. drain the node and stop the kubelet\n" +
			"3. " + mount + "\n" +
			"4. start the kubelet, and run 'reroot doctor' again"
	}
	return f
}

// lostSockets finds a kubelet whose sockets are no longer where it made them,
// because a mount has covered its directory or someone has emptied it.
func (n *node) lostSockets() []report.Finding {
	if !slices.Contains(n.claimed, n.root()) {
		return nil
	}
	f := report.Finding{Rule: report.RuleSwappedRoot}
	name, devices := n.detected.Layout.PodResourcesSocket(), n.detected.Layout.DevicePluginSocket()
	// A kubelet in a mount namespace of its own may have that directory under another root.
	elsewhere := func(root string) bool { return n.Listening(root + "/device-plugins/kubelet.sock") }
	switch {
	case !n.Listening(name):
		f.Severity = report.Error
		f.Effect = "the kubelet and its pods no longer see the same files; stranded data from before the change was not searched for"
		f.Remedy = "1. copy out of the running pods what must be kept from their emptyDir volumes\n" +
			"2. drain and reboot the node; a restart of the kubelet alone leaves its old mounts behind"
	// It listens for device plugins only once the container runtime is up.
	case strings.Contains(n.unixSockets, " "+devices+"\n") && !n.Listening(devices) && !slices.ContainsFunc(n.names, elsewhere):
		name, f.Severity, f.Effect = devices, report.Warning, "device plugins cannot register"
		f.Remedy = "rescue any stranded data; then restart the kubelet, and the device plugins' pods"
	default:
		return nil
	}
	real, err := n.Resolve(name)
	if err != nil {
		return nil // the dead mount has a finding of its own
	}
	cause := "it was deleted, or its disk was unmounted"
	if point := n.Holding(real).Point; point != "/" {
		cause = "the mount at " + point + " came later and hides it, or it was deleted"
	}
	f.Message = fmt.Sprintf("the running kubelet's socket %s is gone: %s", name, cause)
	return []report.Finding{f}
}
