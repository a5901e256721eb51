package lab

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// APIServer is the API server's address inside the lab.
const APIServer = "192.0.2.1:443"

// ErrNotFound is what [Lab.Get] returns, wrapped, for an object that does not exist.
var ErrNotFound = errors.New("not found")

func (l *Lab) connect(t testing.TB) {
	t.Helper()
	cert, err := tls.LoadX509KeyPair(filepath.Join(l.Dir, "ca.crt"), filepath.Join(l.Dir, "ca.key"))
	check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(cert.Leaf)
	l.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DialContext:       l.Dial,
		ForceAttemptHTTP2: true,
		TLSClientConfig:   &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{cert}},
	}}
}

// Dial connects to an IP address in the lab's network: the API server's, a node's or a pod's.
func (l *Lab) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return inNetwork(l, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
}

// Listen opens a free port on the loopback address of the API server's host.
func (l *Lab) Listen() (net.Listener, error) {
	return inNetwork(l, func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") })
}

func inNetwork[Socket any](l *Lab, open func() (Socket, error)) (none Socket, err error) {
	pid, err := os.ReadFile(filepath.Join(l.Dir, "control", "pid"))
	if err != nil {
		return none, err
	}
	inside, err := os.Open("/proc/" + strings.TrimSpace(string(pid)) + "/ns/net")
	if err != nil {
		return none, err
	}
	defer inside.Close()
	runtime.LockOSThread()
	outside, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		runtime.UnlockOSThread()
		return none, err
	}
	defer outside.Close()
	defer func() {
		// A thread that cannot go back stays locked, and so ends with its goroutine.
		if unix.Setns(int(outside.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	if err := unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET); err != nil {
		return none, err
	}
	return open()
}

// Get reads an API path, such as /api/v1/nodes/a, as JSON, or as it is into a
// *string. It costs far less than kubectl, so use it to poll.
func (l *Lab) Get(path string, into any) error {
	response, err := l.client.Get("https://" + cmp.Or(l.server, APIServer) + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s: %w", path, ErrNotFound)
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	if text, ok := into.(*string); ok {
		*text = string(body)
		return nil
	}
	return json.Unmarshal(body, into)
}

// Pods lists the pods of every namespace that match a label selector, such as
// "app=x", or all of them for "".
func (l *Lab) Pods(t testing.TB, selector string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	check(t, l.Get("/api/v1/pods?labelSelector="+strings.ReplaceAll(selector, " ", "+"), &list))
	return list.Items
}

// Ready reports whether a pod is Ready and not being deleted.
func Ready(pod corev1.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}

// WaitPod waits until a pod of this node that matches the label selector is Ready, and returns it.
func (n *Node) WaitPod(t testing.TB, selector string) corev1.Pod {
	t.Helper()
	var found corev1.Pod
	Until(t, "pod "+selector+" on "+n.Name, func() error {
		var states []string
		for _, found = range n.Lab.Pods(t, selector) {
			if found.Spec.NodeName == n.Name && Ready(found) {
				return nil
			}
			states = append(states, describe(found))
		}
		return fmt.Errorf("matching pods: %q", states)
	})
	return found
}

// Events returns the messages of the events about every object with this name, a line each.
func (l *Lab) Events(t testing.TB, name string) string {
	t.Helper()
	var list corev1.EventList
	check(t, l.Get("/api/v1/events?fieldSelector=involvedObject.name="+name, &list))
	var text strings.Builder
	for _, e := range list.Items {
		fmt.Fprintln(&text, e.Message)
	}
	return text.String()
}

// Logs returns what a pod's container has written, or "" if it has not started.
func (l *Lab) Logs(pod corev1.Pod, container string) string {
	var text string
	if l.Get("/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name+"/log?container="+container, &text) != nil {
		return ""
	}
	return text
}
