// Package move tests reroot move on real nodes.
package move

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

const (
	standard = lab.DefaultRoot
	k0sRoot  = "/var/lib/k0s/kubelet"
	bigDisk  = "/mnt/big"
	bigRoot  = bigDisk + "/kubelet"
	aside    = standard + ".reroot-old"
	journal  = "/var/lib/reroot/move.json"
)

func TestMain(m *testing.M) { lab.Main(m) }

// TestMove has its longest parts first.
func TestMove(t *testing.T) {
	runParts(t, slices.Concat(sweepParts(), []part{{"trees", threeTrees}}, jobParts(), registryParts(), afterParts(), writerParts(), halfwayParts(),
		kubeadmParts(), distributionParts(), refusalParts(), []part{{"systemd", readsAsSystemdDoes}}))
}

// runParts runs them, as they mostly wait, on as many nodes at once as a lab holds, whatever go test's -parallel says.
func runParts(t *testing.T, parts []part) {
	standin.Load(t, lab.Shared(t, lab.KubeadmFlags...))
	queue := make(chan part, len(parts))
	for _, p := range parts {
		queue <- p
	}
	close(queue)
	work := func() {
		for p := range queue {
			t.Run(p.name, func(t *testing.T) {
				n := node{lab.Shared(t).Boot(t, p.name)}
				defer n.Remove(t)
				p.run(t, n)
			})
		}
	}
	lab.Together(t, slices.Repeat([]func(){work}, 6)...)
}

// A part gets a freshly booted node of its name.
type part struct {
	name string
	run  func(*testing.T, node)
}

type node struct{ *lab.Node }

type result struct {
	Changed, Pending bool
	State, Installer string
	Files            []struct{ Path, Content string }
	Findings         []finding
	Trees            []struct {
		Holds, Name, From, To, Disk string
		Bytes                       int64
	}
}

type finding struct{ Rule, Severity, Message, Mend, Subject string }

func (n node) try(t *testing.T, args ...string) lab.Result {
	t.Helper()
	return n.Try(t, slices.Concat([]string{n.Lab.Reroot(t), "move"}, args)...)
}

// move runs the command, and wants this exit status and state.
func (n node) move(t *testing.T, status int, state string, args ...string) result {
	t.Helper()
	ran := n.try(t, slices.Concat(args, []string{"-o", "json"})...).Exits(t, status)
	var r result
	if err := json.Unmarshal([]byte(ran.Stdout), &r); err != nil || r.State != state {
		t.Fatalf("want the state %s (%v): %s", state, err, ran)
	}
	return r
}

func (n node) apply(t *testing.T, args ...string) result {
	t.Helper()
	r := n.move(t, 0, "applied", append(args, "--apply")...)
	if !r.Changed || r.Pending {
		t.Fatalf("a move reports %+v", r)
	}
	return r
}

// refuses wants an error of this rule, with a remedy, and the node untouched.
func (n node) refuses(t *testing.T, rule, text string, args ...string) result {
	t.Helper()
	const snapshot = "find /etc/systemd /etc/default /var/lib/reroot -type f -exec cksum {} + 2>/dev/null; systemctl show -p InvocationID kubelet"
	before := n.Try(t, "sh", "-c", snapshot).Stdout
	r := n.move(t, 1, "refused", append(args, "--apply")...)
	if after := n.Try(t, "sh", "-c", snapshot).Stdout; r.Changed || before != after {
		t.Errorf("a refusal changed the node from\n%s\nto\n%s", before, after)
	}
	for _, f := range r.Findings {
		if f.Rule == rule && f.Severity == "error" && strings.Contains(f.Message, text) && f.Mend != "" {
			return r
		}
	}
	t.Fatalf("%q: want a refusal by %s with %q, got %+v", args, rule, text, r.Findings)
	return r
}

func (r result) says(t *testing.T, text string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(r.Findings), text) {
		t.Errorf("nothing says %q in %+v", text, r.Findings)
	}
}

// finds returns the first finding of a rule.
func (r result) finds(t *testing.T, rule string) finding {
	t.Helper()
	i := slices.IndexFunc(r.Findings, func(f finding) bool { return f.Rule == rule })
	if i < 0 {
		t.Fatalf("no finding is of %s: %+v", rule, r.Findings)
	}
	return r.Findings[i]
}

func (n node) doctor(t *testing.T) (r result) {
	t.Helper()
	ran := n.Try(t, n.Lab.Reroot(t), "doctor", "-o", "json")
	if err := json.Unmarshal([]byte(ran.Stdout), &r); err != nil {
		t.Fatal(err, ran)
	}
	return r
}

// sound waits until doctor has nothing to say.
func (n node) sound(t *testing.T) {
	t.Helper()
	lab.Until(t, "doctor to find nothing on "+n.Name, func() error {
		if r := n.doctor(t); len(r.Findings) > 0 {
			return fmt.Errorf("%+v", r.Findings)
		}
		return nil
	})
}

// advised returns the nth command in a remedy that begins with these words.
func (f finding) advised(t *testing.T, start string, nth int) string {
	t.Helper()
	all := regexp.MustCompile(start+`[^'\n]*`).FindAllString(f.Mend, -1)
	if len(all) <= nth {
		t.Fatalf("no command %q in %+v", start, f)
	}
	return all[nth]
}

// follow runs the first move that a remedy names.
func (n node) follow(t *testing.T, f finding) {
	t.Helper()
	n.Sh(t, path.Dir(n.Lab.Reroot(t))+"/"+f.advised(t, "reroot move --", 0))
}

// parted waits until a root's two names have a registry each.
func (n node) parted(t *testing.T, root, data string) {
	t.Helper()
	n.runsOn(t, root, data)
	n.Sh(t, `test -d "$1/plugins_registry"; test -d "$2/plugins_registry"; test ! "$1/plugins_registry" -ef "$2/plugins_registry"`, root, data)
}

// unbound wants nothing of reroot's among the node's units and mounts, and no journal.
func (n node) unbound(t *testing.T) {
	t.Helper()
	want(t, "what is left of the bind", n.Sh(t, `find /etc/systemd /var/lib -name 'reroot-*' -o -name '*kubelet.mount' -o -name move.json
		grep -E ' /var/lib/(k0s/)?kubelet(/plugins_registry)? ' /proc/1/mountinfo || true`), "")
}

// runsOn waits for a kubelet that listens under root, and whose bytes are in data.
func (n node) runsOn(t *testing.T, root, data string) {
	t.Helper()
	lab.Until(t, n.Name+"'s kubelet on "+root, func() error {
		return n.Try(t, "sh", "-ec", `grep -qF " $1/pod-resources/" /proc/net/unix; test "$1" -ef "$2"; test -S "$2/pod-resources/kubelet.sock"
			busybox wget -qO- http://127.0.0.1:10248/healthz`, "sh", root, data).Err()
	})
}

// settled waits until the boot has started all that it will, and reports whether that includes the kubelet.
func (n node) settled(t *testing.T) (started bool) {
	t.Helper()
	n.Try(t, "systemctl", "is-system-running", "--wait")
	lab.Until(t, "the boot of "+n.Name, func() error { return n.Try(t, "sh", "-c", `test -z "$(systemctl list-jobs --no-legend)"`).Err() })
	return n.Run(t, "systemctl", "show", "--value", "-p", "ExecMainStartTimestampMonotonic", "kubelet") != "0"
}

// keeper starts a pod with an emptyDir on disk, one in memory and a subPath.
// Each start adds a line to /disk/starts.
func (n node) keeper(t *testing.T) corev1.Pod {
	t.Helper()
	n.addKeeper(t)
	pod := n.WaitPod(t, "keeper="+n.Name)
	n.inKeeper(t, "test -s /memory/file")
	return pod
}

func (n node) addKeeper(t *testing.T) {
	t.Helper()
	n.Lab.Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {keeper: %[1]s}}
spec:
  nodeName: %[1]s
  automountServiceAccountToken: false
  # On a busy machine a sweep holds the kubelet down for longer than the five minutes after which pods are evicted.
  tolerations: [{operator: Exists, effect: NoExecute}]
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: %[2]s
      command: [sh, -c, "echo start >>/disk/starts; echo here >/memory/file; trap 'echo term >>/disk/starts; exit' TERM; sleep inf & wait"]
      volumeMounts:
        - {name: disk, mountPath: /disk}
        - {name: disk, mountPath: /sub, subPath: sub}
        - {name: memory, mountPath: /memory}
  volumes:
    - {name: disk, emptyDir: {}}
    - {name: memory, emptyDir: {medium: Memory}}
`, n.Name, lab.Busybox))
}

// inKeeper runs a script in the pod, through the API server and the kubelet, until it succeeds.
func (n node) inKeeper(t *testing.T, script string) (output string) {
	t.Helper()
	lab.Until(t, script+" in pod "+n.Name, func() error {
		ran := n.Lab.TryKubectl(t, "exec", n.Name, "--", "sh", "-ec", script)
		output = strings.TrimSpace(ran.Stdout)
		return ran.Err()
	})
	return output
}

func emptyDir(root string, pod corev1.Pod, name string) string {
	return fmt.Sprintf("%s/pods/%s/volumes/kubernetes.io~empty-dir/%s", root, pod.UID, name)
}

func want(t *testing.T, what, got, wanted string) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got\n%s\nwant\n%s", what, got, wanted)
	}
}
