package move

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// This file holds invariant 8.

func (j *journal) neighbours(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !j.foreign(name) })
}

// planNeighbours returns the entries of the root that are not to be copied. If
// the old name stays, so does all that is not the kubelet's.
func (p *planner) planNeighbours(ctx context.Context) ([]string, error) {
	j := p.j
	names, err := p.covered(transfer{}, j.From.Data)
	if err != nil {
		return nil, err
	}
	if !j.renames() {
		return p.planCarried(ctx, j.From.Root, j.From.Data, names)
	}
	p.noteStaying(j.From.Data, j.neighbours(names))
	return j.neighbours(names), nil
}

func (p *planner) noteStaying(dir string, names []string) {
	if len(names) > 0 {
		p.tell(report.Note, report.RuleNeighbours, fmt.Sprintf("%s holds what is not the kubelet's, which stays there and is not copied: %s", dir, strings.Join(names, ", ")))
	}
}

// planCarried is for entries of dir that are known under a root's name, which is
// to show another directory. A neighbour's must be there too: as a copy if nothing
// uses it, and else as a link, since its owner would not follow. It returns those.
func (p *planner) planCarried(ctx context.Context, root, dir string, names []string) (linked []string, err error) {
	j := p.j
	names = j.neighbours(names)
	users, err := usedOnHost(ctx, p.v, j, dir, names)
	if dir == j.To.Path {
		dir = j.Aside
	}
	linked = slices.Sorted(maps.Keys(users))
	for _, name := range linked {
		link := file{Path: path.Join(j.To.Data, name), Link: true, After: []byte(path.Join(dir, name))}
		j.Links = append(j.Links, link)
		p.tell(report.Warning, report.RuleNeighbours, fmt.Sprintf("%s is not the kubelet's, and %s; it stays on its disk, as %s, and gets a link in its place",
			path.Join(root, name), users[name], link.After), "To have it copied along, stop that program first.")
	}
	if copied := without(names, linked); len(copied) > 0 {
		p.tell(report.Warning, report.RuleNeighbours, fmt.Sprintf("%s holds what is not the kubelet's, which is copied along and keeps its path: %s", root, strings.Join(copied, ", ")),
			"Keep its owners stopped during the move, and have any that start at boot wait for the mount at "+root+".")
	}
	return linked, err
}

// busyNeighbours refuses a rollback that would change what a neighbour's path shows while its owner runs.
func busyNeighbours(ctx context.Context, v *host.View, back *journal) (findings []report.Finding, err error) {
	if back.State != RollingBack || back.renames() || !back.copies() {
		return nil, nil
	}
	names, err := v.Entries(back.From.Data)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !(transfer{}).covers(name) })
	users, err := usedOnHost(ctx, v, back, back.From.Data, back.neighbours(names))
	for _, name := range slices.Sorted(maps.Keys(users)) {
		findings = append(findings, finding(report.Error, report.RuleNeighbours, path.Join(back.From.Root, name)+" is not the kubelet's and would be copied back, but "+users[name],
			"Stop that program, and start it again after the rollback."))
	}
	return findings, err
}

// usedOnHost says who uses each of these entries that is in use. Pods do not count, since they are stopped.
func usedOnHost(ctx context.Context, v *host.View, j *journal, dir string, names []string) (map[string]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	stopped, err := v.ContainersOf(j.From.Data)
	if err != nil {
		return nil, err
	}
	pids, err := v.PIDs()
	if err != nil {
		return nil, err
	}
	users, err := v.Users(slices.DeleteFunc(pids, func(pid int) bool {
		return slices.ContainsFunc(stopped, func(c host.Container) bool { return slices.Contains(c.PIDs, pid) })
	}))
	if err != nil {
		return nil, err
	}
	used := map[string]string{}
	for _, name := range names {
		if s, err := v.Stamp(ctx, path.Join(dir, name), users); err != nil {
			return nil, err
		} else if s.User != "" {
			used[name] = s.User
		}
	}
	return used, nil
}
