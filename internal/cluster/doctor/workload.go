package doctor

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reroot-project/reroot/internal/kube"
)

// A Workload is what makes a pod: a DaemonSet, say, or the pod itself.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Static is set for a pod that a kubelet runs from a file.
	Static bool `json:"static,omitempty"`
	// ManagedBy is the "Kind name" of an operator's resource that owns it.
	ManagedBy string `json:"managedBy,omitempty"`
	// HelmRelease and HelmNamespace name the release that it, or ManagedBy, came from.
	HelmRelease   string `json:"helmRelease,omitempty"`
	HelmNamespace string `json:"helmNamespace,omitempty"`
}

func (w Workload) String() string {
	text := w.Kind + " " + w.Namespace + "/" + w.Name
	if w.Static {
		text = "static " + text
	}
	if w.ManagedBy != "" {
		text += ", managed by " + w.ManagedBy
	}
	if w.HelmRelease != "" {
		text += ", Helm release " + w.HelmNamespace + "/" + w.HelmRelease
	}
	return text
}

// owners reads the metadata of pods' owners, each once.
type owners struct {
	client *kube.Client
	read   map[string]metav1.ObjectMeta
}

// workloadOf follows a pod's controllers up to the last built-in one, and
// notes any operator above that.
func (o *owners) workloadOf(ctx context.Context, pod metav1.ObjectMeta) Workload {
	const deepest = 8 // owner references can loop
	w := Workload{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	w.noteHelm(pod)
	for at, depth := pod, 0; depth < deepest; depth++ {
		ref := metav1.GetControllerOfNoCopy(&at)
		if ref == nil {
			break
		}
		switch group, _, _ := strings.Cut(ref.APIVersion, "/"); {
		case ref.Kind == "Node" && group == "v1":
			w.Static = true
			return w
		case depth == 0 || w.ManagedBy == "" && (group == "apps" || group == "batch"):
			w.Kind, w.Name = ref.Kind, ref.Name
		default:
			w.ManagedBy = ref.Kind + " " + ref.Name
		}
		at = o.get(ctx, pod.Namespace, *ref)
		w.noteHelm(at)
	}
	return w
}

// noteHelm takes the release from the annotations that Helm sets, or else from
// the labels that charts do.
func (w *Workload) noteHelm(m metav1.ObjectMeta) {
	name := m.Annotations["meta.helm.sh/release-name"]
	if name == "" && w.HelmRelease == "" {
		if m.Labels["app.kubernetes.io/managed-by"] == "Helm" {
			name = m.Labels["app.kubernetes.io/instance"]
		} else if m.Labels["heritage"] == "Helm" {
			name = m.Labels["release"]
		}
	}
	if name != "" {
		w.HelmRelease, w.HelmNamespace = name, cmp.Or(m.Annotations["meta.helm.sh/release-namespace"], w.Namespace)
	}
}

// get returns nothing for an owner that cannot be read; its name is still known.
func (o *owners) get(ctx context.Context, namespace string, ref metav1.OwnerReference) metav1.ObjectMeta {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
	api := "/apis/" + ref.APIVersion
	if resource.Group == "" {
		api = "/api/" + ref.APIVersion
	}
	tail := "/" + resource.Resource + "/" + ref.Name
	path := api + "/namespaces/" + namespace + tail
	if m, ok := o.read[path]; ok {
		return m
	}
	var object struct{ Metadata metav1.ObjectMeta }
	if o.client.Get(ctx, path, &object) != nil {
		_ = o.client.Get(ctx, api+tail, &object) // it may have no namespace
	}
	o.read[path] = object.Metadata
	return object.Metadata
}
