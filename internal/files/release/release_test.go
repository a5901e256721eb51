package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// read returns the first release in a folder's main.yaml, which sees the objects after it.
func read(t *testing.T, files *tree.Tree, dir string) *Release {
	t.Helper()
	docs, err := files.Open(dir, "main.yaml")
	if err != nil {
		t.Fatal(err)
	}
	env := Env{Tree: files, AtHand: func(string, string) (string, bool) { return dir, true }, Find: func(kind, _, name string) (tree.Doc, error) {
		for _, d := range docs {
			if d.Node().Str("kind") == kind && d.Node().Str("metadata", "name") == name {
				return d, nil
			}
		}
		return nil, ErrAbsent
	}}
	return append(In(docs[0], env), HelmCharts(docs[0], env, "")...)[0]
}

// Each folder of the archive is one release. Its file "want" has the release's name,
// its namespace and its merged values, or else a part of why it cannot be rendered.
func TestValuesFollowEachToolsOrder(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/order.txtar")
	top, _ := tree.RealPath(t.TempDir())
	if err != nil || txtar.Write(archive, top) != nil {
		t.Fatal(err)
	}
	folders, _ := os.ReadDir(top)
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) {
			dir := filepath.Join(top, folder.Name())
			files := tree.Open([]string{dir})
			text, _ := os.ReadFile(filepath.Join(dir, "want"))
			want, r := strings.TrimSpace(string(text)), read(t, files, dir)
			if why, fails := strings.CutPrefix(want, "fails: "); fails || r.Err != nil {
				if r.Err == nil || !fails || !strings.Contains(r.Err.Error(), why) {
					t.Fatalf("got the error %v, want %s", r.Err, want)
				}
				return
			}
			values, err := r.Values(new(chart.Chart))
			if got := r.Name + " " + r.Namespace + " " + object.Flow(values); err != nil || got != want {
				t.Fatalf("got %s, %v\nwant %s", got, err, want)
			}

			// Whatever layer a key is in, and for a new key, what is set must count, and nothing else may change.
			paths := []object.Path{{"new", "key"}}
			for at, value := range object.Leaves(values) {
				if value.Is(object.String) {
					paths = append(paths, at)
				}
			}
			for _, at := range paths {
				changes, err := r.Set(chart.Setting{Path: at, Value: object.NewString("/set")}, true, func(string) bool { return false })
				edited, faults := files.With(changes)
				if err != nil || len(faults) > 0 {
					t.Fatalf("setting %s: %v %v", at, err, faults)
				}
				got, _ := read(t, edited, dir).Values(new(chart.Chart))
				if want := object.Put(values, at, object.NewString("/set")); !object.Equal(got, want) {
					t.Errorf("setting %s gives %s, want %s", at, object.Flow(got), object.Flow(want))
				}
			}
		})
	}
}
