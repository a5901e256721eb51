package webhook

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/reroot-project/reroot/internal/kube"
)

func listen(t *testing.T) net.Listener {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	return l
}

// The API server here has no webhook configuration, and holds back its nodes until told.
func TestReadinessAndShutdown(t *testing.T) {
	listNodes := make(chan struct{})
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind := map[string]string{"nodes": "Node", "pods": "Pod", "namespaces": "Namespace"}[path.Base(r.URL.Path)]
		w.Header().Set("Content-Type", "application/json")
		switch {
		case kind == "":
			http.NotFound(w, r)
		case r.URL.Query().Has("watch"):
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case kind == "Node":
			<-listNodes
			fmt.Fprintf(w, `{"apiVersion":"v1","kind":"NodeList","metadata":{"resourceVersion":"1"},"items":[%s]}`, must(json.Marshal(nodeOf("k", k0s))))
		default:
			fmt.Fprintf(w, `{"apiVersion":"v1","kind":"%sList","metadata":{"resourceVersion":"1"}}`, kind)
		}
	}))
	defer api.Close()
	o := Options{Namespace: "n", Pod: "p", Reviews: listen(t), Status: listen(t), CertificateLifetime: time.Hour}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error)
	go func() {
		ended <- Serve(ctx, slog.New(slog.DiscardHandler), must(kube.New(&rest.Config{Host: api.URL})), o)
	}()

	client := &http.Client{Transport: &http.Transport{ExpectContinueTimeout: time.Minute, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	await := func(want string) {
		t.Helper()
		got := ""
		for deadline := time.Now().Add(time.Minute); !strings.Contains(got, want); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("readiness is %q, want %q", got, want)
			}
			if response, err := client.Get("http://" + o.Status.Addr().String() + "/readyz"); err == nil {
				got = fmt.Sprintf("%d %s", response.StatusCode, must(io.ReadAll(response.Body)))
				response.Body.Close()
			}
		}
	}
	await("503 the nodes are not read yet")
	close(listNodes)
	await("200")

	// A review that is under way when the order to stop comes is still answered.
	body, sender := io.Pipe()
	go func() {
		review := reviewOf(podOf(driver + forNode("k")))
		must(sender.Write(review[:10])) // it returns once the handler has asked for the body
		stop()
		time.Sleep(100 * time.Millisecond)
		must(sender.Write(review[10:]))
		sender.Close()
	}()
	request := must(http.NewRequest(http.MethodPost, "https://"+o.Reviews.Addr().String()+"/mutate", body))
	request.TransferEncoding = []string{"chunked"} // or the client would peek at the body first
	request.Header = http.Header{"Content-Type": {"application/json"}, "Expect": {"100-continue"}}
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if answer := must(io.ReadAll(response.Body)); !strings.Contains(string(answer), `"patch"`) {
		t.Errorf("the answer is %s", answer)
	}
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
