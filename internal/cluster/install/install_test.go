package install

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/client-go/rest"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/move"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		values  = "# é\nimage: registry.example/reroot:1\nfrom:\n  - /srv/k8s\n"
		catalog = "version: 1\naddons:\n  - {name: é, source: here, containers: [{image: own, csiNode: true}]}\n"
	)
	for name, save := range map[string]func(string) string{
		"plain":            func(s string) string { return s },
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"a BOM":            func(s string) string { return "\ufeff" + s },
		"no final newline": strings.TrimSpace,
		"UTF-16": func(s string) string {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s))
		},
	} {
		write := func(text string) string {
			file := filepath.Join(t.TempDir(), "file.yaml")
			if err := os.WriteFile(file, []byte(save(text)), 0o600); err != nil {
				t.Fatal(err)
			}
			return file
		}
		release, err := Settings{ValuesFile: write(values), CatalogFiles: []string{write(catalog), write(strings.Replace(catalog, "own", "second", 1))}}.Read()
		var out strings.Builder
		if err == nil {
			err = Print(&out, Options{Release: release})
		}
		for _, want := range []string{`"--from=/srv/k8s"`, `["own","second"]`, "name: é"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%s: %s is missing; error %v", name, want, err)
			}
		}
	}
}

// clusterOf answers every list with one object of reroot's, and records what is deleted.
func clusterOf(t *testing.T, version string, deleted *[]string) *kube.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodDelete:
			if *deleted = append(*deleted, filepath.Base(filepath.Dir(r.URL.Path))); len(*deleted) == len(kinds())-1 {
				http.Error(w, "enough", http.StatusInternalServerError)
			}
		case r.URL.Path == "/version":
			fmt.Fprintf(w, `{"gitVersion": %q}`, version)
		default:
			fmt.Fprint(w, `{"items": [{"metadata": {"name": "reroot"}}]}`)
		}
	}))
	t.Cleanup(server.Close)
	return must(kube.New(&rest.Config{Host: server.URL}))
}

func TestOldClusterIsRefused(t *testing.T) {
	if _, err := Install(t.Context(), clusterOf(t, "v1.29.9+k0s", nil), Options{}); err == nil || !strings.Contains(err.Error(), "needs 1.30 or later") {
		t.Errorf("got %v", err)
	}
}

func TestUninstallOrder(t *testing.T) {
	var deleted []string
	_, err := Uninstall(t.Context(), clusterOf(t, "", &deleted), "", t.Logf)
	if err == nil || !strings.Contains(err.Error(), "deleting ValidatingAdmissionPolicy reroot") {
		t.Errorf("the failed deletion gave %v", err)
	}
	// The webhook is unregistered first, and the accounts lose their rights before their limits.
	if deleted[0] != "mutatingwebhookconfigurations" || slices.Index(deleted, "clusterrolebindings") > slices.Index(deleted, "validatingadmissionpolicybindings") {
		t.Errorf("the order was %v", deleted)
	}
}

func TestUninstallWaitsForANodeInMidMove(t *testing.T) {
	place := move.Place{Root: "/var/lib/kubelet"}
	for phase, refused := range map[layouts.Phase]bool{layouts.DriversOn: true, layouts.Moved: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == kube.Nodes:
				record := layouts.Move{ID: "x", Phase: phase, From: place, To: place}.Encode()
				fmt.Fprintf(w, `{"items": [{"metadata": {"name": "a", "annotations": {%q: %q}}}]}`, layouts.MoveMark, record)
			case r.URL.Query().Has("limit"):
				fmt.Fprint(w, "{}")
			default:
				http.NotFound(w, r)
			}
		}))
		_, err := Uninstall(t.Context(), must(kube.New(&rest.Config{Host: server.URL})), "", t.Logf)
		if server.Close(); (err != nil) != refused || refused && !strings.Contains(err.Error(), "node a is in the middle of a move") {
			t.Errorf("at %s: %v", phase, err)
		}
	}
}
