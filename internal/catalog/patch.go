package catalog

import (
	"fmt"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/kubelet"
)

// PatchMark is text that every [Patch] holds, by which a later run knows it.
const PatchMark = "reroot/kubelet-root"

// A Patch is one item to keep in an operator's list of patches.
type Patch struct {
	Releases `yaml:",inline"`
	// With holds the item's other keys.
	With map[string]string `yaml:"with"`
	// JSON goes under the item's key "patch", once [Patch.Text] has filled it in.
	JSON string `yaml:"json"`
	// Variable is set if the patch puts the root in this variable. It is then
	// wanted only for a root that [Patching.Flags] cannot spell.
	Variable string `yaml:"variable"`
}

// Patching says how an operator combines the user's changes to a workload with
// the catalog's. It applies the shortest patch first, and all of them again to
// their own result.
type Patching struct {
	// Selectors are the keys of an item that say what it patches. Their values
	// match in any case, and "*" matches all. Without them no user's patch is read.
	Selectors []string `yaml:"selectors"`
	// Flags is a map of flags, which the operator lower-cases and puts in place of
	// the container's command after every patch.
	Flags Field `yaml:"flags"`
}

// Text returns the patch for a node, as compact JSON.
func (p Patch) Text(l kubelet.Layout) string {
	inString := func(s string) string {
		quoted := object.Quote(s)
		return quoted[1 : len(quoted)-1]
	}
	doc, _ := object.ParseJSON([]byte(p.JSON)) // checkPatches has seen that it is JSON
	return strings.NewReplacer("${ROOT}", inString(l.Root), "${ROOT_ARG}", inString(AsArg(l.Root)), "${DEVICE_PLUGINS}", inString(l.DevicePluginDir)).
		Replace(string(doc.AppendJSON(nil)))
}

// AsArg returns s as a container's args and env must spell it, since Kubernetes expands them.
func AsArg(s string) string {
	if strings.Contains(s, "$(") || strings.Contains(s, "$$") {
		return strings.ReplaceAll(s, "$", "$$")
	}
	return s
}

func checkPatches(patches []Patch) error {
	for i, p := range patches {
		if _, err := object.ParseJSON([]byte(p.JSON)); err != nil || !strings.Contains(p.JSON, PatchMark) {
			return fmt.Errorf("patch %d must be JSON that holds the text %q, by which it is found again", i+1, PatchMark)
		}
	}
	return nil
}
