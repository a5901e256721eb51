package rollout

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

// BenchmarkVolumesAway reports how long a node's volumes took no write during a move of three nodes: the longest
// gap between two acknowledged writes, which come twice a second. Each run has a lab of its own.
func BenchmarkVolumesAway(b *testing.B) {
	var gaps []float64
	for range b.N {
		b.StopTimer()
		c := newCluster(b, "a", "b", "c")
		c.install(b)
		b.StartTimer()
		c.move(b, 0, "applied", apply...)
		b.StopTimer()
		c.isOn(b, standard, k0sRoot)
		for _, n := range c.nodes {
			longest := 0.0
			for _, volume := range c.volumesOf(n) {
				last := 0.0
				for i, line := range strings.Fields(n.Run(b, "cat", acks+"/"+volume)) {
					at, err := strconv.ParseFloat(line, 64)
					if check(b, err); i > 0 {
						longest = max(longest, at-last)
					}
					last = at
				}
			}
			gaps = append(gaps, longest)
		}
	}
	b.ReportMetric(slices.Min(gaps), "s-away-best-node")
	b.ReportMetric(slices.Max(gaps), "s-away-worst-node")
}
