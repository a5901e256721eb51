package webhook

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/kubelet"
)

// fate sums up what the webhook did to a pod, and checks that a second call does nothing more.
func fate(t *testing.T, h *handler, pod *corev1.Pod) string {
	t.Helper()
	stored, response := admit(t, h, pod)
	if stored == nil {
		return "denied"
	}
	if _, again := admit(t, h, stored); again.Patch != nil {
		t.Errorf("a second call gave the patch %s", again.Patch)
	}
	root := path.Dir(stored.Spec.Volumes[0].HostPath.Path)
	switch pin := stored.Spec.NodeSelector[layouts.HashLabel]; {
	case Gated(stored):
		return "gated"
	case response.Patch == nil && response.Warnings != nil:
		return "warned"
	case response.Patch == nil:
		return "unchanged"
	case pin == "":
		return root
	case pin != layouts.HashLayout(must(kubelet.ForRoot(root))):
		t.Errorf("the pod is fixed for %s, but pinned to another layout", root)
	}
	return root + " pinned"
}

func TestDecisions(t *testing.T) {
	tainted := nodeOf("tainted", "/tainted", "pool", "edge")
	tainted.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	overridden, unlabelled := nodeOf("overridden", standard), nodeOf("unlabelled", "/unlabelled", "pool", "edge")
	overridden.Annotations[layouts.OverrideAnnotation] = "/chosen"
	delete(unlabelled.Labels, layouts.HashLabel)
	h := handlerFor(
		nodeOf("plain", standard, "pool", "plain", "size", "1"),
		nodeOf("k1", k0s, "pool", "k0s", "size", "4"), nodeOf("k2", k0s, "pool", "k0s"),
		nodeOf("new", "", "pool", "growing"), nodeOf("old", "/zone/kubelet", "pool", "growing"), nodeOf("edge", "/zedge", "pool", "edge"),
		nodeOf("windows", "", corev1.LabelOSStable, "windows", "pool", "k0s"), tainted, overridden, unlabelled,
	)
	unpropagated := strings.Replace(driver, ", mountPropagation: Bidirectional", "", 1)
	// Another volume has the place where the pods directory must be.
	unfixable := strings.Replace(driver, "Bidirectional}", "Bidirectional}\n      - {name: other, mountPath: "+k0s+"/pods}", 1) +
		"  - {name: other, hostPath: {path: /srv/other}}\n"
	tooLarge := strings.Replace(driver, "--endpoint=", strings.Repeat(standard+"/pods ", 1000), 1)
	for name, c := range map[string]struct{ spec, want string }{
		"a DaemonSet's pod":                   {driver + forNode("k1"), k0s},
		"on the default root":                 {driver + forNode("plain"), "unchanged"},
		"written for another root":            {strings.ReplaceAll(driver, standard, "/srv/k8s") + forNode("plain"), standard},
		"with a nodeName":                     {driver + "nodeName: k1", k0s},
		"an override":                         {driver + forNode("overridden"), "/chosen"},
		"a Windows node":                      {driver + forNode("windows"), "unchanged"},
		"an unknown root":                     {driver + forNode("new"), "gated"},
		"an unknown root and another's gate":  {backup + forNode("new") + "schedulingGates: [{name: quota}]", "gated"},
		"an unknown root that is not needed":  {devicePlugin + forNode("new"), "unchanged"},
		"a driver that cannot wait":           {driver + "nodeName: new", "denied"},
		"another pod that cannot wait":        {backup + "nodeName: new", "warned"},
		"a node that is not there":            {driver + forNode("gone"), "gated"},
		"a driver that would strand data":     {unfixable + forNode("k1"), "gated"},
		"a driver too large to judge":         {tooLarge + forNode("k1"), "gated"},
		"the same on an unknown root":         {tooLarge + forNode("new"), "gated"},
		"a fault that is not the root's":      {unpropagated + forNode("k1"), k0s},
		"the same where reroot edits nothing": {unpropagated + forNode("plain"), "warned"},

		"all possible nodes agree":    {backup + "nodeSelector: {pool: k0s}", k0s},
		"they agree on the default":   {backup + "nodeSelector: {pool: plain}", "unchanged"},
		"the commonest layout":        {backup, k0s + " pinned"},
		"no need of a layout":         {devicePlugin, "unchanged"},
		"some nodes are unknown":      {backup + "nodeSelector: {pool: growing}", "/zone/kubelet pinned"},
		"no node is possible":         {driver + "nodeSelector: {pool: none}", "gated"},
		"tainted or unlabelled nodes": {backup + "nodeSelector: {pool: edge}", "/zedge pinned"},
		"a toleration":                {backup + "nodeSelector: {pool: edge}\ntolerations: [{operator: Exists}]", "/tainted pinned"},
		"a comparison":                {backup + affinity("{matchExpressions: [{key: size, operator: Gt, values: ['2']}]}"), k0s},
		"an excluded name":            {backup + affinity("{matchExpressions: [{key: size, operator: Exists}], matchFields: [{key: metadata.name, operator: NotIn, values: [plain]}]}"), k0s},
		"either of two nodes": {backup + affinity("{matchFields: [{key: metadata.name, operator: In, values: [plain]}]}, "+
			"{matchFields: [{key: metadata.name, operator: In, values: [old]}]}, {}"), standard + " pinned"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := fate(t, h, podOf(c.spec)); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestPoolWithNoNodeYet(t *testing.T) {
	const pool = "nodeSelector: {pool: empty}"
	uniform, mixed := handlerFor(nodeOf("a", k0s)), handlerFor(nodeOf("a", k0s), nodeOf("b", standard))
	got := []string{fate(t, uniform, podOf(backup+pool)), fate(t, uniform, podOf(driver+pool)), fate(t, mixed, podOf(backup+pool))}
	if diff := cmp.Diff([]string{k0s, "gated", "gated"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestExemptPods(t *testing.T) {
	h := handlerFor(nodeOf("k", k0s), nodeOf("new", ""))
	for _, annotation := range []string{"reroot/ignore", corev1.MirrorPodAnnotationKey} {
		for _, place := range []string{"nodeName: k", "nodeName: new", ""} {
			pod := podOf(driver + place)
			pod.Annotations = map[string]string{annotation: "true"}
			if got := fate(t, h, pod); got != "unchanged" {
				t.Errorf("with %s and %q: %s", annotation, place, got)
			}
		}
	}
}

func TestMalformedLayoutsAreNeverUsed(t *testing.T) {
	for _, root := range []string{"/", "", "etc", "/a/../etc", "/a/", "/a b", "/a;b", "/$(X)", `/a\n`} {
		for _, key := range []string{layouts.LayoutAnnotation, layouts.OverrideAnnotation} {
			n := nodeOf("n", k0s)
			n.Annotations[key] = `{"version":1,"root":"` + root + `","devicePluginDir":"/a","certDir":"/b"}`
			for _, place := range []string{forNode("n"), ""} {
				if got := fate(t, handlerFor(n), podOf(driver+place)); got != "gated" {
					t.Errorf("the root %q in %s: %s", root, key, got)
				}
			}
		}
	}
}

func TestStaleCache(t *testing.T) {
	h := handlerFor(nodeOf("new", ""), nodeOf("moved", standard, "pool", "old"))
	cache := h.fixer.nodes
	cache.fetch = func(_ context.Context, name string) (*corev1.Node, error) { return nodeOf(name, k0s), nil }
	check := func(spec, want string) {
		t.Helper()
		if got := fate(t, h, podOf(spec)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	check(driver+forNode("new"), k0s)
	check(driver+forNode("unseen"), k0s)
	cache.live.Store(false)
	check(driver+forNode("moved"), k0s)
	check(driver+"nodeSelector: {pool: old}", standard+" pinned")
	cache.fetch = func(context.Context, string) (*corev1.Node, error) { return nil, errors.New("no API server") }
	check(driver+forNode("moved"), "gated")
	check(backup+forNode("moved"), "warned")
}

func TestRecordOfChanges(t *testing.T) {
	h := handlerFor(nodeOf("k", k0s))
	pod := podOf(backup + forNode("k"))
	pod.Annotations = map[string]string{layouts.FixedAnnotation: layouts.Fixed{Layout: must(kubelet.ForRoot("/tmp"))}.Encode()}
	// The forged record must not make /tmp a root, which would hand this volume every pod's secrets.
	pod.Spec.Volumes = append(pod.Spec.Volumes, podOf("volumes: [{name: mine, hostPath: {path: /tmp/pods}}]").Spec.Volumes...)
	first, _ := admit(t, h, pod)
	first.Spec.Volumes = append(first.Spec.Volumes, podOf("volumes: [{name: injected, hostPath: {path: /var/lib/kubelet/seccomp}}]").Spec.Volumes...)
	second, _ := admit(t, h, first)
	want := &layouts.Fixed{Layout: must(kubelet.ForRoot(k0s)), Changes: []layouts.Change{
		{Path: "/spec/volumes/0/hostPath/path", From: standard + "/pods", To: k0s + "/pods"},
		{Path: "/spec/volumes/2/hostPath/path", From: standard + "/seccomp", To: k0s + "/seccomp"},
	}}
	if diff := cmp.Diff(want, must(layouts.FixedOf(second.Annotations))); diff != "" {
		t.Error(diff)
	}
}

func TestRecordStaysSmall(t *testing.T) {
	pod := podOf(driver + forNode("k"))
	for i := range 200 {
		pod.Spec.Containers[0].Args = append(pod.Spec.Containers[0].Args, fmt.Sprintf("ls %s/pods/%d # %s", standard, i, strings.Repeat("<é", 500)))
	}
	stored, _ := admit(t, handlerFor(nodeOf("k", k0s)), pod)
	if size := len(stored.Annotations[layouts.FixedAnnotation]); size == 0 || size > 128<<10 {
		t.Errorf("the annotation has %d bytes", size)
	}
}

func TestAnAcceptanceLetsNoUnfixedDriverIn(t *testing.T) {
	h := handlerFor(nodeOf("k", k0s), nodeOf("new", ""))
	for _, place := range []string{"nodeName: k", "nodeName: new", ""} {
		pod := podOf(driver + place)
		want := fate(t, h, pod)
		pod.Annotations = map[string]string{"reroot/accept": "registry, endpoint, same-path, host-path"}
		if got := fate(t, h, pod); got != want || got == "unchanged" {
			t.Errorf("with %q: %s, want %s", place, got, want)
		}
	}
}
