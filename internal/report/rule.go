package report

// A Rule names a kind of finding. The rules are the variables of rules.go, so
// a misspelt one does not compile. Their names are part of every JSON report.
type Rule struct{ name string }

func (r Rule) String() string { return r.name }

// Equal reports whether two rules are the same one.
func (r Rule) Equal(other Rule) bool { return r == other }

// MarshalText returns the rule's name.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.name), nil }

// UnmarshalText takes any name, as a node's report may come from a later release.
func (r *Rule) UnmarshalText(name []byte) error {
	r.name = string(name)
	return nil
}
