package helm

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/reroot-project/reroot/test/lab"
)

// TestCorpusThroughKustomize has real kustomize apply the patches for every
// manifest in the corpus, and compares the objects with those that fix prints.
func TestCorpusThroughKustomize(t *testing.T) {
	corpus := lab.Corpus(t)
	files, _ := filepath.Glob(filepath.Join(corpus, "*/*.yaml")) // the pattern is well formed
	if files == nil {
		t.Fatal("no manifests in " + corpus)
	}
	lab.Need(t, "kustomize")
	reroot := lab.Reroot(t)
	for _, file := range files {
		// A vendor's render for k0s is moved on to another root, so that it has edits too.
		distro := "k0s"
		if filepath.Base(file) != "default.yaml" {
			distro = "ibm"
		}
		t.Run(filepath.Base(filepath.Dir(file))+"/"+distro, func(t *testing.T) {
			t.Parallel()
			fixed := lab.Try(t, exec.Command(reroot, "fix", "--distro", distro, file))
			patches := lab.Try(t, exec.Command(reroot, "fix", "--distro", distro, "--emit", "kustomize", file)).Exits(t, fixed.Code)
			input, err := os.ReadFile(file)
			dir := t.TempDir()
			if err = errors.Join(err,
				os.WriteFile(filepath.Join(dir, "input.yaml"), input, 0o600),
				os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [input.yaml]\n"+patches.Stdout), 0o600),
			); err != nil {
				t.Fatal(err)
			}
			built := lab.Try(t, exec.Command("kustomize", "build", dir)).OK(t)
			if diff := cmp.Diff(objects(t, fixed.Stdout), objects(t, built+"\n")); diff != "" {
				t.Errorf("fix (-) and kustomize (+) differ:\n%s", diff)
			}
		})
	}
}

// objects reads a stream as Kubernetes would, by each object's identity.
func objects(t *testing.T, stream string) map[string]map[string]any {
	t.Helper()
	found := map[string]map[string]any{}
	for documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(stream)); ; {
		var obj unstructured.Unstructured
		if err := documents.Decode(&obj.Object); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if obj.Object == nil {
			continue
		}
		// kustomize drops empty annotations from everything that it reads.
		if len(obj.GetAnnotations()) == 0 {
			obj.SetAnnotations(nil)
		}
		found[obj.GetKind()+" "+obj.GetNamespace()+"/"+obj.GetName()] = obj.Object
	}
	if len(found) == 0 {
		t.Fatal("no objects")
	}
	return found
}
