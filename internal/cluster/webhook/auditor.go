package webhook

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

// An auditor reports pods that the webhook would fix if they were made now.
// It never restarts one: a fixed driver mounts volumes over stranded files.
type auditor struct {
	fixer   *fixer
	ignored *namespaceSet
	cases   *caseload
}

func (a *auditor) tend(_ context.Context, pod *corev1.Pod) (trouble, error) {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	ended := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	n := a.fixer.nodes.cached(pod.Spec.NodeName)
	if mirror || ended || n == nil || n.unknown != nil || a.ignored.has(pod.Namespace) {
		return trouble{}, nil
	}
	layout := n.layout.Value()
	t := trouble{cause: neverFixed, reason: "NotMended", message: "The pod was not fixed"}
	var from []string
	if earlier, _ := layouts.FixedOf(pod.Annotations); earlier != nil && earlier.Layout != layout {
		from = []string{earlier.Layout.Root}
		t = trouble{cause: earlierRoot, reason: "MendedForEarlierRoot", message: "The pod was fixed for " + earlier.Layout.Root}
	}
	target := a.fixer.targetFor(layout, from...)
	text, err := textOf(pod.ObjectMeta, &pod.Spec)
	if err != nil || !rules.NewSieve(target).MayConcern("Pod", text) {
		return trouble{}, err
	}
	tree, err := object.ParseJSON(text)
	if err != nil || len(rules.Admit(tree, target).Edits()) == 0 {
		return trouble{}, err
	}
	t.message += fmt.Sprintf(", and is wrong for node %s, whose kubelet root is %s. ", n.name, layout.Root)
	if a.fixer.isCSI(tree) {
		t.message += "First run 'reroot doctor' on that node: replacing a CSI node plugin can bury stranded data. "
	}
	if t.cause == neverFixed {
		t.message += "If a new pod has the same fault, a mutating webhook that runs after reroot's writes the path: " +
			"first give its MutatingWebhookConfiguration a name that sorts before " + LastName + ". "
	}
	if metav1.GetControllerOf(pod) == nil {
		t.message += "Create it again after: "
	} else {
		t.message += "Replace it with: "
	}
	t.message += deleteCommand(pod)
	return t, nil
}

// A namespaceSet holds the namespaces that have opted out.
type namespaceSet struct {
	mu   sync.RWMutex
	seen map[string]time.Time
}

func (s *namespaceSet) has(name string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, ok := s.seen[name]
	return ok
}

// sink calls changed for each namespace that joins or leaves, and filled after each full list.
func (s *namespaceSet) sink(changed func(name string), filled func()) kube.Sink[corev1.Namespace] {
	set := func(name string, member bool) {
		s.mu.Lock()
		_, was := s.seen[name]
		if delete(s.seen, name); member {
			s.seen[name] = time.Now()
		}
		s.mu.Unlock()
		if was != member {
			changed(name)
		}
	}
	return kube.Sink[corev1.Namespace]{
		Put:  func(n *corev1.Namespace) { set(n.Name, true) },
		Drop: func(n *corev1.Namespace) { set(n.Name, false) },
		Listed: func(start time.Time) {
			for name, seen := range maps.Clone(s.seen) { // only this goroutine writes
				if seen.Before(start) {
					set(name, false)
				}
			}
			filled()
		},
	}
}
