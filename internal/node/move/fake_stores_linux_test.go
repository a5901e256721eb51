package move

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
)

const (
	fakeImages = "/var/lib/containerd"
	fakeLogs   = "/var/log/pods"
)

// A fakeStore is the runtime's data or the logs on a [fakeNode].
type fakeStore struct {
	*leg
	// holds has all that its owner must find, by name.
	holds  map[string]string
	writes int
}

// addStore plans one more leg.
func (n *fakeNode) addStore(holds binds.Holds, from, to side) {
	j := n.plan
	from.Cover, to.Cover, from.CertDir, to.CertDir = "", "", "", ""
	l := &leg{Holds: holds, From: from, To: to, Populated: true, Copies: []transfer{{From: from.Data, To: to.Data}}}
	if l.Early, l.Created = to.Bound, to.Bound; !to.Bound {
		l.Drops = &l.From
	} else if !from.Bound {
		l.Aside = to.Path + asideSuffix
	}
	if holds == binds.Runtime {
		j.Runtime, l.Witness, l.Overlay = "containerd.service", "meta/db", l.Early
	}
	j.Others, j.Quiet = append(j.Others, l), true
	s := &fakeStore{leg: l, holds: map[string]string{"layer/file": "layer"}}
	n.stores = append(n.stores, s)
	n.check(os.MkdirAll(path.Dir(from.Path), 0o755))
	n.put(from.Data+"/layer/file", "layer")
	n.scribble(s, from.Data)
	n.planUnits(l)
}

// scribble changes one file and keeps its size, adds one, and deletes one.
func (n *fakeNode) scribble(s *fakeStore, dir string) {
	s.writes++
	gone, added := fmt.Sprint("layer/pods/", s.writes%2), fmt.Sprint("layer/pods/", 1-s.writes%2)
	delete(s.holds, gone)
	n.check(os.RemoveAll(path.Join(dir, gone)))
	for _, name := range []string{"meta/db", added} {
		s.holds[name] = fmt.Sprintf("%6d", s.writes)
		n.put(path.Join(dir, name), s.holds[name])
	}
}

func (s *fakeStore) wholeIn(dir string) bool {
	found := map[string]string{}
	for _, name := range []string{"layer/file", "meta/db", "layer/pods/0", "layer/pods/1"} {
		if content, err := os.ReadFile(path.Join(dir, name)); err == nil {
			found[name] = string(content)
		}
	}
	return maps.Equal(found, s.holds)
}

// inspectStores checks invariants 1 and 2, and lets the owners that run write.
func (n *fakeNode) inspectStores() {
	n.t.Helper()
	for _, s := range n.stores {
		if !slices.ContainsFunc([]string{s.From.Data, s.To.Data, s.Aside}, s.wholeIn) {
			n.t.Fatalf("no whole copy of %s is left", s.Holds.Words())
		}
		if s.Holds == binds.Runtime && !n.runtime || s.Holds == binds.Logs && n.running == "" {
			continue
		}
		if !s.wholeIn(s.To.Root) {
			n.t.Fatalf("%s is in use, and is not whole", s.To.Root)
		}
		n.scribble(s, s.To.Root)
		if s.Holds == binds.Logs && n.collects {
			n.check(os.RemoveAll(path.Join(s.To.Root, markName)))
		}
	}
}

func (n *fakeNode) bootRuntime() {
	same := false
	if l := n.plan.other(binds.Runtime); l != nil {
		same, _ = n.same(l.To.Root, l.To.Data)
	}
	n.runtime = n.plan.Runtime != "" && !exists(n.plan.holds()[1]) && (!same || !n.brokenRuntime)
}

func (n *fakeNode) stopRuntime(context.Context, string) error {
	return n.do("stop the runtime", func() error { n.inspectStores(); n.runtime = false; return nil })
}

func (n *fakeNode) awaitRuntime(context.Context, string, time.Duration) error {
	if !n.runtime {
		return errors.New("no runtime")
	}
	return nil
}

func (n *fakeNode) trySnapshots(context.Context, string) error {
	if n.unfit {
		return host.ErrUnfit
	}
	return nil
}

func (n *fakeNode) awaitStill(context.Context, side) error    { return nil }
func (n *fakeNode) unmountLayers(context.Context, side) error { return nil }
