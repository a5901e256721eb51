package main

import (
	"context"
	"flag"
	"os"
	"path/filepath"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
)

// provider writes into the volumes that a driver tells it of, at the kubelet's own
// path for them. The driver passes on the kubelet's call as it is.
func provider(flags *flag.FlagSet) func(context.Context) error {
	socket := flags.String("socket", "", "the socket to listen on")
	return func(ctx context.Context) error {
		return serveUntilDone(ctx, *socket, func(s *grpc.Server) { csi.RegisterNodeServer(s, secretWriter{}) })
	}
}

type secretWriter struct{ csi.UnimplementedNodeServer }

func (secretWriter) NodePublishVolume(_ context.Context, r *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	return &csi.NodePublishVolumeResponse{}, os.WriteFile(filepath.Join(r.TargetPath, "secret"), nil, 0o600)
}
