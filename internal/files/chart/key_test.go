package chart

import (
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

func k0sMover() rules.Mover {
	layout, _ := kubelet.ForDistro("k0s")
	return rules.NewMover(rules.Target{Layout: layout, From: []string{"/old"}})
}

func TestMove(t *testing.T) {
	for text, want := range map[string]string{
		"/var/lib/kubelet":                               "R",
		"/var/lib/kubelet/":                              "R/",
		"/var/lib/kubelet//pods/":                        "R//pods/",
		"/var/lib/kubelet/pki":                           "R/pki",
		"/old/plugins":                                   "R/plugins",
		"/var/snap/microk8s/common/var/lib/kubelet/pods": "R/pods",
		"/var/lib/k0s/kubelet/device-plugins":            "/var/lib/kubelet/device-plugins",
		"--a=unix:///var/lib/kubelet/a.sock --b /old":    "--a=unix://R/a.sock --b R",
		"/var/lib/kubelet/plugins/{{ .Name }}":           "R/plugins/{{ .Name }}",
		"${K:-/var/lib/kubelet}/pods":                    "${K:-R}/pods",
		"/var/lib//kubelet/pods":                         "/var/lib/k0s//kubelet/pods",
		"/var/snap/microk8s/current/certs/ca.crt":        "R/pki/ca.crt",
		"echo >/var/lib/kubelet/plugins/x":               "echo >R/plugins/x",
		"(/var/lib/kubelet|/run)":                        "",
		"/var/lib/kubelet/device-plugins":                "",
		"/var/lib/kubelet/config.yaml":                   "/run/k0s/kubelet/config.yaml",
		"/var/lib/kubelet-cache":                         "",
		"/host/var/lib/kubelet":                          "",
		"/var/lib/kubelet/../docker":                     "",
		`C:\var\lib\kubelet`:                             "",
		"C:/var/lib/kubelet":                             "",
	} {
		if want = strings.ReplaceAll(want, "R", "/var/lib/k0s/kubelet"); want == "" {
			want = text
		}
		if got, _ := k0sMover()(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzMove(f *testing.F) {
	f.Add("--a=unix:///var/lib/kubelet/a.sock --b /old/./device-plugins//")
	move := k0sMover()
	f.Fuzz(func(t *testing.T, text string) {
		moved, roots := move(text)
		if again, _ := move(moved); again != moved {
			t.Errorf("%q moves to %q, and then to %q", text, moved, again)
		}
		if roots == nil && moved != text {
			t.Errorf("%q has no kubelet path, but became %q", text, moved)
		}
		if marked := (key{old: text, roots: roots}).marked(mark(0)); roots != nil && len(marked) != len(text)+len(roots)*len(mark(0)) {
			t.Errorf("%q is marked as %q", text, marked)
		}
	})
}

func TestStrays(t *testing.T) {
	const right = "/var/lib/kubelet/device-plugins"
	// Each root ends the default one, or ends in it, or is it.
	for root, want := range map[string]int{"/kubelet": 1, "/var/snap/microk8s/common/var/lib/kubelet": 1, "/var/lib/kubelet": 0} {
		layout, _ := kubelet.ForRoot(root)
		if got := strays(right+" /host"+root+"//device-plugins/kubelet.sock", layout); got != want {
			t.Errorf("%s: got %d, want %d", root, got, want)
		}
	}
}
