package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"
)

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// The server names its Node after the format that it was asked for.
func TestOnlyWholeObjectsComeInProtobuf(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		format, _, _ := strings.Cut(r.Header.Get("Accept"), ",")
		w.Header().Set("Content-Type", format)
		kind := func(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }
		node := corev1.Node{TypeMeta: kind("Node"), ObjectMeta: metav1.ObjectMeta{Name: format}}
		var answer runtime.Object = &node
		switch path.Base(r.URL.Path) {
		case "nodes":
			answer = &corev1.NodeList{TypeMeta: kind("NodeList"), Items: []corev1.Node{node}}
		case "gone":
			w.WriteHeader(http.StatusNotFound)
			answer = &metav1.Status{TypeMeta: kind("Status"), Status: metav1.StatusFailure, Reason: metav1.StatusReasonNotFound, Message: "in its own words"}
		}
		if format == runtime.ContentTypeProtobuf {
			_ = protobuf.NewSerializer(nil, nil).Encode(answer, w)
		} else {
			_ = json.NewEncoder(w).Encode(answer)
		}
	})
	var names []string
	whole, err := client.Node(t.Context(), "a")
	var part metav1.PartialObjectMetadata
	err = errors.Join(err, client.Get(t.Context(), NodePath("a"), &part),
		List(t.Context(), client, Nodes, nil, func(n corev1.Node) error { names = append(names, n.Name); return nil }),
		List(t.Context(), client, Nodes, nil, func(n metav1.PartialObjectMetadata) error { names = append(names, n.Name); return nil }))
	want := runtime.ContentTypeProtobuf + " " + runtime.ContentTypeJSON
	if err != nil || whole.Name+" "+part.Name != want || strings.Join(names, " ") != want {
		t.Errorf("got %q, %q, %q, %v", whole.Name, part.Name, names, err)
	}
	if _, err := client.Node(t.Context(), "gone"); !apierrors.IsNotFound(err) || err.Error() != "in its own words" {
		t.Errorf("got %v", err)
	}
}

func TestANameLeadsToNoOtherPath(t *testing.T) {
	client := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked for", r.URL) })
	for _, name := range []string{"", "..", "../secrets", "a/proxy"} {
		_, nodeErr := client.Node(t.Context(), name)
		_, podErr := client.Pod(t.Context(), "default", name)
		if nodeErr == nil || podErr == nil {
			t.Errorf("%q: got %v and %v", name, nodeErr, podErr)
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// The clock here is synctest's.
func TestOnlyAThrottledClientHoldsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, err := New(&rest.Config{Host: "api.invalid", Transport: roundTripper(func(*http.Request) (*http.Response, error) {
			return httptest.NewRecorder().Result(), nil
		})})
		if err != nil {
			t.Fatal(err)
		}
		for want, c := range map[time.Duration]*Client{0: client, 2 * time.Second: client.Throttled()} {
			start := time.Now()
			for range 200 {
				err = errors.Join(err, c.Get(t.Context(), Nodes, nil))
			}
			if took := time.Since(start).Round(time.Second); err != nil || took != want {
				t.Errorf("200 requests took %s, want %s: %v", took, want, err)
			}
		}
	})
}

func TestWaitTellsATimeoutFromAnInterrupt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		never := func(context.Context) (bool, error) { return false, nil }
		if err := Wait(t.Context(), time.Minute, never); !errors.Is(err, ErrTimeout) {
			t.Errorf("got %v", err)
		}
		interrupt := errors.New("interrupted")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, interrupt)
		defer cancel()
		if err := Wait(ctx, time.Minute, never); !errors.Is(err, interrupt) {
			t.Errorf("got %v", err)
		}
	})
}

// A budget refuses twice. The pod's replacement comes back to the same node.
func TestDrainAsksAgainAndSaysWhatIsInTheWay(t *testing.T) {
	for patience, want := range map[time.Duration]string{time.Minute: "<nil>", 1500 * time.Millisecond: "evicting pod ns/web"} {
		synctest.Test(t, func(t *testing.T) {
			var evictions atomic.Int32
			client, err := New(&rest.Config{Host: "api.invalid", Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
				w := httptest.NewRecorder()
				if path.Base(r.URL.Path) == "eviction" && evictions.Add(1) <= 2 {
					w.WriteHeader(http.StatusTooManyRequests)
				}
				fmt.Fprintf(w, `{"items": [{"metadata": {"namespace": "ns", "name": "web", "uid": "%t", "ownerReferences": [{"kind": "StatefulSet", "controller": true}]}}]}`, evictions.Load() > 2)
				return w.Result(), nil
			})})
			if err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if err := client.Drain(ctx, "a"); !strings.HasPrefix(fmt.Sprint(err), want) || err == nil && evictions.Load() != 3 {
				t.Errorf("after %d evictions: got %v, want %s", evictions.Load(), err, want)
			}
		})
	}
}
