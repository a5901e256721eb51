package pipeline

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/rules"
)

const (
	nodePlugin = `apiVersion: v1
kind: Pod
spec:
  containers:
  - name: registrar
    args: [--kubelet-registration-path=/var/lib/kubelet/plugins/x/csi.sock]
    volumeMounts: [{name: registry, mountPath: /registration}, {name: socket, mountPath: /csi}]
  volumes:
  - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}
  - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/x}}
`
	csiDriver = "apiVersion: storage.k8s.io/v1\nkind: CSIDriver\nmetadata: {name: %s}\n"
	hostPod   = "apiVersion: v1\nkind: Pod\nspec: {containers: [{name: a}], volumes: [{name: v, hostPath: {path: %s}}]}\n"
	policy    = "apiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nspec: {volumes: [hostPath], allowedHostPaths: [{pathPrefix: /var/lib}]}\n"
	kubeVirt  = "apiVersion: kubevirt.io/v1\nkind: KubeVirt\nmetadata: {name: kubevirt} # for virt-operator\nspec: {}\n"
	operator  = "apiVersion: v1\nkind: Pod\nspec: {containers: [{name: a, image: \"virt-operator:v1.0.0\"}]}\n"
)

func stream(docs ...string) Source { return Bytes("input.yaml", []byte(strings.Join(docs, "---\n"))) }

type result struct {
	Text    string
	Outcome Outcome
}

// fixFirst fixes the first source, with what all of them say.
func fixFirst(t failer, target rules.Target, drafts bool, sources ...Source) result {
	t.Helper()
	fixer := NewFixer(target, false)
	for _, src := range sources {
		fixer.Learn(src)
	}
	if !drafts {
		clear(fixer.drafts)
	}
	var text strings.Builder
	outcome, err := fixer.Fix(sources[0], Output{Text: &text})
	if err != nil {
		t.Fatalf("%v", err)
	}
	return result{text.String(), outcome}
}

func TestALaterFileCounts(t *testing.T) {
	for name, docs := range map[string][2]string{
		"a driver's name":     {nodePlugin, fmt.Sprintf(csiDriver, strings.Repeat("x", 63))},
		"a root":              {fmt.Sprintf(hostPod, "/mnt/old/pods"), fmt.Sprintf(hostPod, "/mnt/old/plugins_registry")},
		"a pod's paths":       {policy, nodePlugin},
		"an operator's image": {kubeVirt, operator},
	} {
		t.Run(name, func(t *testing.T) {
			target, first, later := root("/mnt/disks/nvme0/kubernetes"), stream(docs[0]), Bytes("later.yaml", []byte(docs[1]))
			want := fixFirst(t, target, false, first, later)
			if cmp.Equal(want, fixFirst(t, target, false, first)) {
				t.Fatal("the later file has no bearing")
			}
			if diff := cmp.Diff(want, fixFirst(t, target, true, first, later)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDraftsChangeNoResult(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		target := drawTarget(t)
		docs := rapid.SliceOfN(rapid.SampledFrom([]string{
			policy, fmt.Sprintf(hostPod, "/run/x/plugins_registry"),
			fmt.Sprintf(csiDriver, "x"), fmt.Sprintf(csiDriver, strings.Repeat("y", rapid.IntRange(40, 63).Draw(t, "length"))),
		}), 0, 2).Draw(t, "others")
		src := stream(append([]string{drawWorkload(t, target)}, docs...)...)
		if diff := cmp.Diff(fixFirst(t, target, false, src), fixFirst(t, target, true, src)); diff != "" {
			t.Fatalf("%s", diff)
		}
	})
}

func TestAnOrdinaryDriverIsParsedOnce(t *testing.T) {
	src := stream(nodePlugin, fmt.Sprintf(csiDriver, "x.example.com"))
	checker := NewChecker(distro("k0s"), distro("microk8s"))
	checker.Learn(src)
	err := eachPart(src, func(part manifest.Part) (*draft, error) {
		return checker.takeDraft(src.Name, part), nil
	}, func(_ manifest.Encoding, d *draft) error {
		if d == nil {
			t.Error("a document must be parsed again")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFileThatChangesBetweenReadings(t *testing.T) {
	text := fmt.Sprintf(hostPod, "/var/lib/kubelet/pods")
	src := Source{Name: "input.yaml", Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }}
	fixer := NewFixer(distro("k0s"), false)
	fixer.Learn(src)
	text = fmt.Sprintf(hostPod, "/var/lib/k0s/kubelet/pods")
	var got bytes.Buffer
	if outcome, err := fixer.Fix(src, Output{Text: &got}); err != nil || outcome.Changed || got.String() != text {
		t.Errorf("got %v and\n%s", err, &got)
	}
}
