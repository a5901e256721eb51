package host

import (
	"slices"
	"testing"
)

func TestAGlanceSeesWhatALookDoes(t *testing.T) {
	v, tree := must(Host{}.View()), oddTree(t)
	if !v.isBare(opened(t, tree)) {
		t.Skip("this kernel does not tell mount points from other files")
	} else if v.isBare(opened(t, "/")) {
		t.Error("nothing is seen to be mounted below /")
	}
	for dir, names := range map[string][]string{tree: append(must(v.Entries(tree)), "absent"), "/": {"proc"}} {
		e := opened(t, dir)
		want := must(e.list(names, nil)).items
		e.bare = true
		if got := must(e.list(names, nil)).items; !slices.Equal(got, want) {
			t.Errorf("in %s:\n got %+v\nwant %+v", dir, got, want)
		}
		for _, it := range want {
			if e.glance(it.name, new(item)) == it.mount {
				t.Errorf("a glance at %s/%s gives %v", dir, it.name, it.mount)
			}
		}
	}
}
