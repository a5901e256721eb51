package pipeline

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/rules"
)

// holdings answers whether what one file refers to is part of the input too.
type holdings struct {
	names []string
	// files has the real path of each name, and folders that of its folder with a
	// slash at the end. They are filled at the first question, which few inputs ask.
	once           sync.Once
	files, folders map[string]bool
}

func (h *holdings) resolve() {
	h.files, h.folders = map[string]bool{}, map[string]bool{}
	for _, name := range h.names {
		if real, err := tree.RealPath(name); err == nil { // otherwise it is a stream
			h.files[real], h.folders[filepath.ToSlash(filepath.Dir(real))+"/"] = true, true
		}
	}
}

func (h *holdings) hasFile(name string) bool {
	h.once.Do(h.resolve)
	real, err := tree.RealPath(name)
	return err == nil && h.files[real]
}

func (h *holdings) hasFolder(end string) bool {
	h.once.Do(h.resolve)
	if end = strings.Trim(filepath.ToSlash(filepath.Clean(end)), "/"); end == "." || end == "" {
		return false // every repository has a top
	}
	for folder := range h.folders {
		if strings.Contains(folder, "/"+end+"/") {
			return true
		}
	}
	return false
}

// input describes one of the sources to the engine. All of them must have been learnt.
func (h *holdings) input(file string) rules.Input {
	return rules.Input{File: file, HasFolder: h.hasFolder, Has: func(name string) bool {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(file), name)
		}
		return h.hasFile(name) || slices.ContainsFunc(rules.KustomizationNames(), func(k string) bool { return h.hasFile(filepath.Join(name, k)) })
	}}
}
