package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// anInput holds the file or folder "here", and the folder "apps/here".
var anInput = Input{
	File:      "a.yaml",
	Has:       func(path string) bool { return path == "here" },
	HasFolder: func(path string) bool { return path == "apps/here" },
}

func presetTarget(distro string) Target {
	layout, _ := kubelet.ForDistro(distro)
	return Target{Layout: layout}
}

func document(t *testing.T, text string) *object.Node {
	t.Helper()
	docs, err := manifest.Objects([]byte(text))
	if err != nil || len(docs) != 1 {
		t.Fatalf("%d documents: %v", len(docs), err)
	}
	return docs[0]
}

// outline has a line for each unknown kind, and for each finding its severity,
// its rule, its place and whether it is accepted or has edits.
func outline(r Result) (lines []string) {
	for _, f := range r.Findings {
		line := fmt.Sprint(f.Severity, " ", f.Rule, " ", f.Path)
		if f.Accepted != "" {
			line += " accepted"
		}
		if f.Edits != nil {
			line += " edits"
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	for _, kind := range r.Unknown {
		lines = append(lines, "unknown "+kind)
	}
	return lines
}

// TestCheck runs the cases in testdata/check. Each is one document, and comments
// that start with "# =" and give its outline for k0s.
func TestCheck(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/check/cases.txtar")
	if err != nil {
		t.Fatal(err)
	}
	target, settled := presetTarget("k0s"), 0
	for _, c := range archive.Files {
		t.Run(c.Name, func(t *testing.T) {
			var want []string
			for line := range strings.Lines(string(c.Data)) {
				if line, ok := strings.CutPrefix(line, "# = "); ok {
					want = append(want, strings.TrimSpace(line))
				}
			}
			doc := document(t, string(c.Data))
			result := Check(doc, anInput, target)
			if diff := cmp.Diff(want, outline(result)); diff != "" {
				t.Errorf("%s\n%+v", diff, result.Findings)
			}
			block, err := yaml.JSONToYAML(doc.AppendJSON(nil))
			if err != nil {
				t.Fatal(err)
			}
			if quick, ok := NewSieve(target).Settle(doc.Str("apiVersion"), doc.Str("kind"), block); ok && doc.Str("apiVersion") != "" && !strings.Contains(doc.Str("kind"), "[") {
				if settled++; !slices.Equal(outline(quick), want) {
					t.Errorf("the sieve gives %q", outline(quick))
				}
			}
		})
	}
	if settled < 5 {
		t.Errorf("the sieve settled only %d cases", settled)
	}
}

func TestTheSieveLetsEveryReleaseThrough(t *testing.T) {
	sieve := NewSieve(presetTarget("k0s"))
	for _, k := range releaseKinds {
		if _, ok := sieve.Settle(k.group+"/v1", k.kind, nil); ok {
			t.Errorf("it drops a %s of %s", k.kind, k.group)
		}
	}
}

func TestNoSecretOfAURLIsPrinted(t *testing.T) {
	findings := Check(document(t, "resources: ['https://me:secret@git.example/a@b?token=secret']"), anInput, presetTarget("k0s")).Findings
	if len(findings) != 1 || !strings.Contains(findings[0].Message, `"https://git.example/a@b"`) {
		t.Errorf("got %+v", findings)
	}
}

func TestWhatHoldsForEveryRootIsSaidOnce(t *testing.T) {
	doc := document(t, `
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {annotations: {reroot/accept: container-path}}
spec: {chart: a, set: {dir: /var/lib/kubelet}}`)
	got := outline(Check(doc, anInput, presetTarget("kubeadm"), presetTarget("k0s")))
	if diff := cmp.Diff([]string{"warning container-path /spec/set/dir accepted", "warning not-checked /spec/chart"}, got); diff != "" {
		t.Error(diff)
	}
}

// Whichever of a driver's errors are accepted, it gets all of its edits or none, and is never passed in silence.
func TestAcceptingNeverFixesADriverByHalves(t *testing.T) {
	doc := document(t, `
apiVersion: v1
kind: Pod
metadata: {name: csi}
spec:
  containers:
    - name: driver
      args: [--kubelet-registration-path=/var/lib/kubelet/plugins/x/csi.sock, --csi-address=/csi/csi.sock]
      volumeMounts:
        - {name: socket, mountPath: /csi}
        - {name: registry, mountPath: /registration}
        - {name: pods, mountPath: /var/lib/kubelet/pods, mountPropagation: Bidirectional}
  volumes:
    - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/x}}
    - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}
    - {name: pods, hostPath: {path: /var/lib/kubelet/pods}}`)
	var broken []report.Rule
	for _, f := range Review(doc, presetTarget("k0s")).Findings {
		if f.Severity == report.Error && !slices.Contains(broken, f.Rule) {
			broken = append(broken, f.Rule)
		}
	}
	if len(broken) < 2 {
		t.Fatalf("it breaks only %v", broken)
	}
	for set := 1; set < 1<<len(broken); set++ {
		target := presetTarget("k0s")
		for i, rule := range broken {
			if set&(1<<i) != 0 {
				target.Accept = append(target.Accept, report.Acceptance{Rule: rule, Object: "pod/csi"})
			}
		}
		result := Check(doc, anInput, target)
		open := slices.ContainsFunc(result.Findings, func(f Finding) bool { return f.Severity == report.Error && f.Accepted == "" })
		announced := slices.ContainsFunc(result.Findings, func(f Finding) bool { return f.Rule == report.RuleAcceptance && f.Shown() })
		if result.Edits() != nil || result.CSINodes != nil || !announced || open != (len(target.Accept) < len(broken)) {
			t.Errorf("with %v: %q", target.Accept, outline(result))
		}
		if Admit(doc, target).Edits() == nil {
			t.Errorf("with %v the webhook lets it in unfixed", target.Accept)
		}
	}
}
