package webhook

import (
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A selector is a [labels.Selector] for interned labels. It is put to every
// node while a pod's creation waits. It is for one goroutine.
type selector []*requirement

// A requirement remembers its verdict on each value of its key.
type requirement struct {
	key unique.Handle[string]
	// test is nil if the requirement is invalid, and so never met.
	test *labels.Requirement
	// verdicts are few, and quicker to search than a map.
	verdicts []verdict
}

// A verdict has the zero value for a node without the label.
type verdict struct {
	value unique.Handle[string]
	met   bool
}

// selectorOf matches nothing for an empty or invalid term, as the scheduler does.
func selectorOf(t corev1.NodeSelectorTerm) selector {
	if len(t.MatchExpressions)+len(t.MatchFields) == 0 {
		return selector{new(requirement)}
	}
	var s selector
	for _, e := range t.MatchExpressions {
		s = append(s, requirementOf(e))
	}
	return s
}

func requirementOf(e corev1.NodeSelectorRequirement) *requirement {
	operators := map[corev1.NodeSelectorOperator]selection.Operator{
		corev1.NodeSelectorOpIn: selection.In, corev1.NodeSelectorOpNotIn: selection.NotIn,
		corev1.NodeSelectorOpExists: selection.Exists, corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
		corev1.NodeSelectorOpGt: selection.GreaterThan, corev1.NodeSelectorOpLt: selection.LessThan,
	}
	test, err := labels.NewRequirement(e.Key, operators[e.Operator], e.Values)
	if err != nil {
		return new(requirement)
	}
	return &requirement{unique.Make(e.Key), test, nil}
}

func (s selector) matches(have []label) bool {
	return !slices.ContainsFunc(s, func(r *requirement) bool { return !r.metBy(have) })
}

func (r *requirement) metBy(have []label) bool {
	if r.test == nil {
		return false
	}
	var value unique.Handle[string]
	i := slices.IndexFunc(have, func(l label) bool { return l.key == r.key })
	if i >= 0 {
		value = have[i].value
	}
	for _, v := range r.verdicts {
		if v.value == value {
			return v.met
		}
	}
	var one oneLabel
	if i >= 0 {
		one = oneLabel{value.Value(), true}
	}
	met := r.test.Matches(one)
	// A label such as the host's name has a value for each node, which is not worth keeping.
	if len(r.verdicts) < 8 {
		r.verdicts = append(r.verdicts, verdict{value, met})
	}
	return met
}

// oneLabel is the [labels.Labels] of a requirement, which asks for its own key only.
type oneLabel struct {
	value   string
	present bool
}

func (l oneLabel) Has(string) bool              { return l.present }
func (l oneLabel) Get(string) string            { return l.value }
func (l oneLabel) Lookup(string) (string, bool) { return l.value, l.present }
