package install_test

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
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/reroot-project/reroot/test/lab"
)

const everyValue = `
imagePullPolicy: Always
imagePullSecrets: [one, "2"]
from: [/srv/a b/$(X)/, /data//kubelet]
webhook:
  replicas: 3
  port: 10250
  metricsPort: 9090
  hostNetwork: true
  hostPort: 20443
  gateTimeout: 1m
  certificateLifetime: 24h
  priorityClassName: ""
  resources: {requests: {memory: 1Gi}, limits: null}
  nodeSelector: {pool: "<system>"}
  tolerations: []
agent: {apiServerHost: api.example, apiServerPort: 443}
`

func objectsOf(t *testing.T, stream string) map[string]map[string]any {
	objects := map[string]map[string]any{}
	for documents := kubeyaml.NewYAMLToJSONDecoder(strings.NewReader(stream)); ; {
		var o unstructured.Unstructured
		err := documents.Decode(&o.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		if check(t, err); o.Object != nil && o.GetKind() != "Namespace" {
			objects[o.GetKind()+" "+o.GetName()] = o.Object
		}
	}
}

func TestHelmRendersWhatInstallApplies(t *testing.T) {
	lab.Need(t, "helm3", "helm4")
	values, catalog := filepath.Join(t.TempDir(), "values.yaml"), filepath.Join(t.TempDir(), "catalog.yaml")
	check(t, errors.Join(os.WriteFile(values, []byte(everyValue), 0o600), os.WriteFile(catalog, []byte(ownCatalog+"---"+ownCatalog), 0o600)))
	for name, c := range map[string]struct{ reroot, helm []string }{
		"defaults":    {},
		"every value": {[]string{"-f", values, "--catalog", catalog}, []string{"-f", values, "--set-file", "catalog=" + catalog}},
	} {
		ours := objectsOf(t, lab.Try(t, exec.Command(lab.Reroot(t), append([]string{"install", "--dry-run", "--image", image, "-n", "123"}, c.reroot...)...)).OK(t))
		check(t, same(len(ours) >= 19, true))
		for _, helm := range []string{"helm3", "helm4"} {
			args := append([]string{"template", "any", lab.Repo(t) + "/deploy/chart", "--set", "image=" + image, "-n", "123"}, c.helm...)
			if diff := cmp.Diff(objectsOf(t, lab.Try(t, exec.Command(helm, args...)).OK(t)), ours); diff != "" {
				t.Errorf("%s with %s:\n%s", helm, name, diff)
			}
		}
	}
}
