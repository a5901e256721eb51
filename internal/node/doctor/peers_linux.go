package doctor

import (
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// peers returns the other names of the root through which a driver works: they have its
// registry, and what is mounted under them shows under the root too.
func (n *node) peers() []string {
	mounts, _ := mountinfo.GetMountsFromReader(strings.NewReader(n.ProcFile(1, "mountinfo")), nil) // without them, no name is one
	groups := map[int]string{}
	for _, m := range mounts {
		for field := range strings.FieldsSeq(m.Optional) {
			if strings.HasPrefix(field, "shared:") {
				groups[m.ID] = field
			}
		}
	}
	groupOf := func(dir string) string {
		real, err := n.Resolve(dir)
		if err != nil {
			return ""
		}
		return groups[n.Holding(real).ID]
	}
	peers := []string{}
	for _, name := range n.names {
		differs := func(entry string) bool {
			own, other := path.Join(n.root(), entry), path.Join(name, entry)
			return !n.Same(own, other) || entry != "plugins_registry" && (groupOf(own) == "" || groupOf(own) != groupOf(other))
		}
		if name != n.root() && !slices.ContainsFunc([]string{"pods", "plugins", "plugins_registry"}, differs) {
			peers = append(peers, name)
		}
	}
	return peers
}
