package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/files/chart"
)

// helmFlags are passed on to "helm template" under the same names.
var helmFlags = [...]struct{ name, usage string }{
	{"set", "set a chart's values, as `key=value` (repeatable, as in helm)"},
	{"set-string", "like --set, with `key=value` kept a string"},
	{"set-json", "like --set, as `key=json`"},
	{"set-file", "like --set, as `key=file`"},
	{"kube-version", "Kubernetes `version` to render a chart for"},
	{"api-versions", "API `group/version` that a chart may take the cluster to have (repeatable)"},
}

// chartFlags say how to render a Helm chart.
type chartFlags struct {
	program, release string
	files            []string
	passed           [len(helmFlags)][]string
	namespace        string
	stdin            func() io.Reader
}

func (c *chartFlags) register(cmd *cobra.Command) {
	c.stdin = cmd.InOrStdin
	flags := cmd.Flags()
	flags.StringSliceVarP(&c.files, "values", "f", nil, "values `file` for a chart (repeatable, as in helm)")
	for i, f := range helmFlags {
		flags.StringArrayVar(&c.passed[i], f.name, nil, f.usage)
	}
	flags.StringVar(&c.release, "release-name", "", "release `name` to render a chart under")
	flags.StringVar(&c.program, "helm", "", "helm `program` to run, version 3 or 4 (default $HELM_BIN, or helm)")
	flags.StringVarP(&c.namespace, "namespace", "n", "", "`namespace` to render a chart in")
}

// given reports whether the user gave a flag that only a chart can use.
func (c *chartFlags) given() bool {
	return c.release != "" || c.namespace != "" || len(c.files) > 0 || len(slices.Concat(c.passed[:]...)) > 0
}

func (c *chartFlags) helm() chart.Helm {
	h := chart.Helm{Program: cmp.Or(c.program, os.Getenv("HELM_BIN"), "helm"), Release: c.release, ValuesFiles: c.files, Stdin: c.stdin()}
	for i, f := range helmFlags {
		for _, value := range c.passed[i] {
			h.Flags = append(h.Flags, "--"+f.name+"="+value)
		}
	}
	if c.namespace != "" {
		h.Flags = append(h.Flags, "--namespace="+c.namespace)
	}
	return h
}

func (c *chartFlags) render(ctx context.Context, path string) ([]byte, error) {
	return c.helm().Render(ctx, path)
}
