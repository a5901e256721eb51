package kube

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reroot-project/reroot/internal/report"
)

func TestAFailedListHasAHintAndNoPassword(t *testing.T) {
	for status, want := range map[int]string{http.StatusUnauthorized: "log in again", http.StatusForbidden: "ask for that right", 0: "kubectl get nodes"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("timeout") != serverPatience.String() {
				t.Errorf("%s has no time limit", r.URL)
			}
			if status == 0 {
				panic(http.ErrAbortHandler) // it hangs up
			}
			w.WriteHeader(status)
		}))
		t.Cleanup(server.Close)
		config := &rest.Config{Host: strings.Replace(server.URL, "//", "//user:SECRET@", 1)}
		client, err := New(config)
		if err == nil {
			err = Explain(Do(t.Context(), client.Request(http.MethodGet, Nodes).MaxRetries(0), nil))
		}
		if err == nil || !strings.Contains(report.Explain(err), want) || strings.Contains(report.Explain(err), "SECRET") {
			t.Errorf("status %d: %v", status, err)
		}
	}
}

func TestConnectFollowsKubectlsRules(t *testing.T) {
	write := func(name string) string {
		file := filepath.Join(t.TempDir(), name)
		text := strings.ReplaceAll(`{"current-context": "@", "clusters": [{"name": "@", "cluster": {"server": "https://@.invalid"}}],
			"contexts": [{"name": "@", "context": {"cluster": "@", "namespace": "@"}}]}`, "@", name)
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	t.Setenv("KUBECONFIG", write("first")+string(filepath.ListSeparator)+write("second"))
	for want, given := range map[string][2]string{"first": {"", ""}, "second": {"", "second"}, "named": {write("named"), ""}} {
		c, err := Connect(given[0], &clientcmd.ConfigOverrides{CurrentContext: given[1]})
		if err != nil || c.Config.Host != "https://"+want+".invalid" || c.Namespace != want {
			t.Errorf("%s: got %v, %v", want, c, err)
		}
	}
}
