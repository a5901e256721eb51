package catalog

import (
	"slices"
	"strings"
	"testing"
)

func TestOwnFiles(t *testing.T) {
	const head = "version: 2\naddons:\n- {name: a, source: s, ownFiles: "
	c, err := Parse([]byte(head + "[{name: .lock, driver: disk}, {name: 'a b'}]}"))
	if err != nil {
		t.Fatal(err)
	}
	own := c.UsersOwnFiles()
	if len(own) != 2 || !slices.Contains(own.Of("disk"), ".lock") || slices.Contains(own.Of("other"), ".lock") || !slices.Contains(own.Of(""), ".vast-csi-meta") {
		t.Errorf("the user's are %q, which gives disk %q and another driver %q", own, own.Of("disk"), own.Of("other"))
	}
	for _, f := range own {
		if again, err := ParseOwnFile(f.String()); again != f || err != nil {
			t.Errorf("%s reads back as %s, %v", f, again, err)
		}
	}
	for _, bad := range []string{"{driver: d}", "{name: a/b}", "{name: '*'}", "{name: ..}", "{name: a, driver: b/c}"} {
		if _, err := Parse([]byte(head + "[" + bad + "]}")); err == nil || !strings.Contains(err.Error(), "an own file needs") {
			t.Errorf("%s gives %v", bad, err)
		}
	}
}
