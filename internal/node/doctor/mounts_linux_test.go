package doctor

import (
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/reroot-project/reroot/internal/report"
)

type files = map[string]string

// listen makes a live socket on the node, by a name short enough to bind.
func listen(t *testing.T, o Options, name string) { serve(t, o, name, advertise("CSIPlugin", "")) }

func serve(t *testing.T, o Options, name string, answer http.HandlerFunc) {
	t.Helper()
	if err := os.MkdirAll(o.HostDir+path.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Chdir(o.HostDir + path.Dir(name))
	l, err := net.Listen("unix", path.Base(name))
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: answer, Protocols: new(http.Protocols)}
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { server.Close() })
}

func TestRunningKubelet(t *testing.T) {
	const (
		resources, devices = root + "/pod-resources/kubelet.sock", "/var/lib/kubelet/device-plugins/kubelet.sock"
		registry           = root + "/plugins_registry/"
		table, unit        = "/proc/1/mountinfo", "/etc/systemd/system/kubelet.service"
		secret             = "/pods/" + uid + "/volumes/kubernetes.io~secret/s rw - tmpfs tmpfs rw\n"
		withSecret         = oneMount + "21 20 0:9 / " + root + secret
		withVolume         = oneMount + "21 20 8:32 / " + target + " rw shared:3 - xfs /dev/sdc rw\n"
		withShare          = oneMount + "21 20 8:32 / " + root + "/pods/" + uid + "/volumes/kubernetes.io~iscsi/v rw - xfs /dev/sdc rw\n"
		claim              = "0: 2 0 00010000 0001 01 7 " + root + "/pod-resources/1\n"
		hosts              = root + "/pods/" + uid + "/etc-hosts"
		optional           = "/dev/sdb /data xfs nofail\n"
	)
	copyOfRoot := func(sharing string) string {
		return "30 20 8:1 " + root + " /copy rw " + sharing + "- ext4 /dev/sda1 rw\n31 30 0:9 / /copy" + secret
	}
	disk := func(point string) string { return "40 20 8:16 / " + point + " rw shared:2 - xfs /dev/sdb rw\n" }
	csi := files{table: withVolume, target: "", path.Dir(target) + "/vol_data.json": `{"driverName":"disk"}`}
	both := []string{resources, devices}
	for name, c := range map[string]struct {
		files   files
		sockets []string
		want    []string
	}{
		"healthy":                     {files{table: withSecret}, both, nil},
		"a disk that is not mounted":  {files{"/etc/fstab": optional}, both, []string{"error missing-mount"}},
		"a disk for pods alone":       {files{"/etc/fstab": "/dev/sdb " + root + "/pods xfs\n"}, both, []string{"error missing-mount"}},
		"another program's disk":      {files{"/etc/fstab": "/dev/sdb /data/other xfs\n"}, both, nil},
		"a disk that may be late":     {files{"/etc/fstab": optional, table: oneMount + disk("/data")}, both, []string{"warning boot-order"}},
		"a disk that the boot needs":  {files{"/etc/fstab": "/dev/sdb /data xfs\n", table: oneMount + disk("/data")}, both, nil},
		"a disk that a script mounts": {files{table: oneMount + disk("/data")}, both, nil},
		"an fstab in UTF-16":          {files{"/etc/fstab": "/\x00d\x00"}, both, []string{"warning not-checked"}},
		"a bind of a missing disk": {
			files{"/etc/fstab": "/dev/sdb /mnt xfs\n", table: stacked(1, "/mnt/k", root)}, both, []string{"error missing-mount"},
		},
		"a covered root":                {files{table: oneMount + disk(root)}, []string{devices}, []string{"error swapped-root"}},
		"covered device plugins":        {nil, []string{resources}, []string{"warning swapped-root"}},
		"a kubelet with no runtime yet": {files{"/proc/1/net/unix": claim}, []string{resources}, nil},
		"device plugins in the root":    {nil, []string{resources, root + "/device-plugins/kubelet.sock"}, nil},
		"mounts beneath a later disk":   {files{table: withSecret + disk(root)}, both, []string{"warning stray-mounts"}},
		"a shared copy of the root":     {files{table: withSecret + copyOfRoot("shared:1 ")}, both, nil},
		"a slave copy":                  {files{table: withSecret + copyOfRoot("master:1 ")}, both, nil},
		"a private copy":                {files{table: withSecret + copyOfRoot("")}, both, []string{"warning stray-mounts"}},
		"a mount in the copy alone":     {files{table: oneMount + copyOfRoot("")}, both, []string{"error stray-mounts"}},
		"a volume and its driver":       {csi, append(both, registry+"disk-reg.sock"), nil},
		"a volume and another driver":   {csi, append(both, registry+"gpu-reg.sock"), []string{"warning absent-driver"}},
		"a socket of unknown name":      {csi, append(both, registry+"csi.sock"), nil},
		"a pod that has gone":           {files{table: withShare, hosts: ""}, both, []string{"warning orphaned-pod"}},
		"a pod that has not started":    {files{table: withShare}, both, nil},
		"a pod between restarts":        {files{table: withShare, hosts: "", "/var/log/pods/a_b_" + uid + "/0.log": ""}, both, nil},
		"logs that are elsewhere":       {files{table: withShare, hosts: "", "/proc/7/mountinfo": inPod}, both, nil},
	} {
		t.Run(name, func(t *testing.T) {
			all := files{
				"/proc/1/net/unix": claim + "0: 2 0 00010000 0001 01 8 " + devices + "\n",
				unit:               "[Service]\nExecStart=/bin/kubelet --root-dir=" + root + "\n",
			}
			maps.Copy(all, c.files)
			o := fakeNode(t, all)
			o.Root = ""
			for _, name := range c.sockets {
				listen(t, o, name)
			}
			if r := examine(t, o, c.want); !r.Running {
				t.Error("the kubelet is called stopped")
			}
		})
	}
}

// examine checks that the node has these findings, each given as "severity rule".
func examine(t *testing.T, o Options, want []string) Report {
	t.Helper()
	r, err := Examine(t.Context(), o)
	var got []string
	for _, f := range r.Findings {
		// A node that is given its root has no kubelet, and no service.
		if f.Rule != report.RuleKubeletDown || o.Root == "" {
			got = append(got, string(f.Severity)+" "+f.Rule.String())
		}
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %+v, want %q", err, r.Findings, want)
	}
	return r
}

func TestRescueOnAMissingDisk(t *testing.T) {
	o := fakeNode(t, files{"/etc/fstab": "/dev/sdb /data xfs\n"})
	if r, err := Rescue(t.Context(), o, "/saved", io.Discard); err != nil || !r.Incomplete() {
		t.Errorf("got %v and %+v, want word that the real root was not searched", err, r)
	}
}
