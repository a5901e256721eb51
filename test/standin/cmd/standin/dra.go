package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"os"
	"path/filepath"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/dynamic-resource-allocation/resourceslice"
)

// draDriver publishes one device. It has the library's default paths compiled
// in, unless given the two variables that upstream's example driver reads.
func draDriver(flags *flag.FlagSet) func(context.Context) error {
	name := flags.String("name", "", "the driver's name")
	return func(ctx context.Context) error {
		client, err := inCluster()
		if err != nil {
			return err
		}
		node := os.Getenv("NODE_NAME")
		registry := cmp.Or(os.Getenv("KUBELET_REGISTRAR_DIRECTORY_PATH"), kubeletplugin.KubeletRegistryDir)
		data := filepath.Join(cmp.Or(os.Getenv("KUBELET_PLUGINS_DIRECTORY_PATH"), kubeletplugin.KubeletPluginsDir), *name)
		if err := os.MkdirAll(data, 0o750); err != nil {
			return err
		}
		helper, err := kubeletplugin.Start(ctx, preparer{},
			kubeletplugin.DriverName(*name), kubeletplugin.KubeClient(client), kubeletplugin.NodeName(node),
			kubeletplugin.RegistrarDirectoryPath(registry), kubeletplugin.PluginDataDirectoryPath(data),
			kubeletplugin.RollingUpdate(types.UID(os.Getenv("POD_UID"))), kubeletplugin.HealthService(false))
		if err != nil {
			return err
		}
		defer helper.Stop()
		log.Print("listening on ", registry)
		pool := resourceslice.Pool{Slices: []resourceslice.Slice{{Devices: []resourceapi.Device{{Name: "device"}}}}}
		if err := helper.PublishResources(ctx, resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{node: pool}}); err != nil {
			return err
		}
		return repeat(ctx, func() (string, error) {
			if status := helper.RegistrationStatus(); status != nil && status.PluginRegistered {
				return "registered by the watcher", nil
			}
			return "waiting for the kubelet", nil
		})
	}
}

type preparer struct{}

func (preparer) PrepareResourceClaims(_ context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	results := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		var result kubeletplugin.PrepareResult
		for _, d := range claim.Status.Allocation.Devices.Results {
			result.Devices = append(result.Devices, kubeletplugin.Device{Requests: []string{d.Request}, PoolName: d.Pool, DeviceName: d.Device})
		}
		results[claim.UID] = result
		log.Print("prepared claim ", claim.Name)
	}
	return results, nil
}

func (preparer) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results := map[types.UID]error{}
	for _, claim := range claims {
		results[claim.UID] = nil
	}
	return results, nil
}

func (preparer) HandleError(_ context.Context, err error, message string) {
	log.Print(message, ": ", err)
}

func (preparer) WatchHealthStatus(context.Context, chan<- kubeletplugin.DeviceHealthReport) error {
	return kubeletplugin.ErrHealthNotSupported
}
