package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/admission/kube"
	"github.com/reroot-project/reroot/internal/cluster"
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
	layout, err := cluster.AnnotatedLayout(full.Annotations)
	n := &node{
		name: full.Name, taints: full.Spec.Taints, layout: unique.Make(layout), unknown: err, seen: time.Now(),
		pinnable: err == nil && full.Labels[cluster.HashLabel] == cluster.HashLayout(layout),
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
	nodes        map[string]*node
}

func (c *nodeCache) sink() kube.Sink[*corev1.Node] {
	return kube.Sink[*corev1.Node]{
		Put:  c.put,
		Drop: func(full *corev1.Node) { c.write(func() { delete(c.nodes, full.Name) }) },
		Listed: func(start time.Time) {
			c.write(func() { maps.DeleteFunc(c.nodes, func(_ string, n *node) bool { return n.seen.Before(start) }) })
			c.filled.Store(true)
		},
		Live: c.live.Store,
	}
}

func (c *nodeCache) put(full *corev1.Node) {
	var old *node
	n := trim(full)
	c.write(func() { old, c.nodes[n.name] = c.nodes[n.name], n })
	if c.filled.Load() && (old == nil || old.layout != n.layout || !slices.Equal(old.labels, n.labels)) {
		c.changed(n.name)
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
	return c.nodes[name]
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
