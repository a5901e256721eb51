package distro

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// kind's nodes are kubeadm's, and are read as such.
type kind struct{ defaults }

func (kind) preset() kubelet.Preset {
	return kubelet.Preset{Name: "kind", Title: "kind", Layout: upstream(kubelet.DefaultRoot)}
}

func (kind) shownBy(n Node) bool { return strings.HasPrefix(n.ProviderID, "kind://") }

func (kind) format() *format {
	return &format{name: "kind", title: "a kind Cluster", owns: anyDocument(isKind), foreign: foreignToKind, set: setInKind}
}

func foreignToKind(doc *object.Node) error {
	if isKind(doc) {
		return nil
	}
	return notFor("kind", doc)
}

// kind writes kubeadm's v1beta3 for nodes before Kubernetes 1.36 and v1beta4 for
// later ones, and passes over a patch that names another apiVersion. One patch
// serves both: it has no apiVersion, and kubeletExtraArgs as a map, which kind
// converts (pkg/internal/patch). So that is the only kind relied on here, though
// a root-dir in any other is corrected, since it may come later and win.

const patchesKey = "kubeadmConfigPatches"

func isKind(doc *object.Node) bool {
	return doc.Str("kind") == "Cluster" && strings.HasPrefix(doc.Str("apiVersion"), "kind.x-k8s.io/")
}

func setInKind(e *configEditor, src []byte, _ []*object.Node) ([]byte, error) {
	return editEach(src, isKind, e.updatePatches, e.addPatch(initKind), e.addPatch(joinKind))
}

// patchHolders returns the paths of the cluster and of its nodes, which all may have patches.
func patchHolders(cluster *object.Node) []object.Path {
	holders := []object.Path{nil}
	for i := range cluster.Items("nodes") {
		holders = append(holders, object.Path{"nodes"}.Item(i))
	}
	return holders
}

// editPatch edits the YAML text at path.
func editPatch(cluster *object.Node, path object.Path, edit func(*object.Node) ([]object.Op, error)) ([]object.Op, error) {
	patch := cluster.Get(path...)
	if !patch.Is(object.String) {
		return nil, fault(patch, "a patch must be a string; write it after \"- |\"")
	}
	text, err := manifest.Edit([]byte(patch.Text), edit)
	if err != nil {
		return nil, fault(patch, "in this patch, at %v", err)
	}
	return setString(cluster, path, string(text)), nil
}

func (e *configEditor) updatePatches(cluster *object.Node) ([]object.Op, error) {
	var all []object.Op
	for _, holder := range patchHolders(cluster) {
		if err := expect(cluster, holder.Key(patchesKey), object.List); err != nil {
			return nil, err
		}
		if err := checkJSONPatches(cluster.Get(holder...)); err != nil {
			return nil, err
		}
		for i := range cluster.Items(holder.Key(patchesKey)...) {
			ops, err := editPatch(cluster, holder.Key(patchesKey).Item(i), func(patch *object.Node) (ops []object.Op, _ error) {
				if registersNode(patch) {
					ops, _ = e.updateArgs(patch)
				}
				return ops, nil
			})
			if err != nil {
				return nil, err
			}
			all = append(all, ops...)
		}
	}
	return all, nil
}

// checkJSONPatches refuses a JSON patch that would undo the setting, since those are applied last.
func checkJSONPatches(holder *object.Node) error {
	for _, patch := range holder.Items(patchesKey + "JSON6902") {
		// kind itself rejects one that does not parse.
		docs, _ := manifest.Objects([]byte(patch.Str("patch")))
		undoes := strings.Contains(patch.Str("patch"), "root-dir")
		for _, doc := range docs {
			undoes = undoes || slices.ContainsFunc(doc.Items(), func(op *object.Node) bool {
				return strings.HasPrefix(extraArgs().String()+"/", op.Str("path")+"/")
			})
		}
		if undoes && registersNode(patch) {
			return report.WithHint(fault(patch, "this JSON patch sets root-dir or replaces kubeletExtraArgs, and would win"),
				"write it as one of %s", patchesKey)
		}
	}
	return nil
}

// portable reports whether a patch applies to this kind of document in every version.
func portable(patch *object.Node, kind string) bool {
	return patch.Str("kind") == kind && patch.Str("apiVersion") == "" && expect(patch, extraArgs(), object.Map) == nil
}

// findPatch returns the place of the last of the holder's patches that has a document that matches, or -1.
func findPatch(holder *object.Node, match func(*object.Node) bool) int {
	for i, patch := range slices.Backward(holder.Items(patchesKey)) {
		// updatePatches has parsed them all.
		if docs, _ := manifest.Objects([]byte(patch.Text)); slices.ContainsFunc(docs, match) {
			return i
		}
	}
	return -1
}

// setsRoot reports whether the holder has a portable patch of this kind with a root-dir.
func (e *configEditor) setsRoot(holder *object.Node, kind string) bool {
	return findPatch(holder, func(patch *object.Node) bool {
		_, found := e.updateArgs(patch)
		// A list is portable only where it already works, and the file's author has seen to that.
		return found && patch.Str("kind") == kind && patch.Str("apiVersion") == ""
	}) >= 0
}

// everyNodeSetsRoot reports whether the nodes' own patches leave nothing to add.
// The first control plane is made by kubeadm init, and all others join.
func (e *configEditor) everyNodeSetsRoot(cluster *object.Node) bool {
	nodes := cluster.Items("nodes")
	first := slices.IndexFunc(nodes, func(node *object.Node) bool { return node.Str("role") != "worker" })
	for i, node := range nodes {
		kind := joinKind
		if i == first {
			kind = initKind
		}
		if !e.setsRoot(node, kind) {
			return false
		}
	}
	return len(nodes) > 0
}

// addPatch gives the whole cluster the root, in a patch that it has already or in a new one.
func (e *configEditor) addPatch(kind string) func(*object.Node) ([]object.Op, error) {
	return func(cluster *object.Node) ([]object.Op, error) {
		if e.setsRoot(cluster, kind) || e.everyNodeSetsRoot(cluster) {
			return nil, nil
		}
		add := func(patch *object.Node) ([]object.Op, error) {
			if !portable(patch, kind) {
				return nil, nil
			}
			return e.addArg(patch, object.Map), nil
		}
		if i := findPatch(cluster, func(patch *object.Node) bool { return portable(patch, kind) }); i >= 0 {
			return editPatch(cluster, object.Path{patchesKey}.Item(i), add)
		}
		text, err := manifest.Edit(fmt.Appendf(nil, "kind: %s\n", kind), add)
		return []object.Op{object.Set(cluster, object.Path{patchesKey, object.End}, object.NewString(string(text)))}, err
	}
}
