// Package errand does one node's part of a cluster's move, for a pod on that node.
//
// The pod runs [Command] with a [Request], which calls [Run] and prints an [Outcome].
// It must be privileged, run as root and have hostPID. It needs no volume.
//
// An errand passes through up to three processes of the same program:
//
//  1. The pod's starts the next in the namespaces of the node's first process.
//  2. That one answers what changes nothing. Anything else it hands to a systemd
//     unit, and waits. A move may kill both, and the next pod then waits in their place.
//  3. The unit's runs the journalled move. A move holds the kubelet down even over
//     a reboot, when no pod could come to its aid, so the unit starts at boot too.
//     It then only completes what the journal has begun: nobody may be waiting any more.
package errand

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

const (
	// Command is reroot's own for this package. An image that predates it refuses it.
	Command = "node-errand"
	// UnitFlag marks the run that systemd starts.
	UnitFlag = "unit"
	// Version is that of outcomes, and of a request that every release can carry out.
	Version = 1
	// treesVersion is that of a request of which the first release would ignore a part.
	treesVersion = 2
)

// An Action is what a node is asked to do.
type Action string

const (
	// Plan and PlanRollback write nothing. They judge the node as if [Outcome.Pods] had gone.
	Plan         Action = "plan"
	PlanRollback Action = "plan-rollback"
	// Unmounted waits until no CSI volume is staged or published.
	Unmounted Action = "unmounted"
	// Prepare makes a move's early copy, and stops nothing. No boot goes on with it.
	Prepare Action = "prepare"
	// Discard deletes an early copy, if there is one. It never undoes a move, and so needs no fence.
	Discard Action = "discard"
	// Apply may stop pods, never drains, and rolls back after a failure.
	Apply    Action = "apply"
	Rollback Action = "rollback"
	Finish   Action = "finish"
)

// A Request is one errand.
type Request struct {
	Version int `json:"version"`
	// ID names one attempt. Asking again with it gives the same outcome, until another errand changes the node.
	ID     string `json:"id"`
	Action Action `json:"action"`
	// These five are the move's. A rollback or finish that is given a Root refuses a move to any other.
	Root        string `json:"root,omitempty"`
	Data        string `json:"data,omitempty"`
	KeepData    bool   `json:"keepData,omitempty"`
	RuntimeData string `json:"runtimeData,omitempty"`
	LogData     string `json:"logData,omitempty"`
	// Node is the Node's name.
	Node string `json:"node,omitempty"`
	// Timeout bounds each wait. Zero is [move.DefaultTimeout].
	Timeout time.Duration `json:"timeout,omitempty"`
	Allowed host.Allowed  `json:"allowed,omitzero"`
}

// An Outcome is how an errand ended. A refusal is no Error, but a Result with error findings.
type Outcome struct {
	Version int          `json:"version"`
	ID      string       `json:"id"`
	Result  *move.Result `json:"result,omitempty"`
	Error   string       `json:"error,omitempty"`
	Hints   []string     `json:"hints,omitempty"`
	// Unfit says why no move can be made on this node.
	Unfit string     `json:"unfit,omitempty"`
	Pods  []move.Pod `json:"pods,omitempty"`
}

// Encode returns the request under the lowest version that has all of it, so that an older image refuses what it cannot do.
func (r Request) Encode() string {
	if r.Version = Version; r.RuntimeData != "" || r.LogData != "" || r.Action == Prepare || r.Action == Discard {
		r.Version = treesVersion
	}
	text, _ := json.Marshal(r) // strings always encode
	return string(text)
}

func (r Request) checkVersion() error {
	if r.Version < Version || r.Version > treesVersion {
		return fmt.Errorf("the request has version %d, and this reroot knows only %d and %d", r.Version, Version, treesVersion)
	}
	return nil
}

// Parse reads a request.
func Parse(text string) (Request, error) {
	var r Request
	switch err := json.Unmarshal([]byte(text), &r); {
	case err != nil:
		return r, fmt.Errorf("the request is damaged: %w", err)
	case r.checkVersion() != nil:
		return r, report.WithHint(r.checkVersion(), "give --image the same release of reroot as the command")
	case !slices.Contains([]Action{Plan, PlanRollback, Unmounted, Prepare, Discard, Apply, Rollback, Finish}, r.Action):
		return r, fmt.Errorf("the request has the unknown action %q", r.Action)
	case r.ID == "" && r.writes():
		return r, errors.New("the request has no ID")
	}
	if r.Timeout == 0 {
		r.Timeout = move.DefaultTimeout
	}
	return r, nil
}

func (r Request) writes() bool {
	return slices.Contains([]Action{Prepare, Discard, Apply, Rollback, Finish}, r.Action)
}

// Outcome returns the answer to r. Either argument may be nil.
func (r Request) Outcome(result *move.Result, err error) Outcome {
	o := Outcome{Version: Version, ID: r.ID, Result: result}
	if result != nil {
		o.Pods, result.Files = result.Pods, nil // a pod's log is no place for a node's files
	}
	if err != nil {
		o.Error, o.Hints = err.Error(), report.Hints(err)
	}
	return o
}
