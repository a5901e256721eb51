package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

// targetFlags say which node manifests are judged for.
type targetFlags struct {
	root, distro             string
	cluster                  bool
	from, catalogs, versions []string
	api                      kubeFlags
	given                    func(flag string) bool
	// accept and gap are set by a command that gives a verdict. gap takes the
	// finding for nodes whose root is unknown, which is otherwise only said.
	accept []report.Acceptance
	gap    func(report.Finding)
}

func (t *targetFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&t.root, "root", "", "the kubelet's root `directory`, as given to its --root-dir")
	distroFlag(cmd, &t.distro, "use the layout of the distribution with this `name`; --root overrides its root")
	flags.BoolVar(&t.cluster, "cluster", false, "use the layout of the current cluster's nodes")
	flags.StringArrayVar(&t.from, "from", nil, "another root `directory` that the input is written for (repeatable)")
	flags.StringArrayVar(&t.catalogs, "catalog", nil, "`file` of your own facts about add-ons (repeatable)")
	flags.StringArrayVar(&t.versions, "addon-version", nil, "version of an add-on that the input does not show, as `kubevirt=1.4.0`")
	t.api.register(cmd)
	t.given = flags.Changed
}

// distroFlag adds --distro, and the list of distributions to the command's help.
func distroFlag(cmd *cobra.Command, name *string, usage string) {
	cmd.Flags().StringVar(name, "distro", "", usage)
	completeFlag(cmd, "distro", distroNames())
	cmd.Long += "\n\n" + distroHelp()
}

func distroNames() []string {
	var names []string
	for _, p := range kubelet.Presets() {
		names = append(names, p.Name)
	}
	return names
}

// distroHelp lists the presets, those with the default layout together.
func distroHelp() string {
	var b strings.Builder
	b.WriteString("Distributions for --distro:\n")
	standard, _ := kubelet.ForRoot(kubelet.DefaultRoot) // the default root is valid
	line := "  With the default root, " + kubelet.DefaultRoot + ":"
	var rest []string
	for _, p := range kubelet.Presets() {
		switch {
		case p.Layout.Root == standard.Root && p.Layout != standard:
			fmt.Fprintf(&b, "  %-18s device plugins in %s\n", p.Name, p.Layout.DevicePluginDir)
		case p.Layout != standard:
			fmt.Fprintf(&b, "  %-18s %s\n", p.Name, p.Layout.Root)
		case len(line)+len(p.Name) > 76:
			rest, line = append(rest, line), "    "+p.Name+","
		default:
			line += " " + p.Name + ","
		}
	}
	return b.String() + strings.Join(append(rest, strings.TrimSuffix(line, ",")), "\n")
}

// all returns a target for each layout: one, or with --cluster one for each
// that the nodes have.
func (t *targetFlags) all(ctx context.Context, s streams) ([]rules.Target, []layouts.Group, error) {
	base, err := t.base()
	if err != nil {
		return nil, nil, err
	}
	groups, err := t.layouts(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	targets := make([]rules.Target, len(groups))
	for i, g := range groups {
		targets[i] = base
		targets[i].Layout = g.Layout
		// A manifest in use on one node is written for that node's root.
		for _, other := range groups {
			targets[i].From = append(slices.Clip(targets[i].From), other.Layout.Root)
		}
	}
	return targets, groups, nil
}

// one returns the target of a command whose result can serve only one layout.
func (t *targetFlags) one(ctx context.Context, s streams) (rules.Target, error) {
	targets, groups, err := t.all(ctx, s)
	if err != nil {
		return rules.Target{}, err
	}
	if len(targets) > 1 {
		var b strings.Builder
		for _, g := range groups {
			fmt.Fprintf(&b, "\n  %s on %s", report.Printable(g.Layout.Root), report.Some(g.Nodes))
			if g.Layout.DevicePluginDir != groups[0].Layout.DevicePluginDir {
				fmt.Fprintf(&b, " (device plugins in %s)", report.Printable(g.Layout.DevicePluginDir))
			}
		}
		return rules.Target{}, report.WithHint(fmt.Errorf("one file cannot serve this cluster: a hostPath is the same on every node, and the nodes have different roots:%s", &b),
			"'reroot install' fixes each pod for its own node; or give --root, and keep the workload to those nodes with a nodeSelector")
	}
	return targets[0], nil
}

func (t *targetFlags) layouts(ctx context.Context, s streams) ([]layouts.Group, error) {
	if !t.cluster {
		layout, err := t.named()
		return []layouts.Group{{Layout: layout}}, err
	}
	if t.given("root") || t.given("distro") {
		return nil, report.WithHint(errors.New("--cluster finds the layout itself"), "leave out --root and --distro, or --cluster")
	}
	nodes, err := t.api.layouts(ctx)
	if err != nil {
		return nil, err
	}
	groups := layouts.Groups(nodes)
	unknown := slices.DeleteFunc(nodes, layouts.NodeLayout.Known)
	if len(unknown) == 0 {
		return groups, nil
	}
	var names []string
	for _, n := range unknown {
		names = append(names, n.Name)
	}
	reason := report.Printable(unknown[0].Name + ": " + unknown[0].Unknown)
	if len(groups) == 0 {
		return nil, report.WithHint(fmt.Errorf("no node's root is known (%s)", reason), "see 'reroot detect --cluster', or give --root or --distro")
	}
	message := fmt.Sprintf("the root of %s is unknown, so this result may not hold there (%s)", report.Some(names), reason)
	if t.gap == nil {
		s.sayf("warning: %s", message)
	} else {
		t.gap(report.Finding{Rule: report.RuleNotChecked, Severity: report.Warning, Message: message, Remedy: "see 'reroot detect --cluster'"})
	}
	return groups, nil
}

// named returns the layout when there is no --cluster.
func (t *targetFlags) named() (kubelet.Layout, error) {
	if err := t.api.unused(); err != nil {
		return kubelet.Layout{}, err
	}
	if !t.given("distro") && !t.given("root") {
		return kubelet.Layout{}, report.WithHint(errors.New("which kubelet root?"),
			"give --root DIR, --distro NAME or --cluster; on a node, 'reroot detect' finds it")
	}
	return namedLayout(t.distro, t.root, t.given)
}

// namedLayout returns the layout that --distro and --root name, which is zero if neither is given.
func namedLayout(distro, root string, given func(flag string) bool) (kubelet.Layout, error) {
	preset, known := kubelet.ForDistro(strings.ToLower(distro))
	if given("distro") && !known {
		return preset, report.WithHint(fmt.Errorf("unknown distribution %q", distro),
			"did you mean %s? --help lists them all, and --root takes any directory", report.Nearest(distro, distroNames()))
	}
	if !given("root") {
		return preset, nil
	}
	layout, err := rootFlag("--root", root)
	if err != nil || !known {
		return layout, err
	}
	return preset.WithRoot(root)
}

func rootFlag(flag, root string) (kubelet.Layout, error) {
	layout, err := kubelet.ForRoot(root)
	if err != nil {
		return layout, report.WithHint(fmt.Errorf("%s: %w", flag, err), "give the kubelet's --root-dir, such as /var/lib/k0s/kubelet")
	}
	return layout, nil
}

// base returns all of the target but its layout.
func (t *targetFlags) base() (rules.Target, error) {
	known, err := catalog.Load(t.catalogs...)
	if err != nil {
		return rules.Target{}, err
	}
	target := rules.Target{Distro: strings.ToLower(t.distro), Catalog: known, Versions: map[string]catalog.Release{}, Accept: t.accept}
	for _, root := range t.from {
		layout, err := rootFlag("--from", root)
		if err != nil {
			return target, err
		}
		target.From = append(target.From, layout.Root)
	}
	var names []string
	for _, addon := range known.Versioned() {
		names = append(names, addon.Name)
	}
	for _, pair := range t.versions {
		name, text, _ := strings.Cut(pair, "=")
		release, ok := catalog.ParseRelease(text)
		i := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
		if !ok || i < 0 {
			return target, report.WithHint(fmt.Errorf("--addon-version %q is not NAME=VERSION, as in kubevirt=1.4.0", pair),
				"the version matters for %s", strings.Join(names, ", "))
		}
		target.Versions[names[i]] = release
	}
	return target, nil
}
