package rollout

import (
	"context"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reroot-project/reroot/test/lab"
)

// A budget sees every change to the StatefulSet's pods. One is away from its deletion until its
// successor is Ready. A pod that only turns unready, as on a busy machine or by a reboot, is not.
type budget struct {
	sync.Mutex
	serving map[types.UID]string
	// fewest are the pods that served when the fewest did, of all.
	fewest []string
	all    int
}

func (c *cluster) watchBudget(t testing.TB) *budget {
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(c.Dir, "kubeconfig"))
	check(t, err)
	config.Dial, config.Proxy = c.Dial, http.ProxyURL(nil)
	client, err := typedv1.NewForConfig(config)
	check(t, err)

	b := &budget{serving: map[types.UID]string{}, all: len(c.nodes)}
	for _, pod := range c.Pods(t, "app=ledger") {
		b.serving[pod.UID], b.fewest = pod.Name, append(b.fewest, pod.Name)
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(client.RESTClient(), "pods", "default", func(o *metav1.ListOptions) { o.LabelSelector = "app=ledger" }),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { b.see(pod, false) },
			UpdateFunc: func(old, pod any) { b.see(old, old.(*corev1.Pod).UID != pod.(*corev1.Pod).UID); b.see(pod, false) },
			DeleteFunc: func(pod any) { b.see(pod, true) },
		},
	})
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced) {
		t.Fatal("the pods cannot be watched")
	}
	return b
}

func (b *budget) see(object any, gone bool) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	pod := object.(*corev1.Pod)
	b.Lock()
	defer b.Unlock()
	if gone || pod.DeletionTimestamp != nil {
		delete(b.serving, pod.UID)
	} else if lab.Ready(*pod) {
		b.serving[pod.UID] = pod.Name
	}
	if len(b.serving) < len(b.fewest) {
		b.fewest = slices.Sorted(maps.Values(b.serving))
	}
}

// held wants that exactly this many pods were away at the worst moment. One shows that the watch works.
func (b *budget) held(t testing.TB, away int) {
	t.Helper()
	b.Lock()
	defer b.Unlock()
	if b.all-len(b.fewest) != away {
		t.Errorf("%d of %d pods should have been away, and at the worst moment these served: %q", away, b.all, b.fewest)
	}
}
