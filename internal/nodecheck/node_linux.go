package nodecheck

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/reroot-project/reroot/internal/detect"
	"github.com/reroot-project/reroot/internal/host"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A node is what the checks share.
type node struct {
	*host.View
	// detected has no root if unknown is set.
	detected detect.Result
	unknown  error
	// names are all the paths that are, were or may be taken for a kubelet's
	// root, the real one first. Some are aliases, and most do not exist.
	names []string
	dead  []host.DeadMount
	pods  []*pod
}

func (n *node) root() string { return n.detected.Layout.Root }

// Examine runs every check, and lists stranded data first.
func Examine(ctx context.Context, o Options) (Report, error) {
	n, err := open(ctx, o)
	if err != nil {
		return Report{}, err
	}
	r := Report{Version: report.Version, Root: n.root(), Distro: n.detected.Distro, Running: n.detected.Running}
	r.Checked.Mounts = len(n.All)
	s, err := n.search(ctx)
	if err != nil {
		return Report{}, withHint(err)
	}
	r.Checked.Volumes = len(s.volumes)
	r.Findings = n.strandedData(s)

	var others []report.Finding
	if n.unknown == nil {
		if others, r.Checked.Plugins, err = n.sockets(ctx); err != nil {
			return Report{}, withHint(err)
		}
		r.Aliases = n.servedAtDefault()
		others = slices.Concat(others, n.endpoints(), n.driverViews(), n.aliases(), n.unsharedRoot())
	}
	for _, f := range slices.Concat(s.gaps, others, n.multiplyingMounts(), n.leftMounts(), n.deadMounts(), n.detected.Findings()) {
		r.Findings = append(r.Findings, Finding{Finding: f})
	}
	if n.unknown != nil {
		if !r.Broken() {
			return Report{}, n.unknown
		}
		r.Findings = append(r.Findings, Finding{Finding: n.unknownRoot()})
	}
	return r, nil
}

func (n *node) unknownRoot() report.Finding {
	return report.Finding{
		Rule: "not-checked", Severity: report.Warning,
		Message: "the kubelet's root is unknown, so only the usual roots and those with mounts were searched, and plugins were not checked",
		Mend:    "see why with 'reroot detect', or give --root DIR",
	}
}

func withHint(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w\nhint: run this as root, or in a privileged container", err)
	}
	return err
}

func open(ctx context.Context, o Options) (*node, error) {
	var given kubelet.Layout
	var err error
	if o.Root != "" {
		if given, err = kubelet.ForRoot(o.Root); err != nil {
			return nil, err
		}
	}
	n := new(node)
	if n.View, err = (host.Host{Dir: o.HostDir}).View(); err != nil {
		return nil, fmt.Errorf("%w\nhint: --host takes the place where the node's / is mounted, with /proc below it", err)
	}
	if given.Root != "" {
		if place, err := n.Describe(given.Root); err == nil && (place.Kind == host.Absent || place.Kind == host.File) {
			return nil, fmt.Errorf("--root %s is not a directory on this node\nhint: 'reroot detect' shows the root", given.Root)
		}
	}
	// Early, so that nothing later touches a dead mount. What a mount covers cannot be asked.
	visible := slices.DeleteFunc(slices.Clone(n.All), func(m host.Mount) bool { return n.Holding(m.Point).ID != m.ID })
	if n.dead, err = n.Unanswering(visible); err != nil {
		return nil, err
	}
	n.pods = n.runningPods()
	n.names = n.rootNames()
	n.detect(ctx, given)
	if real, err := n.Resolve(n.root()); err == nil {
		n.names = append(n.names, n.Names(real)...)
	}
	// A name on a dead mount is covered by that mount's finding, unless it is the root.
	n.names = slices.DeleteFunc(distinct(slices.Concat([]string{n.root(), given.Root}, n.names), equal), func(name string) bool {
		return name == "" || name != n.root() && n.onDeadMount(name)
	})
	return n, nil
}

func (n *node) detect(ctx context.Context, given kubelet.Layout) {
	// Detection enters the default root and any that a socket claims, and would never leave a hung one.
	sockets, _ := os.ReadFile(n.Local("/proc/1/net/unix"))
	entered := []string{kubelet.DefaultRoot, given.Root}
	for _, claim := range regexp.MustCompile(`(?m) (/.*)/pod-resources/\d+$`).FindAllSubmatch(sockets, -1) {
		entered = append(entered, string(claim[1]))
	}
	for _, root := range entered {
		if _, err := n.Resolve(root); errors.Is(err, host.ErrHung) {
			n.unknown = fmt.Errorf("the kubelet's root is unknown: %w", err)
			n.detected.Running = len(entered) > 2
			return
		}
	}
	n.detected, n.unknown = detect.Node(ctx, n.Dir)
	if n.unknown != nil && !errors.Is(n.unknown, kubelet.ErrNotRunning) {
		n.detected.Running = true // but which of several is unknown
	}
	if given.Root != "" && (n.unknown != nil || !n.detected.Running && given.Root != n.root()) {
		n.detected.Layout, n.detected.Distro, n.unknown = given, "", nil
	}
}

// rootOfMount returns the kubelet root below which a mount point lies, by its shape alone.
func rootOfMount() func(point string) string {
	shape := regexp.MustCompile(`^(/.+?)/(pods/[0-9a-f-]{32,36}/volume(s|-subpaths|Devices)|plugins/kubernetes\.io)/`)
	return func(point string) string {
		if match := shape.FindStringSubmatch(point); match != nil {
			return match[1]
		}
		return ""
	}
}

// rootNames gathers the distributions' roots, those that have volumes mounted,
// and those whose socket directories a pod mounts.
func (n *node) rootNames() []string {
	var names []string
	for _, p := range kubelet.Presets() {
		names = append(names, p.Layout.Root)
	}
	rootOf := rootOfMount()
	for _, m := range n.All {
		if root := rootOf(m.Point); root != "" {
			names = append(names, root)
		}
	}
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
