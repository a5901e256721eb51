package main

import (
	"cmp"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/files/chart"
)

// helmFlags are passed on to "helm template" under the same names.
var helmFlags = [...]struct{ name, usage string }{
	{"set", "set a chart's values, as `key=value` (repeatable, as in helm)"},
	{"set-string", "like --set, with `key=value` kept a string"},
	{"set-json", "like --set, as `key=json`"},
	{"set-file", "like --set, as `key=file`"},
}

// helmProgram says which helm renders charts, and for what cluster.
type helmProgram struct {
	program                   string
	timeout                   time.Duration
	kubeVersions, apiVersions []string
}

func (p *helmProgram) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&p.program, "helm", "", "helm `program` to run, version 3 or 4 (default $HELM_BIN, or helm)")
	flags.DurationVar(&p.timeout, "helm-timeout", 2*time.Minute, "how long helm may take to pull or to render one chart; 0 for no limit")
	flags.StringArrayVar(&p.kubeVersions, "kube-version", nil, "Kubernetes `version` to render a chart for")
	flags.StringArrayVar(&p.apiVersions, "api-versions", nil, "API `group/version` that a chart may take the cluster to have (repeatable)")
}

func (p *helmProgram) helm() chart.Helm {
	h := chart.Helm{Program: cmp.Or(p.program, os.Getenv("HELM_BIN"), "helm"), Timeout: p.timeout}
	for _, version := range p.kubeVersions {
		h.Flags = append(h.Flags, "--kube-version="+version)
	}
	for _, version := range p.apiVersions {
		h.Flags = append(h.Flags, "--api-versions="+version)
	}
	return h
}

// chartFlags say how to render a Helm chart.
type chartFlags struct {
	program   helmProgram
	release   string
	files     []string
	passed    [len(helmFlags)][]string
	namespace string
	stdin     func() io.Reader
}

func (c *chartFlags) register(cmd *cobra.Command) {
	c.stdin = cmd.InOrStdin
	flags := cmd.Flags()
	flags.StringSliceVarP(&c.files, "values", "f", nil, "values `file` for a chart (repeatable, as in helm)")
	for i, f := range helmFlags {
		flags.StringArrayVar(&c.passed[i], f.name, nil, f.usage)
	}
	flags.StringVar(&c.release, "release-name", "", "release `name` to render a chart under")
	c.program.register(cmd)
	flags.StringVarP(&c.namespace, "namespace", "n", "", "`namespace` to render a chart in")
}

// given reports whether the user gave a flag that only a chart can use.
func (c *chartFlags) given() bool {
	return c.release != "" || c.namespace != "" || len(c.files) > 0 || len(slices.Concat(c.passed[:]...)) > 0
}

func (c *chartFlags) helm() chart.Helm {
	h := c.program.helm()
	h.Release, h.ValuesFiles, h.Stdin = c.release, c.files, c.stdin()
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
