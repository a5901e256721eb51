package report

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// AcceptedBy says where the user has accepted a finding.
type AcceptedBy string

// The two places.
const (
	ByAnnotation AcceptedBy = "annotation"
	ByFlag       AcceptedBy = "flag"
)

// An Acceptance is the user's word on the findings of one rule for one object.
type Acceptance struct {
	Rule Rule `json:"rule"`
	// Object is KIND/NAME or KIND/NAMESPACE/NAME, or the file of what has no name.
	Object string `json:"object"`
}

// ParseAcceptance reads RULE:OBJECT for one of these rules.
func ParseAcceptance(rules []Rule, text string) (Acceptance, error) {
	name, object, _ := strings.Cut(text, ":")
	if name == "" || object == "" {
		return Acceptance{}, WithHint(errors.New("this is not RULE:OBJECT"),
			"an OBJECT is KIND/NAME or KIND/NAMESPACE/NAME, as in same-path:DaemonSet/kube-system/csi-node; for what has no name, it is the file")
	}
	rule, err := among(rules, name)
	return Acceptance{rule, object}, err
}

// Acceptable returns the rule of this name, if check gives it and it may be accepted.
func Acceptable(name string) (Rule, error) { return among(AcceptableIn(Check), name) }

// AcceptableIn returns the rules that a command gives, and that may be accepted.
func AcceptableIn(c Command) []Rule {
	return slices.DeleteFunc(Rules(), func(r Rule) bool { return r.Help().GivenBy[c] == "" || r == RuleAcceptance })
}

func among(rules []Rule, name string) (Rule, error) {
	var names []string
	for _, r := range rules {
		names = append(names, r.name)
	}
	if !slices.Contains(names, name) {
		return Rule{}, WithHint(fmt.Errorf("%q is no rule that can be accepted", name), "did you mean %s?", Nearest(name, names))
	}
	return Rule{name}, nil
}

// AcceptanceOf returns the acceptance that covers f. Its Object is empty if f is
// about no object and no file.
func AcceptanceOf(f Finding) Acceptance {
	// A subject is a kind and a name, and perhaps a chart's template in brackets.
	words := strings.Fields(f.Subject)
	switch {
	case len(words) > 1 && words[1][0] != '(':
		return Acceptance{f.Rule, words[0] + "/" + words[1]}
	case f.File == Stdin:
		return Acceptance{f.Rule, "-"}
	}
	return Acceptance{f.Rule, f.File}
}

// Covers reports whether a is about f.
func (a Acceptance) Covers(f Finding) bool {
	of := AcceptanceOf(f)
	if a.Rule != of.Rule || of.Object == "" {
		return false
	}
	if of.Object == f.File {
		return filepath.Clean(a.Object) == filepath.Clean(f.File)
	}
	// What a release has rendered has that release's name in brackets.
	_, owner, _ := strings.Cut(strings.TrimSuffix(f.Subject, ")"), " (")
	return a.Same(of) || a.Same(AcceptanceOf(Finding{Rule: f.Rule, Subject: owner}))
}

// Same reports whether two acceptances are of one rule and one named object. As for
// kubectl, a kind's case does not matter.
func (a Acceptance) Same(b Acceptance) bool {
	kindA, nameA, _ := strings.Cut(a.Object, "/")
	kindB, nameB, _ := strings.Cut(b.Object, "/")
	return a.Rule == b.Rule && strings.EqualFold(kindA, kindB) && nameA == nameB
}

func (a Acceptance) String() string { return a.Rule.name + ":" + a.Object }

// Nearest returns the name that a mistyped word is most like. A name with the
// same characters in another order counts as one slip away.
func Nearest(word string, names []string) string {
	word = strings.ToLower(word)
	letters := func(s string) string { return string(slices.Sorted(slices.Values([]rune(s)))) }
	distance := func(name string) int {
		if name = strings.ToLower(name); letters(name) == letters(word) || len(word) > 3 && strings.HasPrefix(name, word) {
			return 1
		}
		return levenshtein.ComputeDistance(word, name)
	}
	return slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
}
