package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	// Owner is what deploys it, or ManagedBy.
	Owner Owner `json:"owner,omitzero"`

	// rendered is set if it has a chart's labels, but Helm did not install it.
	rendered bool
}

// releaseName is the annotation that Helm sets on all that it installs.
const releaseName = "meta.helm.sh/release-name"

func (w Workload) String() string {
	text := w.Kind + " " + w.Namespace + "/" + w.Name
	if w.Static {
		text = "static " + text
	}
	if w.ManagedBy != "" {
		text += ", managed by " + w.ManagedBy
	}
	if w.Owner.Name != "" {
		text += ", from " + w.Owner.String()
	} else if w.HelmRelease != "" {
		text += ", Helm release " + w.HelmNamespace + "/" + w.HelmRelease
	}
	return text
}

// owners reads the metadata of pods' owners, each once.
type owners struct {
	client *kube.Client
	read   map[string]reading

	applications listing[application]
	k0sCharts    listing[k0sChart]
	helmCharts   listing[helmChart]
}

type reading struct {
	metadata metav1.ObjectMeta
	err      error
}

// workloadOf follows a pod's controllers up to the last built-in one, and
// notes any operator above that, and what deploys the highest of them.
func (o *owners) workloadOf(ctx context.Context, pod metav1.ObjectMeta) Workload {
	const deepest = 8 // owner references can loop
	w := Workload{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	w.noteHelm(pod)
	top := anyObject{metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, pod}
	var unread error
	for depth := 0; depth < deepest; depth++ {
		ref := metav1.GetControllerOfNoCopy(&top.Metadata)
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
		above := o.get(ctx, pod.Namespace, *ref)
		if above.err != nil {
			unread = fmt.Errorf("%s %s could not be read: %w", ref.Kind, ref.Name, above.err)
			break
		}
		top = anyObject{metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}, above.metadata}
		w.noteHelm(top.Metadata)
	}
	w.rendered = unread == nil && w.HelmRelease != "" && top.Metadata.Annotations[releaseName] == ""
	if w.Owner = o.ownerOf(ctx, w, top); w.Owner.Name == "" && unread != nil && !apierrors.IsNotFound(unread) {
		w.Owner.Unknown = unread.Error()
	}
	return w
}

// noteHelm takes the release from the annotations that Helm sets, or else from
// the labels that charts do.
func (w *Workload) noteHelm(m metav1.ObjectMeta) {
	name := m.Annotations[releaseName]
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

// get reads a controller, which may have no namespace.
func (o *owners) get(ctx context.Context, namespace string, ref metav1.OwnerReference) reading {
	plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
	api := "/apis/" + ref.APIVersion
	if plural.Group == "" {
		api = "/api/" + ref.APIVersion
	}
	tail := "/" + plural.Resource + "/" + ref.Name
	path := api + "/namespaces/" + namespace + tail
	if r, ok := o.read[path]; ok {
		return r
	}
	var object anyObject
	err := o.client.Get(ctx, path, &object)
	if err != nil {
		if again := o.client.Get(ctx, api+tail, &object); again == nil || apierrors.IsNotFound(err) {
			err = again
		}
	}
	o.read[path] = reading{object.Metadata, err}
	return o.read[path]
}
