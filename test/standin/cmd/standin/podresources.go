package main

import (
	"context"
	"flag"

	"google.golang.org/grpc"
	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// podResources asks the kubelet for its pods, as a metrics exporter does.
func podResources(flags *flag.FlagSet) func(context.Context) error {
	socket := flags.String("socket", "/var/lib/kubelet/pod-resources/kubelet.sock", "the kubelet's socket, in this container")
	return func(ctx context.Context) error {
		return repeat(ctx, func() (string, error) {
			return "pod-resources answers", call(*socket, func(conn *grpc.ClientConn) error {
				_, err := podresourcesapi.NewPodResourcesListerClient(conn).List(ctx, &podresourcesapi.ListPodResourcesRequest{})
				return err
			})
		})
	}
}
