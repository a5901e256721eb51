package doctor

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reroot-project/reroot/internal/report"
)

const (
	daemonSet    = "/apis/apps/v1/namespaces/ns/daemonsets/ds"
	argoAPI      = "/apis/argoproj.io/v1alpha1"
	k0sAPI       = "/apis/helm.k0sproject.io/v1beta1"
	k3sAPI       = "/apis/helm.cattle.io/v1"
	applications = argoAPI + "/applications"
	k0sCharts    = k0sAPI + "/charts"
	helmCharts   = k3sAPI + "/helmcharts"

	ofRelease   = "meta.helm.sh/release-name: rel, meta.helm.sh/release-namespace: ns"
	chartLabels = "labels: {app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: rel}"
	byHelm      = chartLabels + ", annotations: {" + ofRelease + "}"
	byAddon     = `objectset.rio.cattle.io/id: "", objectset.rio.cattle.io/owner-gvk: "k3s.cattle.io/v1, Kind=Addon", objectset.rio.cattle.io/owner-name: disks`
	listsIt     = "status: {resources: [{group: apps, kind: DaemonSet, namespace: ns, name: ds}]}"

	fixHere = "reroot fix --root " + moved + " --pull -w ."
	fixFile = "reroot fix --root " + moved + " --pull -w FILE"
	upgrade = "helm upgrade rel CHART -n ns"
)

// adviceFor returns the remedy of a DaemonSet with this metadata, in a cluster that holds more.
func adviceFor(t *testing.T, metadata string, more api, parts ...string) Finding {
	t.Helper()
	a := api{
		pods:      stockPod("p", chartLabels+", "+ownedBy("apps/v1", "DaemonSet", "ds")),
		daemonSet: "metadata: {name: ds, namespace: ns, " + metadata + "}",
	}
	maps.Copy(a, more)
	return one(t, a.check(t), report.RuleToMend, parts...)
}

func TestTheAdviceGoesToTheOwner(t *testing.T) {
	tracking := func(id string) string {
		return chartLabels + ", annotations: {argocd.argoproj.io/tracking-id: '" + id + "'}"
	}
	for name, c := range map[string]struct {
		metadata string
		more     api
		owner    string
		advice   []string
	}{
		"HelmRelease": {
			"labels: {helm.toolkit.fluxcd.io/name: disks, helm.toolkit.fluxcd.io/namespace: flux}, annotations: {" + ofRelease + "}", nil,
			"Flux HelmRelease flux/disks", []string{fixHere},
		},
		"Kustomization": {
			"labels: {kustomize.toolkit.fluxcd.io/name: infra, kustomize.toolkit.fluxcd.io/namespace: flux}", nil,
			"Flux Kustomization flux/infra", []string{fixHere},
		},
		"tracking id":              {tracking("disks:apps/DaemonSet:ns/ds"), nil, "Argo CD Application disks", []string{fixHere}},
		"Application of a team":    {tracking("team_disks:apps/DaemonSet:ns/ds"), nil, "Argo CD Application team/disks", []string{fixHere}},
		"Argo CD's own label":      {"labels: {argocd.argoproj.io/instance: disks}", nil, "Argo CD Application disks", []string{fixHere}},
		"release adopted by label": {byHelm, api{applications: "- {metadata: {name: rel, namespace: argo}, " + listsIt + "}"}, "Argo CD Application argo/rel", []string{fixHere}},
		"another label key": {
			"labels: {example.com/app: team_disks}", api{applications: "- {metadata: {name: disks, namespace: team}, " + listsIt + "}"},
			"Argo CD Application team/disks", []string{fixHere},
		},
		"k0s's configuration": {
			byHelm, api{k0sCharts: "- {metadata: {name: k0s-addon-chart-rel, namespace: kube-system, labels: {k0s.k0sproject.io/stack: helm}}, spec: {releaseName: rel, namespace: ns}}"},
			"k0s Chart kube-system/k0s-addon-chart-rel", []string{"undoes an edit", "k0sctl file", fixFile},
		},
		"Chart in a stack": {
			byHelm, api{k0sCharts: "- {metadata: {name: rel, namespace: kube-system, labels: {k0s.k0sproject.io/stack: disks}}, spec: {namespace: ns}}"},
			"k0s Chart kube-system/rel", []string{"manifests/disks", fixHere},
		},
		"renamed Chart": {
			byHelm, api{k0sCharts: "- {metadata: {name: c, namespace: kube-system}, spec: {releaseName: new, namespace: new}, status: {releaseName: rel, namespace: ns}}"},
			"k0s Chart kube-system/c", []string{"in the repository", fixHere},
		},
		"stack":     {"labels: {k0s.k0sproject.io/stack: disks}", nil, "k0s stack disks", []string{"manifests/disks", fixHere}},
		"HelmChart": {byHelm, api{helmCharts: "- metadata: {name: rel, namespace: ns}"}, "k3s/RKE2 HelmChart ns/rel", []string{"in the repository", fixHere}},
		"HelmChart in a file": {
			byHelm, api{helmCharts: "- {metadata: {name: rel, namespace: kube-system, annotations: {" + byAddon + "}}, spec: {targetNamespace: ns}}"},
			"k3s/RKE2 HelmChart kube-system/rel", []string{"disks.yaml", fixFile},
		},
		"packaged with RKE2": {
			byHelm, api{helmCharts: "- metadata: {name: rel, namespace: ns, annotations: {helm.cattle.io/chart-url: u, " + byAddon + "}}"},
			"k3s/RKE2 HelmChart ns/rel", []string{"HelmChartConfig ns/rel", "reroot values --root " + moved + " CHART"},
		},
		"packaged with k3s": {
			byHelm, api{helmCharts: "- {metadata: {name: rel, namespace: ns}, spec: {chart: 'https://%{KUBERNETES_API}%/static/charts/rel-1.tgz'}}"},
			"k3s/RKE2 HelmChart ns/rel", []string{"HelmChartConfig ns/rel"},
		},
		"Addon": {"annotations: {" + byAddon + "}", nil, "k3s/RKE2 Addon disks", []string{"disks.yaml", fixFile}},
		"Fleet": {"annotations: {objectset.rio.cattle.io/id: default-infra-disks, " + ofRelease + "}", nil, "Fleet Bundle infra-disks", []string{fixHere, "helm.values"}},
		"above an operator": {
			ownedBy("example.com/v1", "Policy", "main"),
			api{"/apis/example.com/v1/policies/main": "metadata: {name: main, annotations: {argocd.argoproj.io/tracking-id: 'disks:example.com/Policy:any/main'}}"},
			"Argo CD Application disks", []string{"managed by Policy main", fixHere},
		},
		"found despite a refusal": {
			byHelm, api{applications: "forbidden", argoAPI: "resources: [{name: applications}]", helmCharts: "- metadata: {name: rel, namespace: ns}"},
			"k3s/RKE2 HelmChart ns/rel", []string{fixHere},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := adviceFor(t, c.metadata, c.more, append(c.advice, ", from "+c.owner+", on node a")...)
			if strings.Contains(f.Remedy, "helm upgrade") || strings.Contains(f.Remedy, "kubectl apply") || f.Workload.Owner.Unknown != "" {
				t.Errorf("for %+v the advice is: %s", f.Workload.Owner, f.Remedy)
			}
		})
	}
}

func TestAPlainReleaseHasNoOwner(t *testing.T) {
	annotated := func(more string) string { return chartLabels + ", annotations: {" + ofRelease + ", " + more + "}" }
	for name, c := range map[string]struct {
		metadata string
		more     api
	}{
		"no tool":                       {byHelm, nil},
		"an Application of that name":   {byHelm, api{applications: "- {metadata: {name: rel}, status: {resources: [{group: apps, kind: DaemonSet, namespace: other, name: ds}]}}"}},
		"one that no label names":       {byHelm, api{applications: "- {metadata: {name: remote}, " + listsIt + "}"}},
		"a tracking id of another kind": {annotated("argocd.argoproj.io/tracking-id: 'a:apps/Deployment:ns/ds'"), nil},
		"of another name":               {annotated("argocd.argoproj.io/tracking-id: 'a:apps/DaemonSet:ns/other'"), nil},
		"of another namespace":          {annotated("argocd.argoproj.io/tracking-id: 'a:apps/DaemonSet:other/ds'"), nil},
		"another controller's set":      {annotated("objectset.rio.cattle.io/id: x, objectset.rio.cattle.io/owner-gvk: other"), nil},
		"other Charts":                  {byHelm, api{k0sCharts: "- {metadata: {name: rel}, spec: {namespace: other}}\n- {metadata: {name: other}, spec: {namespace: ns}}"}},
		"other HelmCharts":              {byHelm, api{helmCharts: "- {metadata: {name: rel, namespace: ns}, spec: {targetNamespace: other}}\n- metadata: {name: other, namespace: ns}"}},
		"an unmanaged HelmChart":        {byHelm, api{helmCharts: "- metadata: {name: rel, namespace: ns, annotations: {helmcharts.helm.cattle.io/unmanaged: ''}}"}},
		"refusals of what is not there": {byHelm, api{k0sCharts: "forbidden", helmCharts: "forbidden", applications: "forbidden", argoAPI: "resources: [{name: rollouts}]"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := adviceFor(t, c.metadata, c.more, "Helm release ns/rel", upgrade)
			if text, _ := json.Marshal(f.Workload); strings.Contains(string(text), "owner") {
				t.Errorf("the workload is %s", text)
			}
		})
	}
}

func TestNoUpgradeIsAdvisedIfTheOwnerCannotBeRead(t *testing.T) {
	for cause, more := range map[string]api{
		"DaemonSet ds could not be read":                {daemonSet: "forbidden"},
		"applications.argoproj.io could not be listed":  {applications: "forbidden", argoAPI: "resources: [{name: applications}]"},
		"charts.helm.k0sproject.io could not be listed": {k0sCharts: "forbidden", k0sAPI: "resources: [{name: charts}]"},
		"helmcharts.helm.cattle.io could not be listed": {helmCharts: "forbidden", k3sAPI: "forbidden"},
	} {
		if f := adviceFor(t, byHelm, more, cause, fixHere); strings.Contains(f.Remedy, "helm upgrade") || !strings.HasPrefix(f.Workload.Owner.Unknown, cause) {
			t.Errorf("for %+v the advice is: %s", f.Workload.Owner, f.Remedy)
		}
	}
}

func TestNoUpgradeIsAdvisedForAChartThatWasOnlyRendered(t *testing.T) {
	if f := adviceFor(t, chartLabels, nil, "Helm did not install it", fixHere); strings.Contains(f.Remedy, "helm upgrade") {
		t.Errorf("the advice is: %s", f.Remedy)
	}
}

func TestTheOwnerInJSON(t *testing.T) {
	f := adviceFor(t, byHelm, api{k0sCharts: "- {metadata: {name: rel, namespace: kube-system, labels: {k0s.k0sproject.io/stack: disks}}, spec: {namespace: ns}}"})
	const want = `{"kind":"DaemonSet","namespace":"ns","name":"ds","helmRelease":"rel","helmNamespace":"ns",` +
		`"owner":{"tool":"k0s","kind":"Chart","namespace":"kube-system","name":"rel","origin":"manifests","file":"disks"}}`
	if text, err := json.Marshal(f.Workload); err != nil || string(text) != want {
		t.Errorf("got %v and %s", err, text)
	}
}

func TestOwnersAreListedOnce(t *testing.T) {
	var lists atomic.Int32
	client := api{pods: stockPod("p", byHelm) + stockPod("q", byHelm)}.client(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == k0sCharts {
			lists.Add(1)
		}
		http.NotFound(w, r)
	})
	if _, err := Cluster(t.Context(), client, Request{}); err != nil || lists.Load() != 1 {
		t.Errorf("got %v after %d lists", err, lists.Load())
	}
}
