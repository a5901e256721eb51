package install_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/reroot-project/reroot/test/lab"
)

// timeCalls reports the median and the 99th percentile of call.
func timeCalls(b *testing.B, call func()) {
	var times []time.Duration
	for b.Loop() {
		start := time.Now()
		call()
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1e3, "p50-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1e3, "p99-ms")
}

// BenchmarkPodCreation times dry runs through a real API server, before an
// install and after it. A dry run is a creation less the write to etcd.
func BenchmarkPodCreation(b *testing.B) {
	c := newCluster(b, lab.K0s)
	for _, state := range []string{"without", "with"} {
		if state == "with" {
			c.reroot(b, "install", "--image", image, "--skip-stranded-check").OK(b)
		}
		for _, kind := range [][2]string{{"ordinary", "containers: [{name: c}]\n"}, {"driver", driverSpec}} {
			pod := podOf(b, kind[0], kind[1]+"nodeName: k0s")
			b.Run(kind[0]+"/"+state, func(b *testing.B) {
				timeCalls(b, func() {
					stored, err := c.dryRun(pod)
					check(b, err)
					check(b, same(isFixed(stored), state == "with" && kind[0] == "driver"))
				})
			})
		}
	}
}

// BenchmarkLargeCluster runs the real webhook against a mock API server with
// 5,000 Nodes and a driver's pod on each. It times reviews over TLS, and then
// reports the process's resident memory.
func BenchmarkLargeCluster(b *testing.B) {
	const nodes = 5000
	var podsListed atomic.Bool
	api := httptest.NewServer(mockAPI(b, nodes, &podsListed))
	defer api.Close()
	log, err := os.Create(filepath.Join(b.TempDir(), "log"))
	check(b, err)
	defer log.Close()
	webhook := exec.Command(lab.Reroot(b), "webhook", "--namespace=n", "--pod=p", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--kubeconfig", os.DevNull, "--server", api.URL)
	webhook.Stderr = log
	check(b, webhook.Start())
	defer func() { _, _ = webhook.Process.Kill(), webhook.Wait() }()
	reviews, status := addressesIn(b, log.Name())

	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	lab.Until(b, "the webhook to read the cluster", func() error {
		_, err := send(client, "http://"+status+"/readyz", nil)
		return errors.Join(err, same(podsListed.Load(), true))
	})
	body := reviewOf(b, podOf(b, "driver", driverSpec+"nodeName: node-1"))
	timeCalls(b, func() {
		answer, err := send(client, "https://"+reviews+"/mutate", body)
		check(b, err)
		check(b, same(bytes.Contains(answer, []byte(`"patch"`)), true))
	})
	metrics, err := send(client, "http://"+status+"/metrics", nil)
	check(b, errors.Join(err, has(string(metrics), `reroot_nodes{root="known"} 5000`)))

	usage, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", webhook.Process.Pid))
	check(b, err)
	for field, unit := range map[string]string{"VmHWM:": "peak-MiB", "VmRSS:": "resident-MiB", "RssAnon:": "anonymous-MiB"} {
		_, rest, _ := strings.Cut(string(usage), field)
		kib, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		check(b, err)
		b.ReportMetric(kib/1024, unit)
	}
}

// addressesIn waits for the line of the webhook's log that says which ports it was given.
func addressesIn(t testing.TB, log string) (reviews, status string) {
	var started struct{ Listen, MetricsListen string }
	lab.Until(t, "the webhook to listen", func() error {
		text, err := os.ReadFile(log)
		check(t, err)
		for line := range bytes.Lines(text) {
			if json.Unmarshal(line, &started) == nil && started.Listen != "" {
				return nil
			}
		}
		return fmt.Errorf("its log is %q", text)
	})
	return started.Listen, started.MetricsListen
}

// mockAPI serves lists a page at a time, in protobuf, and watches on which nothing happens.
func mockAPI(t testing.TB, nodes int, podsListed *atomic.Bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		resource, query := path.Base(r.URL.Path), r.URL.Query()
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		if query.Has("watch") {
			podsListed.CompareAndSwap(false, resource == "pods")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			return
		}
		from, _ := strconv.Atoi(query.Get("continue"))
		limit, _ := strconv.Atoi(query.Get("limit"))
		meta := metav1.ListMeta{ResourceVersion: "1"}
		if from+limit < nodes {
			meta.Continue = strconv.Itoa(from + limit)
		}
		nodeList, podList := &corev1.NodeList{ListMeta: meta}, &corev1.PodList{ListMeta: meta}
		for i := from; i < min(from+limit, nodes); i++ {
			root := []string{lab.DefaultRoot, lab.K0s.Root, lab.MicroK8s.Root}[i%3]
			nodeList.Items = append(nodeList.Items, cloudNode(i, root))
			podList.Items = append(podList.Items, *podOf(t, fmt.Sprint("driver-", i), strings.ReplaceAll(driverSpec, lab.DefaultRoot, root)+fmt.Sprint("nodeName: node-", i)))
		}
		nodeList.APIVersion, nodeList.Kind, podList.APIVersion, podList.Kind = "v1", "NodeList", "v1", "PodList"
		list, ok := map[string]runtime.Object{
			"nodes": nodeList, "pods": podList,
			"namespaces": &corev1.NamespaceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NamespaceList"}, ListMeta: metav1.ListMeta{ResourceVersion: "1"}},
		}[resource]
		if !ok {
			http.NotFound(w, r)
		} else if err := protobuf.NewSerializer(nil, nil).Encode(list, w); err != nil {
			t.Error(err)
		}
	}
}

// cloudNode has as much as a cloud's Node: some 25 labels, 50 images and 3 kB of managed fields.
func cloudNode(i int, root string) corev1.Node {
	n := corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:          fmt.Sprint("node-", i),
		Labels:        map[string]string{"kubernetes.io/hostname": fmt.Sprint("node-", i), "cloud.example/instance": fmt.Sprintf("i-%017x", i)},
		Annotations:   map[string]string{"reroot/layout": `{"version":1,"root":"` + root + `","devicePluginDir":"/var/lib/kubelet/device-plugins","certDir":"/var/lib/kubelet/pki"}`},
		ManagedFields: []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(strings.Repeat(" ", 3000))}},
	}}
	for j := range 23 {
		n.Labels[fmt.Sprint("cloud.example/label-", j)] = fmt.Sprint("value-", i%(j+1))
	}
	for j := range 50 {
		name := fmt.Sprint("registry.example/team/image-", j)
		n.Status.Images = append(n.Status.Images, corev1.ContainerImage{Names: []string{name + ":1", fmt.Sprintf("%s@sha256:%064x", name, j)}})
	}
	return n
}
