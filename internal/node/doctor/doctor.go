// Package doctor finds what is broken on a node now, with no API access,
// and brings stranded data to its volume.
//
// Call [Examine]; or [Rescue], [RemoveOriginals] and [Restore], in that order.
//
// # Invariants of a recovery
//
// These hold after every single write, and so after a crash at any instant.
//
//  1. A copy has its final name only once it is synced and verified, and is never
//     changed or deleted after that.
//  2. An original is deleted only while such a copy, on a disk and outside the
//     kubelet's directories, holds it as it is, and nothing can write to it.
//  3. The copies that a restore takes hold every file that was deleted.
//  4. A restore writes only to a mounted volume, and the one that the files were meant for.
//  5. A restore replaces nothing, and gives a name only to what is whole and verified.
//  6. No link below a volume or a copy is followed, and no mount is entered.
//  7. Running a command again completes it, and undoes nothing that a workload has done since it completed.
//
// # The order of steps
//
// By 4, a copy's record, which names the volume, is written before the copy.
//
// By 2, all of a folder is compared before any of it goes, so that a stale copy
// leaves it whole for the next rescue. Then the containers are looked at, and each
// file is compared once more under a lease, which shows any writer.
//
// A restore takes a folder's latest copy, since an earlier one has files that the
// workload meant to delete. But one made after a removal began lacks what that
// removed. So by 3 a copy is marked before the first of its originals goes, and a
// marked copy is always restored.
//
// By 5, new entries are made in a work directory in the volume, synced, read back,
// and only then renamed, by a call that refuses a name that is taken. By 7, the
// copy is marked as restored last.
package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// Options say which node to look at.
type Options struct {
	// HostDir is where a container has the node's / mounted, or "".
	HostDir string
	// Root is the kubelet's root, for when no running kubelet shows it. If one
	// shows another, this one is searched as well.
	Root string
	host.Allowed
}

// A Finding is about a node. One about a volume names it in fields too.
type Finding struct {
	report.Finding
	*host.Stranded
}

// A Report is the result of [Examine].
type Report struct {
	Version int `json:"version"`
	// Root is empty if it is unknown.
	Root    string `json:"root,omitempty"`
	Distro  string `json:"distro,omitempty"`
	Running bool   `json:"running"`
	// Aliases are those of the default root and its socket directories that lead
	// to the kubelet's, though it calls them otherwise.
	Aliases []string `json:"aliases,omitempty"`
	// Peers are the root's other names that share its registry and its mounts. It is nil if that is unknown.
	Peers   []string `json:"peers,omitzero"`
	Checked struct {
		Volumes int `json:"volumes"`
		Plugins int `json:"plugins"`
		Mounts  int `json:"mounts"`
	} `json:"checked"`
	Findings []Finding `json:"findings"`
}

// Judge marks those of the findings that the user has accepted, and returns the acceptances that did so.
func Judge(allowed host.Allowed, findings []Finding) (used []report.Acceptance) {
	for i, f := range findings {
		var vol *host.Volume
		if f.Stranded != nil {
			vol = &f.Volume
		}
		used = append(used, allowed.Judge(&findings[i].Finding, vol)...)
	}
	return used
}

func plain(findings []Finding) []report.Finding {
	out := make([]report.Finding, len(findings))
	for i, f := range findings {
		out[i] = f.Finding
	}
	return out
}

// Broken reports whether any finding is an error.
func (r Report) Broken() bool { return report.Broken(plain(r.Findings)) }

// Text writes the report for people.
func (r Report) Text(w io.Writer) error {
	head := "Kubelet root: unknown"
	if r.Root != "" {
		facts := []string{"stopped"}
		if r.Running {
			facts[0] = "running"
		}
		if r.Distro != "" {
			facts = append([]string{r.Distro}, facts...)
		}
		head = fmt.Sprintf("Kubelet root: %s (%s)", report.Printable(r.Root), strings.Join(facts, ", "))
	}
	verdict, gap := "nothing is wrong", ""
	if len(r.Findings) > 0 {
		verdict, gap = report.Tally(plain(r.Findings)), "\n"
	}
	if _, err := io.WriteString(w, head+"\n"+gap); err != nil {
		return err
	}
	if err := report.Text(w, plain(r.Findings)); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "%sChecked %s, %s and %s: %s.\n", gap, report.Count(r.Checked.Volumes, "CSI volume"),
		report.Count(r.Checked.Plugins, "plugin socket"), report.Count(r.Checked.Mounts, "mount"), verdict)
	return err
}

// A Copy is one volume's stranded data, and where it went.
type Copy struct {
	host.Stranded
	To string `json:"to"`
	// Verified says that the copy was read back and equals the original.
	Verified bool `json:"verified"`
}

// Rescued is the result of [Rescue].
type Rescued struct {
	Version int    `json:"version"`
	Copies  []Copy `json:"copies"`
	// Findings say why a copy is not verified, and what was not searched.
	Findings []report.Finding `json:"findings"`

	dir string
}

// Incomplete reports whether stranded data may be left with no whole copy,
// because copying failed or some place could not be searched.
func (r Rescued) Incomplete() bool {
	return slices.ContainsFunc(r.Findings, func(f report.Finding) bool {
		return f.Rule == report.RuleRescueFailed || f.Rule == report.RuleNotChecked
	})
}

// Text writes the result for people.
func (r Rescued) Text(w io.Writer) error {
	var b strings.Builder
	for _, c := range r.Copies {
		state := "NOT verified"
		if c.Verified {
			state = "verified"
		}
		fmt.Fprintf(&b, "%s: %s, %s\n  from %s\n  to   %s\n", report.Printable(subject(c.Volume)), amount(c.Usage), state,
			report.Printable(c.Path), report.Printable(c.To))
	}
	switch {
	case len(r.Copies) > 0:
		fmt.Fprintf(&b, "The originals are unchanged. 'reroot doctor' gives the next steps, in which DIR is %s.\n", report.Printable(report.ShellWord(r.dir)))
	case r.Incomplete():
		b.WriteString("Nothing was written, but not every place could be searched.\n")
	default:
		b.WriteString("No stranded data was found, and nothing was written.\n")
	}
	if _, err := io.WriteString(w, b.String()); err != nil {
		return err
	}
	return report.Text(w, r.Findings)
}

func amount(u host.Usage) string {
	return report.Count(int(u.Files), "file") + " (" + host.FormatBytes(u.Bytes) + ")"
}

func podTitle(name, uid string) string {
	if name == "" {
		return "pod with UID " + uid
	}
	return "pod " + name
}

// Restart is the advice for a pod that must start again to get its volume.
func Restart(v host.Volume) string {
	advice := "restart the pod, by deleting it if a controller will make another"
	if namespace, name, ok := strings.Cut(v.Pod, "/"); ok {
		advice += fmt.Sprintf(": kubectl delete pod -n %s %s", report.ShellWord(namespace), report.ShellWord(name))
	}
	return advice
}

// subject names a volume by all that is known of it.
func subject(v host.Volume) string {
	var parts []string
	if v.PodUID != "" {
		parts = append(parts, podTitle(v.Pod, v.PodUID))
	}
	if v.Name != "" {
		parts = append(parts, "volume "+v.Name)
	} else if v.Handle != "" {
		parts = append(parts, "volume with handle "+v.Handle)
	}
	if v.Driver != "" {
		parts = append(parts, "driver "+v.Driver)
	}
	return strings.Join(parts, ", ")
}
