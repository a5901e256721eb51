package pipeline

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A corpusEntry is a real add-on's manifest. The corpus is other people's work
// and is not in the repository; its INDEX.tsv says what each entry must give.
type corpusEntry struct {
	name, kind, answer string
	dir                string
}

func readCorpus(t testing.TB) []corpusEntry { return readIndex(t, "") }

// readIndex reads the corpus's folder, or the one beside it whose name has this suffix.
func readIndex(t testing.TB, suffix string) []corpusEntry {
	dir := filepath.Clean(cmp.Or(os.Getenv("REROOT_CORPUS"), "../../../../shared/corpus")) + suffix
	index, err := os.ReadFile(filepath.Join(dir, "INDEX.tsv"))
	if os.IsNotExist(err) && os.Getenv("REROOT_CORPUS") == "" && os.Getenv("CI") == "" {
		t.Skip("no corpus; REROOT_CORPUS names its folder")
	} else if err != nil {
		t.Fatalf("no corpus; REROOT_CORPUS names its folder: %v", err)
	}
	var entries []corpusEntry
	for _, row := range strings.Split(strings.TrimSpace(string(index)), "\n")[1:] {
		cells := strings.Split(row, "\t")
		entries = append(entries, corpusEntry{cells[0], cells[1], cells[2], filepath.Join(dir, cells[0])})
	}
	return entries
}

func (e corpusEntry) read(t testing.TB, file string) []byte {
	text, err := os.ReadFile(filepath.Join(e.dir, file))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestCorpusAnswers(t *testing.T) {
	for _, e := range readCorpus(t) {
		t.Run(e.name, func(t *testing.T) {
			stock := e.read(t, "default.yaml")
			got, _ := fix(t, stock, distro("k0s"))
			if e.answer == "rules" {
				byRules(t, e.name, stock, got)
			} else {
				e.byOutsideAnswer(t, stock, got)
			}
		})
	}
}

// byOutsideAnswer judges an entry that must stay as it is, or equal its vendor's.
func (e corpusEntry) byOutsideAnswer(t *testing.T, stock, got []byte) {
	if e.answer == "vendor" {
		if wrong := differences(t, stock, e.read(t, "vendor-k0s.yaml"), got); wrong != "" {
			t.Errorf("to match the vendor's, it still needs:\n%s", wrong)
		}
	} else if !bytes.Equal(got, stock) {
		t.Errorf("it was changed:\n%s", diff(stock, got))
	}
}

// differences returns the edits that would make got the vendor's answer, in
// which Windows workloads are as in stock and variables are in any order.
func differences(t testing.TB, stock, vendor, got []byte) string {
	before, want, have := objects(t, stock), objects(t, vendor), objects(t, got)
	if len(have) != len(want) {
		return "as many documents"
	}
	var wrong []string
	for i := range want {
		pod := before[i].Get("spec", "template", "spec")
		if pod.Str("nodeSelector", "kubernetes.io/os") == "windows" {
			want[i] = before[i]
		}
		for _, op := range object.Diff(sortEnv(have[i]), sortEnv(want[i])) {
			wrong = append(wrong, want[i].Str("metadata", "name")+op.Path.String()+" = "+string(op.Value.AppendJSON(nil)))
		}
	}
	return strings.Join(wrong, "\n")
}

func sortEnv(n *object.Node) *object.Node {
	out := *n
	out.Values = slices.Clone(n.Values)
	for i, child := range n.Values {
		if out.Values[i] = sortEnv(child); n.Step(i) == "env" && child.Is(object.List) {
			slices.SortStableFunc(out.Values[i].Values, func(a, b *object.Node) int { return cmp.Compare(a.Str("name"), b.Str("name")) })
		}
	}
	return &out
}

// byRules judges an entry that has no outside answer. These answers are
// model-labelled. Most are a replace on every line but the ones listed.
func byRules(t *testing.T, name string, stock, got []byte) {
	keep := map[string][]string{
		"sriov-network-device-plugin":  {"device-plugins"},
		"rdma-shared-device-plugin":    {"device-plugins"},
		"nvidia-dra-driver-gpu-before": {"mountPath", "kubelet/plugins\n"},
		"dranet":                       {"mountPath", "kubelet/plugins\n"},
		"nfd-topology-updater":         {"host-var", "kubelet\n", "kubelet\"\n"},
		"multus-thick":                 {"mountPath"},
		"kube-bench":                   {"kubelet"},
		"security-profiles-operator":   {"seccomp/operator"},
	}[name]
	added := map[string]string{
		"nvidia-dra-driver-gpu-before": "type: DirectoryOrCreate",
		"dranet":                       "type: DirectoryOrCreate",
	}[name]
	if name == "kubevirt-cr" {
		if patches := objects(t, got)[0].Items("spec", "customizeComponents", "patches"); len(patches) != 2 {
			t.Errorf("got %d patches, want 2:\n%s", len(patches), got)
		}
		return
	}
	var want []byte
	for line := range bytes.Lines(stock) {
		if !slices.ContainsFunc(keep, func(part string) bool { return bytes.Contains(line, []byte(part)) }) {
			line = bytes.ReplaceAll(line, []byte("var/lib/kubelet"), []byte("var/lib/k0s/kubelet")) // a pattern may lack the first slash
		} else if added != "" && bytes.HasSuffix(line, []byte(" path: /var/lib/kubelet/plugins\n")) {
			indent, _, _ := bytes.Cut(line, []byte("path:"))
			line = slices.Concat(line, indent, []byte(added+"\n"))
		}
		want = append(want, line...)
	}
	if !bytes.Equal(got, want) {
		t.Errorf("from want to got:\n%s", diff(want, got))
	}
}

// TestCorpusPromises holds every entry to the promises, on layouts that move
// different things, and with the text saved in other ways.
func TestCorpusPromises(t *testing.T) {
	for _, e := range readCorpus(t) {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			stock := e.read(t, "default.yaml")
			if findings := check(t, stock, root(kubelet.DefaultRoot)); report.Broken(findings) {
				t.Errorf("the stock file is broken on a default node: %+v", findings)
			}
			for _, target := range []string{"k0s", "microk8s", "k3s-pre-1.17.3"} {
				got, findings := fix(t, stock, distro(target))
				if report.Broken(findings) && target == "k0s" {
					t.Errorf("%s: not all is fixed: %+v", target, findings)
				}
				if again, _ := fix(t, got, distro(target)); !bytes.Equal(again, got) {
					t.Errorf("%s: a second fix changes it:\n%s", target, diff(got, again))
				}
				if after := check(t, got, distro(target)); report.Broken(after) != report.Broken(findings) {
					t.Errorf("%s: check and fix disagree: %+v", target, after)
				}
				if report.Broken(check(t, stock, distro(target))) != (!bytes.Equal(got, stock) || report.Broken(findings)) {
					t.Errorf("%s: check of the stock file does not foretell fix", target)
				}
				if target != "k0s" {
					continue
				}
				if crlf, _ := fix(t, toCRLF(stock), distro(target)); !bytes.Equal(crlf, toCRLF(got)) {
					t.Errorf("with CRLF:\n%s", diff(toCRLF(got), crlf))
				}
				// Written for one root, it is fixed for another.
				if moved, _ := fix(t, got, root("/data/kubelet")); report.Broken(check(t, moved, root("/data/kubelet"))) {
					t.Errorf("from k0s to another root:\n%s", diff(got, moved))
				}
			}
		})
	}
}

func toCRLF(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")) }

func objects(t failer, text []byte) []*object.Node {
	t.Helper()
	all, err := manifest.Objects(text)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return all
}
