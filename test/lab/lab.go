// Package lab runs tests against a real Kubernetes cluster in throwaway
// namespaces, by way of the script beside this file.
//
// Call [Up] for a cluster and [Lab.Node] for a node:
//
//	l := lab.Up(t)
//	n := l.Node(t, "a", lab.K0s)
//	got := n.Try(t, l.Reroot(t), "detect", "-o", "path")
//
// Methods take the test that they should fail, so subtests, parallel ones too,
// can share a lab. Those named Try return a [Result] whatever the exit status;
// the others fail the test unless the command succeeds.
package lab

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Busybox is an image that every node has. It sleeps unless given a command.
const Busybox = "lab.test/busybox:1"

// A Lab is a running control plane and its nodes.
type Lab struct {
	// Dir holds the lab's logs. Nodes see it at the same path.
	Dir string

	script string
	client *http.Client
	// server is the API server's address, if that is not [APIServer].
	server string
	// hosts keeps an image from being added while a node boots, which could miss it.
	hosts sync.RWMutex
	once  sync.Map
	down  func() error
}

// Up starts a lab that ends with the test, or with the process if that dies first.
func Up(t testing.TB, apiServerFlags ...string) *Lab {
	t.Helper()
	l := prepareFor(t)
	l.up(t, apiServerFlags)
	return l
}

// prepareFor is prepare for a lab that ends with the test.
func prepareFor(t testing.TB) *Lab {
	t.Helper()
	l := prepare(t)
	t.Cleanup(func() {
		if err := l.down(); err != nil {
			t.Error(err)
		}
	})
	return l
}

var shared struct {
	sync.Mutex
	lab *Lab
}

// Shared returns the package's one lab, and starts it with these flags on the
// first call. The package's TestMain must call [Main].
func Shared(t testing.TB, apiServerFlags ...string) *Lab {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	switch {
	case shared.lab == nil:
		shared.lab = prepare(t)
		shared.lab.up(t, apiServerFlags)
	case shared.lab.client == nil:
		t.Fatal("the shared lab failed to start in an earlier test")
	default:
		shared.lab.reportOnFailure(t)
	}
	return shared.lab
}

// Main runs a package's tests, ends the [Shared] lab and exits.
func Main(m *testing.M) {
	code := m.Run()
	if shared.lab != nil {
		if err := shared.lab.down(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// prepare names a lab and starts its guard: a process that takes the lab down
// when a pipe from this one closes. That covers what no cleanup function does:
// a timeout, a panic, an interrupt, a kill.
func prepare(t testing.TB) *Lab {
	t.Helper()
	NeedLab(t)
	tmp, err := filepath.EvalSymlinks(os.TempDir())
	check(t, err)
	l := &Lab{
		Dir:    filepath.Join(tmp, "lab-"+strings.ToLower(rand.Text()[:8])),
		script: filepath.Join(Repo(t), "test", "lab", "lab"),
	}
	var output bytes.Buffer
	guard := l.command("guard")
	guard.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	guard.Stderr = &output
	pipe, err := guard.StdinPipe()
	check(t, err)
	check(t, guard.Start())
	l.down = func() error {
		pipe.Close()
		if err := guard.Wait(); err != nil {
			return fmt.Errorf("taking down %s: %w\n%s", l.Dir, err, &output)
		}
		return nil
	}
	return l
}

func (l *Lab) up(t testing.TB, apiServerFlags []string) {
	t.Helper()
	l.reportOnFailure(t)
	cmd := l.command("up")
	cmd.Env = append(cmd.Env, "APISERVER_FLAGS="+strings.Join(apiServerFlags, " "))
	Try(t, cmd).OK(t)
	l.connect(t)
}

// command is one call of the script.
func (l *Lab) command(args ...string) *exec.Cmd {
	cmd := exec.Command(l.script, args...)
	cmd.Env = append(os.Environ(), "LAB="+l.Dir)
	// A script that outlived the test could boot a host behind the guard's back.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Command is a program on this machine, not yet started, that reaches the API
// server as the administrator: $KUBECONFIG is set.
func (l *Lab) Command(args ...string) *exec.Cmd {
	return l.command(append([]string{"run"}, args...)...)
}

// Try runs a [Lab.Command].
func (l *Lab) Try(t testing.TB, args ...string) Result {
	t.Helper()
	return Try(t, l.Command(args...))
}

// Run runs a [Lab.Command] and returns its output, trimmed.
func (l *Lab) Run(t testing.TB, args ...string) string {
	t.Helper()
	return l.Try(t, args...).OK(t)
}

// TryKubectl runs kubectl.
func (l *Lab) TryKubectl(t testing.TB, args ...string) Result {
	t.Helper()
	return Try(t, l.command(append([]string{"kube"}, args...)...))
}

// Kubectl runs kubectl and returns its output, trimmed.
func (l *Lab) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return l.TryKubectl(t, args...).OK(t)
}

// Apply gives a manifest to kubectl apply.
func (l *Lab) Apply(t testing.TB, manifest string) {
	t.Helper()
	Try(t, Stdin(manifest, l.command("kube", "apply", "-f", "-"))).OK(t)
}

// Delete deletes a manifest's objects, and waits for them and their pods to go.
func (l *Lab) Delete(t testing.TB, manifest string) {
	t.Helper()
	Try(t, Stdin(manifest, l.command("kube", "delete", "--ignore-not-found", "--cascade=foreground", "-f", "-"))).OK(t)
}

// Image gives every node, present and future, a busybox image whose entrypoint
// is the static program, kept at /<its base name> and linked on PATH. Asking again does nothing.
func (l *Lab) Image(t testing.TB, name, program string) {
	t.Helper()
	l.doOnce("image "+name, func() {
		l.hosts.Lock()
		defer l.hosts.Unlock()
		Try(t, l.command("image", name, program)).OK(t)
	})
}

func (l *Lab) doOnce(key string, do func()) {
	once, _ := l.once.LoadOrStore(key, new(sync.Once))
	once.(*sync.Once).Do(do)
}

// WriteFile puts a file in the lab's folder, where nodes see it too, and returns its path.
func (l *Lab) WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(l.Dir, "files", name)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
