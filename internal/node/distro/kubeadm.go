package distro

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

type kubeadm struct{ defaults }

func (kubeadm) preset() kubelet.Preset {
	return kubelet.Preset{Name: "kubeadm", Title: "kubeadm", Layout: upstream(kubelet.DefaultRoot)}
}

const kubeadmFlags = "kubeadm-flags.env"

func (kubeadm) starts(u *unit) bool {
	return u.runsKubelet() && slices.ContainsFunc(u.files, func(file text) bool { return path.Base(file.String()) == kubeadmFlags })
}

func (kubeadm) read(in *Install, argv []text) (bool, error) {
	in.weakSign = in.Service + " reads " + kubeadmFlags
	return readKubelet(in, argv)
}

func (kubeadm) warnings(_ *Install, m Move) []report.Finding {
	if m.Root == kubelet.DefaultRoot {
		return nil
	}
	return []report.Finding{{
		Rule: report.RuleReset, Severity: report.Warning,
		Message: "'kubeadm reset' leaves volumes mounted under " + m.Root + ", and deleting that directory then destroys their data",
		Remedy:  "To change only the disk, keep " + kubelet.DefaultRoot + " as --root and give --data.",
	}}
}

func (kubeadm) format() *format {
	return &format{name: "kubeadm", title: "a kubeadm Init or Join configuration", owns: anyDocument(isKubeadm), foreign: foreignToKubeadm, set: setInKubeadm}
}

// foreignToKubeadm knows the files of tools such as sealos, which hold kubeadm's
// documents beside their own, and make each node's configuration themselves.
func foreignToKubeadm(doc *object.Node) error {
	group, _, _ := strings.Cut(doc.Str("apiVersion"), "/")
	if isKubeadm(doc) || group == "kubelet.config.k8s.io" || group == "kubeproxy.config.k8s.io" {
		return nil
	}
	return notFor("kubeadm", doc)
}

const (
	kubeadmGroup = "kubeadm.k8s.io/"
	initKind     = "InitConfiguration"
	joinKind     = "JoinConfiguration"
)

func extraArgs() object.Path { return object.Path{"nodeRegistration", "kubeletExtraArgs"} }

func isKubeadm(doc *object.Node) bool { return strings.HasPrefix(doc.Str("apiVersion"), kubeadmGroup) }

func registersNode(doc *object.Node) bool {
	return doc.Str("kind") == initKind || doc.Str("kind") == joinKind
}

func setInKubeadm(e *configEditor, src []byte, docs []*object.Node) ([]byte, error) {
	wanted := func(doc *object.Node) bool { return isKubeadm(doc) && registersNode(doc) }
	if !slices.ContainsFunc(docs, wanted) {
		i := slices.IndexFunc(docs, func(doc *object.Node) bool { return isKubeadm(doc) && doc.Str("kind") == "ClusterConfiguration" })
		if i < 0 {
			return nil, report.WithHint(fmt.Errorf("there is no %s or %s", initKind, joinKind),
				"give the file that 'kubeadm init' or 'kubeadm join' takes")
		}
		// kubeadm init takes a ClusterConfiguration alone, and supplies just this.
		src = appendLines(src, "---", "apiVersion: "+docs[i].Str("apiVersion"), "kind: "+initKind)
	}
	e.leftByReset("'kubeadm reset'")
	return manifest.Edit(src, func(doc *object.Node) ([]object.Op, error) {
		if !wanted(doc) {
			return nil, nil
		}
		shape, err := argsShape(doc)
		if err != nil {
			return nil, err
		}
		if ops, found := e.updateArgs(doc); found {
			return ops, nil
		}
		return e.addArg(doc, shape), nil
	})
}

// argsShape returns what kubeletExtraArgs must be in the document's version, and checks that it is.
func argsShape(doc *object.Node) (object.Kind, error) {
	shape := object.Map
	switch version := strings.TrimPrefix(doc.Str("apiVersion"), kubeadmGroup); version {
	case "v1beta2", "v1beta3":
	case "v1beta4":
		shape = object.List
	default:
		return shape, report.WithHint(fault(doc.Nearest(object.Path{"apiVersion"}), "kubeadm's %q is not known to this reroot", version),
			"'kubeadm config migrate' converts to v1beta3 or v1beta4")
	}
	if err := expect(doc, extraArgs(), shape); err != nil {
		return shape, fmt.Errorf("%w in %s", err, doc.Str("apiVersion"))
	}
	return shape, nil
}

// updateArgs corrects every root-dir in the document's kubeletExtraArgs, of either shape.
func (e *configEditor) updateArgs(doc *object.Node) (ops []object.Op, found bool) {
	args := doc.Get(extraArgs()...)
	if args == nil {
		return nil, false
	}
	for i, arg := range args.Values {
		if args.Is(object.Map) && isRootFlag(args.Keys[i]) {
			ops, found = append(ops, setString(doc, extraArgs().Key(args.Keys[i]), e.root)...), true
		} else if args.Is(object.List) && isRootFlag(arg.Str("name")) {
			ops, found = append(ops, setString(doc, extraArgs().Item(i).Key("value"), e.root)...), true
		}
	}
	return ops, found
}

func (e *configEditor) addArg(doc *object.Node, shape object.Kind) []object.Op {
	if shape == object.Map {
		return setString(doc, extraArgs().Key("root-dir"), e.root)
	}
	arg := object.NewMap().With("name", object.NewString("root-dir")).With("value", object.NewString(e.root))
	return []object.Op{object.Set(doc, extraArgs().Key(object.End), arg)}
}

// isRootFlag reports whether name is the kubelet's flag, which it also takes with "_".
func isRootFlag(name string) bool { return name == "root-dir" || name == "root_dir" }
