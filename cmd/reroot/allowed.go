package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/catalog"
	clusterdoctor "github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// allowedFlags are the flags by which the user says what is no fault on a node.
type allowedFlags struct {
	accept, catalogs, ownFiles []string
	// rules are those that --accept takes.
	rules []report.Rule
}

func (f *allowedFlags) registerAccept(cmd *cobra.Command, rules ...report.Rule) {
	f.rules = rules
	cmd.Flags().StringArrayVar(&f.accept, "accept", nil,
		"accept one rule's findings for one object, as `RULE:KIND/[NAMESPACE/]NAME`, such as stranded-data:PersistentVolume/pvc-1 (repeatable)")
}

func (f *allowedFlags) registerCatalog(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.catalogs, "catalog", nil, "`file` of your own facts about add-ons, for the files that drivers keep (repeatable)")
}

// registerOwnFiles adds the flag by which a catalog's facts reach a pod that has no copy of it.
func (f *allowedFlags) registerOwnFiles(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.ownFiles, clusterdoctor.OwnFileFlag, nil, "a driver's own file, as `DRIVER/NAME`")
	cmd.Flags().Lookup(clusterdoctor.OwnFileFlag).Hidden = true
}

// parseAccept reads the values of --accept, which must be for these rules.
func parseAccept(rules []report.Rule, values []string) (accept []report.Acceptance, err error) {
	for _, text := range values {
		a, err := report.ParseAcceptance(rules, text)
		if err != nil {
			return nil, fmt.Errorf("--accept %q: %w", text, err)
		}
		accept = append(accept, a)
	}
	return accept, nil
}

func (f *allowedFlags) read() (allowed host.Allowed, err error) {
	if allowed.Accept, err = parseAccept(f.rules, f.accept); err != nil {
		return allowed, err
	}
	known, err := catalog.Load(f.catalogs...)
	if err != nil {
		return allowed, err
	}
	allowed.OwnFiles = known.UsersOwnFiles()
	for _, text := range f.ownFiles {
		own, err := catalog.ParseOwnFile(text)
		if err != nil {
			return allowed, err
		}
		allowed.OwnFiles = append(allowed.OwnFiles, own)
	}
	return allowed, nil
}
