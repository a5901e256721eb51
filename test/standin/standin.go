// Package standin deploys small add-ons to a lab: a CSI driver, device plugins,
// a DRA driver and a pod-resources reader. They speak the kubelet's real
// protocols, and their stock manifests assume the default root as real ones do.
//
// Call [Load] once, then apply a stand-in's Manifest:
//
//	standin.Load(t, l)
//	driver := standin.CSI{Name: "disk.lab.test"}
//	l.Apply(t, driver.Manifest())
//	driver.WaitStores(t, node)
//
// Each add-on is a DaemonSet in the default namespace, with its Name as the name and as
// the label app. Node, if set, keeps it to that node.
//
// A [Counter] is a workload, which notices harm to its image and its log.
package standin

import (
	"embed"
	"fmt"
	"strings"
	"testing"
	"text/template"

	"github.com/reroot-project/reroot/test/lab"
)

// Image holds every stand-in.
const Image = "lab.test/standin:1"

// Program builds the stand-ins' one program, and returns its path.
func Program(t testing.TB) string {
	t.Helper()
	return lab.Build(t, "test/standin/cmd/standin")
}

// Load gives [Image] to every node of the lab, present and future.
func Load(t testing.TB, l *lab.Lab) {
	t.Helper()
	l.Image(t, Image, Program(t))
}

//go:embed manifests
var manifests embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"root":    func() string { return lab.DefaultRoot },
	"image":   func() string { return Image },
	"busybox": func() string { return lab.Busybox },
}).ParseFS(manifests, "manifests/*"))

func render(name string, data any) string {
	var text strings.Builder
	if err := templates.ExecuteTemplate(&text, name+".tmpl", data); err != nil {
		panic(err) // The template and its data's type are both in this package.
	}
	return text.String()
}

// Logs returns what all containers of the named stand-in have written on this node.
func Logs(t testing.TB, n *lab.Node, name string) string {
	t.Helper()
	var text strings.Builder
	for _, pod := range n.Lab.Pods(t, "app="+name) {
		if pod.Spec.NodeName != n.Name || pod.DeletionTimestamp != nil {
			continue
		}
		for _, c := range pod.Spec.Containers {
			text.WriteString(n.Lab.Logs(pod, c.Name))
		}
	}
	return text.String()
}

// WaitLog waits until the named stand-in has logged some text on this node.
func WaitLog(t testing.TB, n *lab.Node, name, text string) {
	t.Helper()
	lab.Until(t, fmt.Sprintf("%s to log %q on %s", name, text, n.Name), func() error {
		if logs := Logs(t, n, name); !strings.Contains(logs, text) {
			return fmt.Errorf("it has logged:\n%s", logs)
		}
		return nil
	})
}

// WaitWatcher puts a new socket in the plugin registry of the node's layout, and
// waits for the kubelet to dial it. A plugin that was listening before, and has
// still not been dialled, is not merely late.
func WaitWatcher(t testing.TB, n *lab.Node) {
	t.Helper()
	socket := n.Layout.Root + "/plugins_registry/" + unique("canary")
	n.Run(t, n.Lab.Install(t, "standin", Program(t)), "canary", "--socket", socket)
}
