package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/node/detect"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A node is what the checks share.
type node struct {
	*host.View
	own catalog.OwnFiles
	// detected has no root if unknown is set.
	detected detect.Result
	unknown  error
	// names are all the paths that are, were or may be taken for a kubelet's
	// root, the real one first. Some are aliases, and most do not exist.
	names []string
	// unixSockets is the kernel's table, and claimed the roots in its names that are like the kubelet's.
	unixSockets string
	claimed     []string
	dead        []host.DeadMount
	// pods may lack some if unread is set.
	pods   []*pod
	unread error
	// mounted holds the mounts of pods' volumes, by the name of the root that each is under.
	mounted map[string][]host.Mount
	// logged names the pods that have a log directory, by their UIDs.
	logged map[string]string

	// volumes and stranded are what was found under every root, and gaps say where the search could not look.
	volumes  []host.Volume
	stranded []host.Stranded
	gaps     []report.Finding
	plugins  []plugin
	doubts   []doubt

	// install is nil if no service is known to start the kubelet. Crashed says that a running one
	// ended while it was watched, and ended that its service did not.
	install        *distro.Install
	service        host.Service
	crashed, ended bool

	// logs is "" if they play no part in eviction, or if noLogs says why they were not found.
	// runtimeData is "" if it is unknown.
	logs, runtimeData string
	noLogs            error
}

func (n *node) root() string { return n.detected.Layout.Root }

func (n *node) nextStart() []report.Finding { return n.detected.Findings() }

func (n *node) unknownRoot() []report.Finding {
	if n.unknown == nil {
		return nil
	}
	return []report.Finding{notChecked("the kubelet's root is unknown, so only the usual roots and those with mounts were searched, and plugins were not checked",
		"see why with 'reroot detect', or give --root DIR")}
}

const runPrivileged = "run this as root. A container must be privileged and have runAsUser 0, which 'kubectl debug' sets only by --custom: see docs/image.md"

func withHint(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return report.WithHint(err, runPrivileged)
	}
	return err
}

// open reads the node, and searches it for stranded data.
func open(ctx context.Context, o Options) (*node, error) {
	var given kubelet.Layout
	var err error
	if o.Root != "" {
		if given, err = kubelet.ForRoot(o.Root); err != nil {
			return nil, err
		}
	}
	n := &node{own: o.OwnFiles}
	if n.View, err = (host.Host{Dir: o.HostDir}).Inspect(); err != nil {
		return nil, err
	}
	if given.Root != "" {
		if place, err := n.Describe(given.Root); err == nil && (place.Kind == host.Absent || place.Kind == host.File) {
			return nil, report.WithHint(fmt.Errorf("--root %s is not a directory on this node", given.Root), "'reroot detect' shows the root")
		}
	}
	// Early, so that nothing later touches a dead mount. What a mount covers cannot be asked.
	if n.dead, err = n.Unanswering(slices.DeleteFunc(slices.Clone(n.All), n.Covered)); err != nil {
		return nil, err
	}
	n.logged, n.mounted = n.PodNames(), mountsByRoot(n.All)
	n.pods, n.unread = n.runningPods()
	n.names = n.rootNames()
	if err := n.detect(ctx, given); err != nil {
		return nil, err
	}
	if real, err := n.Resolve(n.root()); err == nil {
		n.names = append(n.names, n.Names(real)...)
	}
	// A name on a dead mount is covered by that mount's finding, unless it is the root.
	n.names = slices.DeleteFunc(distinct(slices.Concat([]string{n.root(), given.Root}, n.names), equal), func(name string) bool {
		return name == "" || name != n.root() && n.onDeadMount(name)
	})
	return n, withHint(n.search(ctx))
}

func (n *node) detect(ctx context.Context, given kubelet.Layout) error {
	sockets, _ := os.ReadFile(n.Local("/proc/1/net/unix"))
	n.unixSockets = string(sockets)
	n.claimed = detect.ClaimedRoots(n.unixSockets)
	// These mounts have been asked already, and detection would wait for each again.
	for _, root := range append([]string{kubelet.DefaultRoot, given.Root}, n.claimed...) {
		if _, err := n.Resolve(root); errors.Is(err, host.ErrHung) {
			n.unknown = fmt.Errorf("the kubelet's root is unknown: %w", err)
			n.detected.Running = len(n.claimed) > 0
			return nil
		}
	}
	n.detected, n.unknown = detect.Node(ctx, n.Dir)
	if n.Dir == "" && n.detected.Running && n.detected.PID == 0 {
		return host.ErrContainer // it has the node's network, and so the kubelet's sockets alone
	}
	if n.unknown != nil && !errors.Is(n.unknown, kubelet.ErrNotRunning) {
		n.detected.Running = true // but which of several is unknown
	}
	if given.Root != "" && (n.unknown != nil || !n.detected.Running && given.Root != n.root()) {
		n.detected.Layout, n.detected.Distro, n.unknown = given, "", nil
	}
	// Detection dismisses a listener whose file is gone, and may then know the root only from the installer.
	n.detected.Running = n.detected.Running || slices.Contains(n.claimed, n.root())
	return nil
}

// mountsByRoot knows a volume's mount, and the root above it, by the shape of its path alone.
func mountsByRoot(all []host.Mount) map[string][]host.Mount {
	shape := regexp.MustCompile(`^(/.+?)/(pods/[0-9a-f-]{32,36}/volume(s|-subpaths|Devices)|plugins/kubernetes\.io)/`)
	byRoot := map[string][]host.Mount{}
	for _, m := range all {
		if match := shape.FindStringSubmatch(m.Point); match != nil {
			byRoot[match[1]] = append(byRoot[match[1]], m)
		}
	}
	return byRoot
}

// rootNames gathers the distributions' roots, those that have volumes mounted,
// and those whose socket directories a pod mounts.
func (n *node) rootNames() []string {
	var names []string
	for _, p := range kubelet.Presets() {
		names = append(names, p.Layout.Root)
	}
	names = append(names, slices.Sorted(maps.Keys(n.mounted))...)
	for _, p := range n.pods {
		for _, dir := range p.socketDirs {
			for _, name := range n.NamesOf(dir) {
				names = append(names, path.Dir(name))
			}
		}
	}
	return distinct(names, equal)
}

// each returns one name for every distinct directory that is called entry in some root.
func (n *node) each(entry string) []string {
	return distinct(n.names, func(a, b string) bool { return n.Same(path.Join(a, entry), path.Join(b, entry)) })
}

// distinct keeps the first of each kind.
func distinct(all []string, same func(a, b string) bool) []string {
	var kept []string
	for _, s := range all {
		if !slices.ContainsFunc(kept, func(k string) bool { return same(k, s) }) {
			kept = append(kept, s)
		}
	}
	return kept
}

func equal(a, b string) bool { return a == b }

func (n *node) onDeadMount(name string) bool {
	_, err := n.Resolve(name)
	return slices.ContainsFunc(n.dead, func(m host.DeadMount) bool { return errors.Is(err, m.Err) })
}
