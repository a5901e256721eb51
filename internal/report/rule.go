package report

import "slices"

// A Rule names a kind of finding. The rules are the variables of rules.go, so
// a misspelt one does not compile. Their names are released, and never change.
type Rule struct{ name string }

// Help is a rule's entry in the table, from which the manual's tables and
// SARIF's help are made. Its texts are Markdown, with no full stop at the end.
type Help struct {
	GivenBy GivenBy
	// Summary says what is wrong, Symptom what a user sees or would see, and
	// Remedy what to do. A finding says the same of its own case.
	Summary, Symptom, Remedy string
}

// GivenBy has the commands that report a rule, each with its usual severity.
// ClusterDoctor also passes on the findings of Check and Doctor, and
// ClusterMove those of Move and Doctor.
type GivenBy map[Command]Severity

// A Command is one that reports findings, as it is typed.
type Command string

// Check stands for fix too.
const (
	Check         Command = "check"
	Values        Command = "values"
	Detect        Command = "detect"
	Doctor        Command = "doctor"
	ClusterDoctor Command = "doctor --cluster"
	Rescue        Command = "rescue"
	Install       Command = "install"
	Move          Command = "move"
	ClusterMove   Command = "move --cluster"
	Link          Command = "link"
	Config        Command = "config"
)

var (
	defined []Rule
	helpOf  = map[Rule]Help{}
)

func define(name string, help Help) Rule {
	r := Rule{name}
	defined, helpOf[r] = append(defined, r), help
	return r
}

// Rules returns every rule, in the table's order.
func Rules() []Rule { return slices.Clone(defined) }

// Help returns the rule's entry, which is empty for one of a later release.
func (r Rule) Help() Help { return helpOf[r] }

func (r Rule) String() string { return r.name }

// Equal is ==, for go-cmp, which does not look at unexported fields.
func (r Rule) Equal(other Rule) bool { return r == other }

// MarshalText returns the rule's name.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.name), nil }

// UnmarshalText takes any name, as a node's report may come from a later release.
func (r *Rule) UnmarshalText(name []byte) error {
	r.name = string(name)
	return nil
}
