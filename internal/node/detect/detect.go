// Package detect joins what a node's running kubelet shows with what its
// installer's files say.
//
// Call [Node]. [Describe] and [Summarize] make the reports of 'reroot detect'.
package detect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A Result is what is known of one node's kubelet.
type Result struct {
	// Layout is the running kubelet's, or else that of the next start.
	Layout  kubelet.Layout `json:"layout,omitzero"`
	Running bool           `json:"running"`
	// PID is 0 if the kubelet is stopped or its process is hidden from the caller.
	PID int `json:"pid,omitempty"`
	// Evidence is for Layout, one fact a line.
	Evidence []string `json:"evidence,omitempty"`
	// Distro is the name of a [kubelet.Preset], or "" if nothing shows one.
	Distro         string `json:"distro,omitempty"`
	DistroEvidence string `json:"distroEvidence,omitempty"`
	Next           Next   `json:"nextStart"`

	// blind is set when a running kubelet could not have been seen.
	blind bool
	// install is nil if no service is known to start the kubelet.
	install *distro.Install
}

// Next is what the installer's files say of the kubelet's next start.
type Next struct {
	Layout   kubelet.Layout `json:"layout,omitzero"`
	Service  string         `json:"service,omitempty"`
	Evidence string         `json:"evidence,omitempty"`
	// Differs is set when a kubelet runs now with other directories.
	Differs bool `json:"differs"`
	// Unknown is why there is no Layout.
	Unknown string `json:"unknown,omitempty"`
}

// patience bounds each source, any of which may lie on a dead mount.
const patience = 10 * time.Second

// Node returns the layout of the host whose / is at hostDir ("" for this one),
// whether its kubelet runs or not. If the root is unknown the error says why,
// and the result holds what else was learned.
func Node(ctx context.Context, hostDir string) (Result, error) {
	if runtime.GOOS != "linux" {
		return Result{}, report.WithHint(host.ErrNeedsLinux, "'reroot detect --cluster' works from anywhere")
	}
	if hostDir != "" {
		if _, err := os.Stat(hostDir + "/."); errors.Is(err, fs.ErrPermission) {
			return Result{}, report.WithHint(err, "run as root")
		} else if err != nil {
			return Result{}, report.WithHint(fmt.Errorf("%s is not a directory", hostDir), "--host takes the place where the node's / is mounted")
		}
	}
	install, installErr := readInstaller(ctx, hostDir)
	r := Result{install: install}
	if installErr != nil {
		r.Next.Unknown = installErr.Error()
	} else {
		r.Next = Next{Layout: install.Layout(), Service: install.Service, Evidence: install.Root.String()}
	}

	running, err := Running(ctx, hostDir)
	controller, isController := errors.AsType[*distro.ControllerError](installErr)
	if err == nil && running.PID == 0 && install != nil && running.Root != r.Next.Layout.Root {
		// Either the next start differs, or this is a decoy beside a stopped kubelet.
		err = fmt.Errorf("the kubelet's root is unknown: %s, but its owner cannot be seen, and the installer's files give %s", running.Evidence[0], r.Next.Evidence)
	}
	switch {
	case err == nil:
		r.Layout, r.Running, r.PID, r.Evidence = running.Layout, true, running.PID, running.Evidence
		if install != nil {
			r.compareNext(install)
		}
	case errors.Is(err, host.ErrHung):
		r.Running = true
		return r, err
	case !errors.Is(err, kubelet.ErrNotRunning):
		// Some kubelet runs, and the files need not describe it.
		return r, report.WithHint(err,
			"run as root on the node, where each socket's owner can be seen, or stop the program that is not the kubelet")
	case isController:
		r.Distro, r.DistroEvidence = string(controller.Name), controller.Service+" runs its control plane"
		return r, report.WithHint(controller, "run this on a worker, or ask about all nodes with --cluster")
	case install == nil:
		return r, report.WithHint(fmt.Errorf("the kubelet's root is unknown: %w; and %w", err, installErr), "%s", hintFor(installErr))
	default:
		var unreadable *fs.PathError
		r.blind = errors.As(err, &unreadable)
		r.Layout, r.Evidence = r.Next.Layout, []string{err.Error(), install.Service + " will start it with " + r.Next.Evidence}
	}
	r.Distro, r.DistroEvidence = distro.Identify(r.Layout.Root, install, program(hostDir, r.PID))
	return r, nil
}

// Running is [kubelet.DetectHost], unless that would enter a root on a dead mount. A
// deadline is no help there: the process could not even exit.
func Running(ctx context.Context, hostDir string) (kubelet.Detection, error) {
	sockets, _ := os.ReadFile(path.Join(cmp.Or(hostDir, "/"), "proc/1/net/unix")) // then detection is blind too
	guard := host.Host{Dir: hostDir}.Guard()
	for _, root := range ClaimedRoots(string(sockets)) {
		if err := guard(root + "/pod-resources"); err != nil {
			return kubelet.Detection{}, report.WithHint(fmt.Errorf("the kubelet's root is unknown: %w", err), HungHint)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return kubelet.DetectHost(ctx, hostDir)
}

// HungHint is the way on from [host.ErrHung].
const HungHint = "'reroot doctor' says how to take that mount away"

// ClaimedRoots returns the roots in those names of /proc/net/unix that are like a kubelet's.
func ClaimedRoots(unixSockets string) (roots []string) {
	for _, claim := range regexp.MustCompile(`(?m) (/.*)/pod-resources/\d+$`).FindAllStringSubmatch(unixSockets, -1) {
		roots = append(roots, claim[1])
	}
	return roots
}

// hintFor says what to try when no kubelet was seen and the installer's files gave no root.
func hintFor(installErr error) string {
	switch {
	case errors.Is(installErr, distro.ErrNone):
		return "run this on a node; from a container give --host DIR, and from elsewhere --cluster"
	case errors.Is(installErr, fs.ErrPermission):
		return "run as root"
	case errors.Is(installErr, host.ErrHung):
		return HungHint
	}
	return "try again while the kubelet runs, when its sockets tell the root"
}

func readInstaller(ctx context.Context, hostDir string) (*distro.Install, error) {
	var install *distro.Install
	done := make(chan error, 1)
	go func() {
		var err error
		install, err = distro.Read(hostDir)
		done <- err
	}()
	select {
	case err := <-done:
		return install, err
	case <-time.After(patience):
		return nil, errors.New("the installer's files lie on a mount that does not answer")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (r *Result) compareNext(install *distro.Install) {
	next := &r.Next
	switch unseen := r.PID == 0 || install.Embedded; {
	case next.Layout.Root != r.Layout.Root:
		next.Differs = true
	case unseen && next.Layout.CertDir != r.Layout.CertDir:
		// The kubelet's own flags cannot be read, so the files know better.
		r.Layout.CertDir = next.Layout.CertDir
		r.Evidence = append(r.Evidence, "but the installer's files give "+install.CertDir.String())
	case next.Layout.CertDir != r.Layout.CertDir:
		next.Differs, next.Evidence = true, install.CertDir.String()
	}
}

// Findings returns a warning if the kubelet's next start will differ from now.
func (r Result) Findings() []report.Finding {
	if !r.Next.Differs {
		return []report.Finding{}
	}
	what, now, next := "root", r.Layout.Root, r.Next.Layout.Root
	effect := "after a restart or reboot it no longer knows the volumes mounted under the old root, and add-ons set up for that root break"
	remedy := "undo that setting: " + binds.Restore(now) + "\nto change the root safely, use 'reroot move'"
	if now == next {
		remedy = "undo that setting"
		what, now, next = "certificate directory", r.Layout.CertDir, r.Next.Layout.CertDir
		effect = "after a restart or reboot it does not find the certificates it has now"
	}
	return []report.Finding{{
		Rule: report.RuleNextStart, Severity: report.Warning,
		Message: fmt.Sprintf("the kubelet's %s is %s now, and will be %s at its next start: %s", what, now, next, r.Next.Evidence),
		Effect:  effect,
		Remedy:  remedy,
	}}
}

func program(hostDir string, pid int) string {
	name, _ := os.ReadFile(path.Join(cmp.Or(hostDir, "/"), "proc", strconv.Itoa(pid), "comm")) // no name is no sign
	return strings.TrimSpace(string(name))
}
