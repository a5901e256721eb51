package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/report"
)

// release is set by the linker in a release build.
var release string

// version returns the release, or else what Go recorded of the module's tag or commit.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func newVersion(s streams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print reroot's version",
		Long:  "Print reroot's version, the Go release that built it, and the platform it was built for.",
		Example: `  reroot version
  reroot version -o json`,
		Args: cobra.NoArgs,
	}
	output := outputFlag(cmd, "text", "json")
	cmd.RunE = func(*cobra.Command, []string) error {
		build := struct {
			Version  int    `json:"version"`
			Release  string `json:"release"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{report.Version, version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if *output == "json" {
			return report.JSON(s.out, build)
		}
		_, err := fmt.Fprintf(s.out, "reroot %s (%s, %s)\n", build.Release, build.Go, build.Platform)
		return err
	}
	return cmd
}
