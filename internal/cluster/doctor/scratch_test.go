package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A fakeNamespace keeps what is created in it, and runs each pod at once on node a.
type fakeNamespace struct {
	// run returns what a pod prints, and its exit status.
	run     func(args []string) (string, int32)
	mu      sync.Mutex
	objects map[string]corev1.Pod
}

func (f *fakeNamespace) serve(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	at, wantsLog := strings.CutSuffix(r.URL.Path, "/log")
	object, exists := f.objects[at]
	switch {
	case r.Method == http.MethodPost:
		if _ = json.NewDecoder(r.Body).Decode(&object); r.FormValue("dryRun") != "" {
			return
		}
		if path.Base(at) == "pods" {
			output, status := f.run(object.Spec.Containers[0].Args)
			object.Spec.NodeName = "a"
			object.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "reroot", State: corev1.ContainerState{
				Terminated: &corev1.ContainerStateTerminated{ExitCode: status, Message: output},
			}}}
			if inits := object.Spec.InitContainers; inits != nil {
				output, status := f.run(inits[0].Args)
				object.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: inits[0].Name, State: corev1.ContainerState{
					Terminated: &corev1.ContainerStateTerminated{ExitCode: status, Message: output},
				}}}
			}
			if object.Spec.Containers[0].Image != "reroot" || fmt.Sprint(object.Spec.ImagePullSecrets) != "[{key}]" {
				object.Status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}
			}
		}
		f.objects[at+"/"+object.Name] = object
	case !exists:
		http.NotFound(w, r)
		return
	case r.Method == http.MethodDelete:
		delete(f.objects, at)
	case wantsLog:
		_, _ = fmt.Fprint(w, state(object).Terminated.Message)
		return
	}
	_ = json.NewEncoder(w).Encode(object)
}

// checkWithPods runs Cluster with an image, and fails the test if anything is left.
func checkWithPods(ctx context.Context, t *testing.T, a api, class string, run func([]string) (string, int32)) (Report, error) {
	return requestWithPods(ctx, t, a, Request{Options: Options{Image: "reroot", PullSecrets: []string{"key"}}, Probe: class}, run)
}

const volumes = "/api/v1/persistentvolumes"

func requestWithPods(ctx context.Context, t *testing.T, a api, req Request, run func([]string) (string, int32)) (Report, error) {
	namespace := &fakeNamespace{run: run, objects: map[string]corev1.Pod{}}
	a["/apis/storage.k8s.io/v1/storageclasses"] = "- metadata: {name: fast}"
	a[volumes] = cmp.Or(a[volumes], "items: []")
	r, err := Cluster(ctx, a.client(t, namespace.serve), req)
	for left := range namespace.objects {
		t.Errorf("%s was left", left)
	}
	return r, err
}

func prints(text string) func([]string) (string, int32) {
	return func([]string) (string, int32) { return text, 0 }
}

const healthyNode = `{"version": 1, "root": "/data/kubelet"}`

func TestStrandedDataComesFirst(t *testing.T) {
	r, err := checkWithPods(t.Context(), t, api{pods: stockPod("p", "")}, "", prints(`a line of standard error
{"version": 1, "root": "/data/kubelet", "findings": [{"rule": "unsafe-alias"}, {"rule": "stranded-data", "subject": "pod x", "bytes": 7}]}`))
	if f := r.Findings[0]; err != nil || f.Subject != "node a: pod x" || f.Bytes != 7 {
		t.Errorf("got %+v, %v", f, err)
	}
}

func TestWhatTheUserAllowsReachesTheNodes(t *testing.T) {
	req := Request{Options: Options{Image: "reroot", PullSecrets: []string{"key"}, Allowed: host.Allowed{
		OwnFiles: catalog.OwnFiles{{Name: "$(x)", Driver: "disk"}},
		Accept:   []report.Acceptance{{Rule: report.RuleStrandedData, Object: "PersistentVolume/pv"}, {Rule: report.RuleLinkedEntry, Object: "node"}},
	}}}
	r, err := requestWithPods(t.Context(), t, api{}, req, func(args []string) (string, int32) {
		if args[len(args)-1] != "--own-file=disk/$$(x)" {
			t.Errorf("the pod runs %q", args)
		}
		return `{"version": 1, "root": "/data/kubelet", "findings": [{"rule": "stranded-data", "severity": "error", "volume": "pv"}]}`, 1
	})
	if one(t, r, report.RuleAcceptance, "linked-entry:node"); err != nil || r.Broken() || r.Findings[0].Accepted == "" {
		t.Errorf("got %+v, %v", r.Findings, err)
	}
}

func TestANodeThatGivesNoReportIsUnchecked(t *testing.T) {
	for log, want := range map[string]string{"reroot: no /proc\nhint: x": "no /proc", `{"version": 2}`: "not of version 1", `{"version": 1, "fi`: "no report", "": "printed nothing"} {
		r, err := checkWithPods(t.Context(), t, api{}, "", prints(log))
		if one(t, r, report.RuleNotChecked, "node a", want); err == nil {
			t.Errorf("%q passed for a check", log)
		}
	}
}

func TestTheNodesOwnWordWins(t *testing.T) {
	r, _ := checkWithPods(t.Context(), t, api{pods: stockPod("p", ""), "/api/v1/nodes": "- metadata: {name: a}"}, "", prints(healthyNode))
	one(t, r, report.RuleRegistry, moved)
	r, _ = checkWithPods(t.Context(), t, api{}, "", prints(`{"version": 1, "root": "/real"}`))
	one(t, r, report.RuleWrongAnnotation, "/real", "reroot/layout-override-")
}

func TestARootThatANodeShowsHasItsUsualLayout(t *testing.T) {
	k0s, _ := kubelet.ForDistro("k0s")
	r, err := checkWithPods(t.Context(), t, api{}, "", prints(`{"version": 1, "root": "`+k0s.Root+`"}`))
	if err != nil || r.Nodes[0].Layout != k0s {
		t.Errorf("got %+v, %v", r.Nodes, err)
	}
}

func TestAnAliasExcusesAllButCSI(t *testing.T) {
	const reader = `
- metadata: {name: reader, namespace: ns}
  spec:
    nodeName: a
    containers: [{name: c, volumeMounts: [{name: v, mountPath: /sockets}]}]
    volumes: [{name: v, hostPath: {path: /var/lib/kubelet/pod-resources}}]`
	linked := prints(`{"version": 1, "root": "/data/kubelet", "aliases": ["/var/lib/kubelet"]}`)
	for _, c := range []struct {
		pods   string
		run    func([]string) (string, int32)
		broken bool
	}{{reader, prints(healthyNode), true}, {reader, linked, false}, {stockPod("p", ""), linked, true}} {
		if r, err := checkWithPods(t.Context(), t, api{pods: c.pods}, "", c.run); err != nil || r.Broken() != c.broken {
			t.Errorf("got %+v, %v", r.Findings, err)
		}
	}
}

func TestAnInterruptLeavesNothing(t *testing.T) {
	for _, during := range []string{"doctor", "write", "read"} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := checkWithPods(ctx, t, api{}, "fast", func(args []string) (string, int32) {
			if args[0] == during || args[1] == during {
				cancel()
			}
			return healthyNode, 0
		})
		if cancel(); !errors.Is(err, context.Canceled) {
			t.Errorf("during %s: %v", during, err)
		}
	}
}

func TestProbe(t *testing.T) {
	for want, between := range map[string]func(file string) error{
		"":            func(string) error { return nil },
		"is gone":     os.Remove,
		"has changed": func(file string) error { return os.Truncate(file, 1) },
	} {
		dir := t.TempDir()
		r, err := checkWithPods(t.Context(), t, api{}, "fast", func(args []string) (string, int32) {
			var err error
			switch args[1] {
			case "write":
				err = errors.Join(WriteToken(dir, args[3]), between(tokenFile(dir, args[3])))
			case "read":
				err = ReadToken(dir, args[3])
			}
			if err != nil {
				return err.Error(), 2
			}
			return healthyNode, 0
		})
		if left, _ := os.ReadDir(dir); err != nil || len(r.Probes) != 1 || want == "" && (r.Broken() || len(left) > 0) {
			t.Errorf("got %+v, %v; left %v", r, err, left)
		} else if want != "" {
			one(t, r, report.RuleProbe, "error", "on node a, after the pod was replaced", want)
		}
	}
	if _, err := checkWithPods(t.Context(), t, api{}, "fats", nil); err == nil || !strings.Contains(report.Explain(err), "the cluster has fast") {
		t.Errorf("a mistyped class gives %v", err)
	}
}

func TestAProbeTakesTheInstalledImage(t *testing.T) {
	a := api{
		installed: "webhooks: [{clientConfig: {service: {namespace: tools}}}]",
		"/apis/apps/v1/namespaces/tools/daemonsets/reroot-agent": `
metadata: {namespace: tools}
spec: {template: {spec: {imagePullSecrets: [{name: key}], containers: [{image: reroot}]}}}`,
		"/api/v1/namespaces":              "items: []",
		"/api/v1/namespaces/default/pods": "forbidden", // the Secret is not there
	}
	r, err := requestWithPods(t.Context(), t, a, Request{Probe: "fast"}, prints(""))
	if err != nil || len(r.Probes) != 1 || r.Broken() || r.NodeChecks != nil {
		t.Errorf("got %+v, %v", r, err)
	}
	one(t, r, report.RuleNotChecked, "stranded data")

	for want, a := range map[string]api{"not installed": {}, "cannot be read": {installed: "forbidden"}} {
		if _, err := requestWithPods(t.Context(), t, a, Request{Probe: "fast"}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAProbeThatCannotRunNeitherPassesNorBlames(t *testing.T) {
	for want, c := range map[string]struct {
		api   api
		image string
	}{
		"the image cannot start": {api{}, "mistyped"},
		"is up":                  {api{"/api/v1/nodes": "- {metadata: {name: a}, status: {conditions: [{type: Ready, status: Unknown}]}}"}, "reroot"},
		"listing volumes":        {api{volumes: "forbidden"}, "reroot"},
		"with the claim: spare": {api{volumes: `
- {metadata: {name: spare}, spec: {storageClassName: fast}}
- {metadata: {name: taken}, spec: {storageClassName: fast, claimRef: {name: x}}}
- {metadata: {name: other}, spec: {storageClassName: slow}}`}, "reroot"},
	} {
		req := Request{Options: Options{Image: c.image, PullSecrets: []string{"key"}}, Probe: "fast"}
		r, err := requestWithPods(t.Context(), t, c.api, req, prints(healthyNode))
		if err == nil || !strings.Contains(err.Error(), want) || len(r.Probes) > 0 || r.Broken() {
			t.Errorf("want %q, got %+v, %v", want, r, err)
		}
	}
}

func TestAProbeThatNoNodeTakesIsAnErrorOnlyIfNoneRan(t *testing.T) {
	refused := ProbeResult{Failure: "unschedulable"}
	alone, beside := probeFindings([]ProbeResult{refused}), probeFindings([]ProbeResult{refused, {Node: "a"}})
	if alone[0].Severity != report.Error || len(beside) != 1 || beside[0].Severity != report.Warning {
		t.Errorf("got %+v and %+v", alone, beside)
	}
}

func FuzzNodeLog(f *testing.F) {
	f.Add([]byte("x\n" + healthyNode))
	f.Fuzz(func(t *testing.T, log []byte) {
		var c NodeCheck
		if err := c.read(log); err != nil && (c.Findings != nil || strings.Contains(err.Error(), "\n")) {
			t.Errorf("%v, with %v", err, c)
		}
	})
}
