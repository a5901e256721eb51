package doctor

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// The checks in this file are about mounts that the running kubelet cannot remove.

// ownMounts calls visit for each volume's mount in the running kubelet's
// directories, under any of their names. Own is where the kubelet would have it.
func (n *node) ownMounts(visit func(root string, m host.Mount, own string)) {
	if !n.detected.Running {
		return
	}
	for _, root := range slices.Sorted(maps.Keys(n.mounted)) {
		for _, entry := range []string{"/pods/", "/plugins/"} {
			real, err := n.Resolve(n.root() + entry)
			if err != nil || !n.Same(root+entry, real) {
				continue
			}
			for _, m := range n.mounted[root] {
				if rest, ok := strings.CutPrefix(m.Point, root+entry); ok {
					visit(root, m, path.Join(real, rest))
				}
			}
		}
	}
}

// strayMounts finds copies of volumes' mounts that the kubelet's own unmount
// does not reach. A directory cannot be removed while any name of it is a mount point.
func (n *node) strayMounts() []report.Finding {
	var findings []report.Finding
	left, latent := map[string][]host.Mount{}, map[string][]host.Mount{}
	n.ownMounts(func(root string, m host.Mount, own string) {
		_, twin := n.At(own)
		if parent := n.Holding(path.Dir(m.Point)); !twin {
			left[root] = append(left[root], m)
		} else if m.Point != own && !parent.Shared && !parent.Slave {
			latent[root] = append(latent[root], m)
		}
	})
	for _, root := range slices.Sorted(maps.Keys(n.mounted)) {
		f := report.Finding{Rule: report.RuleStrayMounts, Severity: report.Warning}
		// Unmounting below a shared copy would take the kubelet's own mounts along.
		f.Remedy = fmt.Sprintf("1. delete nothing under %s: it holds the kubelet's files and live volumes\n", root) +
			"2. drain and reboot the node\n" +
			"3. if the second name is needed, make it with 'mount --rbind' and leave it shared, or make it a slave"
		switch mounts := n.stillMounted(left[root]); {
		case len(mounts) > 0 && n.Covered(mounts[0]):
			f.Message = fmt.Sprintf("%s of pods hidden beneath the later mount at %s, such as %s",
				report.Count(len(mounts), "mount"), n.Holding(mounts[0].Point).Point, mounts[0].Point)
			f.Effect, f.Remedy = "nothing will unmount them, and their volumes stay in use on this node", "drain and reboot the node"
		case len(mounts) > 0:
			f.Severity = report.Error
			f.Message = fmt.Sprintf("%s is another name of the kubelet's root, and has %s that the kubelet does not, such as %s",
				root, report.Count(len(mounts), "mount"), mounts[0].Point)
			f.Effect = `their pods stay Terminating, and the kubelet logs "device or resource busy"`
		case len(latent[root]) > 0:
			f.Message = fmt.Sprintf("%s is a private copy of the kubelet's root, with %s of pods", root, report.Count(len(latent[root]), "mount"))
			f.Effect = "the kubelet's unmounts do not reach it, so those pods will stay Terminating when they are deleted"
		default:
			continue
		}
		if place, err := n.Resolve(root + "/pods"); err == nil && n.isPrivateCopy(place) {
			f.Remedy = "unmount the copies, which leaves the kubelet's own: mount --make-rprivate " + report.ShellWord(n.Holding(place).Point) +
				" && " + unmountAll(root) + "\nif the second name is needed, make it with 'mount --rbind' and leave it shared"
		}
		findings = append(findings, f)
	}
	return findings
}

// isPrivateCopy reports whether real shows the pods directory through a private mount that is not the kubelet's.
func (n *node) isPrivateCopy(real string) bool {
	own, err := n.Resolve(n.detected.Layout.PodsDir())
	m := n.Holding(real)
	return err == nil && !m.Shared && !host.Within(own, m.Point)
}

// stillMounted drops the mounts that have gone since the table was read. That
// takes several reads, so it can show one of a pair that was being unmounted.
func (n *node) stillMounted(mounts []host.Mount) []host.Mount {
	if len(mounts) == 0 {
		return nil
	}
	now, err := n.Mounts()
	if err != nil {
		return mounts
	}
	present := map[host.Mount]bool{}
	for _, m := range now.All {
		present[m] = true
	}
	return slices.DeleteFunc(mounts, func(m host.Mount) bool { return !present[m] })
}

const keepPodDirs = "do not delete a pod's directory while anything is mounted in it: that empties the volume"

// absentDrivers finds mounted volumes whose driver listens in no registry.
func (n *node) absentDrivers() []report.Finding {
	plugins := slices.DeleteFunc(slices.Clone(n.plugins), func(p plugin) bool { return !strings.Contains(p.socket, "/plugins_registry/") })
	// The usual registrar and DRA's call a socket DRIVER-reg.sock. One called otherwise may be any driver's.
	if !n.detected.Running || slices.ContainsFunc(plugins, func(p plugin) bool { return !strings.HasSuffix(p.socket, "-reg.sock") }) {
		return nil
	}
	byDriver := map[string][]string{}
	for _, vol := range n.volumes {
		if vol.Mounted && vol.Driver != "" && host.Within(vol.Path, n.root()) {
			byDriver[vol.Driver] = append(byDriver[vol.Driver], vol.Path)
		}
	}
	var findings []report.Finding
	for _, driver := range slices.Sorted(maps.Keys(byDriver)) {
		if slices.ContainsFunc(plugins, func(p plugin) bool { return strings.HasPrefix(path.Base(p.socket), driver+"-") }) {
			continue
		}
		findings = append(findings, report.Finding{
			Rule: report.RuleAbsentDriver, Severity: report.Warning, Subject: "driver " + driver,
			Message: fmt.Sprintf("it has no socket in the kubelet's registry, but has %s, such as %s", report.Count(len(byDriver[driver]), "mount"), byDriver[driver][0]),
			Effect:  `the kubelet cannot unmount them, and logs "UnmountVolume.TearDown failed" once their pods are deleted`,
			Remedy:  "1. " + keepPodDirs + "\n2. start or reinstall the driver on this node, or drain and reboot it",
		})
	}
	return findings
}

// orphanedPods finds volumes that are still mounted for a pod that has gone. The
// kubelet keeps a pod's logs for as long as it knows the pod, and writes its
// hosts file only once all its volumes are mounted.
func (n *node) orphanedPods() []report.Finding {
	pods, err := n.Resolve(n.detected.Layout.PodsDir())
	if err != nil || !n.detected.Running {
		return nil
	}
	known := map[string]bool{}
	for _, p := range n.pods {
		if known[p.uid] = true; p.name == "" {
			return nil // the logs are kept elsewhere, so their absence says nothing
		}
	}
	var findings []report.Finding
	for _, m := range n.Below(pods) {
		uid, _, _ := strings.Cut(strings.TrimPrefix(m.Point, pods+"/"), "/")
		if known[uid] || n.logged[uid] != "" || !holdsData(m) || n.Covered(m) {
			continue
		}
		known[uid] = true
		if hosts, err := n.Describe(path.Join(pods, uid, "etc-hosts")); err != nil || hosts.Kind != host.File {
			continue
		}
		// The pod may have started or ended since the survey. Its logs come before its hosts file.
		if n.PodNames()[uid] != "" || len(n.stillMounted([]host.Mount{m})) == 0 {
			continue
		}
		findings = append(findings, report.Finding{
			Rule: report.RuleOrphanedPod, Severity: report.Warning, Subject: podTitle("", uid),
			Message: fmt.Sprintf("it has no containers or logs any more, but %s is still mounted", m.Point),
			Effect:  "the volume stays in use on this node, and the kubelet cannot remove the pod's directory",
			Remedy: "1. " + keepPodDirs + "\n" +
				"2. if the cluster has no pod with this UID, unmount it: umount " + report.ShellWord(m.Point) + "\n" +
				"3. run 'reroot doctor' again, for any other mount of this pod",
		})
	}
	return findings
}
