package tree

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// bounds say where a run may read, and where it may write.
type bounds struct {
	cwd string
	// paths are those that the user gave.
	paths []givenPath
	// tops are the folders that may be read: the repository of each path.
	tops []string
}

type givenPath struct{ real, spelled string }

// RealPath returns a path that is absolute, and leads through no link.
func RealPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

func boundsOf(paths []string) bounds {
	var b bounds
	b.cwd, _ = RealPath(".") // without one, only absolute paths are of use
	home, _ := os.UserHomeDir()
	home, _ = RealPath(home)
	// A home folder may be a work tree too, and has secrets that are no repository's.
	modest := func(dir string) bool { return dir != "" && dir != filepath.Dir(dir) && !within(home, dir) }
	for _, spelled := range paths {
		real, err := RealPath(spelled)
		if err != nil { // a stream, or a fault that is reported elsewhere
			continue
		}
		b.paths = append(b.paths, givenPath{real, spelled})
		top := real
		if !IsDir(real) {
			top = filepath.Dir(real)
		}
		if git := workTree(top); modest(git) {
			top = git
		} else if within(top, b.cwd) && modest(b.cwd) {
			top = b.cwd
		}
		b.tops = append(b.tops, top)
	}
	return b
}

// workTree returns the top of the git work tree that holds dir, or "".
func workTree(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		} else if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

func within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

func inGit(path string) bool {
	return slices.Contains(strings.Split(filepath.ToSlash(path), "/"), ".git")
}

func (b bounds) readable(path string) bool {
	return !inGit(path) && slices.ContainsFunc(b.tops, func(top string) bool { return within(path, top) })
}

func (b bounds) given(path string) bool {
	return slices.ContainsFunc(b.paths, func(p givenPath) bool { return within(path, p.real) })
}

func (b bounds) name(path string) string {
	for _, p := range b.paths {
		if rel, err := filepath.Rel(p.real, path); err == nil && filepath.IsLocal(rel) {
			if rel == "." {
				return p.spelled
			}
			return filepath.Join(p.spelled, rel)
		}
	}
	if rel, err := filepath.Rel(b.cwd, path); err == nil && slices.ContainsFunc(b.paths, func(p givenPath) bool { return !filepath.IsAbs(p.spelled) }) {
		return rel
	}
	return path
}

// Top returns the top of the repository that holds file, from which name leads
// somewhere. Where git does not show the top, it is the outermost folder that will do.
func (t *Tree) Top(file, name string) (top string, ok bool) {
	git := workTree(filepath.Dir(file))
	for dir := filepath.Dir(file); t.readable(dir); dir = filepath.Dir(dir) {
		if _, err := t.Resolve(dir, "./"+name); err == nil {
			top, ok = dir, true
		}
		if dir == git || dir == filepath.Dir(dir) {
			break
		}
	}
	return top, ok
}

// A Likeness says whether an address is that of the repository at hand.
type Likeness int

// The answers.
const (
	Other Likeness = iota
	// Perhaps is the answer where git names no remote, or one of the same name elsewhere, as for a mirror or a fork.
	Perhaps
	Same
)

var remoteURL = regexp.MustCompile(`(?m)^\s*url\s*=\s*(\S+)`)

// Likeness compares a git address with the remotes of the work tree that holds file.
func (t *Tree) Likeness(file, address string) Likeness {
	var config []byte
	if git := workTree(filepath.Dir(file)); git != "" && t.readable(git) {
		if f, err := t.file(filepath.Join(git, ".git", "config")); err == nil {
			config = f.text
		}
	}
	remotes := remoteURL.FindAllSubmatch(config, -1)
	if remotes == nil || address == "" {
		return Perhaps
	}
	best, ours := Other, ownerAndName(address)
	for _, remote := range remotes {
		if theirs := ownerAndName(string(remote[1])); theirs == ours {
			return Same
		} else if theirs[1] == ours[1] {
			best = Perhaps
		}
	}
	return best
}

// ownerAndName returns the last two parts of an address, which are the same over SSH and HTTPS.
func ownerAndName(address string) [2]string {
	address = strings.TrimSuffix(strings.TrimRight(strings.ToLower(address), "/"), ".git")
	parts := append([]string{"", ""}, strings.FieldsFunc(address, func(r rune) bool { return r == '/' || r == ':' })...)
	return [2]string(parts[len(parts)-2:])
}
