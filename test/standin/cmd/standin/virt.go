package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// hostRoot is the host's file system, for a pod with hostPID.
const hostRoot = "/proc/1/root"

// handler uses the kubelet's files as KubeVirt's virt-handler does.
type handler struct {
	podsDir, root string
	// before15 is for releases up to 1.4, which reach more through hostRoot.
	before15 bool
}

// virtHandler registers a device plugin. It has no VMs to watch, so a test asks
// it to do each of its other jobs, by GET /JOB/UID with a launcher pod's UID.
func virtHandler(flags *flag.FlagSet) func(context.Context) error {
	h := handler{before15: os.Getenv("STANDIN_BEFORE_1_5") != ""}
	flags.StringVar(&h.podsDir, "kubelet-pods-dir", "/var/lib/kubelet/pods", "the kubelet's pods directory")
	flags.StringVar(&h.root, "kubelet-root", "/var/lib/kubelet", "the kubelet's root")
	port := flags.String("port", "", "the port to listen on")
	flags.String("hostname-override", "", "ignored")
	flags.String("v", "", "ignored")
	return func(ctx context.Context) error {
		listener, err := net.Listen("tcp", ":"+*port)
		if err != nil {
			return err
		}
		jobs := http.NewServeMux()
		for name, job := range map[string]func(uid string) error{
			"launcher-socket": h.dialLauncher,
			"container-disk":  h.openContainerDisks,
			"hotplug":         h.openHotplugDisks,
			"seccomp":         h.installSeccomp,
			"dedicated-cpus":  h.findStaticPolicy,
			"gpu-metrics":     func(string) error { return listPodResources(ctx) },
		} {
			jobs.HandleFunc("GET /"+name+"/{uid}", func(w http.ResponseWriter, r *http.Request) {
				if err := job(r.PathValue("uid")); err != nil {
					fmt.Fprint(w, err)
					return
				}
				fmt.Fprint(w, "done")
			})
		}
		go func() { _ = http.Serve(listener, jobs) }() // It ends with the process.
		return device{name: "kvm"}.keepRegistered(ctx)
	}
}

func emptyDir(pods, uid, name string) string {
	return filepath.Join(pods, uid, "volumes/kubernetes.io~empty-dir", name)
}

// dialLauncher goes through /pods, which no flag changes: it keeps the socket's path short enough.
func (handler) dialLauncher(uid string) error {
	conn, err := net.Dial("unix", emptyDir("/pods", uid, "sockets")+"/launcher-sock")
	if err != nil {
		return err
	}
	return conn.Close()
}

// openContainerDisks resolves a path in the container, and opens that same string on the host, following no link.
func (h handler) openContainerDisks(uid string) error {
	path, err := filepath.EvalSymlinks(emptyDir(h.podsDir, uid, "container-disks"))
	if err != nil {
		return err
	}
	inside, err := os.Stat(path)
	if err != nil {
		return err
	}
	outside, err := statOnHost(path, unix.RESOLVE_NO_SYMLINKS)
	if err == nil && !os.SameFile(inside, outside) {
		return fmt.Errorf("%s is another folder on the host", path)
	}
	return err
}

// openHotplugDisks looks on the host only, and may follow links there.
func (h handler) openHotplugDisks(uid string) error {
	_, err := statOnHost(emptyDir(h.podsDir, uid, "hotplug-disks"), 0)
	return err
}

// installSeccomp writes a profile, named after the pod, for the kubelet to find in its root.
func (h handler) installSeccomp(uid string) error {
	dir := filepath.Join(h.root, "seccomp/kubevirt")
	if h.before15 {
		dir = filepath.Join(hostRoot, dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, uid+".json"), []byte(`{"defaultAction": "SCMP_ACT_ALLOW"}`), 0o600)
}

// findStaticPolicy reads the CPU manager's state afresh, at a path that no flag changes.
func (h handler) findStaticPolicy(string) error {
	file := "/var/lib/kubelet/cpu_manager_state"
	if h.before15 {
		file = hostRoot + file
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var state struct{ PolicyName string }
	if err := json.Unmarshal(text, &state); err != nil || state.PolicyName == "static" {
		return err
	}
	return fmt.Errorf("the policy is %q", state.PolicyName)
}

// listPodResources dials a path that no flag changes either.
func listPodResources(ctx context.Context) error {
	return call("/var/lib/kubelet/pod-resources/kubelet.sock", func(conn *grpc.ClientConn) error {
		_, err := podresourcesapi.NewPodResourcesListerClient(conn).List(ctx, &podresourcesapi.ListPodResourcesRequest{})
		return err
	})
}

func statOnHost(path string, resolve uint64) (os.FileInfo, error) {
	root, err := os.Open(hostRoot)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	fd, err := unix.Openat2(int(root.Fd()), path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | resolve})
	if err != nil {
		return nil, &os.PathError{Op: "open on the host", Path: path, Err: err}
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	return file.Stat()
}

// virtLauncher holds the socket that a launcher pod keeps in an emptyDir.
func virtLauncher(flags *flag.FlagSet) func(context.Context) error {
	socket := flags.String("socket", "", "where to listen")
	return func(ctx context.Context) error {
		return serveUntilDone(ctx, *socket, func(*grpc.Server) {})
	}
}
