package doctor

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/node/program"
	"github.com/reroot-project/reroot/internal/report"
)

// searched runs Cluster with an image on a fixed driver, whose search prints this.
func searched(t *testing.T, pod, output string) (r Report, searches int) {
	t.Helper()
	pod = strings.Replace(pod, "- name: driver", "- name: driver\n        image: reroot", 1) // the fake runs no other
	r, err := checkWithPods(t.Context(), t, api{pods: pod, csiNodes: registered}, "", func(args []string) (string, int32) {
		if args[0] != program.Command {
			return `{"version": 1, "root": "` + moved + `", "laterField": 1}`, 0
		}
		if strings.HasPrefix(output, "unknown command") {
			return output, 2
		} else if args[1] == "search" {
			searches++
		}
		return output, 0
	})
	if err != nil {
		t.Fatal(err)
	}
	return r, searches
}

func hit(path string) string {
	return fmt.Sprintf(`{"version": 1, "programs": 1, "hits": [{"program": "/driver", "path": "/var/lib/kubelet%s"}]}`, path)
}

func TestWhichCompiledPathsLeadNowhere(t *testing.T) {
	fixed := csiPod("p", moved, "") + crashing()
	also := func(volume, at string) string {
		return strings.Replace(fixed, "volumeMounts:", "volumeMounts:\n          - {name: "+volume+", mountPropagation: Bidirectional, mountPath: "+at+"}", 1)
	}
	for _, c := range []struct{ pod, path, want string }{
		{fixed, "/plugins/disk.testand", "a path under /var/lib/kubelet/plugins compiled in, which does not lead to /data/kubelet/plugins"},
		{fixed, "/pod-resources/kubelet.sock", "/var/lib/kubelet/pod-resources/kubelet.sock compiled"},
		{fixed, "", "/var/lib/kubelet compiled"},
		{fixed, "/device-plugins/kubelet.sock", ""},
		{also("pods", "/var/lib/kubelet/pods"), "/podsand", ""},
		{also("pods", "/var/lib/kubelet/pods"), "", ""},
		{also("socket", "/var/lib/kubelet/plugins/disk.test"), "/plugins/disk.test/csi.sock", ""},
		{also("socket", "/var/lib/kubelet/plugins/disk.test"), "/plugins/other/csi.sock", "other/csi.sock"},
		{also("socket", "/var/lib/kubelet/plugins/disk.test"), "/plugins_registry", "plugins_registry compiled"},
	} {
		r, searches := searched(t, c.pod, hit(c.path))
		if c.want != "" {
			one(t, r, report.RuleCompiledPath, "warning", c.want)
		} else if found := ofRule(r, report.RuleCompiledPath); found != nil || searches != 1 {
			t.Errorf("%s: %d searches gave %+v", c.path, searches, r.Findings)
		}
	}
}

func TestAPathThatTheDriverNamesIsAnError(t *testing.T) {
	for message, want := range map[string]string{"mkdir /var/lib/kubelet/plugins/x: no": "error", "mkdir /snap/var/lib/kubelet/plugins/x: no": "warning"} {
		r, err := checkWithPods(t.Context(), t, api{
			pods:     strings.Replace(csiPod("p", moved, ""), "- name: driver", "- name: driver\n        image: reroot", 1) + working() + user("", startTime),
			csiNodes: registered, "/api/v1/persistentvolumes/pv": "spec: {csi: {driver: disk.test}}",
			events: event("FailedMount", 9, 0, `failed for volume "pv" : `+message),
		}, "", func(args []string) (string, int32) { return hit("/plugins/x"), 0 })
		if one(t, r, report.RuleCompiledPath, want+"\n"); err != nil {
			t.Error(err)
		}
	}
}

func TestOnlyUnwellPodsAreSearched(t *testing.T) {
	for _, pod := range []string{csiPod("p", moved, "") + working(), stockPod("p", "") + crashing()} {
		if _, searches := searched(t, pod, hit("")); searches != 0 {
			t.Errorf("this was searched: %s", pod)
		}
	}
}

func TestASearchThatFailsIsSaid(t *testing.T) {
	for output, want := range map[string]string{
		"exec format error":                      "was not searched for compiled-in paths: the pod gave no report: exec format error",
		"unknown command":                        "may be of an earlier release: unknown command",
		`{"version": 2}`:                         "not of version 1",
		`{"version": 1, "partial": "too large"}`: "not all programs",
		`{"version": 1, "programs": 1}`:          "joins from parts",
	} {
		r, _ := searched(t, csiPod("p", moved, "")+crashing(), output)
		if text := fmt.Sprint(ofRule(r, report.RuleNotChecked)); !strings.Contains(text, want) {
			t.Errorf("%s gave %s", output, text)
		}
	}
}

func TestTheSearchHasNothingOfTheNode(t *testing.T) {
	one := &search{illness: &illness{pods: []*pod{{node: &node{}}}}, of: corev1.Container{Image: "driver", Command: []string{"/driver", "--flag"}}}
	spec := (&scratch{Options: Options{Image: "reroot"}}).searchPod("p", one).Spec
	c := spec.Containers[0]
	if spec.HostNetwork || spec.HostPID || spec.Volumes[0].EmptyDir == nil || len(spec.Volumes) != 1 || *spec.AutomountServiceAccountToken || c.SecurityContext.Privileged != nil {
		t.Errorf("the pod is %+v", spec)
	}
	if got := fmt.Sprint(c.Image, " ", c.ImagePullPolicy, c.Command, c.Args); got != "driver Never[/.reroot/reroot] [search-program search -- /driver]" {
		t.Errorf("it runs %s", got)
	}
}
