// Package program finds the kubelet paths that are compiled into an image's programs.
//
// A container that keeps crashing has no process to look into, and each runtime stores
// images in its own way. So [Search] runs in a new container of the same image, from
// a copy of reroot that [CopySelf] has put there. Nothing of the image is run.
package program

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

const (
	// Command is reroot's own for this package. An image that predates it refuses it.
	Command = "search-program"
	// Dir is where the copy of reroot is mounted, and Self is that copy.
	Dir  = "/.reroot"
	Self = Dir + "/reroot"
	// Patience bounds the time of a search.
	Patience = 20 * time.Second

	mostBytes = 512 << 20
	mostHits  = 32
	// longest is as much of a path as is kept.
	longest = 108
	chunk   = 1 << 20
)

// A Hit is a path below the default root in a program.
type Hit struct {
	Program string `json:"program"`
	// Path may run on into other text, since Go and Rust do not mark where a string ends.
	Path string `json:"path"`
}

// A Result is what [Search] found.
type Result struct {
	Version int `json:"version"`
	// Programs counts the files that were read to their end.
	Programs int   `json:"programs"`
	Hits     []Hit `json:"hits"`
	// Partial says why some were not.
	Partial string `json:"partial,omitempty"`
}

// CopySelf writes the running program to [Self].
func CopySelf() error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	to, err := os.OpenFile(Self, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, self)
	return errors.Join(err, to.Close())
}

// Search reads the program of an image that command names. If that has no kubelet path it
// may be a shell or a wrapper, and all are read, as they are when command is "".
func Search(ctx context.Context, image fs.FS, command string) Result {
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, fmt.Errorf("it stopped after %s", Patience))
	defer cancel()
	return search(ctx, image, command, mostBytes)
}

func search(ctx context.Context, image fs.FS, command string, budget int64) Result {
	s := searcher{Result{Version: report.Version, Hits: []Hit{}}, image, budget, make([]byte, chunk)}
	named, others := s.programs(ctx, command)
	for _, files := range [][]string{named, others} {
		for _, file := range files {
			s.note(s.read(ctx, file))
		}
		if len(s.Hits) > 0 {
			break
		}
	}
	if s.Programs == 0 {
		s.note(errors.New("the image has no program; it may come from a volume"))
	}
	return s.Result
}

type searcher struct {
	Result
	image  fs.FS
	budget int64
	buffer []byte
}

func (s *searcher) note(err error) {
	if err != nil {
		s.Partial = cmp.Or(s.Partial, err.Error())
	}
}

// programs lists the files that can be run. The largest come first, as an add-on's usually is.
func (s *searcher) programs(ctx context.Context, command string) (named, others []string) {
	sizes := map[string]int64{}
	s.note(fs.WalkDir(s.image, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			s.note(err)
		case entry.IsDir() && slices.Contains([]string{"proc", "sys", "dev", Dir[1:]}, file):
			return fs.SkipDir
		case entry.Type().IsRegular():
			info, err := entry.Info()
			if s.note(err); err != nil || info.Mode()&0o111 == 0 {
				break
			}
			if sizes[file] = info.Size(); "/"+file == command || !path.IsAbs(command) && entry.Name() == path.Base(command) {
				named = append(named, file)
			} else {
				others = append(others, file)
			}
		}
		return context.Cause(ctx)
	}))
	slices.SortStableFunc(others, func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	return named, s.withoutTwins(others, sizes)
}

// withoutTwins drops further names of one file, of which busybox has hundreds.
func (s *searcher) withoutTwins(bySize []string, sizes map[string]int64) []string {
	return slices.CompactFunc(bySize, func(a, b string) bool {
		if sizes[a] != sizes[b] {
			return false
		}
		first, errA := fs.Stat(s.image, a)
		second, errB := fs.Stat(s.image, b)
		return errA == nil && errB == nil && os.SameFile(first, second)
	})
}

func (s *searcher) read(ctx context.Context, file string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	f, err := s.image.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	for kept := 0; ctx.Err() == nil; {
		if s.budget <= 0 {
			return errors.New("the programs are too large to be read whole")
		}
		n, err := io.ReadFull(f, s.buffer[kept:])
		ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !ended {
			return err
		}
		s.budget -= int64(n)
		// A path that starts near the end of the buffer is left for the next one.
		text, limit := s.buffer[:kept+n], kept+n-longest
		if ended {
			s.Programs++
			return s.scan(file, text, len(text))
		}
		if err := s.scan(file, text, limit); err != nil {
			return err
		}
		kept = copy(s.buffer, text[limit:])
	}
	return context.Cause(ctx)
}

// pathText matches what can follow the root. A socket's name ends a path.
var pathText = regexp.MustCompile(`^(/[\w./~-]*?\.sock|/[\w./~-]*)?`)

// scan records the paths that start before limit.
func (s *searcher) scan(file string, text []byte, limit int) error {
	root := []byte(kubelet.DefaultRoot)
	for at := 0; ; at += len(root) {
		i := bytes.Index(text[at:], root)
		if at += i; i < 0 || at >= limit {
			return nil
		}
		rest, _, _ := bytes.Cut(text[at+len(root):min(at+longest, len(text))], root)
		hit := Hit{"/" + file, kubelet.DefaultRoot + strings.TrimRight(string(pathText.Find(rest)), "/")}
		switch {
		case slices.Contains(s.Hits, hit):
		case len(s.Hits) == mostHits:
			return fmt.Errorf("it stopped after %d paths", mostHits)
		default:
			s.Hits = append(s.Hits, hit)
		}
	}
}

// entries are the kubelet's, each before any that is the start of its name.
var entries = []string{
	"plugins_registry", "plugins", "pod-resources", "pods", "device-plugins", "pki",
	"cpu_manager_state", "memory_manager_state", "config.yaml", "kubeconfig", "seccomp", "checkpoints",
}

// Entry returns the entry of the root that the path is in. It is "" for the root itself,
// and for anything that cannot be told from the root with another string after it.
func (h Hit) Entry() string {
	for _, entry := range entries {
		if strings.HasPrefix(h.Path, kubelet.DefaultRoot+"/"+entry) {
			return entry
		}
	}
	return ""
}
