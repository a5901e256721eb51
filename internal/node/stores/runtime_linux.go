package stores

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// FindRuntime returns the runtime that listens on the kubelet's CRI endpoint. It must be running.
// The install is nil if no service is known to start the kubelet.
func FindRuntime(ctx context.Context, v *host.View, in *distro.Install) (Runtime, error) {
	s, err := settings(v, in)
	if err != nil {
		return Runtime{}, err
	}
	r := Runtime{Socket: strings.TrimPrefix(s.Endpoint, "unix://")}
	if !path.IsAbs(r.Socket) {
		return Runtime{}, fmt.Errorf("the kubelet's CRI endpoint, %s, is not a socket with an absolute path", s.Endpoint)
	}
	if in == nil {
		in = &distro.Install{}
	}
	// Its listener may be systemd or k3s, or be bound by another name.
	if path.Base(r.Socket) == "cri-dockerd.sock" {
		return r.asDocker(ctx, v)
	}
	p, err := listener(v, r.Socket)
	if err != nil {
		return Runtime{}, err
	}
	r.Name, r.PID, r.Service = p.name(), p.pid, p.service(ctx, in.Service)
	switch open, err := p.files("/" + database); {
	case err != nil:
		return Runtime{}, err
	case len(open) == 1:
		return r.asContainerd(p, open[0], in)
	case r.Name == containerd:
		return Runtime{}, fmt.Errorf("%s has %s open, and so does not show where its data is", p, report.Count(len(open), "metadata database"))
	case r.Name == "cri-dockerd":
		return r.asDocker(ctx, v)
	case r.Name == "crio":
		r.Name = "CRI-O"
		if root := flagValue(p.args(), "root", "r"); root != "" {
			r.Root = p.absolute(root)
		}
	}
	r.obstacle = r.foreign()
	return r, nil
}

// asDocker takes the data directory from the database of volumes, which dockerd keeps open.
func (r Runtime) asDocker(ctx context.Context, v *host.View) (Runtime, error) {
	r = Runtime{Name: "Docker", Socket: r.Socket}
	found, err := named(v, "dockerd")
	if len(found) == 1 {
		r.PID, r.Service = found[0].pid, found[0].service(ctx, "docker.service")
		if open, _ := found[0].files("/volumes/metadata.db"); len(open) == 1 { // else Root stays unknown
			r.Root = path.Dir(path.Dir(open[0].name))
		}
	}
	r.obstacle = r.foreign()
	return r, err
}

// foreign refuses a runtime that is not containerd.
func (r Runtime) foreign() error {
	err := errors.New("the container runtime is " + r.Name + ", and reroot moves only containerd's data")
	dir, service := "its data directory", "the runtime"
	if r.Root != "" {
		dir = r.Root
	} else if r.Name == "CRI-O" {
		dir = "its storage root, which 'crio status info' shows,"
	}
	if r.Service != "" {
		service = r.Service
	}
	return report.WithHint(err, "by hand: drain the node; stop the kubelet, every container and %s; copy %s to the new disk with 'rsync -aHAXS --numeric-ids'; "+
		"bind the copy on the old name in /etc/fstab; give %[1]s a RequiresMountsFor= of that name; reboot, and uncordon the node", service, dir)
}
