package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reroot-project/reroot/internal/kube"
)

// An Owner is the object from which a tool deploys a workload, undoing changes that are made elsewhere.
type Owner struct {
	Tool      string `json:"tool,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Origin is set if the object is made from something that no repository need hold.
	Origin string `json:"origin,omitempty"`
	// File is the name of that stack or file, for the origin "manifests".
	File string `json:"file,omitempty"`
	// Unknown says why it cannot be told whether there is an owner.
	Unknown string `json:"unknown,omitempty"`
}

const (
	toolFlux  = "Flux"
	toolArgo  = "Argo CD"
	toolK0s   = "k0s"
	toolK3s   = "k3s/RKE2"
	toolFleet = "Fleet"

	fromConfiguration = "configuration"
	fromManifests     = "manifests" // the folder that a control plane node applies
	fromPackage       = "packaged"  // shipped with the distribution
)

func (o Owner) String() string {
	return o.Tool + " " + o.Kind + " " + path.Join(o.Namespace, o.Name)
}

// anyObject is what objects of all kinds have in common.
type anyObject struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta
}

// ownerOf finds the owner of w, given the highest of its controllers that could be read.
func (o *owners) ownerOf(ctx context.Context, w Workload, top anyObject) Owner {
	if owner := markedOwner(top); owner.Name != "" {
		return owner
	}
	var unknown Owner
	for _, find := range []func(context.Context, Workload, anyObject) (Owner, error){o.application, o.k0sChart, o.helmChart} {
		if owner, err := find(ctx, w, top); owner.Name != "" {
			return owner
		} else if err != nil && unknown.Unknown == "" {
			unknown.Unknown = err.Error()
		}
	}
	return unknown
}

// markedOwner reads the labels and annotations that only one tool sets. It does not
// look for the object that they name, which may be in another cluster.
func markedOwner(r anyObject) Owner {
	labels, annotations := r.Metadata.Labels, r.Metadata.Annotations
	for _, flux := range [][2]string{{"HelmRelease", "helm.toolkit.fluxcd.io"}, {"Kustomization", "kustomize.toolkit.fluxcd.io"}} {
		if name := labels[flux[1]+"/name"]; name != "" {
			return Owner{Tool: toolFlux, Kind: flux[0], Namespace: labels[flux[1]+"/namespace"], Name: name}
		}
	}
	if app := cmp.Or(trackedBy(r), labels["argocd.argoproj.io/instance"]); app != "" {
		if namespace, name, elsewhere := strings.Cut(app, "_"); elsewhere {
			return Owner{Tool: toolArgo, Kind: "Application", Namespace: namespace, Name: name}
		}
		return Owner{Tool: toolArgo, Kind: "Application", Name: app}
	}
	if stack := labels["k0s.k0sproject.io/stack"]; stack != "" {
		return Owner{Tool: toolK0s, Kind: "stack", Name: stack, Origin: fromManifests, File: stack}
	}
	// Rancher's controllers all mark what they apply as a set. Only Fleet does so through Helm, and names no owner.
	const set = "objectset.rio.cattle.io/"
	switch id, kind := annotations[set+"id"], annotations[set+"owner-gvk"]; {
	case kind == "k3s.cattle.io/v1, Kind=Addon":
		name := annotations[set+"owner-name"]
		return Owner{Tool: toolK3s, Kind: "Addon", Namespace: annotations[set+"owner-namespace"], Name: name, Origin: fromManifests, File: name}
	case kind == "" && id != "" && annotations[releaseName] != "":
		// The id is the bundle's name, between the agent's default namespace and any scope.
		return Owner{Tool: toolFleet, Kind: "Bundle", Name: strings.TrimSuffix(strings.TrimPrefix(id, "default-"), "-cattle-fleet-local-system")}
	}
	return Owner{}
}

// trackedBy returns the Application in Argo CD's annotation. As for Argo CD, one that
// was copied from another object does not count.
func trackedBy(r anyObject) string {
	app, rest, _ := strings.Cut(r.Metadata.Annotations["argocd.argoproj.io/tracking-id"], ":")
	kind, object, _ := strings.Cut(rest, ":")
	namespace, name, _ := strings.Cut(object, "/")
	if kind != r.GroupVersionKind().Group+"/"+r.Kind || name != r.Metadata.Name || namespace != cmp.Or(r.Metadata.Namespace, namespace) {
		return ""
	}
	return app
}

type application struct {
	Metadata struct{ Namespace, Name string }
	Status   struct{ Resources []tracked }
}

type tracked struct{ Group, Kind, Namespace, Name string }

// application finds one that tracks by a label. Charts set the usual label too, and its key
// can be changed, so the Application must both be named by some label and list the object.
func (o *owners) application(ctx context.Context, _ Workload, top anyObject) (Owner, error) {
	m := top.Metadata
	if len(m.Labels) == 0 {
		return Owner{}, nil
	}
	apps, err := o.applications.all(ctx, o.client, schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "applications"})
	values := slices.Collect(maps.Values(m.Labels))
	for _, app := range apps {
		namespace, name := app.Metadata.Namespace, app.Metadata.Name
		if (slices.Contains(values, name) || slices.Contains(values, namespace+"_"+name)) &&
			slices.Contains(app.Status.Resources, tracked{top.GroupVersionKind().Group, top.Kind, m.Namespace, m.Name}) {
			return Owner{Tool: toolArgo, Kind: "Application", Namespace: namespace, Name: name}, nil
		}
	}
	return Owner{}, err
}

type k0sChart struct {
	Metadata     metav1.ObjectMeta
	Spec, Status struct{ ReleaseName, Namespace string }
}

// k0sChart goes by the release's name, since k0s leaves no mark on what a chart makes.
func (o *owners) k0sChart(ctx context.Context, w Workload, _ anyObject) (Owner, error) {
	if w.HelmRelease == "" {
		return Owner{}, nil
	}
	charts, err := o.k0sCharts.all(ctx, o.client, schema.GroupVersionResource{Group: "helm.k0sproject.io", Version: "v1beta1", Resource: "charts"})
	for _, c := range charts {
		m := c.Metadata
		if cmp.Or(c.Status.ReleaseName, c.Spec.ReleaseName, m.Name) != w.HelmRelease || cmp.Or(c.Status.Namespace, c.Spec.Namespace) != w.HelmNamespace {
			continue
		}
		owner := chartOwner(toolK0s, "Chart", m)
		if owner.File == "helm" && strings.HasPrefix(m.Name, "k0s-addon-chart-") {
			owner.Origin, owner.File = fromConfiguration, ""
		}
		return owner, nil
	}
	return Owner{}, err
}

type helmChart struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ Chart, TargetNamespace string }
}

// helmChart goes by the release's name too.
func (o *owners) helmChart(ctx context.Context, w Workload, _ anyObject) (Owner, error) {
	if w.HelmRelease == "" {
		return Owner{}, nil
	}
	charts, err := o.helmCharts.all(ctx, o.client, schema.GroupVersionResource{Group: "helm.cattle.io", Version: "v1", Resource: "helmcharts"})
	for _, c := range charts {
		m := c.Metadata
		if m.Name != w.HelmRelease || cmp.Or(c.Spec.TargetNamespace, m.Namespace) != w.HelmNamespace || metav1.HasAnnotation(m, "helmcharts.helm.cattle.io/unmanaged") {
			continue
		}
		owner := chartOwner(toolK3s, "HelmChart", m)
		// RKE2 notes where a chart that it ships came from, and k3s serves its own.
		if metav1.HasAnnotation(m, "helm.cattle.io/chart-url") || strings.Contains(c.Spec.Chart, "%{KUBERNETES_API}%/static/") {
			owner.Origin, owner.File = fromPackage, ""
		}
		return owner, nil
	}
	return Owner{}, err
}

// chartOwner notes whether a chart's object is itself applied from a file on the control plane.
func chartOwner(tool, kind string, m metav1.ObjectMeta) Owner {
	above := markedOwner(anyObject{Metadata: m})
	return Owner{Tool: tool, Kind: kind, Namespace: m.Namespace, Name: m.Name, Origin: above.Origin, File: above.File}
}

// A listing holds all objects of a custom resource, which are read when first needed.
type listing[T any] struct {
	read  bool
	items []T
	err   error
}

// all returns nothing, and no error, if the cluster has no such resource.
func (l *listing[T]) all(ctx context.Context, client *kube.Client, r schema.GroupVersionResource) ([]T, error) {
	if l.read {
		return l.items, l.err
	}
	l.read = true
	api := "/apis/" + r.GroupVersion().String()
	err := kube.List(ctx, client, api+"/"+r.Resource, nil, func(item T) error {
		l.items = append(l.items, item)
		return nil
	})
	if err != nil && !apierrors.IsNotFound(err) && mayServe(ctx, client, api, r.Resource) {
		l.err = fmt.Errorf("%s could not be listed: %w", r.GroupResource(), err)
	}
	return l.items, l.err
}

// mayServe asks discovery, which every user may read. An API server forbids even what it does not have.
func mayServe(ctx context.Context, client *kube.Client, api, name string) bool {
	var served struct{ Resources []metav1.APIResource }
	if err := client.Get(ctx, api, &served); err != nil {
		return !apierrors.IsNotFound(err)
	}
	return slices.ContainsFunc(served.Resources, func(r metav1.APIResource) bool { return r.Name == name })
}
