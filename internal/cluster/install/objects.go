// Package install puts the chart's objects into a cluster without Helm, and takes them out again.
//
// Call [Settings.Read] and then [Install] or [Print]; or call [Uninstall].
package install

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reroot-project/reroot/deploy"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// DefaultNamespace is where reroot goes unless it is told another.
const DefaultNamespace = "reroot-system"

const (
	kindNamespace     = "Namespace"
	kindConfiguration = "MutatingWebhookConfiguration"
	nameLabel         = "app.kubernetes.io/name"
	componentLabel    = "app.kubernetes.io/component"
)

// A kind is one that the chart has, or had in an earlier release.
type kind struct{ name, api, resource string }

// kinds are in the order of applying, and removed in reverse. An account is
// limited before it gets rights, and no pod is sent to a webhook that is not there.
func kinds() []kind {
	const rbac, registration = "/apis/rbac.authorization.k8s.io/v1", "/apis/admissionregistration.k8s.io/v1"
	return []kind{
		{kindNamespace, "/api/v1", "namespaces"},
		{"ValidatingAdmissionPolicy", registration, "validatingadmissionpolicies"},
		{"ValidatingAdmissionPolicyBinding", registration, "validatingadmissionpolicybindings"},
		{"ServiceAccount", "/api/v1", "serviceaccounts"},
		{"ClusterRole", rbac, "clusterroles"},
		{"ClusterRoleBinding", rbac, "clusterrolebindings"},
		{"ConfigMap", "/api/v1", "configmaps"},
		{"Service", "/api/v1", "services"},
		{"PodDisruptionBudget", "/apis/policy/v1", "poddisruptionbudgets"},
		{"DaemonSet", "/apis/apps/v1", "daemonsets"},
		{"Deployment", "/apis/apps/v1", "deployments"},
		{kindConfiguration, registration, "mutatingwebhookconfigurations"},
	}
}

func rank(o deploy.Object) int {
	return slices.IndexFunc(kinds(), func(k kind) bool { return k.name == o.Kind })
}

func pathOf(o deploy.Object) string {
	k := kinds()[rank(o)]
	if o.Namespace == "" {
		return path.Join(k.api, k.resource, o.Name)
	}
	return path.Join(k.api, "namespaces", o.Namespace, k.resource, o.Name)
}

// objects returns what to apply, in order: the namespace and the chart's objects.
func (r Release) objects(namespace string) ([]deploy.Object, error) {
	if faults := validation.IsDNS1123Label(namespace); faults != nil {
		return nil, report.WithHint(fmt.Errorf("%q cannot name a namespace", namespace), "use up to 63 lower-case letters, digits and dashes")
	}
	objects, err := deploy.Render(namespace, r.values)
	if err != nil {
		return nil, err
	}
	if namespace != metav1.NamespaceDefault && !strings.HasPrefix(namespace, "kube-") {
		objects = append(objects, deploy.Object{Kind: kindNamespace, Name: namespace, YAML: fmt.Sprintf(namespaceYAML, namespace)})
	}
	slices.SortStableFunc(objects, func(a, b deploy.Object) int { return cmp.Compare(rank(a), rank(b)) })
	return objects, nil
}

const namespaceYAML = `apiVersion: v1
kind: Namespace
metadata:
  name: %q
  labels:
    app.kubernetes.io/name: reroot
    app.kubernetes.io/component: namespace
    # The agent has hostNetwork, and the check for stranded data is privileged.
    pod-security.kubernetes.io/enforce: privileged
`

func apply(ctx context.Context, client *kube.Client, o deploy.Object) error {
	r := client.Request(http.MethodPatch, pathOf(o)).Param("fieldManager", "reroot-install").Param("force", "true").Param("fieldValidation", "Strict")
	if err := kube.Do(ctx, r.SetHeader("Content-Type", string(types.ApplyYAMLPatchType)).Body([]byte(o.YAML)), nil); err != nil {
		return fmt.Errorf("applying %s %s: %w", o.Kind, o.Name, err)
	}
	return nil
}

func remove(ctx context.Context, client *kube.Client, o deploy.Object) error {
	err := client.Delete(ctx, pathOf(o))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s %s: %w", o.Kind, o.Name, err)
	}
	return nil
}

// installed returns reroot's objects in the order of [kinds], without their text.
// It fails if they are a Helm release, which only Helm may change.
func installed(ctx context.Context, client *kube.Client, helmVerb string) ([]deploy.Object, error) {
	ours := url.Values{"labelSelector": {nameLabel + "=reroot," + componentLabel + " in (agent,webhook,namespace)"}}
	var found []deploy.Object
	for _, k := range kinds() {
		err := kube.List(ctx, client, k.api+"/"+k.resource, ours, func(o metav1.PartialObjectMetadata) error {
			if release := o.Annotations["meta.helm.sh/release-name"]; release != "" {
				return report.WithHint(fmt.Errorf("reroot is installed as the Helm release %q", release),
					"use 'helm %s' in the namespace %q", helmVerb, o.Annotations["meta.helm.sh/release-namespace"])
			}
			found = append(found, deploy.Object{Kind: k.name, Namespace: o.Namespace, Name: o.Name})
			return nil
		})
		if apierrors.IsForbidden(err) {
			return nil, report.WithHint(err, "this needs a cluster administrator")
		} else if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return found, nil
}

// namespaceOf returns the namespace that reroot runs in, or "".
func namespaceOf(objects []deploy.Object) string {
	if i := slices.IndexFunc(objects, func(o deploy.Object) bool { return o.Namespace != "" }); i >= 0 {
		return objects[i].Namespace
	}
	return ""
}
