package doctor

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/socket"
	"github.com/reroot-project/reroot/kubelet"
)

func tooLong(name, subject string) []report.Finding {
	if len(name) <= socket.MaxPath {
		return nil
	}
	return []report.Finding{{
		Rule: report.RuleSocketLength, Severity: report.Error, Subject: subject,
		Message: fmt.Sprintf("the socket path %s has %d bytes, and at most %d fit", name, len(name), socket.MaxPath),
		Effect:  `the kubelet cannot use it, and logs "invalid argument"`,
		Remedy:  "give the socket a shorter name, or the kubelet a shorter root: reroot move --root " + kubelet.DefaultRoot,
	}}
}

// A plugin is a listening socket below dir, which is the one that the kubelet
// watches, or the same entry of another root.
type plugin struct{ socket, dir, watched string }

func (n *node) findPlugins(ctx context.Context) error {
	for _, entry := range []string{"plugins_registry", "device-plugins"} {
		watched := n.detected.Layout.Path(entry)
		dirs := []string{watched}
		for _, root := range n.names {
			dirs = append(dirs, path.Join(root, entry))
		}
		for _, dir := range distinct(dirs, n.Same) {
			sockets, err := n.Sockets(ctx, dir)
			if err != nil && dir == watched {
				return err
			}
			// Elsewhere, an error has been reported by the search of that root.
			for _, socket := range sockets {
				if path.Base(socket) != "kubelet.sock" {
					n.plugins = append(n.plugins, plugin{socket, dir, watched})
				}
			}
		}
	}
	return nil
}

// misplacedSockets checks where the kubelet and the plugins listen.
func (n *node) misplacedSockets() []report.Finding {
	findings := tooLong(n.detected.Layout.PodResourcesSocket(), "")
	for _, p := range n.plugins {
		if p.dir == p.watched {
			findings = append(findings, tooLong(p.socket, "")...)
		} else if !n.Listening(p.watched + strings.TrimPrefix(p.socket, p.dir)) {
			findings = append(findings, n.unwatched(p.socket, p.dir, p.watched))
		}
	}
	return findings
}

func (n *node) unwatched(socket, dir, watched string) report.Finding {
	f := report.Finding{
		Rule: report.RuleUnwatchedSocket, Severity: report.Error,
		Message: fmt.Sprintf("a plugin listens on %s, but the kubelet watches %s", socket, watched),
		Effect:  "the plugin looks healthy and never registers",
		Remedy:  fixDriver + "\ndo not link the two directories: a CSI driver then registers and can strand data",
	}
	if path.Base(dir) == "device-plugins" {
		f.Remedy = "give the plugin the hostPath " + watched + ", with 'reroot fix' or 'reroot install'"
		if dir == kubelet.DefaultRoot+"/device-plugins" {
			f.Remedy += "; or run 'reroot link'"
		}
	}
	// Several pods may mount the directory, and then it is not known whose socket this is.
	if real, err := n.Resolve(dir); err == nil {
		users := slices.DeleteFunc(slices.Clone(n.pods), func(p *pod) bool { return !slices.Contains(p.socketDirs, n.Locate(real)) })
		if len(users) == 1 {
			f.Subject = users[0].title()
		}
	}
	return f
}

// driverViews checks that each driver which mounts the pods directory in place
// has it where the kubelet will say it is, and that its mounts reach the node.
func (n *node) driverViews() []report.Finding {
	podsDir := n.detected.Layout.PodsDir()
	real, err := n.Resolve(podsDir)
	if err != nil {
		return nil // the search for stranded data has failed on it
	}
	var findings []report.Finding
	for _, p := range n.pods {
		sees := func(c host.Container) bool { return c.Mounts.Locate(podsDir) == n.Locate(real) }
		linked := func(c host.Container) bool { _, has := n.linkOf("pods", c); return has && p.csi } // linkedEntries judges it
		if !p.isDriver() || slices.ContainsFunc(p.containers, linked) || slices.ContainsFunc(p.containers, func(c host.Container) bool { return sees(c) && c.Mounts.Holding(podsDir).Shared }) {
			continue
		}
		for _, c := range p.containers {
			f := report.Finding{
				Rule: report.RuleSamePath, Severity: report.Error, Subject: p.title(),
				Effect: "its volumes fail to mount, or seem to mount while their data lands on the node's disk",
				Remedy: "rescue any stranded data first; then " + fixDriver,
			}
			i := slices.IndexFunc(n.names, func(root string) bool { return host.Within(c.Mounts.Holding(root+"/pods").Point, root) })
			switch _, hasLink := n.linkOf("pods", c); {
			case sees(c) && p.csi:
				f.Message = fmt.Sprintf("the driver's mount of %s is not Bidirectional", podsDir)
			case sees(c) || i < 0 || hasLink:
				continue
			case n.names[i] == n.root():
				f.Message = fmt.Sprintf("the driver's %s is not the kubelet's, but another directory", podsDir)
			default:
				f.Message = fmt.Sprintf("the driver has its pods directory at %s/pods, but the kubelet sends it paths under %s", n.names[i], podsDir)
				if !p.csi || n.told(c) {
					f.Severity, f.Effect = report.Warning, "unless it translates those paths or is no CSI driver, "+f.Effect
				}
			}
			findings = append(findings, f)
			break
		}
	}
	return findings
}

// aliases warns of a second name for the registry under the default root. A
// stock driver registers through it, and is then sent paths it does not have.
func (n *node) aliases() []report.Finding {
	const stock = kubelet.DefaultRoot + "/plugins_registry"
	registry := n.detected.Layout.PluginRegistry()
	if n.root() == kubelet.DefaultRoot || !n.Same(stock, registry) {
		return nil
	}
	alias, target := stock, registry
	if n.Same(kubelet.DefaultRoot, n.root()) {
		alias, target = kubelet.DefaultRoot, n.root()
	}
	return []report.Finding{{
		Rule: report.RuleUnsafeAlias, Severity: report.Warning,
		Message: fmt.Sprintf("%s and %s are one directory, and the kubelet uses the second name", alias, target),
		Effect:  "a CSI driver made for the first name registers and looks healthy; its mounts then fail, or strand data on the node's disk",
		Remedy: "fix every CSI driver, with 'reroot fix' or 'reroot install'\n" +
			fmt.Sprintf("or have the kubelet use the first name: reroot move --root %s --data %s", kubelet.DefaultRoot, report.ShellWord(n.root())),
	}}
}

// servedAtDefault returns the stock paths that work here only through a link or bind.
func (n *node) servedAtDefault() []string {
	var served []string
	for _, entry := range []string{"", "pod-resources", "device-plugins"} {
		if stock, own := path.Join(kubelet.DefaultRoot, entry), n.detected.Layout.Path(entry); stock != own && n.Same(stock, own) {
			served = append(served, stock)
		}
	}
	return served
}
