package rules

import (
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
			at := m.pathAt()
			if m.place.ok && within(want, m.path) {
				at = m.hostAt()
			}
			seesAll = false
			p.broken(findingf(report.Error, report.RuleSamePath, at,
				"the kubelet hands the driver paths in %s, which container %q does not see", want, c.name).causes(effectFalseMount))
		}
	}
	if seesAll && pods != nil && !slices.ContainsFunc(p.mounts, p.propagatesPods) {
		p.broken(findingf(report.Error, report.RuleSamePath, pods.at, "no container mounts %s with Bidirectional propagation", p.Layout.PodsDir()).
			causes("mounts stay inside the driver's container, and writes go to the node's disk").
			byHand("set mountPropagation to Bidirectional in the driver's container, which must be privileged"))
	}
}

// propagatesPods reports whether what is mounted in the pods directory through m
// reaches the host. BeeGFS's driver does that through a mount of the host's /.
func (p *pod) propagatesPods(m *mount) bool {
	dir := p.Layout.PodsDir()
	return m.bidirectional() && (m.holdsRoot && within(dir, m.host) || m.path == m.host && overlap(dir, m.host))
}

// handedOver returns the entries that the kubelet names in CSI calls and that m
// is there to show.
func (p *pod) handedOver(m *mount) []string {
	// A parent mount such as /var/lib is in place too, for all that it holds.
	// Safety: a driver that has only that one would strand data.
	parent := m.host == m.path && m.bidirectional() && m.holdsRoot && within(onDefaultNode(""), m.host) && !m.container.mountsEntry(entryPods)
	if !p.csi || !m.inPlace() && !parent || m.container.translates() {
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
