package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

// k0sCharts is as much of k0s's resource as doctor reads. No controller acts on it.
const k0sCharts = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: charts.helm.k0sproject.io}
spec:
  group: helm.k0sproject.io
  scope: Namespaced
  names: {kind: Chart, plural: charts}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

const configuredChart = `apiVersion: helm.k0sproject.io/v1beta1
kind: Chart
metadata: {name: k0s-addon-chart-meters, namespace: kube-system, labels: {k0s.k0sproject.io/stack: helm}}
spec: {chartName: lab/meters, releaseName: meters, namespace: default}
`

// onlooker may read pods and their workloads, and no custom resource.
const onlooker = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: onlooker}
rules: [{apiGroups: ["", apps, storage.k8s.io], resources: ["*"], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: onlooker}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: onlooker}
subjects: [{kind: User, name: onlooker}]
`

// owned gives one DaemonSet the marks of Helm alone, then a k0s Chart, and then the labels of Flux.
func (c fixture) owned(t *testing.T) {
	manifest := reader("meter", "k0s", lab.DefaultRoot+"/pod-resources")
	c.Apply(t, onlooker+"---\n"+manifest)
	defer c.Delete(t, manifest)
	c.Kubectl(t, "annotate", "daemonset", "meter", "meta.helm.sh/release-name=meters", "meta.helm.sh/release-namespace=default")
	advice := func(subject string, flags ...string) string {
		t.Helper()
		return c.judged(t, flags...).must(t, "to-mend", "DaemonSet default/meter, "+subject).Mend
	}
	c.await(t, [2]string{"to-mend", "default/meter"})
	// The API server forbids this user even the resources that it does not have.
	contains(t, advice("Helm release default/meters", "--as", "onlooker"), "helm upgrade meters")

	c.Apply(t, k0sCharts)
	c.Kubectl(t, "wait", "--for", "condition=Established", "crd/charts.helm.k0sproject.io")
	lab.Until(t, "the API server to take a Chart", func() error {
		if result := c.TryKubectl(t, "apply", "-f", c.WriteFile(t, "chart.yaml", configuredChart)); result.Code != 0 {
			return errors.New(result.Stderr)
		}
		return nil
	})
	configured := advice("from k0s Chart kube-system/k0s-addon-chart-meters")
	contains(t, configured, "k0sctl file", "reroot fix --distro k0s --pull -w FILE")
	refused := advice("Helm release default/meters", "--as", "onlooker")
	contains(t, refused, "charts.helm.k0sproject.io could not be listed", "forbidden")
	if strings.Contains(configured+refused, "helm upgrade") {
		t.Errorf("an upgrade is advised:\n%s\n%s", configured, refused)
	}

	c.Kubectl(t, "label", "daemonset", "meter", "kustomize.toolkit.fluxcd.io/name=infra", "kustomize.toolkit.fluxcd.io/namespace=flux-system")
	command := part(t, advice("from Flux Kustomization flux-system/infra"), `reroot fix .* --pull -w \.`)[0]
	file := c.WriteFile(t, "meter.yaml", manifest)
	c.Run(t, c.typed(t, "mkdir repository; cd repository; mv "+file+" .; "+command+"; kubectl apply -f .")...)
	lab.Until(t, "the fault to go", func() error {
		if left := c.judged(t).about("default/meter"); len(left) > 0 {
			return fmt.Errorf("left: %+v", left)
		}
		return nil
	})
}
