package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// Repo returns the top of the repository.
func Repo(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	check(t, err)
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "lab", "lab")); err == nil {
			return dir
		}
	}
	t.Fatal("the working directory is outside the repository")
	return ""
}

var built sync.Map

// Build compiles the command in dir, which is relative to [Repo], to a static
// program and returns its path. Programs are kept in test/.bin, so a run links
// only those whose source has changed.
func Build(t testing.TB, dir string) string {
	t.Helper()
	repo := Repo(t)
	program := filepath.Join(repo, "test", ".bin", filepath.Base(dir))
	check(t, os.MkdirAll(filepath.Dir(program), 0o755))
	// Test packages run as separate processes, and may all want the same program.
	lock, err := os.Create(program + ".lock")
	check(t, err)
	defer lock.Close()
	check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	if _, done := built.Load(dir); !done {
		cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, ".")
		cmd.Dir = filepath.Join(repo, dir)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		Try(t, cmd).OK(t)
		built.Store(dir, true)
	}
	return program
}

// Reroot returns the program under test: the static one that $REROOT_BIN names
// by its absolute path, or else a fresh build. It needs no lab.
func Reroot(t testing.TB) string {
	t.Helper()
	program := os.Getenv("REROOT_BIN")
	if program == "" {
		return Build(t, "cmd/reroot")
	}
	if !filepath.IsAbs(program) {
		t.Fatalf("REROOT_BIN is %q, but must be absolute: each package runs in its own folder", program)
	}
	return program
}

// Reroot returns the program under test at a path that nodes see too.
func (l *Lab) Reroot(t testing.TB) string {
	t.Helper()
	return l.Install(t, "reroot", Reroot(t))
}

// RerootImage is the program under test, in the image that deploy/image makes of it.
const RerootImage = "lab.test/reroot:1"

// LoadReroot gives [RerootImage] to the nodes that are still to boot.
func (l *Lab) LoadReroot(t testing.TB) {
	t.Helper()
	Try(t, exec.Command(Build(t, "deploy/image"), "-tag", RerootImage, "-o", filepath.Join(l.Dir, "images", "reroot.tar"), Reroot(t))).OK(t)
	check(t, os.RemoveAll(filepath.Join(l.Dir, "store")))
}

// Install copies a static program into the lab's folder under a name, once,
// and returns a path that is good on this machine and on every node.
func (l *Lab) Install(t testing.TB, name, program string) string {
	t.Helper()
	path := filepath.Join(l.Dir, "bin", name)
	// Written by this process, the file could be open in a forked child, and so too busy to run.
	l.doOnce("install "+name, func() { Try(t, exec.Command("install", "-D", program, path)).OK(t) })
	return path
}
