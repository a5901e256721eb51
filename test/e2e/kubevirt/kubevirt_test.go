// Package kubevirt proves reroot's KubeVirt recipes on real kubelets, with a
// stand-in for virt-handler. No VM is run.
package kubevirt

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// resource has customizations of its owner's. Its flags replace the container's command.
const resource = `apiVersion: kubevirt.io/v1
kind: KubeVirt
metadata:
  name: kubevirt
  namespace: kubevirt
spec:
  customizeComponents:
    flags:
      handler:
        v: "3"
    patches:
      - resourceType: DaemonSet
        resourceName: virt-handler
        type: merge
        patch: '{"metadata": {"annotations": {"owner": "kept"}}}'
`

const launcher = `apiVersion: v1
kind: Pod
metadata:
  name: launcher
  namespace: %[1]s
  labels: {kubevirt.io: virt-launcher}
spec:
  nodeName: %[1]s
  containers:
    - name: compute
      image: %[2]s
      args: [virt-launcher, --socket=/sockets/launcher-sock]
      volumeMounts:
        - {name: sockets, mountPath: /sockets}
        - {name: container-disks, mountPath: /container-disks}
        - {name: hotplug-disks, mountPath: /hotplug-disks}
  volumes:
    - {name: sockets, emptyDir: {}}
    - {name: container-disks, emptyDir: {}}
    - {name: hotplug-disks, emptyDir: {}}
`

var jobs = []string{"container-disk", "hotplug", "launcher-socket", "seccomp"}

func TestVirtHandler(t *testing.T) {
	l := lab.Up(t)
	l.Image(t, image+":standin", l.Install(t, handler, standin.Program(t)))
	var runs []func()
	add := func(name string, layout lab.Layout, r release, test func(site, *testing.T)) {
		runs = append(runs, func() { t.Run(name, func(t *testing.T) { test(newSite(t, l, name, layout, r), t) }) })
	}
	add("k0s-v14", lab.K0s, v14, site.fixAndRun)
	add("k0s-v15", lab.K0s, v15, site.fixAndRun)
	add("k0s-v19", lab.K0s, v19, site.fixAndRun)
	add("microk8s-linked-v15", lab.MicroK8s, v15, site.fixAndRun)
	// The resource's flags field would lower-case this root.
	add("capitals-v19", lab.Layout{Root: "/mnt/Data/kubelet"}, v19, site.fixAndRun)
	add("default-v15", lab.Default, v15, site.control)
	lab.Together(t, runs...)
}

func (s site) fixAndRun(t *testing.T) {
	stock := s.release.daemonSet(s.Name)
	wantFailed := jobs
	if s.Layout.Link {
		// A link serves every job but the one that refuses links.
		wantFailed = []string{"container-disk"}
	}
	if failed := s.failures(t, s.deploy(t, stock)); !slices.Equal(slices.Sorted(maps.Keys(failed)), wantFailed) {
		t.Fatalf("the stock DaemonSet should fail at %q, and fails at %q", wantFailed, failed)
	}
	version := "--addon-version=kubevirt=" + s.release.version
	reroot(t, toYAML(t, stock), "check", "--root", s.Layout.Root).Exits(t, 1)
	reroot(t, resource, "check", "--root", s.Layout.Root, version).Exits(t, 1)

	t.Run("fix on the KubeVirt resource", func(t *testing.T) {
		// Patches made for another root must leave no trace.
		earlier := reroot(t, resource, "fix", "--distro", "ibm", version).Exits(t, 0).Stdout
		patched := customize(t, stock, s.fix(t, earlier, version))
		if text := toYAML(t, patched); patched.Annotations["owner"] != "kept" || strings.Contains(text, "/var/data") {
			t.Errorf("the owner's patch is lost, or the earlier root is left:\n%s", text)
		}
		s.prove(t, patched)
	})
	t.Run("fix on the DaemonSet", func(t *testing.T) {
		var fixed appsv1.DaemonSet
		check(t, yaml.UnmarshalStrict([]byte(s.fix(t, toYAML(t, stock))), &fixed))
		s.prove(t, fixed)
	})
}

// control shows that the jobs can succeed unaided, and that a leak of mounts is seen.
func (s site) control(t *testing.T) {
	s.prove(t, s.release.daemonSet(s.Name))
	nested := release{s.release.version, append(slices.Clone(s.release.mounts), devicePlugins)}
	s.deploy(t, nested.daemonSet(s.Name))
	if before, after := s.mountsOverRestarts(t); len(after) <= len(before) {
		t.Errorf("a mount nested in a Bidirectional one should leak, but %q became %q", before, after)
	}
}

// prove runs a virt-handler that must do every job and leak no mount.
func (s site) prove(t *testing.T, ds appsv1.DaemonSet) {
	text := toYAML(t, ds)
	if failed := s.failures(t, s.deploy(t, ds)); len(failed) > 0 {
		t.Fatalf("failed: %q\n%s", failed, text)
	}
	if before, after := s.mountsOverRestarts(t); len(after) != len(before) {
		t.Errorf("restarts turned the mounts %q into %q\n%s", before, after, text)
	}
	if checked := reroot(t, text, "check", "--root", s.Layout.Root); checked.Code != 0 {
		t.Errorf("it works, and yet: %v\n%s", checked, text)
	}
}

// A site is a node that runs one release, and a launcher pod.
type site struct {
	*lab.Node
	release  release
	launcher corev1.Pod
}

func newSite(t *testing.T, l *lab.Lab, name string, layout lab.Layout, r release) site {
	n := l.Node(t, name, layout)
	n.Run(t, "ctr", "-n", "k8s.io", "images", "tag", image+":standin", r.image())
	l.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name))
	lab.Until(t, "the namespace's service account", func() error {
		return l.Get("/api/v1/namespaces/"+name+"/serviceaccounts/default", new(string))
	})
	l.Apply(t, fmt.Sprintf(launcher, name, r.image()))
	s := site{n, r, n.WaitPod(t, "kubevirt.io=virt-launcher")}
	s.waitLog(t, s.launcher, "compute", "listening on")
	return s
}

func (s site) waitLog(t *testing.T, pod corev1.Pod, container, text string) {
	t.Helper()
	lab.Until(t, fmt.Sprintf("%s to log %q", container, text), func() error {
		if logs := s.Lab.Logs(pod, container); !strings.Contains(logs, text) {
			return fmt.Errorf("it has logged %q", logs)
		}
		return nil
	})
}

// deploy puts this virt-handler in place of any other.
func (s site) deploy(t *testing.T, ds appsv1.DaemonSet) corev1.Pod {
	t.Helper()
	s.Lab.Kubectl(t, "-n", s.Name, "delete", "daemonset", handler, "--ignore-not-found", "--cascade=foreground")
	s.Lab.Apply(t, toYAML(t, ds))
	return s.waitHandler(t)
}

// waitHandler returns the pod once its device plugin has registered.
func (s site) waitHandler(t *testing.T) corev1.Pod {
	t.Helper()
	pod := s.WaitPod(t, "kubevirt.io="+handler)
	s.waitLog(t, pod, handler, "registered by calling the kubelet")
	standin.DevicePlugin{Name: "kvm"}.WaitAllocatable(t, s.Node)
	return pod
}

// failures has the handler do every job for the launcher, and returns the errors by job.
func (s site) failures(t *testing.T, pod corev1.Pod) map[string]string {
	t.Helper()
	profile := fmt.Sprintf("%s/seccomp/kubevirt/%s.json", s.Layout.Root, s.launcher.UID)
	s.Run(t, "rm", "-f", profile)
	client := http.Client{Transport: &http.Transport{DialContext: s.Lab.Dial, DisableKeepAlives: true}}
	failed := map[string]string{}
	for _, job := range jobs {
		response, err := client.Get(fmt.Sprintf("http://%s/%s/%s", net.JoinHostPort(pod.Status.PodIP, port), job, s.launcher.UID))
		check(t, err)
		answer, err := io.ReadAll(response.Body)
		response.Body.Close()
		check(t, err)
		if string(answer) != "done" {
			failed[job] = string(answer)
		}
	}
	if s.Try(t, "test", "-f", profile).Code != 0 {
		failed["seccomp"] += "the kubelet has no " + profile
	}
	return failed
}

// mountsOverRestarts lists the host's mounts under either root, before and after the handler's pod is replaced a few times.
func (s site) mountsOverRestarts(t *testing.T) (before, after []string) {
	t.Helper()
	list := func() []string { return append(s.Mounts(t, s.Layout.Root), s.Mounts(t, stockRoot)...) }
	before = list()
	for range 2 {
		s.Lab.Kubectl(t, "-n", s.Name, "delete", "pod", "-l", "kubevirt.io="+handler)
		s.waitHandler(t)
	}
	return before, list()
}

// fix returns reroot's output for this node, which must be final and pass check.
func (s site) fix(t *testing.T, manifest string, flags ...string) string {
	t.Helper()
	run := func(command, input string) string {
		return reroot(t, input, append([]string{command, "--root", s.Layout.Root}, flags...)...).Exits(t, 0).Stdout
	}
	fixed := run("fix", manifest)
	run("check", fixed)
	if again := run("fix", fixed); again != fixed {
		t.Errorf("a second fix turned\n%s\ninto\n%s", fixed, again)
	}
	return fixed
}

func reroot(t *testing.T, input string, args ...string) lab.Result {
	t.Helper()
	return lab.Try(t, lab.Stdin(input, exec.Command(lab.Reroot(t), args...)))
}

func toYAML(t *testing.T, ds appsv1.DaemonSet) string {
	t.Helper()
	text, err := yaml.Marshal(ds)
	check(t, err)
	return string(text)
}
