package catalog

import (
	"encoding/json"
	"fmt"
	"strings"
)

// PatchMark is text that every [Patch] holds, by which a later run knows it.
const PatchMark = "reroot/kubelet-root"

// A Patch is one item to keep in an operator's list of patches.
type Patch struct {
	Releases `yaml:",inline"`
	// With holds the item's other keys.
	With map[string]string `yaml:"with"`
	// JSON goes under the item's key "patch", with ${ROOT} filled in.
	JSON string `yaml:"json"`
}

func checkPatches(patches []Patch) error {
	for i, p := range patches {
		if !json.Valid([]byte(p.JSON)) || !strings.Contains(p.JSON, PatchMark) {
			return fmt.Errorf("patch %d must be JSON that holds the text %q, by which it is found again", i+1, PatchMark)
		}
	}
	return nil
}
