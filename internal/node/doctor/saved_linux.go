package doctor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// This file has the layout of a rescue's directory, which docs/stranded-data.md
// describes. A copy is HOLDER/NAME, and what is known of it is in files called
// HOLDER/.NAME.KIND. No volume's name starts with a dot.
const (
	// unfinished ends the name of a copy until it has been verified.
	unfinished    = ".unverified"
	stagingHolder = "staging"

	// The first release wrote no record. The two marks are empty.
	recordKind, removedKind, restoredKind = ".json", ".removed", ".restored"
	recordVersion                         = 1
)

// A record says what a copy was made of.
type record struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	host.Stranded
}

// An origin is one folder of originals: a pod's for one volume, or a staging directory.
type origin struct{ owner, name string }

func originOf(vol host.Volume) origin {
	if vol.Staging {
		return origin{stagingHolder, path.Base(path.Dir(vol.Path))}
	}
	return origin{vol.PodUID, vol.Name[:min(len(vol.Name), 230)]}
}

func holderOf(vol host.Volume) string {
	holder := originOf(vol).owner
	if !vol.Staging && vol.Pod != "" {
		holder = strings.ReplaceAll(vol.Pod, "/", "_") + "_" + holder
	}
	return holder[max(0, len(holder)-255):]
}

func sidecar(copy, kind string) string {
	dir, name := path.Split(strings.TrimSuffix(copy, unfinished))
	return dir + "." + name + kind
}

// nextName returns where the next copy of vol goes: after all that are or were there.
func (n *node) nextName(dir string, vol host.Volume) (string, error) {
	holder, name := path.Join(dir, holderOf(vol)), originOf(vol).name
	entries, err := n.Entries(holder)
	taken, last := regexp.MustCompile(`^\.?`+regexp.QuoteMeta(name)+`(?:\.(\d{1,9}))?(?:\.[a-z]+)?$`), 0
	for _, entry := range entries {
		if match := taken.FindStringSubmatch(entry); match != nil {
			number, _ := strconv.Atoi(match[1]) // the first has none
			last = max(last, number, 1)
		}
	}
	if last > 0 {
		name += "." + strconv.Itoa(last+1)
	}
	return path.Join(holder, name), err
}

func (n *node) writeRecord(copy string, data host.Stranded) error {
	text, err := json.MarshalIndent(record{recordVersion, time.Now().UTC(), data}, "", "  ")
	if err != nil {
		return err
	}
	return n.WriteFile(sidecar(copy, recordKind), append(text, '\n'), 0o600)
}

// A saved is one copy in a rescue's directory.
type saved struct {
	path string
	origin
	// record has no version if it was worked out from the copy's path.
	record
	// generation and number order the copies of one origin.
	generation, number int
	verified           bool
	// removed says that the removal of its originals has begun, so that a later copy may lack some of them.
	removed, restored bool
	// unclear says why it is not known what this is a copy of.
	unclear error
}

var holderName = regexp.MustCompile(`^(?:(?:(.+)_)?(.+)_)?([0-9a-f-]{32,36})$`)

// savedIn returns the copies in a rescue's directory by their origins, the latest first.
func (n *node) savedIn(dir string) ([][]saved, error) {
	real, err := n.Resolve(dir)
	if err != nil {
		return nil, err
	}
	holders, err := os.ReadDir(n.Local(real))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, withHint(fmt.Errorf("cannot read the rescue: %w", err))
	}
	byOrigin := map[origin][]saved{}
	for _, holder := range holders {
		if !holder.IsDir() || holder.Name() != stagingHolder && !holderName.MatchString(holder.Name()) {
			continue
		}
		entries, err := os.ReadDir(n.Local(path.Join(real, holder.Name())))
		if err != nil {
			return nil, withHint(fmt.Errorf("cannot read the rescue: %w", err))
		}
		for _, entry := range entries {
			if entry.IsDir() && entry.Name()[0] != '.' {
				s := n.readSaved(path.Join(real, holder.Name(), entry.Name()))
				s.path = path.Join(dir, holder.Name(), entry.Name())
				byOrigin[s.origin] = append(byOrigin[s.origin], s)
			}
		}
	}
	if len(byOrigin) == 0 {
		return nil, report.WithHint(fmt.Errorf("%s holds no rescued copy", dir), "give the directory that 'reroot rescue --to' was given")
	}
	all := slices.Collect(maps.Values(byOrigin))
	for _, copies := range all {
		slices.SortFunc(copies, func(a, b saved) int {
			return cmp.Or(b.generation-a.generation, b.number-a.number, cmp.Compare(a.path, b.path))
		})
	}
	// Where several pods have written for one volume, the latest files take the names.
	slices.SortFunc(all, func(a, b []saved) int { return cmp.Or(b[0].Time.Compare(a[0].Time), cmp.Compare(a[0].path, b[0].path)) })
	return all, nil
}

func (n *node) readSaved(real string) saved {
	holder := path.Base(path.Dir(real))
	name, unverified := strings.CutSuffix(path.Base(real), unfinished)
	// The node forgets a pod's namespace, and then its name, as the pod ends.
	s := saved{origin: origin{stagingHolder, name}, generation: -strings.Count(holder, "_"), number: 1, verified: !unverified}
	s.removed, s.restored = n.exists(sidecar(real, removedKind)), n.exists(sidecar(real, restoredKind))
	if match := holderName.FindStringSubmatch(holder); match != nil {
		s.owner, s.PodUID, s.Pod = match[3], match[3], path.Join(match[1], match[2])
	}
	text, err := os.ReadFile(n.Local(sidecar(real, recordKind)))
	if errors.Is(err, fs.ErrNotExist) {
		n.guessOrigin(&s, path.Dir(real))
		return s
	} else if err == nil {
		err = json.Unmarshal(text, &s.record)
	}
	if err == nil && s.Version != recordVersion {
		err = fmt.Errorf("it has version %d, and this reroot knows only %d", s.Version, recordVersion)
	}
	if err != nil {
		s.unclear = fmt.Errorf("cannot read %s: %w", sidecar(real, recordKind), err)
		return s
	}
	s.origin = originOf(s.Volume)
	if number, err := strconv.Atoi(strings.TrimPrefix(name, s.name+".")); err == nil && name != s.name {
		s.number = number
	}
	return s
}

// guessOrigin is for a copy with no record. A volume's own name may end in a
// number, so it counts as a later copy only beside an earlier one.
func (n *node) guessOrigin(s *saved, holder string) {
	ending := path.Ext(s.name)
	first := strings.TrimSuffix(s.name, ending)
	number, err := strconv.Atoi(strings.TrimPrefix(ending, "."))
	if err == nil && number > 1 && (n.exists(path.Join(holder, first)) || n.exists(path.Join(holder, first+unfinished))) {
		if slices.ContainsFunc(n.volumes, func(vol host.Volume) bool { return vol.Name == s.name }) {
			s.unclear = fmt.Errorf("it may be of the volume %s, or a later copy of %s", s.name, first)
		} else {
			s.name, s.number = first, number
		}
	}
	if s.Staging = s.owner == stagingHolder; !s.Staging {
		s.Name = s.name
	}
	// While its pod is there, the kubelet's notes say the rest.
	if i := slices.IndexFunc(n.volumes, func(vol host.Volume) bool { return !vol.Block && originOf(vol) == s.origin }); i >= 0 {
		s.Volume, s.Doubtful = n.volumes[i], n.volumes[i].Inline
	}
}

// certain reports whether the files of an origin were ever known to be a workload's. The proof goes with the pod.
func certain(copies []saved) bool {
	return slices.ContainsFunc(copies, func(s saved) bool { return !s.Doubtful })
}
