package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// outcomes tests what doctor says of pods whose paths do not tell whether they work, and its advice.
func (c fixture) outcomes(t *testing.T) {
	c.Kubectl(t, "uncordon", "k0s")
	var moving *lab.Node
	var crashing string
	lab.Together(t,
		func() { moving = c.Node(t, "moving", lab.K0s) },
		func() { crashing = c.ail(t) },
		func() { t.Run("kubectl debug", c.debugs); t.Run("peers", c.peers) },
	)
	defer moving.Remove(t)
	lab.Together(t,
		func() { t.Run("unwell", func(t *testing.T) { c.unwell(t, crashing) }) },
		func() { t.Run("moved", func(t *testing.T) { c.moved(t, moving) }) },
	)
}

// part returns the groups of a pattern in some advice.
func part(t *testing.T, advice, pattern string) []string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(advice)
	if match == nil {
		t.Fatalf("%s is missing from:\n%s", pattern, advice)
	}
	return match
}

// typed returns the arguments that run commands as a user types them.
func (c fixture) typed(t *testing.T, commands string) []string {
	return []string{"sh", "-ec", `cd "$1"; reroot() { "$0" "$@"; }; ` + commands, c.Reroot(t), c.Dir}
}

// await runs doctor until it has a finding of each rule with that text.
func (c fixture) await(t *testing.T, wanted ...[2]string) (r report) {
	t.Helper()
	lab.Until(t, fmt.Sprint(wanted), func() (err error) {
		r = c.judged(t)
		for _, w := range wanted {
			_, missing := r.find(w[0], w[1])
			err = errors.Join(err, missing)
		}
		return err
	})
	return r
}

// judged is doctor's report, whatever its verdict.
func (c fixture) judged(t *testing.T, flags ...string) (r report) {
	t.Helper()
	result := c.reroot(t, append([]string{"doctor", "--cluster", "-o", "json"}, flags...)...)
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil {
		t.Fatalf("%v: %v", err, result)
	}
	return r
}

func (r report) about(name string) []finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f finding) bool { return !strings.Contains(f.Subject, name) })
}

// reader is a pod that sleeps, with these hostPaths at the same paths.
func reader(name, node string, dirs ...string) string {
	var mounts, volumes []string
	for i, dir := range dirs {
		mounts = append(mounts, fmt.Sprintf("{name: v%d, mountPath: %s}", i, dir))
		volumes = append(volumes, fmt.Sprintf("{name: v%d, hostPath: {path: %s}}", i, dir))
	}
	return fmt.Sprintf(`apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %s}
      terminationGracePeriodSeconds: 0
      containers: [{name: reader, image: %s, volumeMounts: [%s]}]
      volumes: [%s]
`, name, node, lab.Busybox, strings.Join(mounts, ", "), strings.Join(volumes, ", "))
}

// keepsCertificates follows the advice for a pod that has one wrong path, and k0s's own for pki.
func (c fixture) keepsCertificates(t *testing.T) {
	manifest := reader("exporter", "k0s", lab.K0s.CertDir, lab.DefaultRoot+"/pod-resources")
	c.Apply(t, manifest)
	defer c.Delete(t, manifest)
	advice := c.await(t, [2]string{"to-mend", "exporter"}).must(t, "to-mend", "exporter").Mend
	c.Run(t, c.typed(t, strings.Replace(part(t, advice, `reroot fix .*`)[0], "MANIFEST", c.WriteFile(t, "exporter.yaml", manifest), 1))...)
	want := lab.K0s.CertDir + " " + lab.K0s.Root + "/pod-resources"
	if got := c.Kubectl(t, "get", "daemonset", "exporter", "-o", "jsonpath={.spec.template.spec.volumes[*].hostPath.path}"); got != want {
		t.Errorf("the hostPaths are %s after: %s", got, advice)
	}
}

// ail starts a fixed DRA driver that crashes, whose manifest it returns, a stock one that is
// not heard, and a fixed CSI driver that cannot make its volume.
func (c fixture) ail(t *testing.T) string {
	full := standin.CSI{Name: "full.lab.test", Node: "k0s"}
	unheard := standin.DRA{Name: "unheard.lab.test", Node: "k0s"}
	fix := func(name, stock string) string {
		return c.reroot(t, "fix", "--distro", "k0s", c.WriteFile(t, name, stock)).OK(t) + "\n"
	}
	// This release of the driver does not know the setting, and goes by its default.
	crashing := strings.Replace(fix("dra.yaml", standin.DRA{Name: "crashing.lab.test", Node: "k0s"}.Manifest()), "KUBELET_REGISTRAR_DIRECTORY_PATH", "REGISTRAR_DIRECTORY", 1)
	c.k0s.WriteFile(t, full.Store()+"/held", "a file, where the volume would be")
	c.Apply(t, strings.Join([]string{crashing, fix("csi.yaml", full.Manifest()), unheard.Manifest()}, "---\n"))
	full.WaitRegistered(t, c.k0s)
	full.Write(t, c.k0s, "held")
	unheard.Claim(t, c.k0s)
	return crashing
}

func (c fixture) unwell(t *testing.T, crashing string) {
	// The kubelet's own account comes first, so that a doctor which misses it fails at once.
	lab.Until(t, "the pods to fail", func() error {
		events := c.Kubectl(t, "get", "events", "--field-selector", "type=Warning", "-o", `jsonpath={range .items[*]}{.involvedObject.name} {.reason} {.count}{"\n"}{end}`)
		for _, pattern := range []string{`held FailedMount ([5-9]|\d\d)`, `crashing\S* BackOff`, `claim\S* FailedPrepareDynamicResources`} {
			if !regexp.MustCompile(pattern).MatchString(events) {
				return errors.New("no event is like " + pattern)
			}
		}
		return nil
	})
	r := c.judged(t)
	stuck := r.must(t, "stuck-volume", "DaemonSet default/full.lab.test")
	contains(t, stuck.Severity+stuck.Message, "error", "not a directory")
	contains(t, r.must(t, "event", "DRA driver unheard.lab.test is not registered").Mend, "unheard.lab.test")
	if t.Failed() {
		r.must(t, "unwell-pod", "crashing.lab.test")
		return
	}
	// The log of a run that the kubelet has just replaced is gone for a moment.
	r = c.await(t, [2]string{"unwell-pod", "bind: no such file"}, [2]string{"unconfirmed-event", "start registrar"})
	crash := r.must(t, "unwell-pod", "crashing.lab.test")
	logs := part(t, crash.Mend, `kubectl logs .*`)[0]
	lab.Until(t, "the advised command to show the error", func() error { return c.Try(t, c.typed(t, logs+" | grep 'bind: no such file'")...).Err() })
	part(t, crash.Mend, "add --image")

	r = c.doctor(t, 1, "--image", image)
	var advice string
	for _, f := range r.Findings {
		switch {
		case f.Rule != "compiled-path":
		case !strings.Contains(f.Subject, "crashing") && !strings.Contains(f.Subject, "full"):
			t.Errorf("a pod that is well was searched: %+v", f)
		case strings.Contains(f.Subject, "crashing") && strings.Contains(f.Message, "/standin in container \"plugin\" has "+lab.DefaultRoot+"/plugins_registry"):
			advice = f.Mend
		}
	}
	if advice == "" {
		t.Fatalf("the path is not named: %+v", r.about("crashing"))
	}
	paths := part(t, advice, `mount the hostPath (\S+) at (\S+)`)
	c.Apply(t, strings.NewReplacer(
		"volumeMounts:\n", "volumeMounts:\n            - {name: advised, mountPath: "+paths[2]+"}\n",
		"volumes:\n", "volumes:\n        - {name: advised, hostPath: {path: "+paths[1]+"}}\n").Replace(crashing))
	standin.WaitLog(t, c.k0s, "crashing.lab.test", "registered by the watcher")
	if f, err := c.judged(t).find("unwell-pod", "crashing.lab.test"); err == nil {
		t.Errorf("it works now, but: %+v", f)
	}
}

// moved follows the advice for mixed roots under a driver that has both roots mounted, and rolls that back.
func (c fixture) moved(t *testing.T, n *lab.Node) {
	root := lab.K0s.Root
	both := standin.CSI{Name: "two.lab.test", Node: n.Name, HostRoot: root, RegistrationRoot: root, SecondMountRoot: root}
	c.Apply(t, both.Manifest()+"---\n"+reader("backup", n.Name, lab.DefaultRoot))
	both.WaitRegistered(t, n)
	move := "reroot move --root " + lab.DefaultRoot + " --data " + root + " --apply"
	t.Run("mixed roots", func(t *testing.T) {
		advice := c.await(t, [2]string{"to-mend", "backup"}).must(t, "to-mend", "backup").Mend
		if strings.Contains(advice, "kubectl apply") || part(t, advice, `reroot move .*`)[0] != move {
			t.Errorf("the advice is: %s", advice)
		}
	})
	n.Run(t, c.typed(t, move)...)

	// Of an installed reroot, doctor sees the webhook's registration and the agent's annotation.
	const webhook = `{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "reroot"}}`
	publish := func(root string) {
		c.Kubectl(t, "annotate", "node", n.Name, "--overwrite", "reroot/layout-override="+root)
	}
	c.Apply(t, webhook)
	defer c.Delete(t, webhook)
	publish(lab.DefaultRoot)

	t.Run("two names", func(t *testing.T) {
		defer c.Delete(t, both.WaitStores(t, n).Pod()) // a rollback wants no volume mounted
		r := c.judged(t)
		if found := r.about("backup"); len(found) > 0 {
			t.Errorf("after the move: %+v", found)
		}
		if found := r.about(both.Name); len(found) != 1 || found[0].Severity != "warning" || !strings.Contains(found[0].Mend, "--image") {
			t.Errorf("by the API alone: %+v", found)
		}
		if found := c.judged(t, "--image", image).about(both.Name); len(found) != 1 || found[0].Severity != "note" {
			t.Errorf("with the node checks: %+v", found)
		}
	})
	t.Run("rolled back", func(t *testing.T) {
		time.Sleep(time.Second) // the API's times are whole seconds, and this pod is to be newer than the webhook
		c.Apply(t, reader("meanwhile", n.Name, lab.DefaultRoot+"/pod-resources"))
		n.WaitPod(t, "app=meanwhile")
		n.Run(t, c.Reroot(t), "move", "--rollback")
		publish(root)
		if f := c.judged(t).must(t, "unmended-pod", "meanwhile"); strings.Contains(f.Message, "down") || !strings.Contains(f.Message, "rollback") {
			t.Errorf("the message is: %s", f.Message)
		}
	})
}

// debugs runs the manual's commands with the image that users build.
func (c fixture) debugs(t *testing.T) {
	const built = "lab.test/built:1"
	archive := filepath.Join(c.Dir, "built.tar")
	lab.Try(t, exec.Command(lab.Build(t, "deploy/image"), "-tag", built, "-o", archive, lab.Reroot(t))).OK(t)
	c.plain.Run(t, "ctr", "-n", "k8s.io", "images", "import", archive)
	page, err := os.ReadFile(filepath.Join(lab.Repo(t), "docs", "image.md"))
	if err != nil {
		t.Fatal(err)
	}
	commands := part(t, string(page), "```sh\n([^`]*kubectl debug[^`]*)```")[1]
	commands = strings.NewReplacer("NODE", c.plain.Name, "registry.example/reroot:1", built).Replace(commands)
	// kubectl misses what is written before it has attached, so the pod's log is what counts.
	says := func(commands string, parts ...string) {
		result := c.Try(t, c.typed(t, commands)...)
		result.OK(t)
		pod := part(t, result.Stdout, `node-debugger-\S+`)[0]
		c.Kubectl(t, "wait", "pod", pod, "--for", "jsonpath={.status.containerStatuses[0].state.terminated}", "--timeout", "5m")
		contains(t, c.Kubectl(t, "logs", pod), parts...)
	}
	lab.Together(t,
		func() { says(commands, "Kubelet root: "+lab.DefaultRoot, "nothing is wrong") },
		func() {
			says(strings.Replace(part(t, commands, `(?s)kubectl debug.*`)[0], "--custom as-root.json", "", 1), "--custom", "docs/image.md")
		},
	)
}

// peers gives a root two more names. A driver would strand data through the private one.
func (c fixture) peers(t *testing.T) {
	c.plain.Sh(t, `mkdir /data/peer /data/private; mount --bind /data/kubelet /data/peer; mount --bind -o private,shared /data/kubelet /data/private`)
	defer c.plain.Run(t, "umount", "--lazy", "/data/peer", "/data/private")
	var r struct{ Peers []string }
	result := c.plain.Try(t, c.Reroot(t), "doctor", "-o", "json")
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil || !slices.Contains(r.Peers, "/data/peer") || slices.Contains(r.Peers, "/data/private") {
		t.Errorf("got %v", result)
	}
}
