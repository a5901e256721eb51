package webhook

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/kubelet"
)

// A node is the little that is kept of a Node. It never changes.
type node struct {
	name   string
	labels []label
	taints []corev1.Taint
	// layout is valid if unknown is nil.
	layout  unique.Handle[kubelet.Layout]
	unknown error
	// pinnable is set if the node's label agrees with its layout.
	pinnable bool
	windows  bool
	seen     time.Time
}

func trim(full *corev1.Node) *node {
	layout, err := layouts.AnnotatedLayout(full.Annotations)
	n := &node{
		name: full.Name, taints: full.Spec.Taints, layout: unique.Make(layout), unknown: err, seen: time.Now(),
		pinnable: err == nil && full.Labels[layouts.HashLabel] == layouts.HashLayout(layout),
		windows:  full.Labels[corev1.LabelOSStable] == string(corev1.Windows),
		labels:   make([]label, 0, len(full.Labels)),
	}
	for key, value := range full.Labels {
		n.labels = append(n.labels, label{unique.Make(key), unique.Make(value)})
	}
	slices.SortFunc(n.labels, func(a, b label) int { return strings.Compare(a.key.Value(), b.key.Value()) })
	return n
}

// A label is interned: most are the same on thousands of nodes, and handles compare quickly.
type label struct{ key, value unique.Handle[string] }

// A nodeCache holds every node, and knows when it may be out of date.
type nodeCache struct {
	// fetch asks the API server.
	fetch func(ctx context.Context, name string) (*corev1.Node, error)
	// changed hears, once the cache is filled, of each node that is new, or has another layout or labels.
	changed func(name string)

	filled, live atomic.Bool
	mu           sync.RWMutex
	// Every pod with no node yet is put to all nodes, and a slice is twice as quick
	// to go through as a map. index gives each node's place in it.
	nodes []*node
	index map[string]int
}

func (c *nodeCache) sink() kube.Sink[corev1.Node] {
	return kube.Sink[corev1.Node]{
		Put:  c.put,
		Drop: func(full *corev1.Node) { c.write(func() { c.drop(full.Name) }) },
		Listed: func(start time.Time) {
			c.write(func() {
				for _, n := range slices.Clone(c.nodes) {
					if n.seen.Before(start) {
						c.drop(n.name)
					}
				}
			})
			c.filled.Store(true)
		},
		Live: c.live.Store,
	}
}

func (c *nodeCache) put(full *corev1.Node) {
	var old *node
	n := trim(full)
	c.write(func() {
		if i, ok := c.index[n.name]; ok {
			old, c.nodes[i] = c.nodes[i], n
		} else {
			c.index[n.name], c.nodes = len(c.nodes), append(c.nodes, n)
		}
	})
	if c.filled.Load() && (old == nil || old.layout != n.layout || !slices.Equal(old.labels, n.labels)) {
		c.changed(n.name)
	}
}

// drop gives a node's place to the last one. The caller holds the lock.
func (c *nodeCache) drop(name string) {
	if i, ok := c.index[name]; ok {
		last := len(c.nodes) - 1
		c.nodes[i], c.index[c.nodes[last].name] = c.nodes[last], i
		c.nodes = slices.Delete(c.nodes, last, last+1)
		delete(c.index, name)
	}
}

func (c *nodeCache) write(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// cached returns nil for a node that is not in the cache.
func (c *nodeCache) cached(name string) *node {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if i, ok := c.index[name]; ok {
		return c.nodes[i]
	}
	return nil
}

func (c *nodeCache) each(visit func(*node)) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, n := range c.nodes {
		visit(n)
	}
}

// current returns a node as it is now. It asks the API server whenever the
// cache could be behind: the other replica may have just released a gated pod.
func (c *nodeCache) current(ctx context.Context, name string) *node {
	if n := c.cached(name); n != nil && (n.unknown == nil || n.windows) && c.live.Load() {
		return n
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	full, err := c.fetch(ctx, name)
	if err != nil {
		return &node{name: name, unknown: fmt.Errorf("cannot read the Node: %w", err)}
	}
	return trim(full)
}
