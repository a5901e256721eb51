package main

import (
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/node/errand"
	"github.com/reroot-project/reroot/internal/report"
)

func newErrand(s streams) *cobra.Command {
	var unit bool
	cmd := &cobra.Command{
		Use:     errand.Command + " REQUEST",
		Hidden:  true,
		Short:   "Do this node's part of a cluster's move",
		Long:    "What the Jobs of 'reroot move --cluster' run. The request is JSON, and so is the outcome, which is the last line printed.",
		Example: "  reroot " + errand.Command + ` '{"version": 1, "action": "plan", "root": "/var/lib/kubelet", "keepData": true}'`,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if unit {
				return errand.Work(cmd.Context(), s.err)
			} else if len(args) == 0 {
				return report.WithHint(errors.New("there is no request"), "'reroot move --cluster' runs this for you")
			}
			request, err := errand.Parse(args[0])
			outcome := request.Outcome(nil, err)
			if err == nil {
				if outcome, err = errand.Run(cmd.Context(), request, s.err); err != nil {
					return err
				}
			}
			return json.NewEncoder(s.out).Encode(outcome)
		},
	}
	cmd.Flags().BoolVar(&unit, errand.UnitFlag, false, "carry out the errand that was handed to systemd")
	return cmd
}
