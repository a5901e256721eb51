package rollout

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/node/errand"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// This file has a cluster's controllers, scheduler, webhook and kubelets. Each lags as the real
// one does, and the world fails its test as soon as one of the package's invariants is broken.

const (
	standard   = kubelet.DefaultRoot
	k0s        = "/var/lib/k0s/kubelet"
	driverName = "disk.test"
	widget     = "vendor.test/widget"
	hookPath   = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/reroot"
	tick       = 500 * time.Millisecond
	// lag is how many ticks most things take.
	lag = 3
)

var (
	onK0s      = move.Place{Root: k0s, Data: k0s}
	onStandard = move.Place{Root: standard, Data: k0s}
)

type world struct {
	t  testing.TB
	mu sync.Mutex

	nodes  []*machine
	pods   []*pod
	makers []*maker
	// stored has all other objects by their paths, and storedAt the tick of each one's last write.
	stored   map[string]string
	storedAt map[string]int
	hooked   bool
	// mayBeAway is the disruption budget, and atOnce how many nodes may be under way.
	mayBeAway int32
	atOnce    int
	// moreBudgets is how many twins the budget has.
	moreBudgets int
	// forbidden is a part of the paths that are refused.
	forbidden string
	// The server goes away after the write with the number awayAt.
	awayAt    int
	awayUntil time.Time
	// onTick, if set, is called after each. A world that is still has none.
	onTick func()
	still  bool

	began                        time.Time
	ticks, serial                int
	requests, asking, mostAsking int
	// writes are those of all runs, evicted the pods that they ended, and moves the nodes whose roots changed.
	writes, evicted, moves []string
	mostUnderWay           int
}

type machine struct {
	name                string
	labels, annotations map[string]string
	cordoned            bool
	ready               corev1.ConditionStatus

	at move.Place
	// journal is where an unfinished move came from.
	journal *move.Place
	// stores has where the runtime's data and the logs are, if that is not at their names, and storesBefore is the journal's.
	stores, storesBefore stores
	// prepared says that it holds an early copy, and copies is how many it has made.
	prepared bool
	copies   int
	// images is the size of the runtime's data, or negative if that is unknown.
	images int64
	// published is the root on the Node, which follows the one that changed at movedAt.
	published string
	movedAt   int
	// listed says that the CSINode has the driver, and registered that this is true.
	listed, registered bool
	widgets            int64
	// A volume is mounted until the tick mountedUntil.
	mountedUntil int
	answers      map[string]errand.Outcome

	// These make it fail, or differ.
	controller, silent, oldImage bool
	unfit                        string
	failsAt                      map[errand.Action]string
	refusal                      report.Rule
	// faultOn has doctor's error for a root, and deafOn is the root on which no driver registers.
	faultOn map[string]report.Rule
	deafOn  string
	// socketsOn has how many plugins listen on a root.
	socketsOn map[string]int
	seen      []move.Pod
}

type stores struct{ runtime, logs string }

func (n *machine) trees(from, to move.Place, before, after stores) []move.Tree {
	trees := []move.Tree{
		{Holds: "kubelet", Name: to.Root, From: from.Data, To: to.Data, Bytes: 185 << 10},
		{Holds: "runtime", Name: "/var/lib/containerd", From: before.runtime, To: after.runtime, Bytes: cmp.Or(n.images, 320<<20)},
		{Holds: "logs", Name: "/var/log/pods", From: before.logs, To: after.logs, Bytes: 2 << 20},
	}
	for i := range trees {
		t := &trees[i]
		if t.From, t.To, t.Disk = cmp.Or(t.From, t.Name), cmp.Or(t.To, t.Name), "/"; strings.HasPrefix(t.To, "/mnt/big/") {
			t.Disk = "/mnt/big"
		}
	}
	if n.images < 0 {
		trees[1] = move.Tree{Holds: "runtime", Unknown: "the runtime is CRI-O"}
	}
	return trees
}

type pod struct {
	corev1.Pod
	maker *maker
	// home is the node that it is for, and since the tick of its last change.
	home  *machine
	since int
	log   string
}

// A maker keeps one pod for each node. Only a DaemonSet's names its node, and ignores a cordon.
type maker struct {
	kind, name string
	template   corev1.PodTemplateSpec
}

func layoutText(root string) string {
	layout, _ := kubelet.Usual(root)
	text, _ := layouts.EncodeLayout(layout)
	return text
}

func template(name, text string) (t corev1.PodTemplateSpec) {
	if err := yaml.UnmarshalStrict([]byte(text), &t.Spec); err != nil {
		panic(err)
	}
	t.Namespace, t.Labels, t.Spec.RestartPolicy = "apps", map[string]string{"app": name}, cmp.Or(t.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	return t
}

func driverFor(root string) corev1.PodTemplateSpec {
	return template("driver", strings.ReplaceAll(`
containers:
  - name: driver
    args: [--kubelet-registration-path=ROOT/plugins/disk.test/csi.sock]
    volumeMounts:
      - {name: socket, mountPath: /csi}
      - {name: registry, mountPath: /registration}
      - {name: pods, mountPath: ROOT/pods, mountPropagation: Bidirectional}
volumes:
  - {name: socket, hostPath: {path: ROOT/plugins/disk.test}}
  - {name: registry, hostPath: {path: ROOT/plugins_registry}}
  - {name: pods, hostPath: {path: ROOT/pods}}`, "ROOT", root))
}

func draFor(root string) corev1.PodTemplateSpec {
	return template("dra", `{containers: [{name: c, volumeMounts: [{name: v, mountPath: /registry}]}], volumes: [{name: v, hostPath: {path: `+root+`/plugins_registry}}]}`)
}

const (
	plainSpec  = `{containers: [{name: c}]}`
	volumeSpec = `{containers: [{name: c}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}`
	deviceSpec = `{containers: [{name: c, volumeMounts: [{name: v, mountPath: /var/lib/kubelet/device-plugins}]}], volumes: [{name: v, hostPath: {path: /var/lib/kubelet/device-plugins}}]}`
)

// newWorld has nodes on k0s's root with a driver that is written for it, a device plugin, volumes' users, a bystander and reroot's webhook.
func newWorld(t testing.TB, names ...string) *world {
	w := &world{t: t, began: time.Now(), stored: map[string]string{}, storedAt: map[string]int{}, mayBeAway: 1, atOnce: 1}
	for _, name := range names {
		w.nodes = append(w.nodes, &machine{
			name: name, labels: map[string]string{"name": name}, annotations: map[string]string{}, at: onK0s, published: k0s, answers: map[string]errand.Outcome{},
		})
	}
	w.makers = []*maker{
		{"DaemonSet", "driver", driverFor(k0s)}, {"DaemonSet", "device", template("device", deviceSpec)},
		{"DaemonSet", "logger", template("logger", volumeSpec)}, {"StatefulSet", "store", template("store", volumeSpec)},
		{"ReplicaSet", "bystander", template("bystander", plainSpec)},
	}
	w.install()
	w.settle()
	return w
}

// inWorld runs a test in a world of these nodes, on a clock of its own.
func inWorld(t *testing.T, nodes string, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, strings.Fields(nodes)...)) })
}

func (w *world) install() {
	w.hooked = true
	w.stored[hookPath] = `{"webhooks": [{"clientConfig": {"service": {"namespace": "reroot-system"}}}]}`
	w.stored["/apis/apps/v1/namespaces/reroot-system/deployments/reroot-webhook"] = `{"spec": {"replicas": 2}}`
	replica := template("", plainSpec)
	replica.Namespace, replica.Labels = "reroot-system", map[string]string{"app.kubernetes.io/name": "reroot", "app.kubernetes.io/component": "webhook"}
	w.makers = append(w.makers, &maker{"ReplicaSet", "webhook", replica})
}

func (w *world) uninstall() {
	w.hooked = false
	delete(w.stored, hookPath)
	w.remove("webhook")
}

// remove deletes a maker with its pods.
func (w *world) remove(name string) {
	w.makers = slices.DeleteFunc(w.makers, func(m *maker) bool { return m.name == name })
	w.pods = slices.DeleteFunc(w.pods, func(p *pod) bool { return p.maker != nil && p.maker.name == name })
}

// settle lets everything start.
func (w *world) settle() {
	for range 6 * lag {
		w.tick()
	}
	w.began = time.Now().Add(-time.Duration(w.ticks) * tick)
}

func (w *world) catchUp() {
	for !w.still && w.ticks < int(time.Since(w.began)/tick) {
		w.tick()
	}
}

func (w *world) machine(name string) *machine {
	if i, ok := slices.BinarySearchFunc(w.nodes, name, func(n *machine, name string) int { return strings.Compare(n.name, name) }); ok {
		return w.nodes[i]
	}
	return nil
}

func (w *world) pod(name string) *pod {
	for _, p := range slices.Backward(w.pods) {
		if rest, ok := strings.CutSuffix(name, p.Name); ok && rest == p.Namespace+"/" {
			return p
		}
	}
	return nil
}

func (w *world) add(object corev1.Pod) *pod {
	w.serial++
	object.UID, object.Status.Phase = types.UID(fmt.Sprint("uid-", w.serial)), corev1.PodPending
	p := &pod{Pod: object, since: w.ticks, home: w.machine(object.Spec.NodeName)}
	w.pods = append(w.pods, p)
	return p
}

// addBare starts a pod that has no controller.
func (w *world) addBare(name, node, spec string) *pod {
	t := template(name, spec)
	t.Name, t.Spec.NodeName = name, node
	p := w.add(corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec})
	w.settle()
	return p
}

func (w *world) drop(p *pod) {
	for i, other := range slices.Backward(w.pods) {
		if other == p {
			w.pods = slices.Delete(w.pods, i, i+1)
			return
		}
	}
}

func (p *pod) is(app string) bool { return p.Labels["app"] == app }

func (p *pod) hasVolume() bool {
	return len(p.Spec.Volumes) > 0 && p.Spec.Volumes[0].PersistentVolumeClaim != nil && p.Spec.Volumes[0].PersistentVolumeClaim.ClaimName == "data"
}

// root returns the one that a driver's pod is written for.
func (p *pod) root() string {
	return path.Dir(p.Spec.Volumes[len(p.Spec.Volumes)-1].HostPath.Path)
}

func (w *world) make(m *maker, n *machine) {
	t := *m.template.DeepCopy()
	writtenFor := map[string]func(string) corev1.PodTemplateSpec{"driver": driverFor, "dra": draFor}[m.name]
	if root := n.published; writtenFor != nil && w.hooked && t.Annotations == nil && root != (&pod{Pod: corev1.Pod{Spec: t.Spec}}).root() {
		layout, _ := kubelet.Usual(root)
		t.Spec, t.Annotations = writtenFor(root).Spec, map[string]string{layouts.FixedAnnotation: layouts.Fixed{Layout: layout}.Encode()}
	}
	t.Name, t.OwnerReferences = fmt.Sprint(m.name, "-", n.name, "-", w.serial), []metav1.OwnerReference{{Kind: m.kind, Name: m.name, Controller: new(true)}}
	if m.kind == "DaemonSet" {
		t.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: "In", Values: []string{n.name}}}}},
		}}}
	}
	p := w.add(corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec})
	p.maker, p.home = m, n
}

func (w *world) fenceHolds(node string) bool {
	name := "/" + layouts.FenceName(node)
	return w.stored[layouts.Fences+name] != "" && w.stored[layouts.FenceBindings+name] != "" && w.ticks > w.storedAt[layouts.FenceBindings+name]+lag
}

func (w *world) tick() {
	w.ticks++
	type slot struct {
		*maker
		*machine
	}
	filled := map[slot]bool{}
	for _, p := range slices.Clone(w.pods) {
		filled[slot{p.maker, p.home}] = true
		w.tend(p)
	}
	for _, n := range w.nodes {
		if w.ticks > n.movedAt+2*lag && n.published != "" {
			n.published = n.at.Root
		}
		for _, m := range w.makers {
			if !filled[slot{m, n}] {
				w.make(m, n)
			}
		}
	}
	if w.onTick != nil {
		w.onTick()
	}
}

// tend takes a pod one step further.
func (w *world) tend(p *pod) {
	n, due := w.machine(p.Spec.NodeName), w.ticks >= p.since+lag
	if n != nil && p.hasVolume() && p.Status.Phase == corev1.PodRunning {
		n.mountedUntil = w.ticks + 2*lag
	}
	switch {
	case n == nil && p.home != nil:
		for _, n := range append([]*machine{p.home}, w.nodes...) {
			if !w.fenceHolds(n.name) && (!n.cordoned || p.maker.kind == "DaemonSet") && (n == p.home || p.maker.kind == "ReplicaSet") {
				w.bind(p, n)
				break
			}
		}
	case n == nil || !due:
	case p.DeletionTimestamp != nil:
		w.drop(p)
		if p.is("driver") {
			n.registered = false // its registrar is killed, so the CSINode keeps the entry
		} else if p.is("device") {
			n.widgets = 0
		}
	case isErrand(&p.Pod):
		if p.Status.Phase == corev1.PodPending && !n.silent {
			w.run(p)
		}
	case p.Status.Phase == corev1.PodPending && (n.registered || !p.hasVolume()):
		p.Status.Phase, p.since = corev1.PodRunning, w.ticks
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	case p.is("driver") && p.root() == n.at.Root && n.deafOn != n.at.Root:
		n.listed, n.registered = true, true
	case p.is("device"):
		n.widgets = 4
	}
}

func (w *world) bind(p *pod, n *machine) {
	if p.Spec.NodeName != "" {
		return
	}
	// On the way back, a node is given its pods even if its driver does not return.
	record, _ := layouts.DecodeMove(n.annotations[layouts.MoveMark])
	if p.is("driver") && p.root() != n.at.Root && record.Phase != "" && !record.Back && record.UnderWay() {
		w.t.Errorf("%s, which is for %s, is let onto a node on %s", p.Name, p.root(), n.at.Root)
	}
	if p.hasVolume() && !n.registered && record.UnderWay() && !record.Back {
		w.t.Errorf("%s is let in before its driver has registered", p.Name)
	}
	p.Spec.NodeName, p.since = n.name, w.ticks
}

func (w *world) evict(p *pod, dryRun bool) (int, any) {
	n := w.machine(p.Spec.NodeName)
	if p.is("store") && isReady(&p.Pod) && w.budget().Status.DisruptionsAllowed == 0 {
		return refusal(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, "it would violate the pod's disruption budget")
	} else if dryRun {
		return http.StatusOK, "{}"
	}
	if p.is("driver") && w.ticks < n.mountedUntil {
		w.t.Errorf("%s is evicted while a volume is mounted", p.Name)
	}
	if !w.fenceHolds(n.name) {
		w.t.Errorf("%s is evicted from a node with no fence", p.Name)
	}
	if n.faultOn[n.at.Root] == report.RuleStrandedData {
		w.t.Errorf("%s is evicted, which destroys stranded data", p.Name)
	}
	p.DeletionTimestamp, p.since = new(metav1.Now()), w.ticks
	w.evicted = append(w.evicted, p.Labels["app"]+p.Labels["app.kubernetes.io/component"]+"@"+n.name)
	if w.hooked && !slices.ContainsFunc(w.pods, func(p *pod) bool { return p.Namespace == "reroot-system" && isReady(&p.Pod) }) {
		w.t.Errorf("the eviction of %s takes the webhook down", p.Name)
	}
	return http.StatusOK, "{}"
}

// run runs reroot in a pod.
func (w *world) run(p *pod) {
	n, args := p.home, p.Spec.Containers[0].Args
	var answer any
	if args[0] == "doctor" {
		var findings []report.Finding
		if rule, ok := n.faultOn[n.at.Root]; ok {
			findings = append(findings, report.Finding{Rule: rule, Severity: report.Error, Message: "it is " + rule.String()})
		}
		answer = map[string]any{"version": report.Version, "root": n.at.Root, "findings": findings, "checked": map[string]int{"plugins": n.socketsOn[n.at.Root]}}
	} else {
		request, err := errand.Parse(strings.ReplaceAll(args[1], "$$", "$"))
		if err != nil {
			w.t.Error(err)
		}
		if request.Action == errand.Unmounted && w.ticks < n.mountedUntil {
			return
		}
		out, known := n.answers[request.ID]
		if n.oldImage && request.Version != 1 {
			out = request.Outcome(nil, fmt.Errorf("the request has version %d, and this reroot knows only 1", request.Version))
		} else if !known {
			out = w.errand(n, request)
		}
		if answer = out; request.ID != "" {
			n.answers[request.ID] = out
		}
	}
	text, _ := json.Marshal(answer)
	p.log, p.Status.Phase = "[1/9] a line of progress\n"+string(text)+"\n", corev1.PodSucceeded
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "reroot", State: corev1.ContainerState{Terminated: new(corev1.ContainerStateTerminated)}}}
}

func (w *world) errand(n *machine, request errand.Request) errand.Outcome {
	to := move.Place{Root: cmp.Or(request.Root, n.at.Root), Data: cmp.Or(request.Data, request.Root, n.at.Data)}
	if request.KeepData {
		to.Data = n.at.Data
	}
	before, after := n.stores, stores{cmp.Or(request.RuntimeData, n.stores.runtime), cmp.Or(request.LogData, n.stores.logs)}
	if request.Action == errand.Discard && n.failsAt[errand.Discard] == "" {
		n.prepared = false
		return request.Outcome(&move.Result{State: move.RolledBack}, nil)
	}
	result := &move.Result{State: move.Unchanged, From: n.at, To: to, Pods: n.seen}
	undoes := request.Action == errand.PlanRollback || request.Action == errand.Rollback
	if n.journal != nil {
		result.State, result.From, result.To = move.Applied, *n.journal, n.at
		before, after = n.storesBefore, n.stores
	} else if undoes || request.Action == errand.Finish {
		return request.Outcome(&move.Result{State: move.Unchanged}, nil)
	}
	if result.StopsPods = result.From.Data != result.To.Data || before != after; !n.oldImage {
		result.Trees, result.Early = n.trees(result.From, result.To, before, after), result.StopsPods
	}
	if n.controller {
		result.Findings = append(result.Findings, report.Finding{Rule: report.RuleStops, Severity: report.Warning, Message: "this stops a control plane"})
	}
	refusal := cmp.Or(n.refusal, n.faultOn[n.at.Root])
	switch why := n.failsAt[request.Action]; {
	case n.unfit != "":
		return errand.Outcome{Version: errand.Version, Unfit: n.unfit}
	case why != "":
		if request.Action == errand.Apply {
			result.State, n.prepared = move.RolledBack, false
		}
		n.prepared = n.prepared || request.Action == errand.Prepare // a part of it
		return request.Outcome(result, fmt.Errorf("%s", why))
	case request.Action == errand.Finish:
		n.journal, result.State = nil, move.Finished
	case request.Action == errand.Unmounted || !undoes && n.at == to && n.stores == after:
	case refusal == report.RuleStrandedData || refusal == report.RuleSpace:
		result.State, result.Pending = move.Refused, true
		result.Findings = append(result.Findings, report.Finding{Rule: refusal, Severity: report.Error, Message: "it is " + refusal.String()})
	case request.Action == errand.Plan || request.Action == errand.PlanRollback:
		result.State, result.Pending = move.Planned, true
	case request.Action == errand.Prepare:
		if n.copies++; n.cordoned || w.fenceHolds(n.name) {
			w.t.Errorf("%s is out of service during its early copy", n.name)
		}
		n.prepared, result.State, result.Pending = true, move.Prepared, true
	case undoes:
		w.moveTo(n, *n.journal)
		n.journal, n.stores, result.State = nil, before, move.RolledBack
	default:
		if result.Early && !n.prepared {
			w.t.Errorf("%s copies all while its pods are gone", n.name)
		}
		n.journal, n.storesBefore, n.stores, n.prepared, result.State = new(n.at), before, after, false, move.Applied
		w.moveTo(n, to)
	}
	return request.Outcome(result, nil)
}

func (w *world) moveTo(n *machine, to move.Place) {
	for _, p := range w.pods {
		if p.Spec.NodeName == n.name && (p.is("driver") || p.hasVolume()) {
			w.t.Errorf("%s moves under %s", n.name, p.Name)
		}
	}
	n.at, n.movedAt, w.moves = to, w.ticks, append(w.moves, n.name)
	if n.controller {
		w.awayUntil = time.Now().Add(time.Minute)
	}
}

// checkInvariants is called after every write.
func (w *world) checkInvariants() {
	if w.still {
		return
	}
	var underWay []*machine
	for _, n := range w.nodes {
		record, err := layouts.DecodeMove(n.annotations[layouts.MoveMark])
		fenced, cordoned := w.stored[layouts.Fences+"/"+layouts.FenceName(n.name)] != "", n.cordoned && n.labels["cordoned"] == ""
		switch {
		case err != nil:
			w.t.Error(err)
		case fenced && !record.UnderWay() && n.labels["tampered"] == "", cordoned && (!record.Cordoned || !record.UnderWay()):
			w.t.Errorf("after %s, %s is fenced or cordoned, and its record is %+v", w.writes[len(w.writes)-1], n.name, record)
		case (n.prepared || w.isToPrepare(n)) && (!record.Early || !record.UnderWay()):
			w.t.Errorf("after %s, %s has an early copy or is to make one, and its record is %+v", w.writes[len(w.writes)-1], n.name, record)
		case record.Phase != "" && w.stored[configMaps+"/"+orderName] == "":
			w.t.Errorf("%s has a record, and there is no order", n.name)
		case record.UnderWay():
			underWay = append(underWay, n)
		}
	}
	w.mostUnderWay = max(w.mostUnderWay, len(underWay))
	if len(underWay) > w.atOnce || len(underWay) > 1 && slices.ContainsFunc(underWay, func(n *machine) bool { return n.controller }) {
		w.t.Errorf("%d nodes are under way", len(underWay))
	}
}

func (w *world) isToPrepare(n *machine) bool {
	return slices.ContainsFunc(w.pods, func(p *pod) bool { return p.home == n && strings.HasPrefix(p.Name, "reroot-prepare-") })
}

func options(action move.Action) Options {
	o := Options{Action: action, Parallel: 1, Timeout: 2 * time.Minute, Log: new(bytes.Buffer)}
	if action == move.Plan || action == move.Apply {
		o.Order = Order{Root: standard, KeepData: true, Image: "reroot"}
	}
	return o
}

// status is the options of a run with no flags.
func status() Options {
	o := options(move.Plan)
	o.Order = Order{}
	return o
}

// try is one run, which is killed after this many writes unless that is below zero.
func (w *world) try(o Options, lives int) (*Result, error) {
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	return Run(ctx, (&line{world: w, lives: lives, kill: kill}).client(), o)
}

// killAt is a run that dies once a node's record has come to a phase.
func (w *world) killAt(o Options, node string, phase layouts.Phase) {
	w.t.Helper()
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	l := &line{world: w, lives: -1, kill: kill}
	o.Log = writerFunc(func(text string) {
		if strings.HasPrefix(text, node+": "+string(phase)+": ") {
			w.mu.Lock()
			defer w.mu.Unlock()
			l.lives = 0
			kill()
		}
	})
	if _, _ = Run(ctx, l.client(), o); l.lives != 0 {
		w.t.Fatalf("%s never came to %s", node, phase)
	}
}

type writerFunc func(string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

// do wants a run to end with this state, and with the nodes' as in "a:moved b:waiting".
func (w *world) do(o Options, state State, nodes string) *Result {
	w.t.Helper()
	r, err := w.try(o, -1)
	if err != nil {
		w.t.Fatalf("%s\n%s", report.Explain(err), o.Log)
	}
	w.want(r, state, nodes)
	return r
}

// fail is do for a run that is to fail with this text.
func (w *world) fail(o Options, text string, state State, nodes string) *Result {
	w.t.Helper()
	r, err := w.try(o, -1)
	if err == nil || !strings.Contains(report.Explain(err), text) {
		w.t.Fatalf("got %v, want %q\n%s", err, text, o.Log)
	}
	if state != "" {
		w.want(r, state, nodes)
	}
	return r
}

func (w *world) want(r *Result, state State, nodes string) {
	w.t.Helper()
	var got []string
	for _, n := range r.Nodes {
		got = append(got, n.Name+":"+string(n.State))
	}
	if r.State != state || nodes != "" && strings.Join(got, " ") != nodes {
		w.t.Fatalf("got %s with %q, want %s with %q\n%s", r.State, got, state, nodes, textOf(r))
	}
}

func textOf(r *Result) string {
	var text strings.Builder
	_ = r.Text(&text)
	return text.String()
}

// isOn wants these nodes at a place and every pod there Ready, with nothing of a run's in the way.
func (w *world) isOn(place move.Place, names string) {
	w.t.Helper()
	w.settle()
	for name := range strings.FieldsSeq(names) {
		if n := w.machine(name); n.at != place || !n.registered || n.cordoned != (n.labels["cordoned"] != "") {
			w.t.Errorf("%s should be free and at %s: %+v", name, place, n)
		}
	}
	for _, p := range w.pods {
		if p.maker != nil && strings.Contains(names, p.home.name) && !isReady(&p.Pod) && !p.home.cordoned {
			w.t.Errorf("%s is not Ready", p.Name)
		}
	}
	for at := range w.stored {
		// A killed run's Job for its questions has a deadline.
		if strings.Contains(at, "reroot-fence") || strings.Contains(at, "/jobs/") && !strings.Contains(at, "reroot-doctor") || at == layouts.MoveLock {
			w.t.Errorf("%s is left", at)
		}
	}
}

// isForgotten wants no progress stored.
func (w *world) isForgotten() {
	w.t.Helper()
	for _, n := range w.nodes {
		if record := n.annotations[layouts.MoveMark]; record != "" || n.journal != nil || n.prepared {
			w.t.Errorf("%s has the record %q, the journal %v and an early copy: %t", n.name, record, n.journal, n.prepared)
		}
	}
	if order := w.stored[configMaps+"/"+orderName]; order != "" {
		w.t.Errorf("the order %s is left", order)
	}
}

// finds wants a finding of a rule, with this severity and these parts in its text.
func finds(t *testing.T, r *Result, rule report.Rule, severity report.Severity, parts ...string) {
	t.Helper()
	for _, f := range r.Findings {
		text := strings.Join([]string{f.Subject, f.Message, f.Effect, f.Remedy}, "\n")
		if f.Rule == rule && f.Severity == severity && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
			return
		}
	}
	t.Errorf("no %s of %s has %q:\n%s", severity, rule, parts, textOf(r))
}
