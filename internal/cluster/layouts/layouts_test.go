package layouts

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/kubelet"
)

const k3sArgs, rke2Args = "k3s.io/node-args", "rke2.io/node-args"

// serve returns a client of an API server with these nodes, two to a page.
func serve(t *testing.T, nodes []corev1.Node, kubelets http.HandlerFunc) *kube.Client {
	mux := http.NewServeMux()
	mux.HandleFunc("/api/v1/nodes/{node}/proxy/{page...}", kubelets)
	mux.HandleFunc("/api/v1/nodes", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("limit") == "" {
			t.Error("all nodes were asked for at once")
		}
		from, _ := strconv.Atoi(r.FormValue("continue"))
		list := corev1.NodeList{Items: nodes[from:min(from+2, len(nodes))]}
		if from+2 < len(nodes) {
			list.Continue = strconv.Itoa(from + 2)
		}
		_ = json.NewEncoder(w).Encode(list)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	client, err := kube.New(&rest.Config{Host: server.URL, Timeout: time.Minute}) // a busy machine may pass the usual limit
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestLayouts(t *testing.T) {
	const d = kubelet.DefaultRoot
	cases := map[string]struct {
		annotations    map[string]string
		version, os    string
		down           bool
		flagz, cmdline string // or a status code

		root    string
		source  Source
		unknown string
	}{
		"override":       {annotations: map[string]string{OverrideAnnotation: "/o", LayoutAnnotation: layoutText("/a")}, root: "/o", source: FromOverride},
		"bad-override":   {annotations: map[string]string{OverrideAnnotation: "o"}, cmdline: "kubelet", unknown: OverrideAnnotation},
		"annotation":     {annotations: map[string]string{LayoutAnnotation: layoutText("/a")}, down: true, root: "/a", source: FromAnnotation},
		"bad-annotation": {annotations: map[string]string{LayoutAnnotation: "{"}, cmdline: "kubelet", root: d, source: FromCmdline},
		"k3s":            {annotations: map[string]string{k3sArgs: `["server","--data-dir","/big","--token","********"]`}, root: d, source: FromNodeArgs},
		"k3s-moved":      {annotations: map[string]string{k3sArgs: `["agent","--kubelet-arg","root-dir=/a","--kubelet-arg","root-dir=/b"]`}, root: "/b", source: FromNodeArgs},
		"k3s-dashes":     {annotations: map[string]string{k3sArgs: `["agent","--kubelet-arg","--root-dir","/a"]`}, root: "/a", source: FromNodeArgs},
		"k3s-one-dash":   {annotations: map[string]string{k3sArgs: `["agent","-kubelet-arg=root-dir=/a"]`}, root: "/a", source: FromNodeArgs},
		"k3s-appended":   {annotations: map[string]string{k3sArgs: `["agent","--kubelet-arg","root-dir+=/a","--kubelet-arg","root-dir-=/b"]`}, root: "/a", source: FromNodeArgs},
		"k3s-rootless":   {annotations: map[string]string{k3sArgs: `["server","--rootless"]`}, unknown: "rootless"},
		"rke2":           {annotations: map[string]string{rke2Args: `["agent","--kubelet-arg","--root-dir=/a"]`}, root: "/a", source: FromNodeArgs},
		"cmdline":        {cmdline: "kubelet\x00--token=SECRET\x00--root-dir\x00/a", root: "/a", source: FromCmdline},
		"embedded":       {cmdline: "kubelite\x00--token=SECRET", unknown: "embedded"},
		"embedded-flagz": {cmdline: "kubelite", flagz: "kubelet flags\n\nroot-dir: /a\n", root: "/a", source: FromFlagz},
		"flagz-equals":   {flagz: "root-dir=/a\n", root: "/a", source: FromFlagz},
		"flagz-space":    {flagz: "root-dir /a\n", root: "/a", source: FromFlagz},
		"flagz-json":     {version: "v1.36.1", flagz: `{"flags":{"root-dir":"/a"}}`, cmdline: "kubelet", root: "/a", source: FromFlagz},
		"flagz-empty":    {flagz: "v: 2\n", unknown: "does not list"},
		"not-plain":      {cmdline: "kubelet\x00--root-dir=/$(x)", unknown: "holds more than"},
		"pages-off":      {cmdline: "405", unknown: "serves neither"},
		"forbidden":      {cmdline: "403", flagz: "403", unknown: "nodes/proxy"},
		"unreachable":    {cmdline: "503", unknown: "cannot be reached"},
		"endless":        {cmdline: "kubelet" + strings.Repeat("\x00--v=2", 1<<18), unknown: "too long"},
		"down":           {down: true, cmdline: "kubelet", unknown: "is down"},
		"windows":        {os: "windows", cmdline: "kubelet"},
	}
	var nodes []corev1.Node
	for name, c := range cases {
		n := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: c.annotations}}
		n.Status.NodeInfo = corev1.NodeSystemInfo{KubeletVersion: cmp.Or(c.version, "v1.34.3"), OperatingSystem: c.os}
		if c.down {
			n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		}
		nodes = append(nodes, n)
	}
	got, err := Survey(t.Context(), serve(t, nodes, func(w http.ResponseWriter, r *http.Request) {
		c := cases[r.PathValue("node")]
		body := cmp.Or(map[string]string{"flagz": c.flagz, "debug/pprof/cmdline": c.cmdline}[r.PathValue("page")], "404")
		if code, err := strconv.Atoi(body); err == nil {
			w.WriteHeader(code)
		}
		_, _ = fmt.Fprint(w, body)
	}))
	if err != nil || len(got) != len(cases) || !slices.IsSortedFunc(got, func(a, b NodeLayout) int { return strings.Compare(a.Name, b.Name) }) {
		t.Fatalf("got %v, %v", got, err)
	}
	for _, n := range got {
		c := cases[n.Name]
		if n.Layout.Root != c.root || n.Source != c.source || n.Windows != (c.os != "") ||
			!strings.Contains(n.Unknown, c.unknown) || (n.Unknown == "") != (c.unknown == "") || strings.Contains(n.Unknown, "SECRET") {
			t.Errorf("got %+v", n)
		}
	}
}

func TestAHungNodeHoldsUpNoOther(t *testing.T) {
	nodes := make([]corev1.Node, 3*kubeletsAtOnce)
	for i := range nodes {
		nodes[i].Name = fmt.Sprintf("n%03d", i)
	}
	var others sync.WaitGroup
	others.Add(len(nodes) - 1)
	var inFlight atomic.Int32
	client := serve(t, nodes, func(w http.ResponseWriter, r *http.Request) {
		if inFlight.Add(1) > kubeletsAtOnce {
			t.Error("too many kubelets are asked at once")
		}
		defer inFlight.Add(-1)
		if r.PathValue("node") == "n000" {
			others.Wait()
		} else {
			defer others.Done()
		}
		_, _ = fmt.Fprint(w, "root-dir=/a")
	})
	client.Config.Timeout = time.Minute
	got, err := Survey(t.Context(), client)
	if groups := Groups(got); err != nil || len(groups) != 1 || len(groups[0].Nodes) != len(nodes) {
		t.Errorf("got %v, %v", groups, err)
	}
}

// silentKubelets is an API server in memory, with one node whose kubelet never answers.
type silentKubelets struct{}

func (silentKubelets) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path != "/api/v1/nodes" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	err := json.NewEncoder(w).Encode(corev1.NodeList{Items: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}}})
	return w.Result(), err
}

func TestASilentKubeletIsUnknown(t *testing.T) {
	// The clock in here moves only while everything waits, so no limit can hit the list of nodes.
	synctest.Test(t, func(t *testing.T) {
		client, err := kube.New(&rest.Config{Host: "http://api.invalid", Transport: silentKubelets{}})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Survey(t.Context(), client); err != nil || !strings.Contains(got[0].Unknown, "did not answer") {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestGroups(t *testing.T) {
	layout := func(root, devices, certs string) kubelet.Layout {
		return kubelet.Layout{Root: root, DevicePluginDir: devices, CertDir: certs}
	}
	got := Groups([]NodeLayout{
		{Name: "a", Layout: layout("/r", "/old", "/c")}, {Name: "b", Layout: layout("/r", "/d", "/c")},
		{Name: "c", Layout: layout("/r", "/d", "/other")}, {Name: "d", Unknown: "down"}, {Name: "e", Windows: true},
	})
	if want := "[{{/r /d /c} [b c]} {{/r /old /c} [a]}]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
