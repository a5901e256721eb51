package kube

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/reroot-project/reroot/internal/report"
)

func TestAFailedListHasAHintAndNoPassword(t *testing.T) {
	for status, want := range map[int]string{http.StatusUnauthorized: "log in again", http.StatusForbidden: "ask for that right", 0: "kubectl get nodes"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("timeout") != serverPatience.String() {
				t.Errorf("%s has no time limit", r.URL)
			}
			w.WriteHeader(status)
		}))
		t.Cleanup(server.Close)
		if status == 0 {
			server.Close()
		}
		config := &rest.Config{Host: strings.Replace(server.URL, "//", "//user:SECRET@", 1)}
		client, err := New(config)
		if err == nil {
			err = Explain(client.Get(t.Context(), "/api/v1/nodes", nil))
		}
		if err == nil || !strings.Contains(report.Explain(err), want) || strings.Contains(report.Explain(err), "SECRET") {
			t.Errorf("status %d: %v", status, err)
		}
	}
}
