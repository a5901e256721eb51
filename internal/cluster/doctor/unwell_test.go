package doctor

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/reroot-project/reroot/internal/report"
)

func ago(d time.Duration) string { return `"` + time.Now().Add(-d).UTC().Format(time.RFC3339) + `"` }

// status is that of a pod whose readiness last changed some time ago, and of its container "driver".
func status(ready string, since time.Duration, container string) string {
	return fmt.Sprintf("\n  status: {phase: Running, conditions: [{type: Ready, status: '%s', lastTransitionTime: %s}], containerStatuses: [{name: driver, %s}]}",
		ready, ago(since), container)
}

const backingOff = "restartCount: 3, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}"

func crashing() string { return status("False", time.Second, backingOff) }
func working() string  { return status("True", time.Hour, "ready: true, state: {running: {}}") }

// withLog runs Cluster where every pod's log is this, or is refused if it is "forbidden".
func (a api) withLog(t *testing.T, log string) Report {
	t.Helper()
	r, err := Cluster(t.Context(), a.client(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/log"):
			http.NotFound(w, r)
		case log == "forbidden" || r.FormValue("tailLines") == "" || r.FormValue("limitBytes") == "":
			w.WriteHeader(http.StatusForbidden)
		default:
			fmt.Fprint(w, strings.ReplaceAll(log, "PREVIOUS", r.FormValue("previous")))
		}
	}), Request{})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestWhichPodsAreUnwell(t *testing.T) {
	rerun := func(restarts int, reason string, ran, runs time.Duration) string {
		return status("True", runs, fmt.Sprintf("ready: true, restartCount: %d, state: {running: {startedAt: %s}}, lastState: {terminated: {reason: %s, startedAt: %s, finishedAt: %s}}",
			restarts, ago(runs), reason, ago(runs+ran), ago(runs)))
	}
	for _, c := range []struct{ name, metadata, status, want string }{
		{"backing off", "", crashing(), `error container "driver" keeps ending; pod p last logged "false"`},
		{"between crashes", "", rerun(4, "Error", time.Minute, time.Second), `error container "driver" keeps ending; pod p last logged "true"`},
		{"recovered", "", rerun(4, "Error", time.Minute, 5*time.Minute), ""},
		{"restarted once", "", rerun(1, "Error", time.Minute, time.Second), ""},
		{"rebooted", "", rerun(4, "Unknown", time.Minute, time.Second), ""},
		{"just failed", "", status("False", time.Second, "state: {terminated: {exitCode: 1}}"), `error container "driver" has failed`},
		{"starting", "", status("False", time.Second, "state: {waiting: {reason: ContainerCreating}}"), ""},
		{"never ready", "", status("False", time.Hour, "state: {running: {}}"), "error it has not been ready"},
		{"no container", "", status("False", time.Second, "state: {waiting: {reason: CreateContainerError}}"), "error container \"driver\" cannot start"},
		{"no image", "", status("False", time.Second, "state: {waiting: {reason: ErrImagePull}}"), "warning container \"driver\" cannot get"},
		{"ending", "deletionTimestamp: " + ago(time.Second), crashing(), ""},
		{"never ending", "deletionTimestamp: " + ago(time.Hour), working(), "error it was deleted"},
		{"exempt", `annotations: {reroot/ignore: "true"}`, crashing(), "error container"},
	} {
		got := ""
		for _, f := range ofRule(api{pods: csiPod("p", moved, c.metadata) + c.status, csiNodes: registered}.withLog(t, "first\nPREVIOUS\n"), report.RuleUnwellPod) {
			got += string(f.Severity) + " " + f.Message
		}
		if !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestOnlyPodsWithKubeletPathsAreReported(t *testing.T) {
	const pod = "- metadata: {name: p, namespace: ns, %s}\n  spec: {nodeName: a, containers: [{name: driver, args: [%q]}], volumes: [{name: v, hostPath: {path: %s}}]}"
	for text, want := range map[string]int{
		fmt.Sprintf(pod, "", "", "/var/log"):                                 0,
		fmt.Sprintf(pod, "", "", moved+"-logs"):                              0,
		fmt.Sprintf(pod, "", "", moved+"/pod-resources"):                     1,
		fmt.Sprintf(pod, "", "", "/var/lib/kubelet/device-plugins"):          1,
		fmt.Sprintf(pod, "", "--root=/host"+moved, "/"):                      1,
		fmt.Sprintf(pod, "annotations: {reroot/mended: '{}'}", "", "/other"): 1,
	} {
		if found := ofRule(api{pods: text + crashing()}.withLog(t, ""), report.RuleUnwellPod); len(found) != want {
			t.Errorf("%s\ngave %+v", text, found)
		}
	}
}

func TestAStartingPodIsCounted(t *testing.T) {
	var text strings.Builder
	r := api{pods: csiPod("p", moved, "") + status("False", time.Second, "state: {running: {}}"), csiNodes: registered}.check(t)
	if _ = r.Text(&text); !strings.Contains(text.String(), "nothing is wrong; 1 pod with kubelet paths had yet to get ready") {
		t.Error(&text)
	}
}

func TestLogsAreReadAgainstTheSymptoms(t *testing.T) {
	const log = "start registrar: start gRPC server: listen on \"/x.sock\": bind: no such file or directory\nbye\x1b\n"
	owner := ownedBy("apps/v1", "DaemonSet", "ds")
	fitting := api{pods: csiPod("p", moved, owner) + crashing() + csiPod("q", moved, owner) + crashing(), csiNodes: registered}
	r := fitting.withLog(t, log)
	if f := one(t, r, report.RuleUnwellPod, `"bye\x1b"`, "kubectl logs -n ns p", "add --image"); len(f.Pods) != 2 {
		t.Errorf("got %+v", f)
	}
	one(t, r, report.RuleUnconfirmedEvent, "may be compiled in")
	one(t, api{pods: stockPod("p", "") + crashing()}.withLog(t, log), report.RuleEvent, "lacks the directory")

	for _, log := range []string{"forbidden", "unable to retrieve container logs for containerd://1"} {
		r := fitting.withLog(t, log)
		one(t, r, report.RuleUnwellPod, "keeps ending")
		if found := ofRule(r, report.RuleNotChecked); len(found) != 2 || !strings.Contains(found[0].Message+found[1].Message, "log of pod p could not be read") {
			t.Errorf("%s: %+v", log, found)
		}
	}
}

const draPod = `
- metadata: {name: dra, namespace: ns}
  spec:
    nodeName: a
    containers: [{name: driver, args: [--name=gpu.test], volumeMounts: [{name: r, mountPath: ROOT/plugins_registry}]}]
    volumes: [{name: r, hostPath: {path: ROOT/plugins_registry}}]`

func user(metadata string, waited time.Duration) string {
	return `
- metadata: {name: user, namespace: ns, uid: user, ` + metadata + `}
  spec: {nodeName: a, volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], resourceClaims: [{name: c, resourceClaimName: c}]}` +
		status("False", waited, "state: {waiting: {reason: ContainerCreating}}")
}

func event(reason string, count int, age time.Duration, message string) string {
	return fmt.Sprintf("\n- {involvedObject: {kind: Pod, uid: user}, reason: %s, count: %d, lastTimestamp: %s, message: %q}", reason, count, ago(age), message)
}

func TestStuckVolumesAndClaims(t *testing.T) {
	const (
		refused = `MountVolume.SetUp failed for volume "pv" : rpc error: code = Unknown desc = no luck`
		claim   = "Failed to prepare dynamic resources: prepare dynamic resources: "
	)
	old, young := user("", time.Hour), user("", time.Second)
	for _, c := range []struct{ name, user, events, want string }{
		{"for long", old, event("FailedMount", 1, time.Minute, refused), "error Pod ns/p, on node a its volumes do not mount"},
		{"again and again", young, event("FailedMount", 5, 0, refused), "error Pod ns/p"},
		{"at first", young, event("FailedMount", 2, 0, refused), ""},
		{"while the driver starts", young, event("FailedMount", 6, 0, `failed for volume "pv" : rpc error: code = Unavailable`), ""},
		{"registered since", old, event("FailedMount", 6, 0, "driver name disk.test not found in the list of registered CSI drivers"), ""},
		{"on its predecessor", old, event(failedClaim, 1, 3*time.Minute, claim+"NodePrepareResources: no luck"), ""},
		{"long ago", old, event("FailedMount", 9, time.Hour, refused), ""},
		{"pulling since", old, event("FailedMount", 9, time.Minute, refused) + event("Pulling", 1, time.Second, ""), ""},
		{"a Secret", old, event("FailedMount", 9, 0, `MountVolume.SetUp failed for volume "keys" : secret "keys" not found`), ""},
		{"unmounting", user("deletionTimestamp: "+ago(time.Hour), time.Hour), "items: []", "error Pod ns/p, on node a pods that use its volumes were deleted"},
		{"a claim", old, event(failedClaim, 1, 0, claim+"NodePrepareResources: no luck"), "error Pod ns/dra, on node a claims on its devices"},
		{"maybe its claim", old, event(failedClaim, 1, 0, claim+"DRA driver other.test is not registered"), "warning Pod ns/dra"},
	} {
		got := ""
		for _, f := range ofRule(api{
			pods: csiPod("p", moved, "") + working() + strings.NewReplacer("ROOT", moved, "name: dra,", "name: dra, creationTimestamp: "+ago(time.Minute)+",").Replace(draPod) + working() + c.user, events: c.events, csiNodes: registered,
			"/api/v1/persistentvolumes/pv":                            "spec: {csi: {driver: disk.test}}",
			"/api/v1/namespaces/ns/persistentvolumeclaims/c":          "spec: {volumeName: pv}",
			"/apis/resource.k8s.io/v1/namespaces/ns/resourceclaims/c": "status: {allocation: {devices: {results: [{driver: gpu.test}]}}}",
		}.withLog(t, ""), report.RuleStuckVolume) {
			got += fmt.Sprintf("%s %s %s", f.Severity, f.Subject, f.Message)
		}
		if !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAVolumeWhoseDriverCannotBeLearntIsNoAllClear(t *testing.T) {
	r := api{
		pods: csiPod("p", moved, "") + working() + user("", time.Hour), csiNodes: registered, "/api/v1/persistentvolumes/pv": "forbidden",
		events: event("FailedMount", 9, 0, `MountVolume.SetUp failed for volume "pv" : no luck`),
	}.check(t)
	if found := ofRule(r, report.RuleNotChecked); len(found) != 2 || !strings.Contains(found[1].Message, "PersistentVolumes could not be read") {
		t.Errorf("got %+v", r.Findings)
	}
}

func TestAnUnregisteredDRADriverIsBlamed(t *testing.T) {
	for _, message := range []string{"DRA driver gpu.test is not registered", "plugin name gpu.test not found in the list of registered DRA plugins"} {
		r := api{pods: strings.ReplaceAll(draPod, "ROOT", "/var/lib/kubelet") + user("", 0), events: event(failedClaim, 1, 0, message)}.check(t)
		one(t, r, report.RuleEvent, "Pod ns/user", "found for Pod ns/dra")
	}
}
