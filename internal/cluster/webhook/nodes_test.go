package webhook

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheCacheFollowsNodesThatComeAndGo(t *testing.T) {
	c := &nodeCache{index: map[string]int{}, changed: func(string) {}}
	sink := c.sink()
	named := func(name string) *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}} }
	expect := func(want ...string) {
		t.Helper()
		var listed, found []string
		c.each(func(n *node) { listed = append(listed, n.name) })
		for _, name := range []string{"a", "b", "c", "d"} {
			if n := c.cached(name); n != nil {
				found = append(found, n.name)
			}
		}
		if slices.Sort(listed); !slices.Equal(listed, want) || !slices.Equal(found, want) {
			t.Errorf("it lists %v and finds %v, want %v", listed, found, want)
		}
	}
	for _, name := range []string{"a", "b", "c", "d", "b"} {
		sink.Put(named(name))
	}
	for _, name := range []string{"a", "a", "c"} {
		sink.Drop(named(name))
	}
	expect("b", "d")
	sink.Listed(time.Now().Add(time.Hour))
	expect()
}
