package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestANodeOfUnknownRootIsNotChecked(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/nodes" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"items": [{"metadata": {"name": "a", "annotations": {"reroot/layout-override": "/data/kubelet"}}}, {"metadata": {"name": "b"}}]}`)
	}))
	defer api.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	status := run(t.Context(), streams{strings.NewReader("apiVersion: v1\nkind: Service\n"), &out, &out},
		[]string{"reroot", "check", "--strict", "--cluster", "--kubeconfig", kubeconfig, "--server", api.URL})
	if status != 1 || !strings.Contains(out.String(), "the root of b is unknown") || !strings.Contains(out.String(), "and 1 not checked") {
		t.Errorf("it exits with %d, and prints\n%s", status, &out)
	}
}
