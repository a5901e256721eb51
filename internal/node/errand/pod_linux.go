package errand

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

const (
	self = "/proc/self/exe"
	// nodePath is where nodes keep systemctl.
	nodePath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/run/current-system/sw/bin"
)

// Run does an errand, from a pod or on the node. An error means that no outcome is known, and asking again is safe.
func Run(ctx context.Context, r Request, log io.Writer) (Outcome, error) {
	own, errOwn := os.Readlink("/proc/self/ns/mnt")
	first, errFirst := os.Readlink("/proc/1/ns/mnt")
	switch err := cmp.Or(errOwn, errFirst); {
	case err != nil || os.Getpid() == 1:
		return r.Outcome(nil, report.WithHint(fmt.Errorf("the node is out of reach: %w", cmp.Or(err, errors.New("this pod has processes of its own"))),
			"let reroot's pods be privileged, run as root and have hostPID")), nil
	case own != first:
		return runOnNode(ctx, r, log)
	}
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return Outcome{Version: Version, ID: r.ID, Unfit: "it does not run systemd"}, nil
	}
	switch {
	case r.Action == Unmounted:
		return r.Outcome(nil, move.AwaitUnmounted(ctx, r.Timeout)), nil
	case r.writes():
		return onThisNode(log).handOver(ctx, r), nil
	}
	result, err := onThisNode(log).act(ctx, r)
	if err == nil && result.Pending {
		err = checkRunnable()
	}
	return r.Outcome(result, err), nil
}

// runOnNode starts this program again in the node's namespaces. A thread enters them, since a whole Go program cannot.
func runOnNode(ctx context.Context, r Request, log io.Writer) (o Outcome, err error) {
	request, err := json.Marshal(r)
	if err != nil {
		return o, err
	}
	cmd := exec.CommandContext(ctx, self, Command, string(request))
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = []string{nodePath}, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	onSpareThread(func() {
		if err := enterNode(); err != nil {
			o = r.Outcome(nil, report.WithHint(fmt.Errorf("the node is out of reach: %w", err), "let reroot's pods be privileged"))
			return
		}
		var answer []byte
		if answer, err = cmd.Output(); err == nil {
			err = json.Unmarshal(answer, &o)
		}
	})
	return o, err
}

// onSpareThread calls work on a thread that ends with it. That is never the first one, whose namespaces
// /proc shows as the process's: a move would take this pod for one of the node's own programs, and not stop it.
func onSpareThread(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			work()
			return
		}
		defer runtime.UnlockOSThread()
		onSpareThread(work)
	}()
	<-done
}

func enterNode() error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	// The kubelet's sockets are found in the node's network, and its name is the host's.
	for _, kind := range []string{"net", "uts", "mnt"} {
		namespace, err := os.Open("/proc/1/ns/" + kind)
		if err != nil {
			return err
		}
		err = unix.Setns(int(namespace.Fd()), 0)
		if namespace.Close(); err != nil {
			return fmt.Errorf("entering its %s namespace: %w", kind, err)
		}
	}
	return nil
}
