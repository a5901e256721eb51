package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

// addOwner defines as much of a tool's resource as doctor reads, and makes one. No controller acts on it.
func (c fixture) addOwner(t *testing.T, group, version, kind, manifest string) {
	t.Helper()
	plural := strings.ToLower(kind) + "s"
	c.Apply(t, fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s.%s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {kind: %s, plural: %[1]s}
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, plural, group, kind, version))
	c.Kubectl(t, "wait", "--for", "condition=Established", "crd/"+plural+"."+group)
	lab.Until(t, "the API server to take a "+kind, func() error {
		return c.TryKubectl(t, "apply", "-f", c.WriteFile(t, "owner.yaml", manifest)).Err()
	})
}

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

	c.addOwner(t, "helm.k0sproject.io", "v1beta1", "Chart", configuredChart)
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
	c.awaitSound(t, "default/meter")
}

func (c fixture) awaitSound(t *testing.T, workload string) {
	t.Helper()
	lab.Until(t, "the fault to go", func() error {
		if left := c.judged(t).about(workload); len(left) > 0 {
			return fmt.Errorf("left: %+v", left)
		}
		return nil
	})
}

const packagedChart = `apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: gauges, namespace: default, annotations: {helm.cattle.io/chart-url: shipped}}
spec: {}
`

// valued follows each advice that names "reroot values". k3s's and Fleet's controllers give
// such values to Helm, and here the test does. Between the cases the release loses them again.
func (c fixture) valued(t *testing.T) {
	lab.Need(t, "helm")
	c.WriteFile(t, "gauges/Chart.yaml", "{apiVersion: v2, name: gauges, version: 1.0.0}")
	c.WriteFile(t, "gauges/values.yaml", "kubeletDir: "+lab.DefaultRoot)
	c.WriteFile(t, "gauges/templates/gauge.yaml", strings.Replace(
		reader("gauge", "k0s", lab.DefaultRoot+"/pod-resources"), "{path: "+lab.DefaultRoot, "{path: {{ .Values.kubeletDir }}", 1))
	defer c.Run(t, "helm", "uninstall", "gauges")
	follow := func(subject, pattern, then string) {
		t.Helper()
		c.Run(t, c.typed(t, "helm upgrade --install --reset-values gauges ./files/gauges")...)
		advice := c.await(t, [2]string{"to-mend", "default/gauge, " + subject}).must(t, "to-mend", "default/gauge, "+subject).Mend
		c.Run(t, c.typed(t, strings.ReplaceAll(part(t, advice, pattern)[1], "CHART", "./files/gauges")+then)...)
		c.awaitSound(t, "default/gauge")
	}
	const controller = " >more.yaml; helm upgrade gauges ./files/gauges -f more.yaml"
	follow("Helm release default/gauges", `(reroot values .*\nhelm upgrade .*)`, "")
	c.addOwner(t, "helm.cattle.io", "v1", "HelmChart", packagedChart)
	follow("from k3s/RKE2 HelmChart default/gauges", `spec.valuesContent the output of: (.*)`, controller)
	c.Kubectl(t, "annotate", "daemonset", "gauge", "objectset.rio.cattle.io/id=default-infra")
	follow("from Fleet Bundle infra", `helm.values the output of: (.*)`, controller)
}
