package webhook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/object"
)

// endless is a body of no stated length that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestRefusals(t *testing.T) {
	h := handlerFor(nodeOf("k", k0s))
	good := string(reviewOf(podOf(driver + forNode("k"))))
	edited := func(old, with string) io.Reader { return strings.NewReader(strings.Replace(good, old, with, 1)) }
	for _, c := range []struct {
		method, media string
		body          io.Reader
		status        int
		want          string
	}{
		{method: http.MethodGet, status: 405, want: "by POST"},
		{media: "text/plain", status: 415, want: "application/json"},
		{body: bytes.NewReader(make([]byte, maxReview+1)), status: 413, want: "larger than 4 MiB"},
		{body: endless{}, status: 413, want: "larger than 4 MiB"},
		{body: strings.NewReader("[" + strings.Repeat("0,", maxValues) + "0]"), status: 413, want: "more than 100000 values"},
		{body: strings.NewReader(strings.Repeat("[", 5000) + strings.Repeat("]", 5000)), status: 400, want: "levels deep"},
		{status: 400, want: "broken JSON"},
		{body: strings.NewReader(good[:len(good)/2]), status: 400, want: "broken JSON"},
		{body: strings.NewReader("null"), status: 400, want: "no AdmissionReview"},
		{body: edited("admission.k8s.io/v1", "admission.k8s.io/v2"), status: 400, want: "no AdmissionReview"},
		{body: edited(`"request"`, `"other"`), status: 400, want: "no request.uid"},
		{body: edited(`"spec"`, `"other"`), status: 400, want: "no pod with a spec"},
		{body: edited(`"affinity"`, `"tolerations"`), status: 400, want: "the pod is malformed"},
		{body: edited(`"metadata":{`, `"metadata":7,"other":{`), status: 400, want: "the pod is malformed"},
		{body: edited("CREATE", "UPDATE"), status: 200, want: `"allowed":true}`},
		{body: edited(`"image":"`, `"image":"`+strings.Repeat(`,\"`, maxValues+1)), status: 200, want: `"patch"`},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(cmp.Or(c.method, http.MethodPost), "/mutate", c.body)
		r.Header.Set("Content-Type", cmp.Or(c.media, "application/json; charset=utf-8"))
		if h.ServeHTTP(w, r); w.Code != c.status || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("got %d %.200s, want %d with %q", w.Code, w.Body, c.status, c.want)
		}
	}
}

// Whatever comes in, the answer is a refusal or a patch that applies.
func FuzzHandler(f *testing.F) {
	for _, spec := range []string{driver + forNode("k"), driver + forNode("new"), backup, backup + "nodeName: new"} {
		f.Add(reviewOf(podOf(spec)))
	}
	h := handlerFor(nodeOf("k", k0s), nodeOf("plain", standard), nodeOf("new", ""))
	f.Fuzz(func(t *testing.T, body []byte) {
		w := post(h, body)
		if w.Code >= 400 && w.Code < 500 {
			return
		}
		var answer admissionv1.AdmissionReview
		if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil {
			t.Fatalf("status %d: %s", w.Code, w.Body)
		}
		if patch := answer.Response.Patch; patch != nil {
			pod := must(object.ParseJSON(body)).Get("request", "object").AppendJSON(nil)
			if _, err := must(jsonpatch.DecodePatch(patch)).Apply(pod); err != nil {
				t.Fatalf("%s: %v", patch, err)
			}
		}
	})
}

// BenchmarkHandler times whole reviews, without TLS, in a cluster of 5,000 nodes with three layouts.
func BenchmarkHandler(b *testing.B) {
	var nodes []*corev1.Node
	for i := range 5000 {
		n := nodeOf(fmt.Sprint("n", i), []string{standard, k0s, "/data/kubelet"}[i%3], corev1.LabelOSStable, "linux")
		for j := range 20 {
			n.Labels[fmt.Sprint("cloud.example/label-", j)] = fmt.Sprint(i % (j + 1))
		}
		nodes = append(nodes, n)
	}
	h := handlerFor(nodes...)
	h.log = slog.New(slog.NewJSONHandler(io.Discard, nil))
	for _, c := range [][2]string{{"daemonset", driver + forNode("n1")}, {"unscheduled", driver + "nodeSelector: {kubernetes.io/os: linux}"}} {
		b.Run(c[0], func(b *testing.B) {
			body := reviewOf(podOf(c[1]))
			var times []time.Duration
			for b.Loop() {
				start := time.Now()
				w := post(h, body)
				times = append(times, time.Since(start))
				if !bytes.Contains(w.Body.Bytes(), []byte(`"patch"`)) {
					b.Fatal(w.Body)
				}
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1e3, "p50-ms")
			b.ReportMetric(times[len(times)*99/100].Seconds()*1e3, "p99-ms")
		})
	}
}
