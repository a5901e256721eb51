package move

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// A fakeNode has real files, and imitates the rest. A link stands for a bind.
// Its kubelet writes whenever it runs, and checks at each start that all it has
// ever written is there. test/e2e/move does the same to real nodes.
type fakeNode struct {
	t      *testing.T
	top    string
	plan   *journal
	before func(host.Op) error
	// step is the last one that the present run has logged.
	step string
	// running is the root of the running kubelet, or "".
	running string
	// parted says that the bind's names have a registry each.
	parted bool
	// written holds the files that the kubelet must find under its root.
	written []string
	// broken is a root on which the kubelet does not come up.
	broken   string
	findings func() []report.Finding
	// pids are the other processes of the node.
	pids []int

	stores []*fakeStore
	// runtime says that it runs, and brokenRuntime that it does not on its new data.
	runtime, brokenRuntime bool
	// unfit says that the new disk holds no overlay, and collects that the kubelet clears out the logs.
	unfit, collects bool
}

const (
	fakeDefault = "/var/lib/kubelet"
	fakeK0s     = "/var/lib/k0s/kubelet"
	fakeDisk    = "/mnt/big/kubelet"
	fakeSetting = "/etc/root"
)

// A job is a move's two sides, each a root and its data.
type job struct {
	from, to Place
	// The runtime's data and the logs go from one of these disks to the other, if they differ. "" is under their own names.
	fromDisk, toDisk string
}

func ofRoot(from, to Place) job { return job{from: from, to: to} }

func jobs() map[string]job {
	return map[string]job{
		"standard name": ofRoot(Place{fakeK0s, fakeK0s}, Place{fakeDefault, fakeK0s}),
		"other disk":    ofRoot(Place{fakeDefault, fakeDefault}, Place{fakeDefault, fakeDisk}),
		"other root":    ofRoot(Place{fakeDefault, fakeDefault}, Place{fakeDisk, fakeDisk}),
		"name and disk": ofRoot(Place{fakeK0s, fakeK0s}, Place{fakeDefault, fakeDisk}),
		"second move":   ofRoot(Place{fakeDefault, fakeK0s}, Place{fakeDefault, fakeDisk}),
		"unbind":        ofRoot(Place{fakeDefault, fakeDisk}, Place{fakeDefault, fakeDefault}),
		"three trees":   {Place{fakeDefault, fakeDefault}, Place{fakeDefault, fakeDisk}, "", "/mnt/big"},
		"others alone":  {Place{fakeDefault, fakeK0s}, Place{fakeDefault, fakeK0s}, "/srv", "/mnt/big"},
		"unbind all":    {Place{fakeDefault, fakeDisk}, Place{fakeDefault, fakeDefault}, "/mnt/big", ""},
	}
}

func (n *fakeNode) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *fakeNode) put(name, content string) {
	n.t.Helper()
	n.check(errors.Join(os.MkdirAll(path.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644)))
}

// newFakeNode returns a running node, and plans the job for it.
func newFakeNode(t *testing.T, jb job) *fakeNode {
	// Thousands of syncs cost nothing in memory.
	top, err := os.MkdirTemp("/dev/shm", "reroot")
	if err != nil {
		top = t.TempDir()
	}
	t.Cleanup(func() { os.RemoveAll(top) })
	return fakeNodeIn(t, top, jb)
}

func fakeNodeIn(t *testing.T, top string, jb job) *fakeNode {
	n := &fakeNode{t: t, top: top}
	at := func(p Place) side {
		s := side{Place: Place{top + p.Root, top + p.Data}, Path: top + p.Root, Bound: p.Root != p.Data, Disk: "/", CertDir: top + p.Root + "/pki"}
		if s.Bound {
			s.Cover = s.Path
		}
		return s
	}
	j := &journal{Version: journalVersion, ID: "id", Service: "kubelet.service", Active: true, Probes: []probe{probeRoot}, leg: leg{From: at(jb.from), To: at(jb.to)}}
	j.Hold, j.Quiet, j.Created = holdPath(top+"/etc/units", j.Service), j.copies(), j.copies()
	n.plan, j.Populated = j, true
	n.put(top+fakeSetting, j.From.Root)
	n.check(os.MkdirAll(path.Dir(j.From.Path), 0o755))
	n.put(j.From.Data+"/pki/1.pem", "pki/1.pem")
	n.check(os.Symlink(j.From.CertDir+"/1.pem", j.From.Data+"/pki/current.pem"))
	n.put(j.From.Data+"/pods/first", "pods/first")
	n.written = []string{"pods/first", "pki/1.pem"}

	n.planUnits(&j.leg)
	if j.From.Bound && !j.To.Bound {
		j.Drops, j.Created = &j.From, false
	}
	if j.copies() && jb.from.Data == fakeK0s {
		j.Signposts = []file{{Path: binds.SignpostIn(j.From.Data), After: binds.Signpost(j.To.Root)}}
	}
	if j.copies() {
		j.Copies = []transfer{{From: j.From.Data, To: j.To.Data, Except: []string{"config.yaml"}}}
	}
	if j.To.Bound && !j.From.Bound {
		j.Aside = j.To.Path + asideSuffix
	}
	if j.renames() {
		j.Settings = []file{{Path: top + fakeSetting, Before: []byte(j.From.Root), After: []byte(j.To.Root)}}
		n.put(top+fakeDefault+"/config.yaml", "config")
		if j.To.Bound {
			j.Copies = append(j.Copies, transfer{From: j.To.Path, To: j.To.Data, Only: []string{"config.yaml"}})
		}
	}
	if jb.fromDisk != jb.toDisk {
		j.Early = j.copies() && j.Drops == nil
		on := func(disk, name string) side {
			if disk == "" {
				return at(Place{name, name})
			}
			return at(Place{name, path.Join(disk, path.Base(name)+"-data")})
		}
		n.addStore(binds.Runtime, on(jb.fromDisk, fakeImages), on(jb.toDisk, fakeImages))
		n.addStore(binds.Logs, on(jb.fromDisk, fakeLogs), on(jb.toDisk, fakeLogs))
	}
	n.reboot()
	return n
}

// planUnits writes those of a leg's old side, and plans those of its new one.
func (n *fakeNode) planUnits(l *leg) {
	old := n.unitsOf(l, l.From)
	for i, f := range n.unitsOf(l, l.To) {
		if l.From.Bound {
			n.check((&mover{}).write(old[i]))
			f.Before = old[i].After
		}
		if f.pending() {
			n.plan.Units = append(n.plan.Units, f)
		}
	}
}

func (n *fakeNode) unitsOf(l *leg, s side) []file {
	b := s.bind()
	if b.Holds, b.Service = l.Holds, n.plan.Service; l.Holds == binds.Runtime {
		b.Service = n.plan.Runtime
	}
	units, err := b.Render(n.plan.unitDir())
	n.check(err)
	return writing(units)
}

// run runs one command, with a fresh copy of the plan for Apply and Prepare.
func (n *fakeNode) run(action Action) (*Result, error) {
	n.step = ""
	h := host.Host{Before: n.before}
	m := &mover{Host: h, opts: Options{Action: action, Log: n}, machine: n, journalPath: n.journalPath()}
	if action != Apply && action != Prepare {
		return m.run(n.t.Context())
	}
	plan, err := json.Marshal(n.plan)
	if n.check(errors.Join(err, json.Unmarshal(plan, &m.j))); action == Prepare {
		return &m.result, m.prepare(n.t.Context())
	}
	return &m.result, m.begin(n.t.Context())
}

func (n *fakeNode) Write(line []byte) (int, error) {
	if line[0] == '[' {
		n.step = string(line)
	}
	return len(line), nil
}

func (n *fakeNode) journalPath() string { return n.top + journalPath }

func (n *fakeNode) do(what string, change func() error) error {
	return host.Host{Before: n.before}.Do(host.OpSystemctl, what, change)
}

// reboot drops the binds, and then acts on the units as systemd would.
func (n *fakeNode) reboot() {
	n.running = ""
	for _, l := range n.plan.everyLeg() {
		for _, s := range []side{l.From, l.To} {
			n.check(n.drop(s))
			n.check(n.mountUnit(s))
		}
	}
	n.boot()
}

func (n *fakeNode) drop(s side) error {
	if target, _ := os.Readlink(s.Path); target != s.Data {
		return nil
	}
	n.parted = n.parted && s.Cover == ""
	return errors.Join(os.Remove(s.Path), os.Mkdir(s.Path, 0o755))
}

func (n *fakeNode) mountUnit(s side) error {
	unit, _ := os.ReadFile(n.plan.mountUnit(s))
	if !strings.Contains(string(unit), "What="+s.Data+"\n") {
		return nil
	}
	if s.Cover != "" {
		n.parted = exists(path.Join(n.plan.unitDir(), binds.SetupUnit(s.Path)))
	}
	if err := os.Remove(s.Path); err != nil && exists(s.Path) {
		return fmt.Errorf("the bind would hide files: %w", err)
	}
	return os.Symlink(s.Data, s.Path)
}

func (n *fakeNode) boot() {
	n.bootRuntime()
	if root, _ := n.nextRoot(); !exists(n.plan.Hold) && root != n.broken && binds.ReadSignpost(binds.SignpostIn(root)) == "" {
		n.running = root
	}
	n.inspect()
}

// missing returns a file that dir lacks, or "".
func (n *fakeNode) missing(dir string) string {
	for _, name := range n.written {
		if content, _ := os.ReadFile(path.Join(dir, name)); string(content) != name {
			return name
		}
	}
	return ""
}

// inspect checks invariants 1, 2 and 9, and lets a running kubelet write.
func (n *fakeNode) inspect() {
	n.t.Helper()
	j := n.plan
	if n.missing(j.From.Data) != "" && n.missing(j.To.Data) != "" && n.missing(j.Aside) != "" {
		n.t.Fatal("no whole copy is left")
	}
	if n.inspectStores(); n.running == "" {
		return
	}
	if name := n.missing(n.running); name != "" {
		n.t.Fatalf("the kubelet runs on %s, which lacks %s", n.running, name)
	}
	if _, err := os.Stat(n.running + "/pki/current.pem"); err != nil || j.renames() && !exists(n.top+fakeDefault+"/config.yaml") {
		n.t.Fatalf("the kubelet on %s has lost its certificate (%v) or its configuration", n.running, err)
	}
	if _, err := os.Readlink(n.running); err == nil && !n.parted {
		n.t.Fatalf("the kubelet runs on the bind %s, whose names share a registry", n.running)
	}
	if len(n.written) < 5 {
		name := fmt.Sprint("pods/", len(n.written))
		n.put(path.Join(n.running, name), name)
		n.written = append(n.written, name)
	}
}

func (n *fakeNode) reload(context.Context) error { return n.do("reload", func() error { return nil }) }

func (n *fakeNode) stop(context.Context, string) error {
	return n.do("stop", func() error { n.inspectStores(); n.running = ""; return nil })
}

func (n *fakeNode) start(_ context.Context, service string) error {
	if service == n.plan.Runtime {
		return n.do("start the runtime", func() error { n.bootRuntime(); n.inspectStores(); return nil })
	}
	return n.do("start", func() error { n.boot(); return nil })
}

func (n *fakeNode) healthy(_ context.Context, root string, _ []probe) error {
	if n.running != root {
		return errors.New("no healthy kubelet")
	}
	return nil
}

func (n *fakeNode) awaitHealthy(ctx context.Context, _, root string, probes []probe, _ time.Duration) error {
	return n.healthy(ctx, root, probes)
}

func (n *fakeNode) nextRoot() (string, error) {
	root, err := os.ReadFile(n.top + fakeSetting)
	return string(root), err
}

func (n *fakeNode) mentions([]string) (bool, error) { return false, nil }

func (n *fakeNode) obstacles(context.Context, *journal) ([]report.Finding, error) {
	if n.findings == nil {
		return nil, nil
	}
	return n.findings(), nil
}

func (n *fakeNode) outlook(context.Context, *journal, bool) ([]report.Finding, error) {
	return nil, nil
}

func (n *fakeNode) users() (*host.Users, error) {
	v, err := host.Host{}.View()
	if err != nil {
		return nil, err
	}
	return v.Users(n.pids)
}

func (n *fakeNode) stopContainers(context.Context, string, string) error { return nil }
func (n *fakeNode) unmountVolumes(context.Context, ...string) error      { return nil }
func (n *fakeNode) uncover(side) error                                   { return nil }
func (n *fakeNode) mounted(string) (bool, error)                         { return true, nil }

func (n *fakeNode) bind(_ context.Context, s side) error {
	return n.do("bind", func() error { return n.mountUnit(s) })
}

func (n *fakeNode) unbind(s side) error { return n.do("unbind", func() error { return n.drop(s) }) }

func (n *fakeNode) same(a, b string) (bool, error) {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB), nil
}
