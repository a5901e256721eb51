package kubelet

import (
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// Add-ons import this package, and must gain no dependency by it.
func TestImportsOnlyTheStandardLibrary(t *testing.T) {
	files, err := filepath.Glob("*.go")
	if err != nil || len(files) == 0 {
		t.Fatalf("found %q: %v", files, err)
	}
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, imported := range file.Imports {
			if first, _, _ := strings.Cut(imported.Path.Value, "/"); strings.Contains(first, ".") || first == `"C"` {
				t.Errorf("%s imports %s", name, imported.Path.Value)
			}
		}
	}
}

func TestForRoot(t *testing.T) {
	for _, root := range []string{"/data/kubelet", "/data/kubelet/", "//data//kubelet", "/data/x/../kubelet/."} {
		want := Layout{"/data/kubelet", "/var/lib/kubelet/device-plugins", "/var/lib/kubelet/pki"}
		if got, err := ForRoot(root); got != want || err != nil {
			t.Errorf("ForRoot(%q) = %v, %v", root, got, err)
		}
	}
	for root, want := range map[string]string{
		"": "empty", "kubelet": "not an absolute", "~/kubelet": "not an absolute", `C:\var\lib\kubelet`: "not an absolute",
		"/": "cannot be /", "/data/..": "cannot be /", "/data\n": "not text", "/data\xff": "not text",
	} {
		if _, err := ForRoot(root); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ForRoot(%q) fails with %v, want %q", root, err, want)
		}
	}
}

func TestWithRootTakesAlongOnlyCertificatesInsideTheRoot(t *testing.T) {
	for distro, want := range map[string]string{"k0s": "/data/pki", "kubeadm": "/var/lib/kubelet/pki", "microk8s": "/var/snap/microk8s/current/certs"} {
		layout, _ := ForDistro(distro)
		if got, err := layout.WithRoot("/data"); got.CertDir != want || got.DevicePluginDir != layout.DevicePluginDir || err != nil {
			t.Errorf("%s: got %v, %v", distro, got, err)
		}
	}
}

func TestPath(t *testing.T) {
	layout := Layout{Root: "/r", DevicePluginDir: "/d", CertDir: "/c"}
	for entry, want := range map[string]string{
		"": "/r", "pods/": "/r/pods", "/plugins/x": "/r/plugins/x", "../../etc": "/r/etc",
		"device-plugins": "/d", "device-plugins/a.sock": "/d/a.sock", "device-plugins-old": "/r/device-plugins-old",
		"pki/kubelet.crt": "/c/kubelet.crt", "kubeadm-flags.env": "/var/lib/kubelet/kubeadm-flags.env",
	} {
		if got := layout.Path(entry); got != want {
			t.Errorf("Path(%q) = %s, want %s", entry, got, want)
		}
	}
}

func TestPresets(t *testing.T) {
	for _, p := range Presets() {
		if got, ok := ForDistro(p.Name); !ok || got != p.Layout {
			t.Errorf("%s is hidden by another preset of that name", p.Name)
		}
		for _, dir := range []string{p.Layout.Root, p.Layout.DevicePluginDir, p.Layout.CertDir} {
			if !path.IsAbs(dir) || path.Clean(dir) != dir {
				t.Errorf("%s has the directory %q", p.Name, dir)
			}
		}
	}
	if _, ok := ForDistro("k0z"); ok {
		t.Error("an unknown name has a layout")
	}
}

func TestForCommand(t *testing.T) {
	for command, want := range map[string]string{
		"kubelet":                                   DefaultRoot,
		"/usr/bin/kubelet --root-dir=/a":            "/a",
		"kubelet --root-dir /a/ --v 2":              "/a",
		"kubelet --root_dir=/a":                     "/a",
		"kubelet --root-dir=/a --root-dir=/b":       "/b",
		"kubelet --root-dir=/a -- --root-dir=/b":    "/a",
		"kubelet --kubelet-root-dir=/a":             DefaultRoot,
		"/hyperkube kubelet --v=2":                  DefaultRoot,
		"node-agent --kubeconfig /etc/k":            DefaultRoot,
		"node-agent --root-dir /a":                  "/a",
		"k3s agent --token SECRET":                  "",
		"k3s server --kubeconfig /k --token SECRET": "",
		"kubelite --kubeconfig-file=/k":             "",
		"kubelet --token SECRET --root-dir data":    "",
		"kubelet --root-dir":                        "",
		"":                                          "",
	} {
		got, err := ForCommand(strings.Fields(command))
		if got.Root != want || (err == nil) != (want != "") || err != nil && strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q gives %q, %v; want %q", command, got.Root, err, want)
		}
	}
	if got, _ := ForCommand([]string{"kubelet", "--cert-dir", "/certs/"}); got.CertDir != "/certs" {
		t.Errorf("certificates are in %s", got.CertDir)
	}
}

func FuzzForCommand(f *testing.F) {
	f.Add("kubelet\x00--root-dir\x00/a//b\x00--cert-dir=/c")
	f.Add("x\x00--kubeconfig")
	f.Fuzz(func(t *testing.T, line string) {
		if l, err := ForCommand(strings.Split(line, "\x00")); err == nil && (!path.IsAbs(l.Root) || l.Root == "/" || !path.IsAbs(l.CertDir)) {
			t.Errorf("accepted %v", l)
		}
	})
}
