package install

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// withoutImage installs on a cluster whose node a cannot pull the image. The agent of node b runs.
func withoutImage(t *testing.T, said *[]string) installation {
	const stuck = `{"metadata": {"name": "stuck"}, "spec": {"nodeName": "a"}, "status": {"containerStatuses": [
	  {"name": "reroot", "state": {"waiting": {"reason": "ImagePullBackOff", "message": "not found"}}}]}}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/api/v1/nodes":
			fmt.Fprint(w, `{"items": [{"metadata": {"name": "a"}}]}`)
		case strings.Contains(path, "/deployments/"):
			// The wait ends after it has seen the pods twice.
			if *said = append(*said, "look"); len(*said) > 3 {
				http.Error(w, "enough", http.StatusForbidden)
				return
			}
			fmt.Fprint(w, `{"spec": {"replicas": 2}}`)
		case strings.HasSuffix(path, "/pods") && r.Method == http.MethodGet:
			fmt.Fprintf(w, `{"items": [%s, {"metadata": {"name": "running"}, "spec": {"nodeName": "b"}}]}`, stuck)
		case strings.Contains(path, "/pods"):
			fmt.Fprint(w, stuck)
		default:
			fmt.Fprint(w, `{}`)
		}
	}))
	t.Cleanup(server.Close)
	return installation{Options: Options{
		Namespace: "mine", Release: must(Settings{Image: "localhost/reroot:1"}.Read()), Timeout: time.Minute,
		Say: func(format string, args ...any) { *said = append(*said, fmt.Sprintf(format, args...)) },
	}, client: must(kube.New(&rest.Config{Host: server.URL}))}
}

func TestMissingImageIsBlamedBeforeTheCheck(t *testing.T) {
	_, _, err := withoutImage(t, new([]string)).strandedData(t.Context())
	if got := report.Explain(err); !strings.Contains(got, "not found\nhint: each node must be able to pull the image") {
		t.Errorf("got %s", got)
	}
}

func TestMissingImageIsToldOnceDuringTheWait(t *testing.T) {
	var said []string
	err := withoutImage(t, &said).awaitWebhook(t.Context())
	want := []string{"look", "node a cannot pull localhost/reroot:1; push it, or import it there", "look", "look"}
	if err == nil || !slices.Equal(said, want) {
		t.Errorf("got %q and the error %v", said, err)
	}
}

func TestUnknownRootPointsAtTheAgent(t *testing.T) {
	in := withoutImage(t, new([]string))
	for node, want := range map[string]string{
		"a": "no word, and its agent does not run: ImagePullBackOff: not found; see 'kubectl -n mine describe pod stuck'",
		"b": "no word; see 'kubectl -n mine logs running'",
		"c": "no word; see 'kubectl -n mine describe daemonset reroot-agent'",
	} {
		found := in.unknownRoots(t.Context(), []layouts.NodeLayout{{Name: node, Unknown: "no word"}})
		if len(found) != 1 || !strings.Contains(found[0].Message+"; "+found[0].Remedy, want) {
			t.Errorf("node %s: got %+v, want %s", node, found, want)
		}
	}
}
