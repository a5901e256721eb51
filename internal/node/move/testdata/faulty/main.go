//go:build linux

// Faulty makes moves fail on a lab node, for the sweep in test/e2e/move. The
// released program has no way to do that.
//
//	faulty once  [flags]   one run that fails at the first change not yet failed
//	faulty crawl [flags]   such runs until the action is done or a reboot is due
//	faulty check [flags]   only the check that crawl makes after each run
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/kubelet"
)

const (
	journal = "/var/lib/reroot/move.json"
	// The test lists files of the root in names, and keeps what each must hold in expected.
	names, expected = "/sweep/names", "/sweep/expected"
	// It clears failed between crawls.
	failed, booted = "/sweep/failed", "/sweep/booted"
	// The test may write this file too, with the name of one that it has put in the old copy.
	late = "/sweep/late"

	exitInjected = 3
)

var (
	action = flag.String("action", "apply", "apply, rollback, finish, unbind, or upkeep for an apply on a node that is there")
	root   = flag.String("root", "", "as for reroot move")
	data   = flag.String("data", "", "as for reroot move")
	faults = flag.String("faults", "kill", "any of kill, EIO and ENOSPC, with commas")
	only   = flag.String("only", "", "fail only changes whose description has this text")
	copies = flag.String("copies", "", "where a whole copy may be, with commas")
)

func main() {
	log.SetFlags(0)
	err := flag.CommandLine.Parse(os.Args[2:])
	if err == nil {
		err = map[string]func() error{"once": once, "crawl": crawl, "check": check}[os.Args[1]]()
	}
	if err != nil {
		log.Fatal(err)
	}
}

// remember adds a line to a file, and reports whether it is new there.
func remember(file, line string) bool {
	old, _ := os.ReadFile(file)
	if bytes.Contains(old, []byte("\n"+line+"\n")) {
		return false
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		_, err = f.WriteString("\n" + line + "\n")
	}
	if err = errors.Join(err, f.Close()); err != nil {
		log.Fatal(err)
	}
	return true
}

// overlayTemp is the name of an overlay's own file, which the kernel never gives twice.
var overlayTemp = regexp.MustCompile(`#[0-9a-f]+$`)

// A stepLog keeps the last step that a run announced.
type stepLog struct {
	step string
	// noLedger says that the run has just said that it goes on without one.
	noLedger bool
}

func (s *stepLog) Write(line []byte) (int, error) {
	if line[0] == '[' {
		s.step = strings.TrimSpace(string(line))
	}
	s.noLedger = s.noLedger || bytes.Contains(line, []byte("another pass would compare these files again"))
	return len(line), nil
}

func once() error {
	steps := new(stepLog)
	noCluster := func() (*kube.Client, error) { return nil, kube.ErrNoCluster }
	opts := move.Options{Action: move.Resume, StopPods: true, Timeout: move.DefaultTimeout, Log: steps, Connect: noCluster}
	switch text, err := os.ReadFile(journal); {
	case *action == "unbind" && err != nil:
		opts.Action, opts.Unbind = move.Apply, true
	case *action == "apply" && (err != nil || bytes.Contains(text, []byte(`"`+move.Prepared+`"`))) || *action == "upkeep":
		opts.Action, opts.Root, opts.Data = move.Apply, *root, *data
		opts.RuntimeData, opts.LogData = dataOf(binds.Runtime), dataOf(binds.Logs)
	case *action == "rollback" && !bytes.Contains(text, []byte(move.RollingBack)):
		opts.Action = move.Rollback
	case *action == "finish":
		opts.Action = move.Finish
	}
	changeTrees()
	var injected error
	counts := map[string]int{}
	opts.Host.Before = func(op host.Op) error {
		if op.Kind == host.OpSystemctl && strings.HasPrefix(op.Path, "stop ") { // between the passes
			changeTrees()
		}
		if steps.noLedger && errors.Is(injected, syscall.ENOSPC) { // the one fault that need not stop a move
			injected, steps.noLedger = nil, false
		}
		change := fmt.Sprintf("%s: %s %q", steps.step, op.Kind, overlayTemp.ReplaceAllString(op.Path, "#"))
		counts[change]++
		kinds := *faults
		if kinds != "" && (op.Kind == "signal" || op.Kind == "unmount") {
			kinds += ",kill" // a crawl of kills reboots too early to meet a running pod
		}
		for fault := range strings.SplitSeq(kinds, ",") {
			if injected != nil || fault == "" || !strings.Contains(change, *only) || !remember(failed, fmt.Sprint(fault, " at ", change, " #", counts[change])) {
				continue
			}
			if fault == "kill" {
				_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
				select {}
			}
			injected = map[string]error{"EIO": syscall.EIO, "ENOSPC": syscall.ENOSPC}[fault]
			return injected
		}
		return nil
	}
	result, err := move.Run(context.Background(), opts)
	switch {
	case injected != nil && errors.Is(err, injected):
		os.Exit(exitInjected)
	case injected != nil:
		return fmt.Errorf("%w was injected, and the run returned: %v", injected, err)
	case err == nil && result.State == move.Refused:
		return fmt.Errorf("refused: %v", result.Findings)
	}
	return err
}

// crawl prints "done", or "reboot" if the disk is in a state that has not been booted yet.
func crawl() error {
	for {
		run := exec.Command(os.Args[0], slices.Concat([]string{"once"}, os.Args[2:])...)
		run.Stderr = os.Stderr
		err := run.Run()
		if status := run.ProcessState.ExitCode(); err != nil && status != exitInjected && status != -1 {
			return err
		}
		if err := check(); err != nil {
			return err
		}
		if err == nil {
			fmt.Println("done")
			return nil
		}
		if remember(booted, bootState()) {
			fmt.Println("reboot")
			return nil
		}
	}
}

// wanted is what the test expects, which it changes only between runs.
var wanted = sync.OnceValues(func() ([]string, []byte) {
	list, errList := os.ReadFile(names)
	want, errWant := os.ReadFile(expected)
	if err := errors.Join(errList, errWant); err != nil || len(list) == 0 || len(want) == 0 {
		log.Fatal("nothing to compare: ", err)
	}
	return strings.Fields(string(list)), want
})

// content is kept between calls of whole. A hash, or fresh memory each time, would take much of a sweep's time.
var content bytes.Buffer

// whole compares a directory's files with what the test expects.
func whole(dir string) error {
	list, want := wanted()
	for _, name := range list {
		f, err := os.Open(path.Join(dir, name))
		if err != nil {
			return err
		}
		content.Reset()
		content.Grow(len(want) + bytes.MinRead)
		_, err = content.ReadFrom(f)
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
		if !bytes.Equal(content.Bytes(), want) {
			return fmt.Errorf("%s/%s has changed", dir, name)
		}
	}
	return nil
}

func check() error {
	if !slices.ContainsFunc(strings.Split(*copies, ","), func(dir string) bool { return whole(dir) == nil }) {
		return errors.New("no whole copy is left")
	}
	if name, err := os.ReadFile(late); err == nil && !somewhere(strings.TrimSpace(string(name))) {
		return errors.New("what was written to the old copy is lost")
	}
	for _, t := range trees() {
		if err := t.check(); err != nil {
			return err
		}
	}
	running, err := kubelet.Detect(context.Background())
	if err != nil {
		return nil // none runs, or it is only just starting
	}
	if err := whole(running.Root); err != nil {
		return fmt.Errorf("the kubelet runs on a root that is not whole: %w", err)
	}
	name, errName := os.Stat(running.PluginRegistry())
	other, errOther := os.Stat(*data + "/plugins_registry")
	// The first release's units leave them shared, and an upkeep rewrites those before it restarts the kubelet.
	guard, _ := os.ReadFile(host.UnitDir + "/kubelet.service.d/reroot-var-lib-kubelet.conf")
	promised := bytes.Contains(guard, []byte(binds.SetupUnit(running.Root))) && *action != "upkeep"
	if promised && errName == nil && errOther == nil && os.SameFile(name, other) {
		return errors.New("the kubelet runs on a root whose two names share a registry")
	}
	return nil
}

// somewhere reports whether one of the copies has a file of this name, outside any trash.
func somewhere(name string) (found bool) {
	for dir := range strings.SplitSeq(*copies+","+*root, ",") {
		_ = filepath.WalkDir(dir, func(p string, _ fs.DirEntry, _ error) error {
			found = found || path.Base(p) == name && !strings.Contains(p, "trash")
			return nil
		})
	}
	return found
}

// bootState sums up all that decides what a boot does: units, settings, and which
// copies are whole. The journal does not, nor what is mounted now.
func bootState() string {
	sum := sha256.New()
	for _, dir := range []string{host.UnitDir, "/etc/default"} {
		_ = filepath.WalkDir(dir, func(name string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() && d.Name()[0] != '.' {
				text, _ := os.ReadFile(name)
				fmt.Fprintf(sum, "%s %d %s", name, len(text), text)
			}
			return nil
		})
	}
	for dir := range strings.SplitSeq(*copies, ",") {
		place, _ := host.Host{}.Describe(dir)
		fmt.Fprintln(sum, place.Kind == host.Absent, place.Kind != host.Bind && whole(dir) == nil)
	}
	for _, t := range trees() {
		for _, dir := range t.copies() {
			place, _ := host.Host{}.Describe(dir)
			fmt.Fprintln(sum, place.Kind == host.Absent, place.Kind != host.Bind && t.whole(dir) == nil)
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
