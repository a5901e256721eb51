package main

import (
	"context"
	"flag"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	deviceapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// device offers one device of the resource lab.test/<name>.
type device struct {
	deviceapi.UnimplementedDevicePluginServer
	name string
}

func devicePlugin(flags *flag.FlagSet) func(context.Context) error {
	name := flags.String("name", "", "the resource's name, less its domain")
	watcher := flags.Bool("watcher", false, "register through the plugin registry if this container has one")
	return func(ctx context.Context) error {
		d := device{name: *name}
		// The SR-IOV device plugin decides by this same test.
		if _, err := os.Stat(kubeletplugin.KubeletRegistryDir); *watcher && err == nil {
			return d.awaitWatcher(ctx)
		}
		return d.keepRegistered(ctx)
	}
}

func (d device) resource() string { return "lab.test/" + d.name }

// awaitWatcher serves both protocols on one socket in the registry, and advertises that compiled-in path.
func (d device) awaitWatcher(ctx context.Context) error {
	socket := filepath.Join(kubeletplugin.KubeletRegistryDir, d.name+".sock")
	info := &registerapi.PluginInfo{Type: registerapi.DevicePlugin, Name: d.resource(), Endpoint: socket, SupportedVersions: []string{deviceapi.Version}}
	return serveUntilDone(ctx, socket, func(s *grpc.Server) {
		registerapi.RegisterRegistrationServer(s, registration{info: info})
		deviceapi.RegisterDevicePluginServer(s, d)
	})
}

// keepRegistered calls the kubelet's socket, and again whenever a restarting kubelet has deleted the plugin's.
func (d device) keepRegistered(ctx context.Context) error {
	socket := filepath.Join(deviceapi.DevicePluginPath, d.name+".sock")
	server, registered := grpc.NewServer(), false
	defer func() { server.Stop() }()
	return repeat(ctx, func() (string, error) {
		const outcome = "registered by calling the kubelet"
		if _, err := os.Stat(socket); err == nil && registered {
			return outcome, nil
		}
		server.Stop()
		fresh, err := serve(socket, func(s *grpc.Server) { deviceapi.RegisterDevicePluginServer(s, d) })
		if err != nil {
			return "", err
		}
		server = fresh
		err = call(deviceapi.KubeletSocket, func(conn *grpc.ClientConn) error {
			request := &deviceapi.RegisterRequest{Version: deviceapi.Version, Endpoint: filepath.Base(socket), ResourceName: d.resource()}
			_, err := deviceapi.NewRegistrationClient(conn).Register(ctx, request)
			return err
		})
		registered = err == nil
		return outcome, err
	})
}

func (device) GetDevicePluginOptions(context.Context, *deviceapi.Empty) (*deviceapi.DevicePluginOptions, error) {
	return &deviceapi.DevicePluginOptions{}, nil
}

func (device) ListAndWatch(_ *deviceapi.Empty, stream deviceapi.DevicePlugin_ListAndWatchServer) error {
	if err := stream.Send(&deviceapi.ListAndWatchResponse{Devices: []*deviceapi.Device{{ID: "0", Health: deviceapi.Healthy}}}); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (d device) Allocate(_ context.Context, r *deviceapi.AllocateRequest) (*deviceapi.AllocateResponse, error) {
	var response deviceapi.AllocateResponse
	for range r.ContainerRequests {
		response.ContainerResponses = append(response.ContainerResponses, &deviceapi.ContainerAllocateResponse{Envs: map[string]string{"DEVICE": d.name}})
	}
	return &response, nil
}
