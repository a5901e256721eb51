package lab

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
)

// Corpus returns the folder of real add-ons' manifests: $REROOT_CORPUS, or
// shared/corpus beside the repository. Without it the test is skipped, or fails
// when $CI is set or $REROOT_CORPUS names the wrong folder.
func Corpus(t testing.TB) string {
	t.Helper()
	named := os.Getenv("REROOT_CORPUS")
	dir := cmp.Or(named, filepath.Join(Repo(t), "../shared/corpus"))
	if _, err := os.Stat(filepath.Join(dir, "INDEX.tsv")); os.IsNotExist(err) && named == "" {
		skip(t, "no corpus in "+dir+": REROOT_CORPUS names its folder")
	} else {
		check(t, err)
	}
	return dir
}
