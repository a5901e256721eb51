package helm

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/reroot-project/reroot/test/lab"
)

// TestGitOps runs one script for each tool, and those of the limits, with Helm 3. Helm 4 takes
// three times as long to start, so it runs only the scripts in which the two might differ.
func TestGitOps(t *testing.T) {
	lab.Need(t, "kustomize", "flux", "helmfile", "yq", "git", "diff")
	const dir = "testdata/gitops"
	t.Run("helm3", func(t *testing.T) { testscript.Run(t, withCharts(t, scripts(t, dir, "helm3"))) })
	t.Run("helm4", func(t *testing.T) {
		params := withCharts(t, scripts(t, "", "helm4"))
		params.Files = []string{dir + "/flux.txtar", dir + "/pull.txtar"}
		testscript.Run(t, params)
	})
}

// A shelf serves examples/chart from a chart repository and from an OCI registry, on loopback.
// The repository is also at /private, for the user "me" with the password "hunter2".
type shelf struct {
	*httptest.Server
	// downloads counts the requests for archives, and requests all of them.
	downloads, requests atomic.Int32
}

func newShelf(t testing.TB, charts string, oci http.Handler) *shelf {
	s := new(shelf)
	files := http.FileServer(http.Dir(charts))
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		if strings.HasSuffix(r.URL.Path, ".tgz") {
			s.downloads.Add(1)
		}
		user, password, _ := r.BasicAuth()
		switch {
		case strings.HasPrefix(r.URL.Path, "/v2/"):
			oci.ServeHTTP(w, r)
		case !strings.HasPrefix(r.URL.Path, "/private/"):
			files.ServeHTTP(w, r)
		case user == "me" && password == "hunter2":
			http.StripPrefix("/private", files).ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

// publish packs examples/chart, and returns the folder of its repository and a registry that has it.
func publish(t testing.TB) (string, http.Handler) {
	charts, oci := t.TempDir(), registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	host := strings.TrimPrefix(newShelf(t, charts, oci).URL, "http://")
	for _, args := range [][]string{
		{"package", "--destination", charts, filepath.Join(lab.Repo(t), "examples/chart")},
		{"repo", "index", charts},
		{"push", "--plain-http", filepath.Join(charts, "example-csi-1.0.0.tgz"), "oci://" + host + "/charts"},
	} {
		cmd := exec.Command("helm3", args...)
		cmd.Env = append(os.Environ(), "HOME="+t.TempDir())
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("helm %s: %v\n%s", args[0], err, out)
		}
	}
	return charts, oci
}

// withCharts gives each script a shelf of its own. In its files, CHARTS stands for the
// repository's URL, and REGISTRY for the registry's host and folder.
func withCharts(t *testing.T, params testscript.Params) testscript.Params {
	charts, oci := publish(t)
	setup := params.Setup
	params.Setup = func(e *testscript.Env) error {
		s := newShelf(t, charts, oci)
		e.Values["shelf"] = s
		e.Setenv("CHARTS", s.URL)
		fill := strings.NewReplacer("CHARTS", s.URL, "REGISTRY", strings.TrimPrefix(s.URL, "http://")+"/charts")
		err := filepath.WalkDir(e.WorkDir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := os.ReadFile(name)
			return errors.Join(err, os.WriteFile(name, []byte(fill.Replace(string(text))), 0o600))
		})
		return errors.Join(err, setup(e))
	}
	params.Cmds["fixes"], params.Cmds["reverses"], params.Cmds["served"] = fixes, reverses, served
	return params
}

// served is the script command "served requests|downloads COUNT", which counts since its last use.
func served(ts *testscript.TestScript, _ bool, args []string) {
	s := ts.Value("shelf").(*shelf)
	got := map[string]int32{"requests": s.requests.Swap(0), "downloads": s.downloads.Swap(0)}[args[0]]
	if strconv.Itoa(int(got)) != args[1] {
		ts.Fatalf("%d %s, want %s", got, args[0], args[1])
	}
}

// fixes is the script command "fixes PATH LINES". It runs the story that holds for every tool, and keeps a copy in PATH.before.
func fixes(ts *testscript.TestScript, _ bool, args []string) {
	path, before, after := args[0], args[0]+".before", args[0]+".after"
	reroot := func(status string, more ...string) string {
		exits(ts, false, append([]string{status, "reroot", more[0], "--distro=k0s", path}, more[1:]...))
		return ts.ReadFile("stdout") + ts.ReadFile("stderr")
	}
	ts.Check(ts.Exec("cp", "-r", path, before))
	if out := reroot("1", "check", "--pull"); !strings.Contains(out, ": error: ") {
		ts.Fatalf("check found no error")
	}
	reroot("0", "fix", "--pull", "-w")
	_ = ts.Exec("diff", "-r", before, path) // which fails, as they differ
	diff := []byte("\n" + ts.ReadFile("stdout"))
	if added := bytes.Count(diff, []byte("\n>")); strconv.Itoa(added) != args[1] {
		ts.Fatalf("fix wrote %d lines, want %s", added, args[1])
	}
	served := ts.Value("shelf").(*shelf).requests.Load()
	reroot("0", "check", "--strict")
	ts.Check(ts.Exec("cp", "-r", path, after))
	reroot("0", "fix", "-w")
	ts.Check(ts.Exec("diff", "-r", after, path))
	if ts.Value("shelf").(*shelf).requests.Load() != served {
		ts.Fatalf("something was fetched without --pull")
	}
}

// reverses is the script command "reverses PATH": fixed for the standard root, it is again what "fixes" found.
func reverses(ts *testscript.TestScript, _ bool, args []string) {
	exits(ts, false, []string{"0", "reroot", "fix", "--root=/var/lib/kubelet", "-w", args[0]})
	ts.Check(ts.Exec("diff", "-r", args[0]+".before", args[0]))
}
