package distro

import (
	"fmt"
	"path"
	"strings"
	"unicode"

	"github.com/reroot-project/reroot/internal/report"
)

// CheckDir returns an error, which calls dir what, unless dir is safe as one of a
// kubelet's directories. It is the one test for all that give a node a root or
// take a node's word for one, so that a root which was set can be published.
//
// Such a path goes unquoted into units, env files and YAML, through installers
// that split at blanks and commas and expand "$" and "%", and into the hostPaths,
// flags and shell commands of privileged pods. "@" and "~" have a meaning there
// only at the start of a word, where a path has its "/".
func CheckDir(what, dir string) error {
	const longest, punctuation = 255, "/._-+@~"
	unsafe := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(punctuation, r)
	}
	switch {
	case len(dir) > longest:
		return fmt.Errorf("%s is longer than %d bytes", what, longest)
	case !path.IsAbs(dir) || path.Clean(dir) != dir || dir == "/":
		return fmt.Errorf("%s %q is not a clean absolute path below /", what, dir)
	case strings.ContainsFunc(dir, unsafe):
		return report.WithHint(fmt.Errorf("%s %q holds more than letters, digits and %s", what, dir, punctuation),
			"installers and add-ons would misread it; choose another name, and put it on any path with 'reroot move --data'")
	}
	return nil
}
