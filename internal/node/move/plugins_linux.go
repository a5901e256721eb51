package move

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// This file holds invariants 6 and 9, as far as they are about plugins.

func registry(root string) string { return path.Join(root, binds.Registry) }

// registration returns the socket that the usual registrar makes for a driver.
func registration(root, driver string) string { return path.Join(registry(root), driver+"-reg.sock") }

// A plugin is a running pod that registers with the kubelet, or tries to.
type plugin struct {
	uid, name string
	// endpoint is what its CSI registrar advertises, if it has one.
	endpoint string
	// watched says that it has the registry that the kubelet watches now.
	watched bool
	// seesOld says that it is a CSI plugin with the pods under the present name, and
	// blind that it is one that would be sent paths that its containers lack.
	seesOld, blind bool
}

func plugins(v *host.View, j *journal, pods map[string][]host.Container) ([]plugin, error) {
	// What a hostPath under the new name shows today, it shows the root after the container's restart.
	next := []string{j.To.Root}
	if !j.Quiet {
		next = append(next, j.From.Data) // the two stay peers
	}
	watched, err := locate(v, registry(j.From.Root))
	if err != nil {
		return nil, err
	}
	var found []plugin
	for _, uid := range slices.Sorted(maps.Keys(pods)) {
		pod, p, csi := pods[uid], plugin{uid: uid, name: cmp.Or(v.PodNames()[uid], uid)}, false
		some := func(test func(host.Container) bool) bool { return slices.ContainsFunc(pod, test) }
		sees := func(name, entry string, roots ...string) bool {
			return some(func(c host.Container) bool { return shares(v, c, name, entry, roots) })
		}
		for _, c := range pod {
			endpoint, registrar := v.Endpoint(c)
			p.endpoint, csi = cmp.Or(p.endpoint, endpoint), csi || registrar
			p.watched = p.watched || slices.ContainsFunc(c.Mounts.All, func(m host.Mount) bool {
				return m.Shows() == watched || registrar && m.Shows().Join(binds.Registry) == watched
			})
		}
		p.seesOld = sees(j.From.Root, "pods", j.From.Data)
		csi = csi || p.watched && (p.seesOld || sees(j.From.Data, "pods", j.From.Data))
		const staging = "plugins/kubernetes.io"
		stages := sees(j.From.Root, staging, j.From.Data) || sees(j.From.Data, staging, j.From.Data)
		p.seesOld = csi && p.seesOld
		p.blind = csi && (!sees(j.To.Root, "pods", next...) || stages && !sees(j.To.Root, staging, next...))
		if csi || p.watched {
			found = append(found, p)
		}
	}
	return found, nil
}

// shares reports whether the container has an entry of one of these roots under
// this name, so that its mounts there reach the node.
func shares(v *host.View, c host.Container, name, entry string, roots []string) bool {
	p := path.Join(name, entry)
	return c.Mounts.Holding(p).Shared && slices.ContainsFunc(roots, func(root string) bool {
		at, err := locate(v, path.Join(root, entry))
		return err == nil && c.Mounts.Locate(p) == at
	})
}

// blindPlugins refuses CSI plugins that would mount inside their containers,
// while pods write to the node's disk. If the name stays, those are the ones that
// have come in through another. A move that failed must be able to turn back
// all the same: it restarts them, and they are then as they were before.
func blindPlugins(j *journal, all []plugin) []report.Finding {
	var findings []report.Finding
	for _, p := range all {
		if !p.blind || j.Failed || !j.renames() && (j.Quiet || j.To.Cover == "" || !p.watched) {
			continue
		}
		f := finding(report.Error, report.RuleCSIPlugin, "this CSI node plugin does not have "+j.To.Root+"/pods mounted under that name, so it would strand what pods write",
			"1. While it still runs, move its volumes' users away: kubectl drain "+report.ShellWord(nodeName())+" --ignore-daemonsets --delete-emptydir-data",
			"2. Wait until this command reports no mounted volume. Only then take the plugin off this node.",
			"3. Run this command again.",
			"4. Deploy the plugin "+j.deployFor()+", and then: kubectl uncordon "+report.ShellWord(nodeName()))
		if !j.Quiet && !j.Adopts && j.renames() && j.State != RollingBack {
			f.Remedy += "\nOr first give its driver container a second Bidirectional mount of pods and of plugins, under " + j.To.Root + "."
		}
		f.Subject = p.name
		findings = append(findings, f)
	}
	return findings
}

// silentPlugins refuses a plugin that is down, and so shows no mounts, if it would come back to register in the same place.
func silentPlugins(v *host.View, j *journal) ([]report.Finding, error) {
	if !j.renames() || j.copies() || j.Failed {
		return nil, nil
	}
	var findings []report.Finding
	names, err := v.Entries(registry(j.From.Root))
	for _, name := range names {
		driver, registers := strings.CutSuffix(name, "-reg.sock")
		socket, home := registration(j.From.Root, driver), path.Join(j.From.Root, "plugins", driver)
		if registers && !v.Listening(socket) && exists(home) && !exists(home+"/dra.sock") {
			findings = append(findings, finding(report.Error, report.RuleCSIPlugin, "the plugin "+driver+" is not running, so it cannot be checked that it would see "+j.To.Root,
				"Wait until its pod runs. If the plugin is gone for good, delete "+socket+"."))
		}
	}
	return findings, err
}

// planRegistry gives the two names a registry each, unless that would cut off a plugin that works.
func (p *planner) planRegistry(ctx context.Context) error {
	j := p.j
	if !j.To.Bound {
		return nil
	}
	if place, err := p.v.Describe(registry(j.From.Data)); err != nil {
		return err
	} else if place.Kind == host.Link && !j.copies() {
		p.refuse(report.RuleMounts, registry(j.From.Data)+" is a link to "+place.Real+", so the root's two names could not have a registry each",
			"Put a directory in its place, and restart the kubelet and the plugins' pods.")
	}
	// A reset cannot delete a root that has a mount in it under a name that it does not unmount.
	if j.To.Cover = j.To.Path; p.in.OwnRoot != "" && p.inDataDir(j.To.Data) {
		j.To.Cover = j.To.Data
	}
	parted := false
	if old := p.bindAt(j.To.Path); old != nil && old.Data == j.To.Data && old.Cover != "" {
		j.To.Cover, parted = old.Cover, true
	}
	if j.Quiet || parted && !j.renames() || p.foresees() {
		return nil
	}
	running, err := p.v.ContainersOf(j.From.Data)
	if err != nil {
		return err
	}
	all, err := plugins(p.v, j, byPod(running))
	for _, pl := range all {
		if !pl.watched || pl.blind {
			continue
		}
		redeploy := "Deploy it " + j.deployFor()
		var f report.Finding
		switch old, known := p.usesOldName(ctx, pl); {
		case !known:
			f = finding(report.Warning, report.RuleNotChecked, "the cluster could not be asked by which name this plugin has the registry; unless that is "+j.To.Root+", it will not register after its next restart",
				"Restart its pod after the move, and run 'reroot doctor'.")
		case !old:
			continue
		case parted:
			f = finding(report.Warning, report.RuleCSIPlugin, "this plugin registers through "+j.From.Root+", and will no longer be heard", redeploy+".")
		default:
			j.To.Cover = ""
			f = finding(report.Warning, report.RuleUnsafeAlias, "this plugin registers through the old name, so the two names keep one registry, where a CSI driver written for "+j.To.Data+" alone would register and strand data",
				redeploy+". Then close that gap with '"+binds.Restore(j.To.Root)+"'.")
		}
		f.Subject = pl.name
		p.result.Findings = append(p.result.Findings, f)
	}
	return err
}

// usesOldName reports whether a plugin's hostPath for the registry is not under the new name.
// Once both names lead to one directory, its mounts cannot tell.
func (p *planner) usesOldName(ctx context.Context, pl plugin) (old, known bool) {
	j := p.j
	if !p.v.Same(registry(j.From.Root), registry(j.To.Root)) {
		return true, true
	}
	pods, _ := p.node.pods(ctx) // without them, a registrar's flag is the best sign
	pod, listed := pods[pl.uid]
	if !listed {
		return !host.Within(pl.endpoint, j.To.Root), pl.endpoint != ""
	}
	var paths []string
	for _, volume := range pod.Spec.Volumes {
		paths = append(paths, path.Clean(volume.HostPath.Path))
	}
	if slices.ContainsFunc(paths, func(name string) bool { return path.Base(name) == binds.Registry }) {
		return !slices.Contains(paths, registry(j.To.Root)), true
	}
	return !slices.Contains(paths, j.To.Root), true
}
