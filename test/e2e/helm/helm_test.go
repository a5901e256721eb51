// Package helm drives reroot with real Helm 3, Helm 4, kustomize, flux and helmfile. It needs no lab.
package helm

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/reroot-project/reroot/test/lab"
)

func TestHelm(t *testing.T) {
	for _, helm := range []string{"helm3", "helm4"} {
		t.Run(helm, func(t *testing.T) { runScripts(t, "testdata/helm", helm) })
	}
}

func TestKustomize(t *testing.T) {
	lab.Need(t, "kustomize", "kubectl", "yq")
	runScripts(t, "testdata/kustomize", "helm4")
}

// runScripts runs each script with reroot on PATH, and this helm as "helm".
// A script finds a copy of examples/chart in "chart", and its own folder served at $SERVER.
func runScripts(t *testing.T, dir, helm string) { testscript.Run(t, scripts(t, dir, helm)) }

func scripts(t *testing.T, dir, helm string) testscript.Params {
	lab.Need(t, helm)
	program, err := exec.LookPath(helm)
	bin, repo := t.TempDir(), lab.Repo(t)
	if err = errors.Join(err, os.Symlink(program, filepath.Join(bin, "helm")), os.Symlink(lab.Reroot(t), filepath.Join(bin, "reroot"))); err != nil {
		t.Fatal(err)
	}
	return testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(e *testscript.Env) error {
			server := httptest.NewServer(http.FileServer(http.Dir(e.WorkDir)))
			e.Defer(server.Close)
			e.Setenv("SERVER", server.URL)
			e.Setenv("REPO", repo)
			e.Setenv("HOME", filepath.Join(e.WorkDir, "home"))
			e.Setenv("PATH", bin+":"+e.Getenv("PATH"))
			return os.CopyFS(filepath.Join(e.WorkDir, "chart"), os.DirFS(filepath.Join(repo, "examples/chart")))
		},
		Condition: func(name string) (bool, error) { return name == helm, nil },
		Cmds:      map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	}
}

// exits is the script command "exits STATUS PROGRAM [ARG...]".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
