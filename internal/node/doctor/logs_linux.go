package doctor

import (
	"context"
	"slices"

	"github.com/reroot-project/reroot/internal/node/stores"
	"github.com/reroot-project/reroot/internal/report"
)

// findStores finds the logs and the runtime's data, if a kubelet runs that evicts pods for want of disk.
func (n *node) findStores(ctx context.Context) error {
	if n.detected.PID == 0 || n.crashed || !stores.EvictsForDisk(n.View, n.install) {
		return nil
	}
	n.logs, n.noLogs = stores.FindLogs(n.View, n.install)
	runtime, _ := stores.FindRuntime(ctx, n.View, n.install) // it only makes the finding more exact
	n.runtimeData = runtime.Root
	return nil
}

// logDisk checks that the logs are on the file system to which the kubelet charges them.
func (n *node) logDisk() []report.Finding {
	if n.noLogs != nil {
		return []report.Finding{notChecked("whether the pods' logs share the kubelet's file system was not checked: "+n.noLogs.Error(), numbered(report.Hints(n.noLogs)...))}
	} else if n.logs == "" {
		return nil
	}
	findings := stores.Eviction(n.View, n.root(), n.logs, n.runtimeData)
	// While a mount is missing the directories are not where they belong, and a move would make it worse.
	if findings == nil || report.Broken(slices.Concat(n.movedRoot(), n.bootMounts())) {
		return nil
	}
	return findings
}
