package main

import (
	"context"
	"flag"
	"log"
	"net"
	"path/filepath"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// registration answers the kubelet's plugin watcher, and logs its verdict.
type registration struct {
	registerapi.UnimplementedRegistrationServer
	info *registerapi.PluginInfo
}

func (r registration) GetInfo(context.Context, *registerapi.InfoRequest) (*registerapi.PluginInfo, error) {
	log.Print("advertising ", r.info.Endpoint)
	return r.info, nil
}

func (r registration) NotifyRegistrationStatus(_ context.Context, status *registerapi.RegistrationStatus) (*registerapi.RegistrationStatusResponse, error) {
	if status.PluginRegistered {
		log.Print("registered by the watcher")
	} else {
		log.Print("failed: the kubelet says: ", status.Error)
	}
	return &registerapi.RegistrationStatusResponse{}, nil
}

// registrar takes the flags of the node-driver-registrar sidecar.
func registrar(flags *flag.FlagSet) func(context.Context) error {
	address := flags.String("csi-address", "", "the driver's socket, in this container")
	endpoint := flags.String("kubelet-registration-path", "", "the driver's socket, on the host")
	registry := flags.String("plugin-registration-path", "/registration", "the kubelet's plugin registry, in this container")
	return func(ctx context.Context) error {
		var driver *csi.GetPluginInfoResponse
		ask := func(conn *grpc.ClientConn) (err error) {
			driver, err = csi.NewIdentityClient(conn).GetPluginInfo(ctx, &csi.GetPluginInfoRequest{})
			return err
		}
		for call(*address, ask) != nil {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			time.Sleep(100 * time.Millisecond)
		}
		info := &registerapi.PluginInfo{Type: registerapi.CSIPlugin, Name: driver.Name, Endpoint: *endpoint, SupportedVersions: []string{"1.0.0"}}
		return serveUntilDone(ctx, filepath.Join(*registry, driver.Name+"-reg.sock"), func(s *grpc.Server) {
			registerapi.RegisterRegistrationServer(s, registration{info: info})
		})
	}
}

// canary listens on a socket, and exits once something connects: proof that the kubelet's watcher has come by.
func canary(flags *flag.FlagSet) func(context.Context) error {
	socket := flags.String("socket", "", "where to listen")
	return func(ctx context.Context) error {
		listener, err := net.Listen("unix", *socket)
		if err != nil {
			return err
		}
		defer listener.Close()
		context.AfterFunc(ctx, func() { listener.Close() })
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
