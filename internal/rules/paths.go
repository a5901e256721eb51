package rules

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/kubelet"
)

// The entries that rules single out. An entry is a path below a kubelet root,
// and "" is the root itself.
const (
	entryRegistry      = "plugins_registry"
	entryPlugins       = "plugins"
	entryStaging       = "plugins/kubernetes.io"
	entryPods          = "pods"
	entryDevicePlugins = "device-plugins"
	entryPodResources  = "pod-resources"
	entryCerts         = "pki"
)

// below returns what follows dir in p, if p is dir or lies below it in whole
// segments. It serves both clean absolute paths and entries.
func below(p, dir string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(p, dir)
	switch {
	case !ok:
		return "", false
	case rest == "" || dir == "" || dir == "/":
		return rest, true
	case rest[0] == '/':
		return rest[1:], true
	}
	return "", false
}

func within(p, dir string) bool {
	_, ok := below(p, dir)
	return ok
}

func overlap(a, b string) bool { return within(a, b) || within(b, a) }

// clean is path.Clean, except that nothing stays nothing.
func clean(p string) string {
	if p == "" {
		return ""
	}
	return path.Clean(p)
}

// onDefaultNode returns where a default node keeps an entry, which is where
// programs have it compiled in.
func onDefaultNode(entry string) string { return path.Join(kubelet.DefaultRoot, entry) }

// respell returns the clean path to, written with as much of the tail of old as
// they share, so that trailing and doubled slashes are kept.
func respell(old, to string) string {
	cut := len(strings.TrimRight(old, "/"))
	for {
		head, name := path.Split(old[:cut])
		if name != "." {
			rest, shared := strings.CutSuffix(to, "/"+name)
			if !shared || name == "" {
				break
			}
			to = rest
		}
		cut = len(strings.TrimRight(head, "/"))
	}
	return to + old[cut:]
}

// A base is a directory whose meaning is known: some layout keeps entry there.
type base struct {
	dir, entry string
	// inferred marks a root that only another object of the input shows. Under
	// it, only what every kubelet has counts as a kubelet path. Safety: it may
	// be a whole disk, with a database beside the pods.
	inferred bool
}

// bases are sorted longest first, since one root may end in, or hold, another.
type bases []base

func (bs bases) with(more ...base) bases {
	known := func(b base) bool {
		return slices.Contains(bs, b) || b.inferred && slices.Contains(bs, base{dir: b.dir})
	}
	if !slices.ContainsFunc(more, func(b base) bool { return !known(b) }) {
		return bs
	}
	out := slices.Clone(bs)
	for _, b := range more {
		i := slices.IndexFunc(out, func(have base) bool { return have.dir == b.dir })
		if i < 0 {
			out = append(out, b)
		} else if !b.inferred {
			out[i].inferred = false
		}
	}
	slices.SortStableFunc(out, func(a, b base) int { return cmp.Compare(len(b.dir), len(a.dir)) })
	return out
}

func layoutBases(l kubelet.Layout) []base {
	return []base{{dir: l.Root}, {dir: l.DevicePluginDir, entry: entryDevicePlugins}, {dir: l.CertDir, entry: entryCerts}}
}

// A place is what a path means. The zero place is no kubelet path.
type place struct {
	ok    bool
	entry string
}

// in reports whether the place is this entry or lies below it.
func (pl place) in(entry string) bool { return pl.ok && within(pl.entry, entry) }

// covers reports whether the place is this entry or lies above it.
func (pl place) covers(entry string) bool { return pl.ok && within(entry, pl.entry) }

func (pl place) isRoot() bool { return pl.ok && pl.entry == "" }

// locate says what the clean path p means.
func (bs bases) locate(p string) place {
	for _, b := range bs {
		rest, ok := below(p, b.dir)
		first, _, _ := strings.Cut(rest, "/")
		if ok && (!b.inferred || slices.Contains([]string{entryPods, entryPlugins, entryRegistry, entryPodResources}, first)) {
			return place{true, path.Join(b.entry, rest)}
		}
	}
	return place{}
}
