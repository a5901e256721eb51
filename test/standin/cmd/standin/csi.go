package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
)

// store is where a driver's pod sees its volumes, a folder each.
const store = "/store"

// driver binds a volume's folder at the staging path and that at the target
// path. Like any CSI driver it takes both paths at the kubelet's word.
type driver struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedNodeServer
	name, through          string
	chroot, provider       string
	makeParents, skipStage bool
}

func csiDriver(flags *flag.FlagSet) func(context.Context) error {
	var d driver
	endpoint := flags.String("endpoint", "", "the socket to listen on")
	flags.StringVar(&d.name, "name", "", "the driver's name")
	flags.StringVar(&d.through, "through", "", "mount by way of this view of the host's /")
	flags.StringVar(&d.chroot, "chroot", "", "mount with this view of the host's / as the root")
	flags.StringVar(&d.provider, "provider", "", "the socket of a provider to hand each volume to")
	flags.BoolVar(&d.makeParents, "make-parents", false, "create the missing parents of a mount point")
	flags.BoolVar(&d.skipStage, "skip-stage", false, "publish straight from the store")
	return func(ctx context.Context) error {
		return serveUntilDone(ctx, strings.TrimPrefix(*endpoint, "unix://"), func(s *grpc.Server) {
			csi.RegisterIdentityServer(s, &d)
			csi.RegisterNodeServer(s, &d)
		})
	}
}

func (d *driver) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: d.name, VendorVersion: "1"}, nil
}

func (d *driver) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: os.Getenv("NODE_NAME")}, nil
}

func (d *driver) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	if d.skipStage {
		return &csi.NodeGetCapabilitiesResponse{}, nil
	}
	stage := &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}
	return &csi.NodeGetCapabilitiesResponse{
		Capabilities: []*csi.NodeServiceCapability{{Type: &csi.NodeServiceCapability_Rpc{Rpc: stage}}},
	}, nil
}

func (d *driver) NodeStageVolume(_ context.Context, r *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	return &csi.NodeStageVolumeResponse{}, d.bindVolume(r.VolumeId, r.StagingTargetPath)
}

func (d *driver) NodePublishVolume(ctx context.Context, r *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	if err := d.publish(r); err != nil || d.provider == "" {
		return &csi.NodePublishVolumeResponse{}, err
	}
	return &csi.NodePublishVolumeResponse{}, call(d.provider, func(conn *grpc.ClientConn) error {
		_, err := csi.NewNodeClient(conn).NodePublishVolume(ctx, r)
		return err
	})
}

func (d *driver) publish(r *csi.NodePublishVolumeRequest) error {
	if d.skipStage {
		return d.bindVolume(r.VolumeId, r.TargetPath)
	}
	if staged, err := mounted(r.StagingTargetPath); err != nil || !staged {
		return errors.Join(err, fmt.Errorf("volume %s is not staged at %s", r.VolumeId, r.StagingTargetPath))
	}
	return d.bind(r.StagingTargetPath, r.TargetPath)
}

func (d *driver) NodeUnpublishVolume(_ context.Context, r *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	if err := unmount(d.through + r.TargetPath); err != nil {
		return nil, err
	}
	// Real drivers delete whatever the mount was hiding, too.
	return &csi.NodeUnpublishVolumeResponse{}, os.RemoveAll(r.TargetPath)
}

func (d *driver) NodeUnstageVolume(_ context.Context, r *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	return &csi.NodeUnstageVolumeResponse{}, unmount(d.through + r.StagingTargetPath)
}

func (d *driver) bindVolume(id, target string) error {
	volume := filepath.Join(store, id)
	if err := os.MkdirAll(volume, 0o755); err != nil {
		return err
	}
	if err := os.Chmod(volume, 0o777); err != nil { // For pods that are not root.
		return err
	}
	return d.bind(volume, target)
}

func (d *driver) bind(source, target string) error {
	mkdir := os.Mkdir
	if d.makeParents {
		mkdir = os.MkdirAll
	}
	if err := mkdir(target, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if done, err := mounted(target); err != nil || done {
		return err
	}
	log.Print("mounting ", target)
	if d.chroot != "" {
		return bindInChroot(d.chroot, source, target)
	}
	return os.NewSyscallError("mount", unix.Mount(source, d.through+target, "", unix.MS_BIND, ""))
}

// bindInChroot does what "chroot ROOT mount" would, on a thread that is then thrown
// away. The source stays within reach as that thread's working directory.
func bindInChroot(root, source, target string) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		for _, step := range []func() error{
			func() error { return unix.Unshare(unix.CLONE_FS) },
			func() error { return unix.Chdir(source) },
			func() error { return unix.Chroot(root) },
			func() error { return unix.Mount(".", target, "", unix.MS_BIND, "") },
		} {
			if err := step(); err != nil {
				done <- fmt.Errorf("mounting %s in %s: %w", target, root, err)
				return
			}
		}
		done <- nil
	}()
	return <-done
}

func unmount(target string) error {
	for {
		if still, err := mounted(target); err != nil || !still {
			return err
		}
		log.Print("unmounting ", target)
		if err := unix.Unmount(target, 0); err != nil {
			return os.NewSyscallError("umount", err)
		}
	}
}

func mounted(path string) (bool, error) {
	is, err := mountinfo.Mounted(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return is, err
}
