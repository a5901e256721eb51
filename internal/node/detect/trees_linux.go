package detect

import (
	"context"
	"fmt"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/stores"
)

// trees says where the kubelet's files, the runtime's data and the pods' logs are.
func trees(ctx context.Context, hostDir string, r Result) (engine, []tree) {
	v, err := host.Host{Dir: hostDir}.View()
	if err != nil {
		return engine{}, []tree{
			{Holds: binds.Kubelet, Name: r.Layout.Root, Unknown: err.Error()}, {Holds: binds.Runtime, Unknown: err.Error()}, {Holds: binds.Logs, Unknown: err.Error()},
		}
	}
	find := func(holds binds.Holds, name string, err error) tree {
		var site stores.Site
		if err == nil {
			site, err = stores.Where(v, name)
		}
		if err != nil {
			return tree{Holds: holds, Name: name, Unknown: err.Error()}
		}
		return tree{holds, name, site.Data, site.Disk, site.Type, site.Source, ""}
	}
	runtime, noRuntime := stores.FindRuntime(ctx, v, r.install)
	if noRuntime == nil && runtime.Root == "" {
		noRuntime = fmt.Errorf("%s does not show where it keeps its data", runtime.Name)
	}
	logs, noLogs := stores.FindLogs(v, r.install)
	return engine{runtime.Name, runtime.PID, runtime.Service, runtime.Socket},
		[]tree{find(binds.Kubelet, r.Layout.Root, nil), find(binds.Runtime, runtime.Root, noRuntime), find(binds.Logs, logs, noLogs)}
}
