package doctor

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

const (
	moved     = "/data/kubelet"
	pods      = "/api/v1/pods"
	events    = "/api/v1/events"
	csiNodes  = "/apis/storage.k8s.io/v1/csinodes"
	installed = webhookPath
)

// api maps a path to its answer in YAML, which is a list's items if it starts
// with "-". Node a has a moved root. What is not there is not found.
type api map[string]string

func (a api) client(t *testing.T, others http.HandlerFunc) *kube.Client {
	all := api{
		"/api/v1/nodes":                      `- metadata: {name: a, annotations: {reroot/layout-override: ` + moved + `}}`,
		"/apis/storage.k8s.io/v1/csidrivers": `- metadata: {name: disk.test}`,
		csiNodes:                             `- metadata: {name: a}`,
		pods:                                 `items: []`,
	}
	for path, text := range a {
		all[path] = text
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, ok := all[r.URL.Path]
		switch text = strings.TrimSpace(text); {
		case !ok:
			others(w, r)
			return
		case text == "forbidden":
			w.WriteHeader(http.StatusForbidden)
			return
		case strings.HasPrefix(text, "-"):
			text = "items:\n" + text
		}
		body, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Errorf("%s: %v", r.URL.Path, err)
		}
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	client, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func (a api) check(t *testing.T) Report {
	t.Helper()
	r, err := Cluster(t.Context(), a.client(t, http.NotFound), Request{})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// csiPod is a node plugin written for a root, with more fields for its metadata.
func csiPod(name, root, metadata string) string {
	return strings.NewReplacer("ROOT", root, "NAME", name, "MORE", metadata).Replace(`
- metadata: {name: NAME, namespace: ns, uid: NAME, creationTimestamp: "2020-06-01T00:00:00Z", MORE}
  spec:
    nodeName: a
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
      - {name: pods, hostPath: {path: ROOT/pods}}`)
}

func ownedBy(apiVersion, kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, controller: true}]", apiVersion, kind, name)
}

func stockPod(name, metadata string) string { return csiPod(name, kubelet.DefaultRoot, metadata) }

// one returns the only finding of a rule, and checks that its text holds the parts.
func one(t *testing.T, r Report, rule report.Rule, parts ...string) Finding {
	t.Helper()
	found := ofRule(r, rule)
	if len(found) != 1 {
		t.Fatalf("%d findings of %s among %+v", len(found), rule, r.Findings)
	}
	f := found[0]
	for _, part := range parts {
		if text := strings.Join([]string{string(f.Severity), f.Subject, f.Message, f.Remedy}, "\n"); !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	return f
}

func ofRule(r Report, rule report.Rule) (found []Finding) {
	for _, f := range r.Findings {
		if f.Rule == rule {
			found = append(found, f)
		}
	}
	return found
}

const registered = `- {metadata: {name: a}, spec: {drivers: [{name: disk.test}]}}`

func TestAHealthyClusterIsQuiet(t *testing.T) {
	var text strings.Builder
	r := api{pods: csiPod("p", moved, ""), csiNodes: registered}.check(t)
	const want = "Kubelet root: /data/kubelet on node a\n" +
		"note: stranded data was not checked, as it shows only on the nodes: add --image, or run 'reroot doctor' on each [not-checked]\n" +
		"Checked 1 pod: nothing is wrong.\n"
	if err := r.Text(&text); err != nil || text.String() != want || r.Broken() {
		t.Errorf("got %v and:\n%s", err, &text)
	}
}

func TestFindingsNameTheWorkload(t *testing.T) {
	const helm = "annotations: {meta.helm.sh/release-name: rel, meta.helm.sh/release-namespace: charts}"
	owners := api{
		"/apis/apps/v1/namespaces/ns/replicasets/web-1":   "metadata: {" + ownedBy("apps/v1", "Deployment", "web") + "}",
		"/apis/apps/v1/namespaces/ns/deployments/web":     "metadata: {" + helm + "}",
		"/apis/apps/v1/namespaces/ns/daemonsets/operated": "metadata: {" + ownedBy("example.com/v1", "Policy", "main") + "}",
		"/apis/example.com/v1/policies/main":              "metadata: {" + helm + "}",
		"/apis/apps/v1/namespaces/ns/daemonsets/loop":     "metadata: {" + ownedBy("apps/v1", "DaemonSet", "loop") + "}",
	}
	for metadata, want := range map[string][]string{
		"":                                          {"Pod ns/p, on node a", "reroot fix --root " + moved},
		ownedBy("v1", "Node", "a"):                  {"static Pod ns/p", "on the node"},
		ownedBy("apps/v1", "DaemonSet", "gone"):     {"DaemonSet ns/gone, on"},
		ownedBy("apps/v1", "DaemonSet", "loop"):     {"DaemonSet ns/loop, on"},
		ownedBy("apps/v1", "ReplicaSet", "web-1"):   {"Deployment ns/web, Helm release charts/rel", "helm upgrade rel CHART -n charts"},
		ownedBy("apps/v1", "DaemonSet", "operated"): {"DaemonSet ns/operated, managed by Policy main, Helm release charts/rel", "run Policy main"},
		"labels: {app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: old}": {"Helm release ns/old"},
	} {
		owners[pods] = stockPod("p", metadata)
		one(t, owners.check(t), report.RuleToMend, append(want, "rescue any stranded data first")...)
	}
}

func TestPodsAreJudgedByTheirOwnNodeAndJoined(t *testing.T) {
	owner := ownedBy("apps/v1", "DaemonSet", "ds")
	on := func(node string) string {
		return strings.Replace(stockPod("p-"+node, owner), "nodeName: a", "nodeName: "+node, 1)
	}
	r := api{pods: on("a") + on("b") + on("c") + on("d") + on("w"), "/api/v1/nodes": `
- metadata: {name: a, annotations: {reroot/layout-override: /data/kubelet}}
- metadata: {name: b, annotations: {reroot/layout-override: /var/lib/kubelet}}
- metadata: {name: c, annotations: {reroot/layout-override: /data/kubelet}}
- metadata: {name: d}
- metadata: {name: w, labels: {kubernetes.io/os: windows}}`}.check(t)
	if f := one(t, r, report.RuleRegistry, "on nodes a, c"); fmt.Sprint(f.Pods) != "[p-a p-c]" || r.Checked.Pods != 3 {
		t.Errorf("got %+v of %d pods", f, r.Checked.Pods)
	}
	one(t, r, report.RuleToMend, "roots differ")
	one(t, r, report.RuleUnknownRoot, "node d\n")
}

func TestAPodWrittenForAnotherNodesRoot(t *testing.T) {
	one(t, api{"/api/v1/nodes": `
- metadata: {name: a, annotations: {reroot/layout-override: /data/kubelet}}
- metadata: {name: b, annotations: {reroot/layout-override: /mnt/b}}`, pods: `
- metadata: {name: p, namespace: ns}
  spec:
    nodeName: a
    containers: [{name: c, volumeMounts: [{name: v, mountPath: /host_pods}]}]
    volumes: [{name: v, hostPath: {path: /mnt/b/pods}}]`}.check(t), report.RuleHostPath, moved+"/pods")
}

func TestWhyTheWebhookDidNotRemedy(t *testing.T) {
	owner := ownedBy("apps/v1", "DaemonSet", "ds")
	earlier, _ := kubelet.ForRoot("/earlier")
	annotation, _ := json.Marshal(layouts.Fixed{Layout: earlier}.Encode())
	since := func(year string) string { return `metadata: {creationTimestamp: "` + year + `-01-01T00:00:00Z"}` }
	const restart = "kubectl delete pod -n ns p q"
	two := stockPod("p", owner) + stockPod("q", owner)

	one(t, api{pods: two, installed: since("2021")}.check(t), report.RuleUnmendedPod, "error", "predates", restart)
	one(t, api{pods: two, installed: since("2019")}.check(t), report.RuleUnmendedPod, "slipped past", restart)
	one(t, api{pods: csiPod("p", "/earlier", "annotations: {reroot/mended: "+string(annotation)+"}"), installed: since("2019")}.check(t),
		report.RuleUnmendedPod, "earlier root, /earlier", "create it again")
	one(t, api{pods: two, installed: since("2019"), "/api/v1/namespaces": "- metadata: {name: ns}"}.check(t), report.RuleToMend, "keeps the webhook out")
	one(t, api{pods: `- {metadata: {name: p, namespace: ns}, spec: {schedulingGates: [{name: reroot/root-unknown}]}}`}.check(t), report.RuleGatedPod, "Pod ns/p")
	if r := (api{pods: stockPod("p", `annotations: {reroot/ignore: "true"}`), csiNodes: registered}).check(t); r.Broken() {
		t.Errorf("an exempt pod gave %+v", r.Findings)
	}
}

// The webhook leaves a mount of the whole root alone, so a restart would change nothing.
func TestNoRestartIsAdvisedForAGuess(t *testing.T) {
	r := api{installed: "metadata: {}", pods: `
- metadata: {name: p, namespace: ns}
  spec:
    nodeName: a
    containers: [{name: c, volumeMounts: [{name: v, mountPath: /var/lib/kubelet}]}]
    volumes: [{name: v, hostPath: {path: /var/lib/kubelet}}]`}.check(t)
	one(t, r, report.RuleToMend, "the webhook does not make", "reroot fix")
}

func TestDriversMissingFromCSINode(t *testing.T) {
	one(t, api{pods: stockPod("p", "")}.check(t), report.RuleUnregistered, "error", "disk.test")
	one(t, api{pods: csiPod("p", moved, "")}.check(t), report.RuleUnregistered, "warning", "no path")
	nameless := strings.ReplaceAll(stockPod("p", ""), "disk.test", "socket-dir")
	one(t, api{pods: nameless + csiPod("q", moved, ""), csiNodes: registered}.check(t), report.RuleUnregistered, "Pod ns/p")
	for name, a := range map[string]api{
		"registered":         {pods: stockPod("p", ""), csiNodes: registered},
		"under another name": {pods: nameless, csiNodes: registered},
		"just started":       {pods: strings.Replace(csiPod("p", moved, ""), "2020", "2999", 1)},
		"unreadable":         {pods: stockPod("p", ""), csiNodes: "forbidden"},
	} {
		if found := ofRule(a.check(t), report.RuleUnregistered); found != nil {
			t.Errorf("%s: %+v", name, found)
		}
	}
}

func TestARegisteredDriverIsNotSaidNeverToRegister(t *testing.T) {
	if f := one(t, api{pods: stockPod("p", ""), csiNodes: registered}.check(t), report.RuleRegistry); !strings.Contains(f.Effect, "hiding the fault") {
		t.Errorf("the effect is %q", f.Effect)
	}
}

func TestEventsAreConfirmedBeforeTheyAreBlamed(t *testing.T) {
	const (
		user = `
- metadata: {name: user, namespace: ns, uid: user}
  spec: {nodeName: a, volumes: [{name: inline, csi: {driver: disk.test}}]}`
		ready        = "\n  status: {conditions: [{type: Ready, status: 'True'}]}"
		notListed    = `MountVolume.MountDevice failed for volume "pv" : driver name disk.test not found in the list of registered CSI drivers`
		staging      = `MountVolume.MountDevice failed for volume "pv" : staging path /data/kubelet/plugins/kubernetes.io/csi/x/globalmount does not exist on node`
		typeCheck    = `MountVolume.SetUp failed for volume "registry" : hostPath type check failed: /var/lib/kubelet/plugins_registry is not a directory`
		blamed, left = "event", "unconfirmed-event"
	)
	stock, fitting := stockPod("p", ""), csiPod("p", moved, "")
	for _, c := range []struct{ name, pods, csiNode, about, message, want string }{
		{"unwatched", stock + user, "", "user", notListed, blamed},
		{"attach", stock + user, "", "user", `AttachVolume.Attach failed for volume "pv" : CSINode a does not contain driver disk.test`, blamed},
		{"no node ID", stock + user, "", "user", `AttachVolume.Attach failed for volume "pv" : node "a" has no NodeID annotation`, blamed},
		{"driver starting", fitting + user, "", "user", notListed, left},
		{"another driver", stock + user, "", "user", strings.Replace(notListed, "disk", "other", 1), left},
		{"registered since", stock + user, registered, "user", notListed, ""},
		{"pod well since", stock + user + ready, "", "user", notListed, ""},
		{"pod gone", stock, "", "user", notListed, ""},
		{"blind driver", stock + user, registered, "user", staging, blamed},
		{"inline volume", stock + user, registered, "user", `failed for volume "inline" : unable to create target path "/data/kubelet/pods/u/mount"`, blamed},
		{"seeing driver", fitting + user, registered, "user", staging, left},
		{"another's volume", stock + user, registered, "user", strings.Replace(staging, `"pv"`, `"other"`, 1), left},
		{"not under the root", stock + user, registered, "user", strings.Replace(staging, moved, "/mnt", 1), left},
		{"wrong hostPath", stock, "", "p", typeCheck, blamed},
		{"another hostPath", stock, "", "p", strings.Replace(typeCheck, "/var/lib/kubelet", "/opt", 1), left},
		{"maybe stranded", fitting + user, registered, "user", "remove /x/mount: directory not empty", left},
		{"a look-alike", stock + user, "", "user", "resolveSymlink: lstat /var/lib/kubelet: no such file or directory", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			a := api{
				pods: c.pods, events: fmt.Sprintf(`- {involvedObject: {kind: Pod, uid: %s}, message: %q}`, c.about, c.message),
				"/api/v1/persistentvolumes/pv": "spec: {csi: {driver: disk.test}}",
			}
			if c.csiNode != "" {
				a[csiNodes] = c.csiNode
			}
			r := a.check(t)
			for _, rule := range []report.Rule{report.RuleEvent, report.RuleUnconfirmedEvent} {
				if found := ofRule(r, rule); (found != nil) != (rule.String() == c.want) {
					t.Errorf("%s: %+v", rule, found)
				}
			}
		})
	}
}

func TestAContainersLastWordsCount(t *testing.T) {
	r := api{pods: stockPod("p", "") + `
  status: {containerStatuses: [{lastState: {terminated: {message: "driver failed to start: context deadline exceeded"}}}]}`}.check(t)
	one(t, r, report.RuleEvent, "does not find the plugin's socket")
}

func TestSymptomsAreComplete(t *testing.T) {
	for _, s := range knownSymptoms() {
		if s.Pattern == nil || s.Cause == "" || s.Rules == nil || s.In != "pod" && s.In != "driver" && s.In != "dra" && s.In != "node" {
			t.Errorf("%+v", s)
		}
	}
}

func TestWhatCannotBeReadIsSaid(t *testing.T) {
	if found := ofRule(api{events: "forbidden"}.check(t), report.RuleNotChecked); len(found) != 2 || found[1].Severity != report.Warning {
		t.Errorf("got %+v", found)
	}
	for _, a := range []api{{pods: "forbidden"}, {"/api/v1/nodes": "- metadata: {name: a}"}} {
		var text strings.Builder
		r, err := Cluster(t.Context(), a.client(t, http.NotFound), Request{})
		if _ = r.Text(&text); err == nil || strings.Contains(text.String(), "nothing is wrong") {
			t.Errorf("got %v and:\n%s", err, &text)
		}
	}
}

func TestAPodWithNoHostPathIsJudgedToo(t *testing.T) {
	const pod = `- {metadata: {name: p, namespace: ns}, spec: {nodeName: a, hostPID: %t, containers: [{name: c, args: [%s/var/lib/kubelet/pods]}]}}`
	r := api{pods: fmt.Sprintf(pod, true, "/proc/1/root"), installed: "metadata: {}"}.check(t)
	one(t, r, report.RuleContainerPath, "error", moved+"/pods")
	one(t, r, report.RuleUnmendedPod, "kubectl delete pod")

	// The webhook leaves this one alone, and fixes any pod that it makes.
	r = api{pods: fmt.Sprintf(pod, false, ""), installed: "metadata: {}"}.check(t)
	if one(t, r, report.RuleContainerPath, "warning", moved+"/pods"); r.Broken() {
		t.Errorf("got %+v", r.Findings)
	}
}
