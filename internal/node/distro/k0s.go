package distro

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

type k0s struct{ defaults }

const k0sDataDir = "/var/lib/k0s"

func (k0s) preset() kubelet.Preset {
	return kubelet.Preset{Name: "k0s", Title: "k0s", Layout: k0sLayout(k0sDataDir)}
}

func k0sLayout(dataDir string) kubelet.Layout {
	layout := upstream(dataDir + "/kubelet")
	layout.CertDir = layout.Root + "/pki"
	return layout
}

func (k0s) shownBy(n Node) bool { return strings.Contains(n.KubeletVersion, "k0s") }

func (k0s) services() []string { return []string{"k0sworker.service", "k0scontroller.service"} }

func (k0s) starts(u *unit) bool { return strings.HasPrefix(path.Base(u.program()), "k0s") }

func (k0s) kubeconfigs(dataDir string) (admin, kubelet string) {
	dataDir = cmp.Or(dataDir, k0sDataDir)
	return path.Join(dataDir, "pki/admin.conf"), path.Join(dataDir, "kubelet.conf")
}

// read follows k0s's pkg/config/cfgvars.go and pkg/component/worker/kubelet.go.
// Extra kubelet arguments beat --kubelet-root-dir, which beats --data-dir, and
// only the last two take the certificates along.
func (d k0s) read(in *Install, argv []text) (bool, error) {
	in.ResetSparesRoot, in.configAtStart = true, true
	in.ControlPlane = hasWord(argv, "controller") || hasWord(argv, "server")
	data := settingOr(k0sFlag(argv, "data-dir"), Setting{Value: k0sDataDir, File: in.unit.execStart[0].span().file.path})
	in.DataDir = path.Clean(data.Value)
	in.adminKubeconfig, in.Kubeconfig = d.kubeconfigs(in.DataDir)
	switch {
	case hasWord(argv, "worker"):
	case !in.ControlPlane:
		return false, nil
	case !switchedOn(argv, "enable-worker") && !switchedOn(argv, "single"):
		return in.controllerOnly()
	}
	in.Runtime = k0sFlag(argv, "cri-socket") == nil

	in.OwnRoot = path.Join(in.DataDir, "kubelet")
	data.Value, data.written = in.OwnRoot, nil
	own := settingOr(k0sFlag(argv, "kubelet-root-dir"), data)

	extra := k0sFlag(argv, "kubelet-extra-args")
	if extra != nil {
		for _, field := range extra.value.fields() {
			// k0s splits at blanks, so it knows no "--flag value".
			if field.index('=') >= 0 {
				in.args = append(in.args, field)
			}
		}
	}
	in.Root = settingOr(lastFlag(in.args, "root-dir"), own)
	own.Value, own.written = path.Join(own.Value, "pki"), nil
	in.CertDir = settingOr(lastFlag(in.args, "cert-dir"), own)
	in.additions = func(name, value string) ([]edit, error) { return in.addToK0s(extra, name, value) }
	return true, nil
}

func (in *Install) addToK0s(extra *flag, name, value string) ([]edit, error) {
	if name == "root-dir" && lastFlag(in.args, name) == nil {
		// Releases before 1.31.8 and 1.32.1 lack the flag. Looking for its name in
		// the program holds for rebuilds too, and runs nothing.
		has, err := in.files.contains(in.unit.program(), "kubelet-root-dir")
		if has || err != nil {
			return in.addToCommand("--kubelet-root-dir=" + value), err
		}
	}
	word := "--" + name + "=" + value
	if extra == nil {
		return in.addToCommand("--kubelet-extra-args=" + word), nil
	}
	// A second --kubelet-extra-args would replace the first. "k0s install" writes a space as \x20.
	return []edit{insertAfter(extra.value, " "+word), insertAfter(extra.value, `\x20`+word)}, nil
}

// k0sFlag is lastFlag for k0s's own flags, where an empty value means the default.
func k0sFlag(argv []text, name string) *flag {
	if f := lastFlag(argv, name); f != nil && len(f.value) > 0 {
		return f
	}
	return nil
}

func (k0s) warnings(in *Install, m Move) (findings []report.Finding) {
	if m.Renames {
		findings = append(findings, report.Finding{
			Rule: report.RuleReinstall, Severity: report.Note,
			Message: "'k0s install' and k0sctl write the service afresh",
			Remedy:  "Give them the same flag, and give it to 'k0s reset' too. " + m.ifLost(),
		})
	}
	if m.Bound && !host.Within(m.Data, in.DataDir) {
		findings = append(findings, report.Finding{
			Rule: report.RuleReset, Severity: report.Note,
			Message: "'k0s reset' leaves the kubelet's files and keys in " + m.Data + "; the next cluster will not get them, or that disk",
			Remedy:  "After a reset, run 'reroot move --unbind --apply', and move again.",
		})
	}
	return findings
}

func (k0s) format() *format {
	return &format{
		name: "k0sctl", title: "a k0sctl.yaml", reapplied: "at the next 'k0sctl apply'",
		owns: anyDocument(isK0sctl), foreign: foreignToK0sctl, set: setInK0sctl,
	}
}

// foreignToK0sctl allows documents of any other group, which k0sctl applies to the cluster.
func foreignToK0sctl(doc *object.Node) error {
	if kind := doc.Str("kind"); isK0sctl(doc) && kind != "" && !strings.EqualFold(kind, "Cluster") {
		return notFor("k0sctl", doc)
	}
	return nil
}

// A host has three places for the root. A --root-dir in --kubelet-extra-args
// beats --kubelet-root-dir in installFlags, which beats kubeletRootDir. All that
// are there get the root, so the order need not be relied on.

const extraArgsFlag = "--kubelet-extra-args"

func isK0sctl(doc *object.Node) bool {
	return strings.HasPrefix(doc.Str("apiVersion"), "k0sctl.k0sproject.io/")
}

func setInK0sctl(e *configEditor, src []byte, _ []*object.Node) ([]byte, error) {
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

func (e *configEditor) k0sHost(doc *object.Node, host object.Path) ([]object.Op, error) {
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
