package doctor

import (
	"fmt"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// A volume's bare folder is the directory on the node's own disk at which it should be mounted.

// bare returns the place of a volume's bare folder, whatever is mounted over it.
func (n *node) bare(vol host.Volume) (host.Location, error) {
	parent, err := n.Resolve(path.Dir(vol.Path))
	return n.Locate(parent).Join(path.Base(vol.Path)), err
}

// hasMounted reports whether one of a pod's containers shows this place, or a part of it.
// A container keeps what was bound into it at its start, whatever the node mounts later.
func (p *pod) hasMounted(at host.Location) bool {
	return slices.ContainsFunc(p.containers, func(c host.Container) bool {
		return slices.ContainsFunc(c.Mounts.All, func(m host.Mount) bool { return m.Shows().Within(at) && !c.Mounts.Covered(m) })
	})
}

// onBareFolder returns the bare folder that vol's pod runs on in its place, or "".
// That is its own, or the staging directory that the driver has bound there.
func (n *node) onBareFolder(vol host.Volume) string {
	i := slices.IndexFunc(n.pods, func(p *pod) bool { return p.uid == vol.PodUID })
	if i < 0 || vol.Staging || vol.Block {
		return ""
	}
	for _, folder := range n.volumes {
		if folder.Path != vol.Path && (!folder.Staging || folder.Block || vol.Handle == "" || folder.Handle != vol.Handle || folder.Driver != vol.Driver) {
			continue
		}
		if at, err := n.bare(folder); err == nil && n.pods[i].hasMounted(at) {
			return folder.Path
		}
	}
	return ""
}

// falselyMounted returns the driver that has vol mounted where only it can see.
func (n *node) falselyMounted(vol host.Volume) *pod {
	if vol.Mounted || vol.Staging || vol.Block {
		return nil
	}
	for _, p := range n.pods {
		for _, c := range p.containers {
			// On a shared mount it would have reached the node, perhaps just after our look.
			if _, mounted := c.Mounts.At(vol.Path); mounted && p.isDriver() && !c.Mounts.Holding(path.Dir(vol.Path)).Shared {
				return p
			}
		}
	}
	return nil
}

// falseMounts finds pods that have an empty bare folder in place of a volume. One that holds files is stranded data.
func (n *node) falseMounts() []Finding {
	var findings []Finding
	for _, vol := range n.volumes {
		driver, folder := n.falselyMounted(vol), n.onBareFolder(vol)
		if driver == nil && folder == "" || slices.ContainsFunc(n.stranded, func(data host.Stranded) bool { return data.Path == vol.Path || data.Path == folder }) {
			continue
		}
		restart := Restart(vol)
		f := report.Finding{
			Rule: report.RuleFalseMount, Severity: report.Error, Subject: subject(vol),
			Effect: "the pod sees none of the volume's data, and what it writes will be stranded on the node's disk",
		}
		switch {
		case driver != nil:
			f.Message = fmt.Sprintf("%s is mounted only inside %s, and is an empty directory on the node", vol.Path, driver.title())
			f.Remedy = numbered("keep the workload from writing", fixDriver, restart)
		case vol.Mounted && folder == vol.Path && n.gaps != nil:
			f.Message = fmt.Sprintf("the pod started before %s was mounted, and still has the directory beneath, which may hold its files", vol.Path)
			f.Remedy = "do not delete the pod yet: put right what kept the search for stranded data from being whole, and run 'reroot doctor' again"
		case vol.Mounted && folder == vol.Path:
			f.Message = fmt.Sprintf("the pod started before %s was mounted, and still has the empty directory beneath", vol.Path)
			f.Remedy = restart
		default:
			f.Message = fmt.Sprintf("the pod has an empty directory of the node's, %s, in place of its volume", folder)
			f.Remedy = numbered("unless that is done, "+fixDriver, restart)
			if vol.Inline { // its driver need not mount at all
				f.Severity, f.Effect = report.Warning, "unless its driver means that, "+f.Effect
			}
		}
		findings = append(findings, Finding{f, &host.Stranded{Volume: vol}})
	}
	return findings
}
