package detect

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/test/lab"
)

// The simulated cluster. No node has an annotation, so every kubelet is asked.
const (
	simulatedNodes = 5000
	pageLatency    = 100 * time.Millisecond
	kubeletLatency = 50 * time.Millisecond
)

// One node in 50 is known to be down. One in 100 is thought Ready but never answers.
func isDown(i int) bool   { return i%50 == 7 }
func isSilent(i int) bool { return i%100 == 3 }

// simulatedNode is about as large as a busy node's: its list of images is full.
func simulatedNode(i int) corev1.Node {
	n := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i), Labels: map[string]string{}, Annotations: map[string]string{}}}
	fields := map[string]struct{}{}
	for j := range 25 {
		n.Labels[fmt.Sprintf("topology.example.com/label-%d", j)] = "some-value"
		n.Annotations[fmt.Sprintf("example.com/annotation-%d", j%8)] = strings.Repeat("x", 80)
	}
	for j := range 100 {
		fields[fmt.Sprintf("f:a-managed-field-%d", j)] = struct{}{}
	}
	raw, _ := json.Marshal(fields)
	n.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet", FieldsV1: metav1.NewFieldsV1(string(raw))}}
	for j := range 50 {
		image := fmt.Sprintf("registry.example/some-team/service-%d", j)
		n.Status.Images = append(n.Status.Images, corev1.ContainerImage{Names: []string{image + "@sha256:" + strings.Repeat("0", 64), image + ":v1.2.3"}, SizeBytes: 1 << 27})
	}
	n.Status.Capacity = corev1.ResourceList{"cpu": resource.MustParse("16"), "memory": resource.MustParse("64Gi"), "pods": resource.MustParse("110")}
	n.Status.NodeInfo = corev1.NodeSystemInfo{KubeletVersion: "v1.34.3", OperatingSystem: "linux"}
	ready := corev1.ConditionTrue
	if isDown(i) {
		ready = corev1.ConditionUnknown
	}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeReady} {
		n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: kind, Status: ready, Message: "kubelet is posting its status"})
	}
	return n
}

func simulatedAPI(b *testing.B) (server *httptest.Server, bytesPerNode int) {
	nodes := make([]string, simulatedNodes)
	for i := range nodes {
		text, err := json.Marshal(simulatedNode(i))
		if err != nil {
			b.Fatal(err)
		}
		nodes[i] = string(text)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/v1/nodes", func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(pageLatency)
		from, _ := strconv.Atoi(r.FormValue("continue"))
		to, next := len(nodes), ""
		if limit, err := strconv.Atoi(r.FormValue("limit")); err == nil && from+limit < to {
			to, next = from+limit, strconv.Itoa(from+limit)
		}
		_, _ = fmt.Fprintf(w, `{"metadata":{"continue":%q},"items":[%s]}`, next, strings.Join(nodes[from:to], ","))
	})
	mux.HandleFunc("/api/v1/nodes/{i}/proxy/debug/pprof/cmdline", func(w http.ResponseWriter, r *http.Request) {
		i, _ := strconv.Atoi(r.PathValue("i"))
		if time.Sleep(kubeletLatency); isSilent(i) || isDown(i) {
			<-r.Context().Done()
		}
		_, _ = fmt.Fprintf(w, "/usr/bin/kubelet\x00--kubeconfig=/etc/kubernetes/kubelet.conf\x00--root-dir=/data/%d", i%3)
	})
	server = httptest.NewUnstartedServer(mux)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	b.Cleanup(server.Close)
	return server, len(nodes[0])
}

// BenchmarkDetectCluster times the real program, and reports its peak resident memory.
func BenchmarkDetectCluster(b *testing.B) {
	program := lab.Reroot(b)
	server, bytesPerNode := simulatedAPI(b)
	kubeconfig := filepath.Join(b.TempDir(), "empty")
	if err := os.WriteFile(kubeconfig, nil, 0o600); err != nil {
		b.Fatal(err)
	}
	peak := 0
	for b.Loop() {
		cmd := exec.Command(program, "detect", "--cluster", "-o", "json", "--kubeconfig", kubeconfig, "--server", server.URL, "--insecure-skip-tls-verify", "--token", "none")
		text, kib := runForPeak(b, cmd)
		peak = max(peak, kib)
		report := decode[clusterReport](b, text)
		if len(report.Nodes) != simulatedNodes {
			b.Fatalf("%d nodes were reported", len(report.Nodes))
		}
		for _, n := range report.Nodes {
			i, _ := strconv.Atoi(n.Name)
			if known := n.Layout.Root == fmt.Sprintf("/data/%d", i%3); known == (isDown(i) || isSilent(i)) {
				b.Fatalf("wrong: %+v", n)
			}
		}
	}
	b.ReportMetric(float64(peak)/1024, "peak-MiB")
	b.ReportMetric(float64(bytesPerNode), "B/Node")
}

// runForPeak returns a command's output and its peak memory in KiB. The rusage
// of a child counts this larger process too, so the peak is read from /proc once
// the command is stuck writing a report that does not fit in the pipe.
func runForPeak(b *testing.B, cmd *exec.Cmd) (output string, kib int) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	cmd.Stderr = os.Stderr
	pipe, err := cmd.StdoutPipe()
	check(err)
	check(cmd.Start())
	first := make([]byte, 1)
	_, err = io.ReadFull(pipe, first)
	check(err)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	check(err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &kib)
	check(err)
	rest, err := io.ReadAll(pipe)
	check(err)
	check(cmd.Wait())
	return string(first) + string(rest), kib
}
