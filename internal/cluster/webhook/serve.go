package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/cluster/webhook/certs"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/rules"
)

// Options configure one replica of the webhook.
type Options struct {
	// Namespace and Pod name the replica.
	Namespace, Pod string
	// Reviews are served over TLS, and Status, which is metrics and probes, in the clear.
	Reviews, Status net.Listener
	// Target gives the engine its From and Catalog.
	Target                           rules.Target
	GateTimeout, CertificateLifetime time.Duration
	// Drain is how long a replica that is told to stop goes on answering, since
	// API servers learn of that no sooner than it does.
	Drain time.Duration
}

type replica struct {
	client     *kube.Client
	log        *slog.Logger
	metrics    *metrics
	nodes      *nodeCache
	ignored    *namespaceSet
	fixer      *fixer
	keeper     *certs.Keeper
	gatekeeper *gatekeeper
	auditor    *auditor
	// sweeps holds field selectors of pods that need another look.
	sweeps workqueue.TypedRateLimitingInterface[string]
	// recovered hears that API servers could not call this replica until now.
	recovered chan struct{}
}

func newReplica(log *slog.Logger, client *kube.Client, o Options) (*replica, error) {
	r := &replica{
		client: client, log: log, metrics: newMetrics(), ignored: &namespaceSet{seen: map[string]time.Time{}},
		sweeps: newQueue[string](), recovered: make(chan struct{}, 1),
	}
	r.nodes = &nodeCache{index: map[string]int{}, fetch: client.Node, changed: func(name string) {
		r.gatekeeper.cases.reopen(name)
		r.sweeps.Add("spec.nodeName=" + name)
	}}
	r.fixer = &fixer{o.Target, r.nodes}
	r.gatekeeper = &gatekeeper{client: client, log: log, fixer: r.fixer, ignored: r.ignored, timeout: o.GateTimeout}
	r.gatekeeper.cases = newCaseload(client, log, r.gatekeeper.tend)
	r.auditor = &auditor{fixer: r.fixer, ignored: r.ignored}
	r.auditor.cases = newCaseload(client, log, r.auditor.tend)
	var err error
	r.keeper, err = certs.New(certs.Options{
		Pod: o.Pod, Host: Name + "." + o.Namespace + ".svc", Lifetime: o.CertificateLifetime, Cluster: trust{client, o.Namespace}, Log: log,
		Published: func() {
			select {
			case r.recovered <- struct{}{}:
			default:
			}
		},
	})
	r.expose()
	return r, err
}

// Serve runs a replica until ctx ends, and then finishes the reviews under way.
func Serve(ctx context.Context, log *slog.Logger, client *kube.Client, o Options) error {
	if o.CertificateLifetime < 10*time.Second {
		return errors.New("a certificate must last at least 10s")
	}
	r, err := newReplica(log, client, o)
	if err != nil {
		return err
	}
	h := newHandler(r.fixer, log, r.metrics)
	reviews := newServer(log, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if ctx.Err() != nil {
			// A connection that is kept would stay with this replica until it is cut.
			w.Header().Set("Connection", "close")
		}
		h.ServeHTTP(w, request)
	}))
	reviews.TLSConfig = &tls.Config{GetCertificate: r.keeper.Certificate, MinVersion: tls.VersionTLS12}
	status := newServer(log, r.status(ctx))
	defer status.Close()
	defer reviews.Close()
	failed := make(chan error, 2)
	go func() { failed <- reviews.ServeTLS(o.Reviews, "", "") }()
	go func() { failed <- status.Serve(o.Status) }()

	// The cache and the certificate must outlast ctx by the drain.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	r.start(background)
	log.Info("started", "listen", o.Reviews.Addr().String(), "metricsListen", o.Status.Addr().String())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.Info("draining")
	time.Sleep(o.Drain)
	deadline, cancel := context.WithTimeout(background, 15*time.Second)
	defer cancel()
	return reviews.Shutdown(deadline)
}

func newServer(log *slog.Logger, h http.Handler) *http.Server {
	// API servers speak HTTP/1 to a webhook's Service.
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	return &http.Server{
		Handler: h, Protocols: protocols, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), MaxHeaderBytes: 64 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: 15 * time.Second,
		// Longer than an API server keeps a connection, so that it is never caught reusing a closed one.
		IdleTimeout: 3 * time.Minute,
	}
}

func (r *replica) status(ctx context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.metrics.registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case ctx.Err() != nil:
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		case !r.nodes.filled.Load():
			http.Error(w, "the nodes are not read yet", http.StatusServiceUnavailable)
		case !r.keeper.Trusted():
			http.Error(w, "the certificate is not published yet", http.StatusServiceUnavailable)
		}
	})
	return mux
}

func (r *replica) start(ctx context.Context) {
	go r.keeper.Run(ctx)
	go r.wakeAfterOutages(ctx)
	for _, name := range []string{Name, LastName} {
		go kube.Follow(ctx, r.log, r.client, configurations, url.Values{"fieldSelector": {"metadata.name=" + name}},
			kube.Sink[registrationv1.MutatingWebhookConfiguration]{Put: func(*registrationv1.MutatingWebhookConfiguration) { r.keeper.Changed() }})
	}

	// Pods are judged only once their nodes and namespaces are known.
	var filling sync.WaitGroup
	filling.Add(2)
	nodesFilled, nodes := sync.OnceFunc(filling.Done), r.nodes.sink()
	listed := nodes.Listed
	nodes.Listed = func(start time.Time) {
		listed(start)
		nodesFilled()
	}
	go kube.Follow(ctx, r.log, r.client, kube.Nodes, nil, nodes)
	go kube.Follow(ctx, r.log, r.client, "/api/v1/namespaces", url.Values{"labelSelector": {layouts.IgnoreLabel + "=true"}},
		r.ignored.sink(func(name string) { r.sweeps.Add("metadata.namespace=" + name) }, sync.OnceFunc(filling.Done)))
	go func() {
		filling.Wait()
		r.tendPods(ctx)
	}()
}

func (r *replica) tendPods(ctx context.Context) {
	notice := func(pod *corev1.Pod) {
		r.gatekeeper.cases.notice(pod, Gated(pod))
		t, err := r.auditor.tend(ctx, pod)
		r.auditor.cases.notice(pod, t.cause != "" || err != nil)
	}
	go r.gatekeeper.cases.run(ctx)
	go r.auditor.cases.run(ctx)
	go work(ctx, r.log, r.sweeps, func(ctx context.Context, fields string) error {
		return kube.List(ctx, r.client, kube.Pods, url.Values{"fieldSelector": {fields}}, func(pod corev1.Pod) error {
			notice(&pod)
			return nil
		})
	})
	kube.Follow(ctx, r.log, r.client, kube.Pods, nil, kube.Sink[corev1.Pod]{
		Put: notice, Drop: notice,
		Listed: func(time.Time) { // some may have gone unseen
			r.gatekeeper.cases.reopen("")
			r.auditor.cases.reopen("")
		},
	})
}
