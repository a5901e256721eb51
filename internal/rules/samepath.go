package rules

import (
	"fmt"
	"slices"

	"github.com/reroot-project/reroot/internal/report"
)

const effectFalseMount = "volumes fail to mount, or seem to while writes go to the node's disk"

// checkSamePaths checks that a CSI driver sees the paths that the kubelet hands it.
func (p *plan) checkSamePaths() {
	var pods *mount // the first mount through which a container sees the pods directory
	seesAll := true
	for _, m := range p.mounts {
		c := m.container
		for _, entry := range p.handedOver(m) {
			want := p.Layout.Path(entry)
			if c.hostPath(want) == want {
				if pods == nil && within(entry, entryPods) {
					pods = c.covering(want)
				}
				continue
			}
			// This is kept apart from any fault of the host side: the webhook refuses a driver for it.
			seesAll = false
			f := findingf(report.Error, report.RuleSamePath, m.pathAt(), "the kubelet hands the driver paths in %s, which container %q does not see", want, c.name)
			if f.Effect = effectFalseMount; !p.csi {
				f.Message = fmt.Sprintf("container %q is handed paths in %s, which it does not see", c.name, want)
				f.Effect = "what it writes there never reaches the pods"
			}
			p.broken(f)
		}
	}
	// Safety: the webhook lets in a driver that lacks propagation, as some need none.
	// One that has it under another root does need it, and would strand data.
	for _, m := range p.mounts {
		if p.needsPropagation(m) {
			p.set(m.at, m.at.Key("mountPropagation"), "Bidirectional")
			pods = m
		}
	}
	if seesAll && pods != nil && p.csi && !slices.ContainsFunc(p.mounts, p.propagatesPods) && !p.entersHost(pods.container) && !pods.container.known.MountsOnHost {
		f := findingf(report.Error, report.RuleSamePath, pods.at, "no container mounts %s with Bidirectional propagation", p.Layout.PodsDir()).
			causes("mounts stay inside the driver's container, and writes go to the node's disk")
		f.Remedy = "set mountPropagation to Bidirectional in the driver's container, which must be privileged"
		p.broken(f)
	}
}

// needsPropagation reports whether m will show the pods directory, and lacks the
// propagation that the container's mount of it under another root has.
func (p *pod) needsPropagation(m *mount) bool {
	c := m.container
	return p.csi && m.place.ok && !m.bidirectional() && c.after.covering(p.Layout.PodsDir()) == m.after &&
		slices.ContainsFunc(c.mounts, func(other *mount) bool {
			return other.bidirectional() && slices.Contains(p.handedOver(other), entryPods)
		})
}

// propagatesPods reports whether what is mounted in the pods directory through m
// reaches the host. BeeGFS's driver does that through a mount of the host's /.
func (p *pod) propagatesPods(m *mount) bool {
	dir := p.Layout.PodsDir()
	return m.bidirectional() && (m.holdsRoot && within(dir, m.host) || m.path == m.prefix+m.host && overlap(dir, m.host))
}

// handedOver returns the entries that the kubelet names in CSI calls and that m
// is there to show.
func (p *pod) handedOver(m *mount) []string {
	// A parent mount such as /var/lib is in place too, for all that it holds.
	// Safety: a driver that has only that one would strand data.
	parent := m.host == m.path && m.bidirectional() && m.holdsRoot && within(onDefaultNode(""), m.host) && !m.container.mountsEntry(entryPods)
	if !p.csi && !m.container.known.HandedPaths || !m.inPlace() && !parent || m.container.translates() {
		return nil
	}
	var entries []string
	for _, entry := range []string{entryPods, entryStaging} {
		if m.place.in(entry) {
			entries = append(entries, m.place.entry)
		} else if parent || m.place.covers(entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}
