package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// A host has three places for the root. A --root-dir in --kubelet-extra-args
// beats --kubelet-root-dir in installFlags, which beats kubeletRootDir. All that
// are there get the root, so the order need not be relied on.

const extraArgsFlag = "--kubelet-extra-args"

func isK0sctl(doc *object.Node) bool {
	return strings.HasPrefix(doc.Str("apiVersion"), "k0sctl.k0sproject.io/")
}

func (e *editor) k0sctl(src []byte, _ []*object.Node) ([]byte, error) {
	return editEach(src, isK0sctl, func(doc *object.Node) ([]object.Op, error) {
		var all []object.Op
		workers := 0
		for i, host := range doc.Items("spec", "hosts") {
			if !runsLinuxKubelet(host) {
				continue
			}
			workers++
			ops, err := e.k0sHost(doc, object.Path{"spec", "hosts"}.Item(i))
			if err != nil {
				return nil, err
			}
			all = append(all, ops...)
		}
		if workers == 0 {
			return nil, report.WithHint(fault(doc.Nearest(object.Path{"spec", "hosts"}), "no host here runs a kubelet on Linux"),
				"the roles worker, controller+worker and single do")
		}
		return all, nil
	})
}

// runsLinuxKubelet leaves out plain controllers, Windows, and hosts that are to
// be reset, since k0sctl cleans the root that the file names.
func runsLinuxKubelet(host *object.Node) bool {
	if !host.Is(object.Map) || host.Get("winRM") != nil || strings.HasPrefix(host.Str("os"), "windows") || host.Str("reset") == "true" {
		return false
	}
	return host.Str("role") != "controller" || slices.ContainsFunc(host.Items("installFlags"), func(flag *object.Node) bool {
		name, value := splitFlag(flag.Text)
		return (name == "--enable-worker" || name == "--single") && value != "false"
	})
}

// splitFlag splits an install flag as k0sctl does, at the first "=" or blank.
func splitFlag(flag string) (name, value string) {
	if i := strings.IndexAny(flag, "= "); i >= 0 {
		return flag[:i], flag[i+1:]
	}
	return flag, ""
}

func (e *editor) k0sHost(doc *object.Node, host object.Path) ([]object.Op, error) {
	flags := host.Key("installFlags")
	if err := expect(doc, flags, object.List); err != nil {
		return nil, err
	}
	var ops []object.Op
	found, extra := false, -1
	setting := regexp.MustCompile(`(^--kubelet-root-dir[= ]["']?|[= "']--root[-_]dir=["']?)[^\s"']*`)
	for i, flag := range doc.Items(flags...) {
		name, _ := splitFlag(flag.Text)
		if name == extraArgsFlag && extra < 0 {
			extra = i
		}
		if (name == extraArgsFlag || name == "--kubelet-root-dir") && setting.MatchString(flag.Text) {
			// The root holds no "$".
			ops, found = append(ops, setString(doc, flags.Item(i), setting.ReplaceAllString(flag.Text, "${1}"+e.root))...), true
		}
	}
	// k0sctl refuses the field, and the flag too, for a k0s before this. With no version it installs the latest.
	k0s, err := version.ParseGeneric(doc.Str("spec", "k0s", "version"))
	tooOld := err == nil && k0s.LessThan(version.MustParseGeneric("1.32.1"))
	if field := host.Key("kubeletRootDir"); doc.Get(field...) != nil || !found && !tooOld {
		return append(ops, setString(doc, field, e.root)...), nil
	}
	if tooOld {
		e.say(report.Note, report.RuleResetLeavesRoot,
			fmt.Sprintf("k0sctl has no kubeletRootDir for k0s %s, so the root goes in %s; 'k0s reset' will leave %s behind, with any volumes still mounted", k0s, extraArgsFlag, e.root),
			"drain the node before a reset, and run 'reroot doctor' before deleting anything")
	}
	switch arg := "--root-dir=" + e.root; {
	case found:
		return ops, nil
	case extra < 0:
		return []object.Op{object.Set(doc, flags.Key(object.End), object.NewString(extraArgsFlag+`="`+arg+`"`))}, nil
	default:
		return setString(doc, flags.Item(extra), withArg(doc.Str(flags.Item(extra)...), arg)), nil
	}
}

// withArg adds arg to the list that is the value of flag, inside any quotes around it.
func withArg(flag, arg string) string {
	name, value := splitFlag(flag)
	if value == "" {
		return name + "=" + arg
	}
	end := len(flag)
	if len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && value[0] == value[len(value)-1] {
		end--
	}
	return flag[:end] + " " + arg + flag[end:]
}
