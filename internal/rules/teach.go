package rules

import (
	"bytes"
	"slices"
	"strings"
)

// teachingWords returns the words of which a document with facts holds one,
// unless its facts are in a hostPath, a CRD, or a field that is named for the root.
func (e *engine) teachingWords() []string {
	words := []string{"CSIDriver"}
	for _, addon := range e.Catalog.Addons() {
		if image := addon.VersionFrom.Image; image != "" {
			words = append(words, image+":")
		}
		for _, c := range addon.Resources {
			if c.Name != "" && c.Sets() {
				words = append(words, c.Name)
			}
		}
	}
	return words
}

// An operatorSieve is the part of a [Sieve] that is for operators.
type operatorSieve struct {
	// groups and kinds are the catalog's, and containers are words of its operators' own.
	groups, kinds, containers [][]byte
	// described are the kinds whose CRDs show settings, and unseen those with a CRD and no resource.
	described []string
	unseen    [][]byte
	// lone are words of the CSIDrivers that have neither pods nor a setting in the input.
	lone [][]byte
}

func newOperatorSieve(targets []Target) operatorSieve {
	var groups, kinds, containers, described, unseen, lone []string
	for _, t := range targets {
		e := newEngine(t)
		for _, addon := range e.Catalog.Addons() {
			for _, c := range addon.Resources {
				if c.Group != "" && !c.Harmless {
					groups, kinds = append(groups, c.Group), append(kinds, c.Kind)
				}
			}
			for _, c := range addon.Containers {
				if c.Operator {
					containers = append(containers, c.Image)
					if len(c.Settings) > 1 && c.Settings[0].Env != "" {
						containers = append(containers, c.Settings[0].Env)
					}
				}
			}
		}
		o := &e.Facts.others
		for t := range o.schemas {
			described = append(described, t.kind)
		}
		for kind := range o.defined {
			if !o.kinds[kind] {
				unseen = append(unseen, kind.kind)
			}
		}
		lone = append(lone, o.loneWords()...)
	}
	return operatorSieve{wordList(groups), wordList(kinds), wordList(containers), described, wordList(unseen), wordList(lone)}
}

// mayDefine reports whether the text of a CRD may say something of the root.
func (s operatorSieve) mayDefine(text []byte) bool {
	group := text // to look for each group in all of a large CRD is slow
	if plain := topValue(text, "\n  group: "); plain != "" && bytes.Count(text, []byte("\n  group: ")) == 1 {
		group = []byte(plain)
	}
	return holdsAny(group, s.groups) && holdsAny(text, s.kinds) || mayShowSetting(text)
}

// mayTell reports whether a text may tell an operator the root, by a field or a variable.
func (s operatorSieve) mayTell(text []byte) bool {
	return mayNameRoot(text) || bytes.Contains(text, []byte("containers")) && holdsAny(text, s.containers)
}

// mayConcern reports whether an object may have findings that are about an operator.
func (s operatorSieve) mayConcern(kind string, text []byte) bool {
	if kind == kindCRD {
		return holdsAny(text, s.unseen) && s.mayDefine(text)
	}
	inList := func() bool {
		return holdsAny(text, s.unseen) || slices.ContainsFunc(s.described, func(kind string) bool { return bytes.Contains(text, []byte(kind)) })
	}
	return slices.Contains(s.described, kind) || strings.HasSuffix(kind, "List") && inList() || s.mayTell(text) || mayGrantDriver(kind, text, s.lone)
}

// MayTeach reports whether [Learn] may find facts in a text, beyond those of [Glance].
func (s Sieve) MayTeach(text []byte) bool {
	switch t := spelledType(text); {
	case t.kind == kindCRD:
		return s.operators.mayDefine(text)
	case t.kind == "" || t.apiVersion == "" || strings.HasSuffix(t.kind, "List"):
		if bytes.Contains(text, []byte("apiVersion")) {
			return true // it may hold a custom resource
		}
	}
	// A hostPath says nothing unless it is a kubelet's, or a known add-on's.
	return holdsAny(text, s.facts) || bytes.Contains(text, []byte("hostPath")) && holdsAny(text, s.findings) || s.operators.mayTell(text)
}

// Glance returns each target's facts in a text for which [Sieve.MayTeach] is false:
// that the input has a custom resource of its kind. Any other object gives nil.
func Glance(text []byte, targets ...Target) []*Facts {
	kind := spelledType(text).groupKind()
	if !isCustomGroup(kind.group) {
		return nil
	}
	all := make([]*Facts, len(targets))
	for i, t := range targets {
		t.Facts, all[i] = nil, &Facts{others: newOthers()}
		newEngine(t).learnKind(&all[i].others, kind)
	}
	return all
}

// spelledType returns as much of a document's type as is plainly written at the start of a line.
func spelledType(text []byte) resourceType {
	return resourceType{topValue(text, "\napiVersion: "), topValue(text, "\nkind: ")}
}

func topValue(text []byte, key string) string {
	rest, found := bytes.CutPrefix(text, []byte(key[1:]))
	if !found {
		_, rest, _ = bytes.Cut(text, []byte(key))
	}
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	line, _, _ = bytes.Cut(line, []byte(" #"))
	value := bytes.Trim(line, " \r\"'")
	if slices.ContainsFunc(value, func(c byte) bool { return !isNameByte(c) && c != '/' }) {
		return ""
	}
	return string(value)
}
