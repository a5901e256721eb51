package move

import (
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/report"
)

func (jb job) journal() *journal {
	at := func(p Place) side { return side{Place: p, Path: p.Root, Bound: p.Root != p.Data} }
	return &journal{leg: leg{From: at(jb.from), To: at(jb.to)}}
}

func (n *fakeNode) wantText(action Action, want string) {
	n.t.Helper()
	result, err := n.run(action)
	n.check(err)
	var text strings.Builder
	if n.check(result.Text(&text)); !strings.Contains(text.String(), want) {
		n.t.Errorf("got\n%s\nwant a text with %q", &text, want)
	}
}

func TestSummarySaysWhatThisRunDid(t *testing.T) {
	n := otherDisk(t)
	n.stopAfter(stepCopy)
	n.wantText(Resume, "The root is "+n.plan.To.String()+".\n'reroot move --finish'")
	n.wantText(Resume, "Nothing was changed.\n'reroot move --finish'")
	n.findings = func() []report.Finding {
		return []report.Finding{finding(report.Error, report.RuleRunningPods, "busy")}
	}
	n.wantText(Rollback, "The rollback of this move was refused.")
}

func TestRollbackNamesOnlyWhatItDeletes(t *testing.T) {
	for name, want := range map[string]string{"standard name": fakeK0s + "/config.yaml", "other disk": fakeDisk} {
		n := newFakeNode(t, jobs()[name])
		if n.must(Apply, Rollback); !strings.Contains(n.step, "Delete") || !strings.HasSuffix(n.step, want+"\n") {
			t.Errorf("%s: the last step is %q", name, n.step)
		}
	}
}

func TestRefusalOffersToLeaveTheDataInPlace(t *testing.T) {
	all := jobs()
	all["no --data"] = ofRoot(Place{fakeK0s, fakeK0s}, Place{fakeDefault, fakeDefault})
	all["bound already"] = ofRoot(Place{fakeK0s, fakeDisk}, Place{fakeDefault, fakeDefault})
	for name, jb := range all {
		remedy := runningPods(jb.journal(), 1, "default/a").Remedy
		if strings.Contains(remedy, "--keep-data") != (name == "no --data") {
			t.Errorf("%s: the remedy is %q", name, remedy)
		}
	}
	if remedy := runningPods(jobs()["other root"].journal().reversed(), 1, "default/a").Remedy; strings.Contains(remedy, "-data") {
		t.Errorf("a rollback's remedy is %q", remedy)
	}
}

func TestPlanSaysWhatBecomesOfBinds(t *testing.T) {
	own := Place{"/data/kubelet", "/data/kubelet"}
	for title, jb := range map[string]job{
		"Bind /mnt/big/kubelet onto /var/lib/kubelet": jobs()["second move"],
		"Leave the bind on /var/lib/kubelet in place": ofRoot(Place{fakeDefault, fakeDisk}, own),
		"Take away the bind on /var/lib/k0s/kubelet":  ofRoot(Place{fakeK0s, fakeDisk}, own),
	} {
		p := &planner{mover: &mover{j: jb.journal()}, in: &distro.Install{}, stores: []*store{{holds: binds.Logs, unknown: distro.ErrNone}}}
		p.notes()
		noted := slices.ContainsFunc(p.result.Findings, func(f report.Finding) bool { return f.Rule == report.RuleOldBind })
		if got := describeMounts(p.j); got != title || noted != strings.HasPrefix(title, "Leave") {
			t.Errorf("got %q and %v, want %q", got, p.result.Findings, title)
		}
	}
}
