package kube

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

func TestFollowResumesAndListsAgain(t *testing.T) {
	node := func(name, version string) string {
		return fmt.Sprintf(`{"apiVersion":"v1","kind":"Node","metadata":{"name":%q,"resourceVersion":%q}}`, name, version)
	}
	list := func(metadata, item string) string {
		return `{"apiVersion":"v1","kind":"NodeList","metadata":{` + metadata + `},"items":[` + item + `]}`
	}
	event := func(kind, object string) string { return `{"type":"` + kind + `","object":` + object + "}\n" }
	status := func(code int, reason string) string {
		return fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q}`, code, reason)
	}
	script := []struct{ query, answer string }{
		{"limit=25&", list(`"continue":"more"`, node("a", "1"))},
		{"continue=more&", list(`"resourceVersion":"2"`, node("b", "2"))},
		{"resourceVersion=2&", event("DELETED", node("a", "3")) + event("BOOKMARK", node("", "4")) + event("ERROR", status(500, "InternalError"))},
		{"resourceVersion=4&", event("ADDED", node("c", "5")) + event("ERROR", status(410, "Expired"))},
		{"limit=25&", list(`"resourceVersion":"9"`, node("d", "9"))},
		{"resourceVersion=9&", event("MODIFIED", node("last", "10"))},
	}
	var step atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := script[min(int(step.Add(1)), len(script))-1]
		if !strings.Contains(r.URL.RawQuery, s.query) || r.URL.Query().Has("watch") == r.URL.Query().Has("timeout") {
			t.Errorf("got the query %s, want %s", r.URL.RawQuery, s.query)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, s.answer)
	}))
	defer server.Close()
	client, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var heard []string
	Follow(ctx, slog.New(slog.DiscardHandler), client, Nodes, nil, Sink[corev1.Node]{
		Put: func(n *corev1.Node) {
			if heard = append(heard, "+"+n.Name); n.Name == "last" {
				stop()
			}
		},
		Drop:   func(n *corev1.Node) { heard = append(heard, "-"+n.Name) },
		Listed: func(time.Time) { heard = append(heard, "listed") },
		Live:   func(live bool) { heard = append(heard, fmt.Sprint(live)) },
	})
	if got, want := strings.Join(heard, " "), "+a +b listed true -a false true +c false +d listed true +last"; got != want {
		t.Errorf("heard %s\n want %s", got, want)
	}
}
