package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/repo"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/report"
)

// repoFlags say how to follow a repository's releases and overlays.
type repoFlags struct {
	pull bool
	vars []string

	store *chart.Store
	tree  *tree.Tree
}

func (f *repoFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.pull, "pull", false, "fetch the charts that releases name, with your helm, into the cache")
	cmd.Flags().StringArrayVar(&f.vars, "var", nil, "give one of Flux's ${NAME} variables, as `NAME=VALUE` (repeatable)")
}

// cacheFolder returns where pulled charts are kept, or "" if there is no such place.
func cacheFolder() string {
	if dir := os.Getenv("REROOT_CACHE"); dir != "" {
		return filepath.Join(dir, "charts")
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "reroot", "charts")
}

// open surveys the inputs, and takes out of them the charts that it judges. adopt picks
// those to judge among the charts that no release uses. The caller must close f.
func (f *repoFlags) open(ctx context.Context, in *inputs, helm chart.Helm, adopt func(string, chart.About) bool) (*repo.Repo, error) {
	var saying sync.Mutex
	f.tree = tree.Open(in.paths)
	f.store = &chart.Store{Helm: helm, Cache: cacheFolder(), Pull: f.pull, Progress: func(line string) {
		saying.Lock()
		defer saying.Unlock()
		in.sayf("%s", report.Printable(line))
	}}
	given := repo.Input{Tree: f.tree, Charts: slices.Concat(in.charts, in.packed), Adopt: adopt, Vars: map[string]string{}, Store: f.store, Targets: in.targets}
	for i, pair := range f.vars {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" { // it is not shown, as it may be a secret
			return nil, report.WithHint(fmt.Errorf("--var number %d is not NAME=VALUE", i+1), "write it as in --var KUBELET_DIR=/var/lib/kubelet")
		}
		given.Vars[name] = value
	}
	for _, text := range in.texts {
		if text.stream {
			given.Streams = append(given.Streams, text.Source)
		} else {
			given.Files = append(given.Files, text.Source)
		}
	}
	r := repo.Open(ctx, given)
	in.charts, in.packed = slices.DeleteFunc(in.charts, r.Uses), slices.DeleteFunc(in.packed, r.Uses)
	return r, context.Cause(ctx)
}

func (f *repoFlags) close() {
	if f.store != nil {
		f.store.Close()
	}
}
