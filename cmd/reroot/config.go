package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/report"
)

// configReport is the JSON of reroot config.
type configReport struct {
	Version  int              `json:"version"`
	File     string           `json:"file"`
	Format   string           `json:"format"`
	Changed  bool             `json:"changed"`
	Written  bool             `json:"written"`
	Diff     string           `json:"diff,omitempty"`
	Findings []report.Finding `json:"findings"`
}

func newConfig(s streams) *cobra.Command {
	var (
		root        string
		write, diff bool
	)
	cmd := &cobra.Command{
		Use:   "config --root DIR FILE",
		Short: "Set the kubelet's root in a kubeadm, kind, k0sctl, k3s or RKE2 configuration",
		Long: `Set the kubelet's root in the file that new nodes are made from: a kubeadm Init
or Join configuration, a kind cluster, a k0sctl.yaml, or the config.yaml of k3s
or RKE2. No other byte changes, and a second run changes nothing.

It prints the new file, unless -w, --diff or -o json is given. FILE may be - for
standard input. For a node that has already run, use 'reroot move'.`,
		Example: `  reroot config --root /data/kubelet join.yaml > join-data.yaml
  reroot config --root /var/lib/kubelet k0sctl.yaml --diff
  reroot config --root /data/kubelet /etc/rancher/k3s/config.yaml -w -o json`,
	}
	output := outputFlag(cmd, "text", "json")
	cmd.Flags().StringVar(&root, "root", "", "the `directory` that the kubelet is to use")
	cmd.Flags().BoolVarP(&write, "write", "w", false, "edit the file in place")
	cmd.Flags().BoolVar(&diff, "diff", false, "show the change as a diff")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if root == "" || len(args) != 1 {
			return report.WithHint(errors.New("config takes a root and one file"), "reroot config --root DIR FILE")
		}
		name, src, err := readConfig(s, args[0], write)
		if err != nil {
			return err
		}
		set, err := distro.Configure(name, src, root)
		if err != nil {
			return err
		}
		r := configReport{report.Version, name, set.Format, set.Changed, write && set.Changed, "", set.Findings}
		if diff {
			var text strings.Builder
			if err := report.Diff(&text, name, src, set.Text); err != nil {
				return err
			}
			r.Diff = text.String()
		}
		if r.Written {
			if err := manifest.WriteFile(name, set.Text); err != nil {
				return err
			}
		}
		switch {
		case *output == "json":
			err = report.JSON(s.out, r)
		case diff || write:
			_, err = io.WriteString(s.out, r.Diff)
		default:
			_, err = s.out.Write(set.Text)
		}
		if *output == "text" {
			err = errors.Join(err, report.Text(s.err, r.Findings))
		}
		if err == nil && report.Broken(r.Findings) {
			return errBroken
		}
		return err
	}
	return cmd
}

// readConfig returns a file's name for messages, and its content.
func readConfig(s streams, name string, toWrite bool) (string, []byte, error) {
	in := s.in
	if name == "-" {
		if name = report.Stdin; toWrite {
			return "", nil, report.WithHint(errors.New("-w cannot edit standard input"), "give the file's name, or leave -w out")
		}
	} else {
		f, err := os.Open(name)
		if err != nil {
			return "", nil, err
		}
		defer f.Close()
		in = f
	}
	src, err := io.ReadAll(io.LimitReader(in, manifest.MaxDocumentSize+1))
	if len(src) > manifest.MaxDocumentSize {
		err = fmt.Errorf("%s is too large to be a configuration", name)
	}
	return name, src, err
}
