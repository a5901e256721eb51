package doctor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// Restore copies each verified rescue into its volume, if that is really mounted on this node.
func Restore(ctx context.Context, o Options, how Recovery) (Recovered, error) {
	return recoverWith(ctx, o, how, func(r *recovery) error {
		if r.unknown != nil && len(r.volumes) == 0 {
			return r.unknown
		}
		for _, copies := range r.origins {
			for i, s := range copies {
				r.restore(ctx, s, copies[:i], copies)
			}
		}
		return nil
	})
}

// restore deals with one of an origin's copies, of which those in later were made after it.
func (r *recovery) restore(ctx context.Context, s saved, later, all []saved) {
	out := Outcome{Volume: s.Volume, Copy: s.path, State: done}
	if !s.restored {
		out.State = superseded
	}
	// A later copy that is whole has all of this one's files but those that the workload has deleted.
	if s.restored || !s.removed && slices.ContainsFunc(later, func(l saved) bool { return l.verified && l.unclear == nil }) {
		r.result.Copies = append(r.result.Copies, out)
		return
	}
	f := r.unfit(ctx, s, later, all)
	if f == nil {
		f = r.merge(ctx, s, &out)
	}
	if f != nil {
		r.stop(out, *f)
	} else {
		r.result.Copies = append(r.result.Copies, out)
	}
}

func left(s saved, severity report.Severity, why, remedy string) *report.Finding {
	return &report.Finding{Rule: report.RuleNotRestored, Severity: severity, Message: s.path + " is not restored: " + why, Remedy: remedy}
}

// unfit says why a copy should go into no volume, or returns nil.
func (r *recovery) unfit(ctx context.Context, s saved, later, all []saved) *report.Finding {
	switch {
	case s.unclear != nil:
		return left(s, report.Error, s.unclear.Error(), "move it to a rescue directory of its own, under its volume's name and with no record")
	case !certain(all):
		return left(s, report.Note, "its driver may have put those files there on purpose", "")
	case !s.verified:
		return left(s, report.Error, "it was never verified, and may lack files", r.rescueAgain()+
			"\nif the originals are gone, take "+unfinished+" off its name to restore it as it is, or move it away to restore an earlier copy")
	case len(later) > 0 && !s.removed:
		return left(s, report.Error, "a later copy was begun, so this one may lack the last writes", "see to "+later[0].path+" first")
	}
	for _, data := range r.stranded {
		if originOf(data.Volume) != s.origin || len(later) > 0 {
			continue
		}
		if _, err := r.holding(ctx, data, all); outdated(err) {
			return left(s, report.Error, "its originals have changed: "+err.Error(), r.rescueAgain())
		} else if err != nil {
			return new(failure(err))
		}
	}
	return nil
}

// isVolumeOf reports whether a pod's volume is the one that a copy belongs in. The
// pod may be another than the one that wrote: only the volume outlasts it.
func isVolumeOf(s saved, vol host.Volume) bool {
	namespace := func(pod string) string { return pod[:max(strings.IndexByte(pod, '/'), 0)] }
	switch {
	case vol.Staging || vol.Block || vol.Inline != s.Inline:
		return false
	case s.Inline: // its handle is made from the pod's UID
		return vol.Name == s.Name && vol.Driver == s.Driver && (vol.PodUID == s.PodUID || namespace(s.Pod) != "" && vol.Pod == s.Pod)
	case s.Handle != "":
		return vol.Handle == s.Handle && vol.Driver == s.Driver
	case s.Staging: // the kubelet names it by the handle, and before Kubernetes 1.24 by the volume
		return s.name == fmt.Sprintf("%x", sha256.Sum256([]byte(vol.Handle))) || s.name == vol.Name
	}
	// A volume serves one claim, and so one namespace.
	return originOf(vol).name == s.name && (namespace(s.Pod) == "" || namespace(vol.Pod) == "" || namespace(s.Pod) == namespace(vol.Pod))
}

// targets returns the mounts of a copy's volume. If there are none, the error says why.
func (r *recovery) targets(s saved) (mounted []host.Volume, err error) {
	err = fmt.Errorf("its volume %w: no pod on this node has it", host.ErrNotMounted)
	for _, vol := range r.volumes {
		if !isVolumeOf(s, vol) {
			continue
		}
		if _, problem := r.MountOf(vol); problem != nil {
			err = problem
		} else {
			mounted = append(mounted, vol)
		}
	}
	if mounted != nil {
		return mounted, nil
	}
	return nil, err
}

// merge returns a finding if it could do nothing. It adds those that come with a result itself.
func (r *recovery) merge(ctx context.Context, s saved, out *Outcome) *report.Finding {
	targets, err := r.targets(s)
	var merged host.Merged
	for _, vol := range targets {
		out.Volume = vol
		merged, err = r.Restore(ctx, vol, host.Merge{From: s.path, Except: r.own.Of(vol.Driver), Apply: r.Apply, Progress: func(total int64) func(int64) {
			return host.Progress(r.Log, "restoring "+report.Printable(subject(vol)), total)
		}})
		if !errors.Is(err, unix.EROFS) && !errors.Is(err, host.ErrNotMounted) { // another pod's mount may do
			break
		}
	}
	if errors.Is(err, host.ErrNotMounted) {
		return left(s, report.Error, err.Error(), numbered("unless that is done, "+fixDriver, "start a pod on this node that mounts the volume and does nothing", restoreCommand(r.Dir)))
	} else if err != nil {
		return new(failure(err))
	}
	out.State, out.Usage, out.Present, out.Clashes = planned, merged.Added, merged.Present, merged.Clashes
	add := func(f report.Finding) {
		f.Subject = subject(out.Volume)
		r.result.Findings = append(r.result.Findings, f)
	}
	if merged.Stripped > 0 {
		add(report.Finding{
			Rule: report.RuleRestoreAttributes, Severity: report.Warning,
			Message: fmt.Sprintf("the volume did not take the owner, mode, times or extended attributes of %d of the files and directories", merged.Stripped),
			Remedy:  "check that the workload can read and write them",
		})
	}
	if merged.Clashes != nil {
		add(clash(s, merged.Clashes))
	}
	if !r.Apply {
		return nil
	}
	if out.State = restored; merged.Clashes == nil {
		if err := r.WriteFile(sidecar(s.path, restoredKind), nil, 0o600); err != nil {
			add(failure(fmt.Errorf("it is restored, but could not be marked so, and a later run would bring back files that the workload deletes: %w", err)))
		}
	}
	return nil
}

func clash(s saved, names []string) report.Finding {
	const shown = 20
	list := strings.Join(names[:min(len(names), shown)], ", ")
	if len(names) > shown {
		list += fmt.Sprintf(" and %d more, which -o json lists", len(names)-shown)
	}
	return report.Finding{
		Rule: report.RuleRestoreClash, Severity: report.Error,
		Message: fmt.Sprintf("the volume has other files by these names than %s, and keeps them: %s", s.path, list),
		Effect:  "the rest of the copy goes beside them, and an application may not take a mix of two sets of files",
		Remedy: "to have the copy's, rename the volume's own and run this again\n" +
			"to keep the volume's, take what you need from the copy and move it out of the rescue's directory",
	}
}
