package install

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/deploy"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// A registry is an API server that keeps webhook configurations, and has trial pods answered by onPod.
type registry struct {
	sync.Mutex
	configurations map[string][]byte
	onPod          http.HandlerFunc
}

func (s *registry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	switch name := path.Base(r.URL.Path); {
	case r.Method == http.MethodPost:
		s.onPod(w, r)
	case r.Method == http.MethodPatch:
		s.configurations[name] = must(yaml.YAMLToJSON(must(io.ReadAll(r.Body))))
	case s.configurations[name] == nil:
		http.NotFound(w, r)
	case r.Method == http.MethodDelete:
		delete(s.configurations, name)
	default:
		must(w.Write(s.configurations[name]))
	}
}

func TestOnlyAFirstRegistrationIsTakenAway(t *testing.T) {
	release := must(Settings{Image: "reroot"}.Read())
	configurations := slices.DeleteFunc(must(release.objects("ns")), func(o deploy.Object) bool { return o.Kind != kindConfiguration })
	trial, both := []deploy.Object{must(forTrial(configurations[0]))}, []string{"reroot", "zzzz-reroot"}
	for name, c := range map[string]struct {
		before  []deploy.Object
		reached bool
		left    []string
		hint    string
	}{
		"a first install":                   {reached: true, left: both},
		"one after a killed first":          {before: trial, reached: true, left: both},
		"an interrupted first":              {hint: "taken away again"},
		"an interrupted one after a killed": {before: trial, hint: "taken away again"},
		"an interrupted upgrade":            {before: configurations, left: both, hint: "still registered"},
		"the same, from a release with one": {before: configurations[:1], left: both, hint: "still registered"},
	} {
		ctx, interrupt := context.WithCancel(t.Context())
		api := &registry{configurations: map[string][]byte{}, onPod: func(w http.ResponseWriter, _ *http.Request) {
			if c.reached {
				fmt.Fprint(w, `{"metadata": {"annotations": {"reroot/mended": "{}"}}}`)
				return
			}
			interrupt()
			http.Error(w, "failed calling webhook", http.StatusInternalServerError)
		}}
		server := httptest.NewServer(api)
		in := installation{Options: Options{Namespace: "ns", Release: release, Timeout: 10 * patience, Say: t.Logf}, client: must(kube.New(&rest.Config{Host: server.URL}))}
		for _, o := range c.before {
			must(0, apply(ctx, in.client, o))
		}
		in.upgrade = must(registered(ctx, in.client))
		err := in.register(ctx, configurations)
		forAll := must(registered(t.Context(), in.client))
		interrupt()
		server.Close()
		left, hints := slices.Sorted(maps.Keys(api.configurations)), fmt.Sprint(report.Hints(err))
		if (err == nil) != c.reached || !slices.Equal(left, c.left) || forAll != (left != nil) || !strings.Contains(hints, c.hint) {
			t.Errorf("%s leaves %v (for all pods: %v), with the error %v %s", name, left, forAll, err, hints)
		}
	}
}
