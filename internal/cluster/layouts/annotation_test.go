package layouts

import (
	"errors"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/kubelet"
)

// Nodes keep these across upgrades of reroot, and pods are pinned by the hash.
func TestLayoutVersion1IsFrozen(t *testing.T) {
	const text = `{"version":1,"root":"/var/lib/k0s/kubelet","devicePluginDir":"/var/lib/kubelet/device-plugins","certDir":"/var/lib/k0s/kubelet/pki"}`
	want, _ := kubelet.ForDistro("k0s")
	if got, err := AnnotatedLayout(map[string]string{"reroot/layout": text}); got != want || err != nil {
		t.Errorf("read %v, %v", got, err)
	}
	if got, err := EncodeLayout(want); got != text || err != nil {
		t.Errorf("wrote %s, %v", got, err)
	}
	if got := HashLayout(want); got != "487c3ee438429b83c24eab56bf956f9e" {
		t.Errorf("the hash is %s", got)
	}
}

func layoutText(root string) string {
	return `{"version":1,"root":"` + root + `","devicePluginDir":"/d","certDir":"/c"}`
}

func TestOverrideBeatsTheAgent(t *testing.T) {
	for override, want := range map[string]string{"/admin": "/admin", layoutText("/admin"): "/admin", "admin": "", "": "", "/admin/": "", "{": ""} {
		got, err := AnnotatedLayout(map[string]string{LayoutAnnotation: layoutText("/agent"), OverrideAnnotation: override})
		if got.Root != want || want == "" && (err == nil || !strings.Contains(err.Error(), OverrideAnnotation)) {
			t.Errorf("%q gives %v, %v", override, got, err)
		}
	}
	if _, err := AnnotatedLayout(nil); !errors.Is(err, ErrNotAnnotated) {
		t.Errorf("no annotation gives %v", err)
	}
}

func TestAnOverrideGivesTheLayoutOfItsTwins(t *testing.T) {
	for _, name := range []string{"kubeadm", "k0s", "microk8s", "embedded-cluster", "ibm"} {
		twin, _ := kubelet.ForDistro(name)
		if got, err := AnnotatedLayout(map[string]string{OverrideAnnotation: twin.Root}); got != twin || err != nil {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, twin)
		}
	}
	// Today's k3s may be given the root of the earliest, and keeps its device plugins in the default one.
	old, _ := kubelet.ForDistro("k3s-pre-0.10")
	if got, _ := AnnotatedLayout(map[string]string{OverrideAnnotation: old.Root}); got.DevicePluginDir != kubelet.DefaultRoot+"/device-plugins" {
		t.Errorf("got %v", got)
	}
}

func TestMalformedLayoutsAreRefused(t *testing.T) {
	cases := map[string]string{
		`/data`:                     "invalid character",
		`{"root":"/a"}`:             `needs "version"`,
		`{"version":2,"root":{}}`:   "has version 2",
		`{"version":1,"root":"/a"}`: "devicePluginDir",
		`{"version":1,"root":"/a","devicePluginDir":"/d","certDir":"/"}`: "certDir",
		layoutText("/a") + "x":                     "after top-level",
		layoutText("/" + strings.Repeat("a", 255)): "longer than",
	}
	for _, root := range []string{"", "/", "a", "/a/", "//a", "/a/../etc", "/a/."} {
		cases[layoutText(root)] = "not a clean absolute path"
	}
	for _, root := range []string{"/a b", "/a;b", "/$(X)", `/a\nb`, "/a:b", "/a,b", `/a\"b`, "/a*/b"} {
		cases[layoutText(root)] = "holds more than"
	}
	for text, want := range cases {
		got, err := AnnotatedLayout(map[string]string{LayoutAnnotation: text})
		if got != (kubelet.Layout{}) || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzNodeText(f *testing.F) {
	for _, seed := range []string{layoutText("/a"), "/a", `["agent","--kubelet-arg","root-dir=/a"]`, `["--rootless","-d"]`, "root-dir: /a\n", `{"flags":{"root-dir":"/a"}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var read []NodeLayout
		for _, key := range []string{LayoutAnnotation, OverrideAnnotation, k3sArgs} {
			var o nodeObject
			o.Metadata.Annotations = map[string]string{key: text}
			read = append(read, o.describe())
		}
		var n NodeLayout
		layout, err := parseFlagz([]byte(text))
		n.set(layout, FromFlagz, err)
		for _, n := range append(read, n) {
			if !n.Known() {
				continue
			}
			encoded, _ := EncodeLayout(n.Layout)
			if again, err := decodeLayout(encoded); again != n.Layout || strings.ContainsAny(n.Layout.Root, " \n$;'") {
				t.Errorf("accepted %q, which reads back as %v, %v", n.Layout, again, err)
			}
		}
	})
}
