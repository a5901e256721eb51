package doctor

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// RemoveOriginals deletes the stranded files that a verified copy holds, so that their pods can end.
func RemoveOriginals(ctx context.Context, o Options, how Recovery) (Recovered, error) {
	return recoverWith(ctx, o, how, func(r *recovery) error {
		r.result.removing = true
		if err := r.checkOutside(r.Dir, r.stranded); err != nil {
			return report.WithHint(err, "rescue again, to a directory outside the kubelet's")
		}
		r.result.Findings = append(r.result.Findings, r.unseen()...)
		for _, data := range r.stranded {
			out := Outcome{Volume: data.Volume, State: planned, Usage: data.Usage}
			if f := r.remove(ctx, data, &out); f != nil {
				r.stop(out, *f)
			} else {
				r.result.Copies = append(r.result.Copies, out)
			}
		}
		return nil
	})
}

// remove returns a finding unless the originals are gone, or could go.
func (r *recovery) remove(ctx context.Context, data host.Stranded, out *Outcome) *report.Finding {
	kept := func(why, remedy string) *report.Finding {
		return &report.Finding{Rule: report.RuleOriginalsKept, Severity: report.Error, Message: fmt.Sprintf("the files at %s stay: %s", data.Path, why), Remedy: remedy}
	}
	because := func(err error) *report.Finding {
		if outdated(err) {
			return kept(err.Error(), r.rescueAgain())
		}
		return new(failure(err))
	}
	var copies []saved
	if i := slices.IndexFunc(r.origins, func(copies []saved) bool { return copies[0].origin == originOf(data.Volume) }); i >= 0 {
		copies = r.origins[i]
	}
	if data.Doubtful && !certain(slices.DeleteFunc(slices.Clone(copies), func(s saved) bool { return s.Version == 0 })) {
		f := kept("their driver may have put them there on purpose", "")
		f.Severity = report.Note
		return f
	}
	s, err := r.holding(ctx, data, copies)
	// After the comparison, which may have taken long.
	if why, remedy := r.user(data); why != "" {
		return kept(why, remedy)
	} else if err != nil {
		return because(err)
	}
	if out.Copy = s.path; r.inMemory(s.path) {
		return kept(s.path+" is held in memory, and a reboot empties it", "rescue again, to a directory on a disk")
	} else if !r.Apply {
		return nil
	}
	if err := r.WriteFile(sidecar(s.path, removedKind), nil, 0o600); err != nil {
		return because(err)
	}
	if err := r.RemoveCopied(ctx, data, r.pruning(data, s)); err != nil {
		return because(err)
	}
	out.State = removed
	return nil
}

// user says who could write to stranded files just now, or returns "".
func (r *recovery) user(data host.Stranded) (why, remedy string) {
	pods, errPods := r.runningPods()
	folder, errFolder := r.bare(data.Volume)
	mounts, errMounts := r.Mounts()
	parent, errParent := r.Resolve(path.Dir(data.Path))
	if err := errors.Join(errPods, errFolder, errMounts, errParent); err != nil {
		return "it is not known whether a pod uses them: " + err.Error(), runPrivileged
	}
	users := slices.DeleteFunc(pods, func(p *pod) bool { return !p.hasMounted(folder) })
	if len(users) > 0 {
		// A driver sees the binds of subPaths too.
		user := users[max(0, slices.IndexFunc(users, func(p *pod) bool { return p.uid == data.PodUID }))]
		return user.title() + " still runs on them", "stop the workload, and rescue again: reroot rescue --to " + report.ShellWord(r.Dir)
	}
	if inner := mounts.Below(path.Join(parent, path.Base(data.Path))); len(inner) > 0 {
		return "something is mounted at " + inner[0].Point, "unmount it, and rescue again"
	}
	return "", ""
}
