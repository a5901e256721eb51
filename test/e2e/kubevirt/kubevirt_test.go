// Package kubevirt proves reroot's KubeVirt recipes on real kubelets, with a
// stand-in for virt-handler. No VM is run.
package kubevirt

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// resource is a KubeVirt with its owner's customizeComponents, in flow style.
func resource(customizations string) string {
	return `apiVersion: kubevirt.io/v1
kind: KubeVirt
metadata: {name: kubevirt, namespace: kubevirt}
spec:
  configuration: {developerConfiguration: {featureGates: [CPUManager]}}
  customizeComponents: {` + customizations + "}\n"
}

const (
	// ownFlags replace the container's command.
	ownFlags = `flags: {handler: {v: "3"}}`
	// ownPatch is an attempt by hand, which takes device-plugins along to a root that is gone.
	ownPatch = `patches: [{resourceType: DaemonSet, resourceName: virt-handler, type: strategic, patch: '{"metadata": {"annotations": {"owner": "kept"}},
    "spec": {"template": {"spec": {"volumes": [{"name": "device-plugin", "hostPath": {"path": "/old/kubelet/device-plugins"}}]}}}}'}]`
	ownCommand = `patches: [{resourceType: DaemonSet, resourceName: virt-handler, type: json,
    patch: '[{"op": "replace", "path": "/spec/template/spec/containers/0/command", "value": ["virt-handler", "--v", "3"]}]'}]`
)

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

// Whatever its owner has customized, the patched DaemonSet settles, keeps that, and passes check.
func TestReconciles(t *testing.T) {
	const root = "/mnt/Data/kubelet"
	for _, r := range []release{v14, v15, v19} {
		for kept, own := range map[string]string{handler: "", "- --v\n": ownFlags, "owner: kept": ownPatch, "- \"3\"": ownCommand} {
			// Patches made for another root must leave no trace.
			earlier := fix(t, resource(own), "/var/data/kubelet", r.flag())
			text := toYAML(t, reconcileThrice(t, r.daemonSet("a"), fix(t, earlier, root, r.flag())))
			if checked := reroot(t, text, "check", "--root", root); checked.Code != 0 || !strings.Contains(text, kept) || strings.Contains(text, "/var/data") {
				t.Errorf("%s with {%s}: %v\n%s", r.version, own, checked, text)
			}
		}
	}
}

func TestVirtHandler(t *testing.T) {
	const rerootImage = "lab.test/reroot:1"
	l := lab.Up(t)
	l.Image(t, image+":standin", l.Install(t, handler, standin.Program(t)))
	l.Image(t, rerootImage, l.Reroot(t))
	var fixes, installs []func()
	add := func(name string, layout lab.Layout, r release, own string) {
		var s site
		fixes = append(fixes, func() {
			s = newSite(t, l, name, layout, r)
			t.Run(name+"/fix", func(t *testing.T) { s.fixResource(t, resource(own)) })
		})
		installs = append(installs, func() { t.Run(name+"/install", s.underWebhook) })
	}
	add("k0s-v14", lab.K0s, v14, ownPatch)
	add("capitals-v15", lab.Layout{Root: "/mnt/Data/kubelet"}, v15, ownFlags)
	add("k0s-v19", lab.K0s, v19, "")
	add("microk8s-linked-v15", lab.MicroK8s, v15, ownFlags)
	lab.Together(t, append(fixes, func() {
		t.Run("default-v15", func(t *testing.T) { newSite(t, l, "default-v15", lab.Default, v15).control(t) })
	})...)
	l.Run(t, l.Reroot(t), "install", "--image", rerootImage, "--skip-stranded-check")
	lab.Together(t, installs...)
}

func (s site) fixResource(t *testing.T, resource string) {
	stock, root := s.release.daemonSet(s.Name), s.Layout.Root
	failing := s.release.jobs()
	if s.Layout.Link {
		// A link serves every job but the one that refuses links.
		failing = []string{"container-disk"}
	}
	s.expect(t, s.deploy(t, stock), failing...)
	reroot(t, toYAML(t, stock), "check", "--root", root).Exits(t, 1)
	reroot(t, resource, "check", "--root", root, s.release.flag()).Exits(t, 1)

	fixed := fix(t, resource, root, s.release.flag())
	pod := s.deploy(t, reconcileThrice(t, stock, fixed))
	if s.release.version == v14.version {
		s.expect(t, pod, "dedicated-cpus")
		s.followAdvice(t, fixed)
	}
	s.prove(t, pod)
	if s.release.version == v19.version {
		s.linkForReleasedPatches(t)
	}
}

// followAdvice runs the link command that check gives for a manifest.
func (s site) followAdvice(t *testing.T, manifest string) {
	t.Helper()
	checked := reroot(t, manifest, "check", "--root", s.Layout.Root, s.release.flag())
	advice := regexp.MustCompile(`'reroot (link [^']*)'`).FindStringSubmatch(checked.Stdout)
	if advice == nil {
		t.Fatalf("check gives no link command: %v", checked)
	}
	s.Run(t, append([]string{s.Lab.Reroot(t)}, strings.Fields(advice[1])...)...)
}

// linkForReleasedPatches shows that links resolve in a container that has each root at its own name.
func (s site) linkForReleasedPatches(t *testing.T) {
	released, err := os.ReadFile(filepath.Join(lab.Repo(t), "internal/rules/testdata/released/kubevirt-1.9.0.yaml"))
	check(t, err)
	pod := s.deploy(t, customize(t, s.release.daemonSet(s.Name), string(released)))
	s.expect(t, pod, "dedicated-cpus", "gpu-metrics")
	s.Run(t, s.Lab.Reroot(t), "link", "pod-resources", "cpu_manager_state", "--apply")
	s.expect(t, pod)
	s.Run(t, s.Lab.Reroot(t), "link", "--remove", "--apply")
	s.expect(t, pod, "dedicated-cpus", "gpu-metrics")
}

// underWebhook runs the stock DaemonSet, whose pod must get the edits that fix makes to it.
func (s site) underWebhook(t *testing.T) {
	stock := s.release.daemonSet(s.Name)
	if s.release.version == v14.version {
		s.followAdvice(t, toYAML(t, stock))
	}
	pod := s.deploy(t, stock)
	s.prove(t, pod)

	var fixed appsv1.DaemonSet
	check(t, yaml.UnmarshalStrict([]byte(fix(t, toYAML(t, stock), s.Layout.Root)), &fixed))
	view := func(spec corev1.PodSpec) []string {
		seen := slices.Clone(spec.Containers[0].Args)
		for _, m := range spec.Containers[0].VolumeMounts {
			if v := spec.Volumes[slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name })]; v.HostPath != nil {
				seen = append(seen, v.HostPath.Path+" "+m.String())
			}
		}
		return seen
	}
	if got, want := view(pod.Spec), view(fixed.Spec.Template.Spec); !slices.Equal(got, want) {
		t.Errorf("the webhook gives %q, and fix %q", got, want)
	}
}

// control shows that the jobs can succeed unaided, and that a leak of mounts is seen.
func (s site) control(t *testing.T) {
	nested := release{s.release.version, append(slices.Clone(s.release.mounts), devicePlugins)}
	s.expect(t, s.deploy(t, nested.daemonSet(s.Name)))
	if before, after := s.mountsOverRestart(t); len(after) <= len(before) {
		t.Errorf("a mount nested in a Bidirectional one should leak, but %q became %q", before, after)
	}
}

// prove holds a virt-handler to doing every job and leaking no mount.
func (s site) prove(t *testing.T, pod corev1.Pod) {
	t.Helper()
	s.expect(t, pod)
	if before, after := s.mountsOverRestart(t); len(after) != len(before) {
		t.Errorf("a restart turned the mounts %q into %q", before, after)
	}
}

// expect has the handler do every job, of which exactly these must fail.
func (s site) expect(t *testing.T, pod corev1.Pod, failing ...string) {
	t.Helper()
	if failed := s.failures(t, pod); !slices.Equal(slices.Sorted(maps.Keys(failed)), failing) {
		t.Fatalf("it should fail at %q, and fails at %q", failing, failed)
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
	// The handler started with another policy, so a mount of the file alone would be stale.
	s.setCPUPolicy(t, "static")
	defer s.setCPUPolicy(t, "none")
	client := http.Client{Transport: &http.Transport{DialContext: s.Lab.Dial, DisableKeepAlives: true}}
	failed := map[string]string{}
	for _, job := range s.release.jobs() {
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

// setCPUPolicy replaces the CPU manager's state by renaming, as the kubelet does.
func (s site) setCPUPolicy(t *testing.T, policy string) {
	t.Helper()
	s.Sh(t, `sed "s/\"policyName\":\"[a-z]*/\"policyName\":\"$2/" "$1" >"$1.new"; mv "$1.new" "$1"`, s.Layout.Root+"/cpu_manager_state", policy)
}

// mountsOverRestart lists the host's mounts under either root, before and after the handler's pod is replaced.
func (s site) mountsOverRestart(t *testing.T) (before, after []string) {
	t.Helper()
	list := func() []string { return append(s.Mounts(t, s.Layout.Root), s.Mounts(t, stockRoot)...) }
	before = list()
	s.Lab.Kubectl(t, "-n", s.Name, "delete", "pod", "-l", "kubevirt.io="+handler)
	s.waitHandler(t)
	return before, list()
}

func (r release) flag() string { return "--addon-version=kubevirt=" + r.version }

// fix returns reroot's output for a root, which must be final and pass check.
func fix(t *testing.T, manifest, root string, flags ...string) string {
	t.Helper()
	run := func(command, input string) string {
		return reroot(t, input, append([]string{command, "--root", root}, flags...)...).Exits(t, 0).Stdout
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
