package rollout

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/reroot-project/reroot/test/lab"
)

// phases are those of each node, in order.
var phases = []string{"fence", "evict", "drivers-off", "move", "ready", "drivers-on", "release", "doctor"}

var keepData = []string{"--root", standard, "--keep-data", "--image", lab.RerootImage}

type result struct {
	Changed, Pending bool
	State            string
	Nodes            []struct {
		Name, State, Phase string
		From, To           struct{ Root, Data string }
		Controller         bool
		Replaces           []string
		Trees              []struct {
			Name, To string
			Bytes    int64
		}
	}
	Findings []finding
	Next     []next
}

type finding struct{ Rule, Severity, Message, Mend, Subject string }

type next struct{ Command string }

func (c *cluster) reroot(t testing.TB, args ...string) lab.Result {
	t.Helper()
	return c.Try(t, append([]string{c.Reroot(t)}, args...)...)
}

func parse(t testing.TB, ran lab.Result) (r result) {
	t.Helper()
	if err := json.Unmarshal([]byte(ran.Stdout), &r); err != nil {
		t.Fatal(err, ran)
	}
	return r
}

// move runs the command to its end, and wants this exit status and state.
func (c *cluster) move(t testing.TB, status int, state string, args ...string) result {
	t.Helper()
	return c.start(t, args...).ends(t, status, state)
}

func (r result) finds(t testing.TB, rule string) finding {
	t.Helper()
	i := slices.IndexFunc(r.Findings, func(f finding) bool { return f.Rule == rule })
	if i < 0 {
		t.Fatalf("no finding is of %s: %+v", rule, r.Findings)
	}
	return r.Findings[i]
}

// has wants the nodes' states, as in "a:moved b:waiting".
func (r result) has(t testing.TB, want string) {
	t.Helper()
	var states []string
	for _, n := range r.Nodes {
		states = append(states, n.Name+":"+n.State)
	}
	if slices.Sort(states); strings.Join(states, " ") != want {
		t.Fatalf("the nodes are %q, want %s", states, want)
	}
}

// advised returns the first command in a text that begins with these words.
func advised(t testing.TB, text, start string) string {
	t.Helper()
	command := regexp.MustCompile(regexp.QuoteMeta(start) + `[^'\n]*`).FindString(text)
	if command == "" {
		t.Fatalf("no command %q is in: %s", start, text)
	}
	return command
}

// shell runs a command as it was printed, in the folder of the cluster's files.
func (c *cluster) shell(t testing.TB, command string) lab.Result {
	t.Helper()
	t.Log("$ " + command)
	return c.Try(t, "sh", "-ec", `PATH=$1:$PATH; cd "$2"; `+command, "sh", path.Dir(c.Reroot(t)), path.Dir(c.addOns))
}

// A run is the command in the background.
type run struct {
	cmd    *exec.Cmd
	stdout strings.Builder
	// ended is closed once it has, and all its output has been read.
	ended chan struct{}

	sync.Mutex
	lines []string
}

func (c *cluster) start(t testing.TB, args ...string) *run {
	t.Helper()
	return c.startUntil(t, "", args...)
}

// startUntil kills the command as soon as it prints a line that matches last, unless that is "".
func (c *cluster) startUntil(t testing.TB, last string, args ...string) *run {
	t.Helper()
	r := &run{cmd: c.Command(slices.Concat([]string{c.Reroot(t), "move", "--cluster", "-o", "json"}, args)...), ended: make(chan struct{})}
	r.cmd.Stdout, r.cmd.SysProcAttr.Setpgid = &r.stdout, true
	progress, err := r.cmd.StderrPipe()
	check(t, err)
	check(t, r.cmd.Start())
	t.Log("$ reroot move --cluster " + strings.Join(args, " "))
	go func() {
		defer close(r.ended)
		for lines := bufio.NewScanner(progress); lines.Scan(); {
			if last != "" && regexp.MustCompile(last).Match(lines.Bytes()) {
				r.signal()
			}
			t.Log(time.Now().Format(time.TimeOnly), lines.Text())
			r.Lock()
			r.lines = append(r.lines, lines.Text())
			r.Unlock()
		}
		_ = r.cmd.Wait() // its status is read from the state
	}()
	t.Cleanup(r.kill)
	return r
}

func (r *run) signal() { _ = syscall.Kill(-r.cmd.Process.Pid, syscall.SIGKILL) } // it may have just ended

func (r *run) kill() {
	if !r.over() {
		r.signal()
		<-r.ended
	}
}

func (r *run) over() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

func (r *run) progress() string {
	r.Lock()
	defer r.Unlock()
	return strings.Join(r.lines, "\n")
}

// wait fails only if the command has stopped making progress, which on a busy machine may be slow.
func (r *run) wait(t testing.TB) {
	t.Helper()
	r.until(t, "the command to end", r.over)
}

func (r *run) until(t testing.TB, what string, done func() bool) {
	t.Helper()
	for !done() {
		if r.over() && !done() {
			t.Fatalf("waiting for %s: the command has ended with %s\n%s", what, r.cmd.ProcessState, &r.stdout)
		}
		before := r.progress()
		lab.Until(t, what, func() error {
			if done() || r.over() || r.progress() != before {
				return nil
			}
			return fmt.Errorf("the command has printed only:\n%s", before)
		})
	}
}

func (r *run) ends(t testing.TB, status int, state string) result {
	t.Helper()
	r.wait(t)
	ran := lab.Result{Args: r.cmd.Args, Stdout: r.stdout.String(), Stderr: r.progress(), Code: r.cmd.ProcessState.ExitCode()}.Exits(t, status)
	got := parse(t, ran)
	if got.State != state {
		t.Fatalf("want the state %s from %v", state, ran)
	}
	return got
}

// dies wants the command killed at its last line.
func (r *run) dies(t testing.TB) {
	t.Helper()
	if r.wait(t); r.cmd.ProcessState.Exited() {
		t.Fatalf("the command was to be killed, and has ended with %s\n%s", r.cmd.ProcessState, &r.stdout)
	}
}

// lapse spares the next run the wait for a killed one's Lease.
func (c *cluster) lapse(t testing.TB) {
	t.Helper()
	c.Kubectl(t, "delete", "lease", "reroot-move", "-n", "kube-system", "--ignore-not-found")
}

// A pause holds a node's next move at its worst moment: the kubelet has stopped and is held
// down, and the Node still shows the old root. A reboot ends it.
type pause struct{ *lab.Node }

func pauseMove(t testing.TB, n *lab.Node, service string) pause {
	t.Helper()
	n.WriteFile(t, "/run/pause.sh", "touch /run/paused; while test -e /run/pause.sh; do sleep 0.2; done\n")
	n.WriteFile(t, "/run/systemd/system/"+service+".service.d/pause.conf", "[Service]\nExecStopPost=-/bin/sh /run/pause.sh\nTimeoutStopSec=infinity\n")
	n.Sh(t, "rm -f /run/paused; systemctl daemon-reload")
	return pause{n}
}

func (p pause) await(t testing.TB, r *run) {
	t.Helper()
	r.until(t, "the kubelet on "+p.Name+" to stop", func() bool {
		return strings.Contains(r.progress(), p.Name+": move: ") && p.Try(t, "test", "-e", "/run/paused").Code == 0
	})
}

func (p pause) end(t testing.TB) { p.Run(t, "rm", "/run/pause.sh") }
