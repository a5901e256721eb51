package install_test

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

const (
	image     = "lab.test/reroot:1"
	namespace = "reroot-system"
	webhooks  = "app.kubernetes.io/name=reroot,app.kubernetes.io/component=webhook"
	agents    = "app.kubernetes.io/name=reroot,app.kubernetes.io/component=agent"
)

// A cluster is a lab whose nodes have reroot's real image.
type cluster struct {
	*lab.Lab
	nodes []*lab.Node
	// archive is the image, where nodes see it.
	archive string
	// api speaks to the API server as the administrator, and direct to pods.
	api, direct *http.Client
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newCluster starts a node for each layout, named after its distribution.
func newCluster(t testing.TB, layouts ...lab.Layout) *cluster {
	c := &cluster{Lab: lab.Up(t)}
	standin.Load(t, c.Lab)
	c.archive = filepath.Join(c.Dir, "reroot.tar")
	lab.Try(t, exec.Command(lab.Build(t, "deploy/image"), "-tag", image, "-o", c.archive, lab.Reroot(t))).OK(t)
	c.nodes = make([]*lab.Node, len(layouts))
	var starts []func()
	for i, layout := range layouts {
		starts = append(starts, func() {
			c.nodes[i] = c.Node(t, layout.Distro, layout)
			c.importImage(t, c.nodes[i])
		})
	}
	lab.Together(t, starts...)

	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(c.Dir, "kubeconfig"))
	check(t, err)
	config.Dial, config.Proxy = c.Dial, http.ProxyURL(nil)
	c.api, err = rest.HTTPClientFor(config)
	check(t, err)
	// The API server's calls are what prove the certificate.
	c.direct = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DialContext: c.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	return c
}

func (c *cluster) importImage(t testing.TB, n *lab.Node) {
	n.Run(t, "ctr", "-n", "k8s.io", "images", "import", c.archive)
}

func (c *cluster) reroot(t testing.TB, args ...string) lab.Result {
	t.Helper()
	return c.Try(t, append([]string{c.Reroot(t)}, args...)...)
}

func (c *cluster) onEachNode(t testing.TB, do func(*lab.Node)) {
	var all []func()
	for _, n := range c.nodes {
		all = append(all, func() { do(n) })
	}
	lab.Together(t, all...)
}

// send returns the body of the answer, in an error unless its status is a success.
func send(client *http.Client, url string, body []byte) ([]byte, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= 300 {
		err = fmt.Errorf("%s: %s", response.Status, answer)
	}
	return answer, err
}

// podOf reads a spec whose containers may lack an image.
func podOf(t testing.TB, name, spec string) *corev1.Pod {
	t.Helper()
	pod := new(corev1.Pod)
	pod.APIVersion, pod.Kind, pod.Namespace, pod.Name = "v1", "Pod", "default", name
	check(t, yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			list[i].Image = cmp.Or(list[i].Image, lab.Busybox)
		}
	}
	return pod
}

func (c *cluster) create(pod *corev1.Pod, query string) (*corev1.Pod, error) {
	body, err := json.Marshal(pod)
	if err == nil {
		body, err = send(c.api, "https://"+lab.APIServer+"/api/v1/namespaces/"+pod.Namespace+"/pods?"+query, body)
	}
	if err != nil {
		return nil, err
	}
	stored := new(corev1.Pod)
	return stored, json.Unmarshal(body, stored)
}

func (c *cluster) dryRun(pod *corev1.Pod) (*corev1.Pod, error) { return c.create(pod, "dryRun=All") }

func isFixed(pod *corev1.Pod) bool { return pod.Annotations["reroot/mended"] != "" }

// fixes is nil if the API server would have this pod fixed.
func (c *cluster) fixes(pod *corev1.Pod) error {
	stored, err := c.dryRun(pod)
	if err == nil && !isFixed(stored) {
		err = fmt.Errorf("the pod %s is not fixed", pod.Name)
	}
	return err
}

// replicas returns the webhook's pods once two are ready and no other is left.
func (c *cluster) replicas(t testing.TB) (pods []corev1.Pod) {
	t.Helper()
	lab.Until(t, "two replicas", func() error {
		if pods = c.Pods(t, webhooks); len(pods) != 2 || !lab.Ready(pods[0]) || !lab.Ready(pods[1]) {
			return fmt.Errorf("there are %d, not all ready", len(pods))
		}
		return nil
	})
	return pods
}

// metric adds up the samples of one replica whose series start so.
func (c *cluster) metric(t testing.TB, replica corev1.Pod, series string) (sum float64) {
	t.Helper()
	text, err := send(c.direct, "http://"+replica.Status.PodIP+":8080/metrics", nil)
	check(t, err)
	found := false
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); strings.HasPrefix(line, series) {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			check(t, err)
			sum, found = sum+value, true
		}
	}
	if !found {
		t.Fatalf("there is no metric %s", series)
	}
	return sum
}

func (c *cluster) waitMetric(t testing.TB, series string, want float64) {
	t.Helper()
	for _, replica := range c.replicas(t) {
		lab.Until(t, series, func() error { return same(c.metric(t, replica, series), want) })
	}
}

func (c *cluster) waitEvent(t testing.TB, pod, text string) {
	t.Helper()
	lab.Until(t, "an Event for "+pod, func() error { return has(c.Events(t, pod), text) })
}

// podOn waits for a pod of a DaemonSet that is meant for a node, placed or not.
func (c *cluster) podOn(t testing.TB, node, selector string) (found corev1.Pod) {
	t.Helper()
	lab.Until(t, "a pod of "+selector+" for "+node, func() error {
		pods := c.Pods(t, selector)
		i := slices.IndexFunc(pods, func(p corev1.Pod) bool {
			terms := p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
			return p.DeletionTimestamp == nil && terms[0].MatchFields[0].Values[0] == node
		})
		if i < 0 {
			return fmt.Errorf("none of the %d is", len(pods))
		}
		found = pods[i]
		return nil
	})
	return found
}

// replace deletes a DaemonSet's pod on a node, and returns the next once that is ready.
func (c *cluster) replace(t testing.TB, n *lab.Node, selector string) corev1.Pod {
	t.Helper()
	old := c.podOn(t, n.Name, selector)
	c.Kubectl(t, "delete", "pod", "-n", old.Namespace, old.Name)
	return n.WaitPod(t, selector)
}

func same[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// has is nil if got, a string or an error, holds every one of the texts.
func has(got any, texts ...string) error {
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(got), text) {
			return fmt.Errorf("%q is missing from: %v", text, got)
		}
	}
	return nil
}
