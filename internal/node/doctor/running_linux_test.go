package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// In every test of this package, each check is held to its own list of rules.
func init() {
	restarting = 0
	for i, c := range checks {
		checks[i].run = func(n *node) []Finding {
			found := c.run(n)
			for _, f := range found {
				if !slices.Contains(c.rules, f.Rule) {
					panic(fmt.Sprintf("the check for %s gives %s", c.rules, f.Rule))
				}
			}
			return found
		}
	}
}

const (
	service = "/etc/systemd/system/kubelet.service"
	enabled = "/etc/systemd/system/multi-user.target.wants/kubelet.service"
)

func link(t *testing.T, o Options, target, name string) {
	t.Helper()
	err := os.MkdirAll(path.Dir(o.HostDir+name), 0o755)
	if err = errors.Join(err, os.RemoveAll(o.HostDir+name), os.Symlink(target, o.HostDir+name)); err != nil {
		t.Fatal(err)
	}
}

func says(t *testing.T, r interface{ Text(io.Writer) error }, parts ...string) {
	t.Helper()
	var text strings.Builder
	err := r.Text(&text)
	for _, part := range parts {
		if err != nil || !strings.Contains(text.String(), part) {
			t.Errorf("%q is missing from %s%v", part, &text, err)
		}
	}
}

func TestStoppedKubelet(t *testing.T) {
	const (
		cert, hold = "/var/lib/kubelet/pki/current.pem", service + ".d/reroot-hold.conf"
		journal    = "/var/lib/reroot/move.json"
		unit       = "[Service]\nEnvironmentFile=-/var/lib/kubelet/flags.env\n" +
			"ExecStart=/bin/kubelet --kubeconfig=/k.conf --bootstrap-kubeconfig=/b.conf --root-dir=" + root + "\n"
		kubeconfig = "clusters: [{cluster: {server: s}}]\nusers: [{user: {client-certificate: " + cert + ", client-key: " + cert + "}}]\n"
	)
	first, err := os.ReadFile("../move/testdata/journal-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	in := func(state string) string {
		return regexp.MustCompile(`"state": "[a-z-]+"`).ReplaceAllString(string(first), `"state": "`+state+`"`)
	}
	down, warning := []string{"error kubelet-down"}, []string{"warning kubelet-down"}
	for name, c := range map[string]struct {
		files   files
		without []string
		links   files
		want    []string
		says    string
	}{
		"enabled":                         {want: down, says: "though kubelet.service is enabled"},
		"disabled":                        {without: []string{enabled}, want: warning, says: "is disabled"},
		"not joined":                      {without: []string{"/k.conf"}, want: warning, says: "has not joined"},
		"a dangling root":                 {links: files{root: "/gone"}, without: []string{enabled}, want: down, says: root + " is a link to /gone, which does not exist"},
		"a dangling link above it":        {links: files{"/data": "/gone"}, want: down, says: "mkdir -p /gone\n"},
		"its kubeconfig behind that link": {links: files{"/data": "/gone"}, without: []string{"/k.conf"}, want: down, says: "/data is a link"},
		"pods and no kubeconfig":          {files: files{"/proc/7/mountinfo": inPod}, without: []string{"/k.conf"}, want: down},
		"a dangling pods":                 {links: files{root + "/pods": "/gone"}, want: down, says: root + "/pods is a link to /gone"},
		"a dangling default root":         {links: files{"/var/lib/kubelet": "/gone"}, want: down, says: "/var/lib/kubelet is a link to /gone"},
		"a deleted bind":                  {files: files{"/proc/1/mountinfo": stacked(1, "/mnt/k//deleted", root)}, want: down, says: "a bind of /mnt/k, which has been deleted"},
		"a lost certificate":              {without: []string{cert}, want: down, says: cert + ", which /k.conf names, is missing ["},
		"a certificate that dangles":      {links: files{cert: "/gone.pem"}, want: down, says: "is missing"},
		"a certificate to bootstrap":      {files: files{"/b.conf": ""}, without: []string{cert}, want: down, says: "is enabled ["},
		"files that went with the root":   {files: files{root + "/pki/current.pem": "", root + "/flags.env": ""}, without: []string{cert}, want: down, says: "cp -a " + root + "/flags.env /var/lib/kubelet/"},
		"a disk that is not mounted":      {files: files{"/etc/fstab": "/dev/sdb /data xfs\n"}, want: []string{"error missing-mount"}},
		"stranded data":                   {files: files{target + "/file": ""}, want: []string{"error stranded-data", down[0]}, says: "2. rescue the stranded data"},
		"a move that holds it":            {files: files{journal: in("applying"), hold: ""}, want: []string{"error unfinished-move"}, says: "reroot move --rollback"},
		"a rollback that holds it":        {files: files{journal: in("rolling-back"), hold: ""}, want: []string{"error unfinished-move"}, says: "stopped while rolling back; its journal is " + journal},
		"a finish that was cut short":     {files: files{journal: in("finishing")}, want: []string{"warning unfinished-move", down[0]}, says: "reroot move --resume"},
		"a move that awaits its finish":   {files: files{journal: in("applied")}, want: down},
		"a hold with no journal":          {files: files{hold: ""}, want: []string{"error unfinished-move"}, says: "is gone"},
		"a damaged journal":               {files: files{journal: "{", hold: ""}, want: []string{"error unfinished-move"}, says: "recover by hand"},
	} {
		t.Run(name, func(t *testing.T) {
			all := files{service: unit, enabled: "", "/k.conf": kubeconfig, cert: ""}
			maps.Copy(all, c.files)
			for _, name := range c.without {
				delete(all, name)
			}
			o := fakeNode(t, all)
			o.Root = ""
			for name, target := range c.links {
				link(t, o, target, name)
			}
			says(t, examine(t, o, c.want), c.says)
		})
	}
}

func TestAServiceWithNoKubelet(t *testing.T) {
	for want, s := range map[string]host.Service{
		"warning: the kubelet is not running yet, and k.service was started 5s ago":     {Active: true, Up: 5 * time.Second},
		"error: the kubelet is not running, though k.service is":                        {Active: true, Up: time.Hour},
		"error: the kubelet is not running, and k.service has failed":                   {Failing: true},
		"error: the kubelet keeps failing, and systemd has restarted k.service 3 times": {Active: true, Restarts: 3},
	} {
		n := node{install: &distro.Install{Service: "k.service"}, service: s}
		if severity, text := n.howDown(); string(severity)+": "+text != want {
			t.Errorf("%+v gives %s: %s", s, severity, text)
		}
	}
}

func TestBareFolders(t *testing.T) {
	const (
		staging = root + "/plugins/kubernetes.io/csi/disk/hash/globalmount"
		mounted = oneMount + "21 20 8:32 / " + target + " rw shared:3 - xfs /dev/sdc rw\n"
		notes   = `{"driverName":"disk","volumeHandle":"h"}`
		inline  = `{"driverName":"disk","volumeLifecycleMode":"Ephemeral"}`
	)
	shows := func(device, source string) string {
		return "93 90 " + device + " " + source + " /d rw - ext4 /dev/sda1 rw\n"
	}
	broken := []string{"error false-mount"}
	for name, c := range map[string]struct {
		node, container, notes, file string
		want                         []string
	}{
		"the volume":                     {mounted, shows("8:32", "/"), notes, "", nil},
		"a volume that is being mounted": {oneMount, "", notes, "", nil},
		"one mounted since the look":     {oneMount, shows("8:32", "/"), notes, "", nil},
		"a driver that has gone":         {oneMount, shows("8:1", target), notes, "", broken},
		"a volume that came later":       {mounted, shows("8:1", target), notes, "", broken},
		"a subPath":                      {mounted, shows("8:1", target+"/sub"), notes, "", broken},
		"a folder that was deleted":      {mounted, shows("8:1", target+"//deleted"), notes, "", broken},
		"a later mount that propagated":  {mounted, shows("8:1", target) + "94 93 8:32 / /d rw - xfs /dev/sdc rw\n", notes, "", nil},
		"an agent with all of pods":      {mounted, shows("8:1", root+"/pods"), notes, "", nil},
		"a bare staging directory":       {stacked(1, staging, target), shows("8:1", staging), notes, "", broken},
		"inline, mounted later":          {mounted, shows("8:1", target), inline, "", broken},
		"inline, never mounted":          {oneMount, shows("8:1", target), inline, "", []string{"warning false-mount"}},
		"inline files":                   {oneMount, shows("8:1", target), inline, "/file", []string{"note stranded-data"}},
		"inline files beneath a mount":   {mounted, shows("8:1", target), inline, "/file", []string{"error stranded-data"}},
	} {
		t.Run(name, func(t *testing.T) {
			o := fakeNode(t, files{
				"/proc/1/mountinfo": c.node, "/proc/7/mountinfo": strings.Replace(inPod, "plugins_registry", "other", 1) + c.container,
				path.Dir(target) + "/vol_data.json": c.notes, path.Dir(staging) + "/vol_data.json": notes,
				target + cmp.Or(c.file, "/"): "", staging + "/": "",
			})
			examine(t, o, c.want)
		})
	}
}

func TestLinkedEntries(t *testing.T) {
	mount := func(id, source, point, sharing string) string {
		return id + " 90 8:1 " + source + " " + point + " rw " + sharing + "- ext4 /dev/sda1 rw\n"
	}
	whole := mount("93", root, root, "shared:1 ")
	for name, c := range map[string]struct {
		entry, to, mounts string
		want              []string
	}{
		"a driver with pods alone":     {"pods", "/big/dir", mount("93", "/big/dir", root+"/pods", "shared:1 "), []string{"warning linked-entry"}},
		"a whole-root driver":          {"pods", "/big/dir", whole, []string{"error linked-entry"}},
		"one that has the target":      {"pods", "/big/dir", whole + mount("94", "/big", "/big", "shared:1 "), []string{"warning linked-entry"}},
		"one that has it privately":    {"pods", "/big/dir", whole + mount("94", "/big", "/big", ""), []string{"error linked-entry"}},
		"a link that stays inside":     {"pods", "dir", whole, nil},
		"plugins":                      {"plugins", "/big/dir", whole, []string{"error linked-entry"}},
		"a driver with the wrong root": {"pods", "/big/dir", mount("93", root, "/var/lib/kubelet", "shared:1 "), []string{"warning linked-entry", "error same-path"}},
	} {
		t.Run(name, func(t *testing.T) {
			o := fakeNode(t, files{"/big/dir/": "", root + "/dir/": "", "/proc/7/cmdline": registrar, "/proc/7/mountinfo": inPod + c.mounts})
			link(t, o, c.to, root+"/"+c.entry)
			examine(t, o, c.want)
		})
	}
}

// advertise answers as a plugin's registration service does.
func advertise(kind, endpoint string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		var message []byte
		for i, value := range []string{kind, "gpu", endpoint, "v1"} {
			message = protowire.AppendString(protowire.AppendTag(message, protowire.Number(i+1), protowire.BytesType), value)
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		_, _ = w.Write(append([]byte{0, 0, 0, 0, byte(len(message))}, message...))
	}
}

func TestAdvertisedSockets(t *testing.T) {
	const socket = "/plugins/gpu/dra.sock"
	long := root + "/plugins/" + strings.Repeat("x", 90) + "/dra.sock"
	status := func(code string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Grpc-Status", code) }
	}
	var asked atomic.Bool
	restarted := func(w http.ResponseWriter, r *http.Request) {
		advertise("DRAPlugin", map[bool]string{false: "/old.sock", true: root + socket}[asked.Swap(true)])(w, r)
	}
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		want   []string
		says   string
	}{
		"a live one":               {advertise("DRAPlugin", root+socket), nil, ""},
		"itself":                   {advertise("DevicePlugin", ""), nil, ""},
		"one under another root":   {advertise("DRAPlugin", "/var/lib/kubelet"+socket), []string{"error endpoint"}, "but listens on " + root + socket},
		"one that is nowhere":      {advertise("DRAPlugin", "/run/gpu.sock"), []string{"error endpoint"}, "driver gpu"},
		"a CSI driver that is out": {advertise("CSIPlugin", "/run/csi.sock"), []string{"warning endpoint"}, "nothing on the node listens"},
		"one that is too long":     {advertise("DRAPlugin", long), []string{"error socket-length"}, long},
		"another service":          {status("12"), nil, ""},
		"a failure":                {status("13"), []string{"warning not-checked"}, "is unknown"},
		"a plugin that restarts":   {restarted, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := fakeNode(t, files{"/proc/1/net/unix": "0: 2 0 00010000 0001 01 7 " + root + "/pod-resources/1\n"})
			for _, name := range []string{root + "/pod-resources/kubelet.sock", root + socket, long} {
				listen(t, o, name)
			}
			serve(t, o, root+"/plugins_registry/gpu-reg.sock", c.answer)
			says(t, examine(t, o, c.want), c.says)
		})
	}
}

func TestTheChecksGiveWhatTheTableOfRulesSays(t *testing.T) {
	for _, rule := range report.Rules() {
		given := slices.ContainsFunc(checks, func(c check) bool { return slices.Contains(c.rules, rule) })
		if listed := slices.Contains(report.AcceptableIn(report.Doctor), rule); given != listed {
			t.Errorf("%s: a check gives it: %v; the table lists it: %v", rule, given, listed)
		}
	}
}
