package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/kubelet"
)

// A fakeNode is a Node and the root that its sockets show, if any.
type fakeNode struct {
	sync.Mutex
	t       *testing.T
	node    corev1.Node
	sockets string
	apiDown bool
	writes  int
	ended   bool
	updates chan *corev1.Node
}

func (f *fakeNode) start() {
	f.ended, f.updates = false, make(chan *corev1.Node, 100)
	a := agent{log: slog.New(slog.DiscardHandler), detect: f.detect, patch: f.patch}
	go func() {
		a.run(f.t.Context(), f.updates)
		f.Lock()
		defer f.Unlock()
		f.ended = true
	}()
	f.then(func() {})
}

func (f *fakeNode) detect(context.Context) (kubelet.Detection, error) {
	f.Lock()
	defer f.Unlock()
	layout, err := kubelet.ForRoot(f.sockets)
	return kubelet.Detection{Layout: layout}, err
}

func (f *fakeNode) patch(_ context.Context, changes kube.Metadata) error {
	f.Lock()
	defer f.Unlock()
	if f.apiDown {
		return errors.New("no API server")
	}
	merge := func(into map[string]string, patch map[string]*string) {
		for key, value := range patch {
			if delete(into, key); value != nil {
				into[key] = *value
			}
		}
	}
	merge(f.node.Labels, changes.Labels)
	merge(f.node.Annotations, changes.Annotations)
	f.writes++
	f.updates <- f.node.DeepCopy()
	return nil
}

// then makes a change and gives the agent time.
func (f *fakeNode) then(change func()) {
	f.Lock()
	change()
	f.updates <- f.node.DeepCopy()
	f.Unlock()
	time.Sleep(10 * interval)
	synctest.Wait()
}

// want takes "" for a root that is unknown.
func (f *fakeNode) want(root string, writes int, ended bool) {
	f.t.Helper()
	layout, err := layouts.AnnotatedLayout(f.node.Annotations)
	hash, labelled := f.node.Labels[layouts.HashLabel]
	if layout.Root != root || labelled != (err == nil) || labelled && hash != layouts.HashLayout(layout) || f.writes != writes || f.ended != ended {
		f.t.Errorf("root %q, label %q, %d writes, ended %v; want %q, its hash, %d, %v", layout.Root, hash, f.writes, f.ended, root, writes, ended)
	}
}

func TestAgent(t *testing.T) {
	for name, test := range map[string]func(*fakeNode){
		"keeps the layout while the kubelet is stopped": func(f *fakeNode) {
			f.then(func() { f.sockets = "" })
			f.want("/data/kubelet", 1, false)
			f.then(func() { f.sockets = "/data/kubelet" })
			f.want("/data/kubelet", 1, false)
		},
		"believes a new root only after a fresh start": func(f *fakeNode) {
			f.then(func() { f.sockets = "/other" })
			f.want("/data/kubelet", 1, true)
			f.start()
			f.want("/other", 2, false)
		},
		"leaves the Node alone if a fresh start shows no root": func(f *fakeNode) {
			f.then(func() { f.sockets = "/decoy" })
			f.sockets = ""
			f.start()
			f.want("/data/kubelet", 1, false)
		},
		"never publishes a root that is not plain": func(f *fakeNode) {
			f.then(func() { f.sockets = "/a b;c" })
			f.want("/data/kubelet", 1, false)
		},
		"restores the annotation once it can write": func(f *fakeNode) {
			f.then(func() { f.node.Annotations[layouts.LayoutAnnotation], f.apiDown = "junk", true })
			f.then(func() { f.apiDown = false })
			f.want("/data/kubelet", 2, false)
		},
		"labels by the override": func(f *fakeNode) {
			f.then(func() { f.node.Annotations[layouts.OverrideAnnotation] = "/chosen" })
			f.want("/chosen", 2, false)
			f.then(func() { f.node.Annotations[layouts.OverrideAnnotation] = "relative" })
			f.want("", 3, false)
			f.then(func() { delete(f.node.Annotations, layouts.OverrideAnnotation) })
			f.want("/data/kubelet", 4, false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := &fakeNode{t: t, sockets: "/data/kubelet"}
				f.node.ObjectMeta = metav1.ObjectMeta{Labels: map[string]string{}, Annotations: map[string]string{}}
				f.start()
				f.want("/data/kubelet", 1, false)
				test(f)
			})
		})
	}
}
