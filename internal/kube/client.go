// Package kube is the one client of the Kubernetes API.
//
// [Connect] makes a [Client]. [List], [Follow] and [Wait] are for what takes
// more than one request, and [Client.Drain] evicts.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as kubectl does
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/reroot-project/reroot/internal/report"
)

// A Client speaks to one API server, and caches nothing. Paths are the API's own,
// such as "/api/v1/nodes". Errors answer to k8s.io/apimachinery/pkg/api/errors.
type Client struct {
	// Config is what the client was made from.
	Config *rest.Config
	// Namespace is that of the kubeconfig's context, or of the pod.
	Namespace string
	rest      *rest.RESTClient
	limiter   flowcontrol.RateLimiter
}

// scheme has the groups that are watched, or read in bulk. A command that
// connects to no cluster never pays for it.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(errors.Join(corev1.AddToScheme(s), appsv1.AddToScheme(s), registrationv1.AddToScheme(s)))
	return s
})

// ErrNoCluster means that [Connect] found no kubeconfig.
var ErrNoCluster = errors.New("no cluster is configured")

// Connect finds the cluster by kubectl's rules: the file named, else
// $KUBECONFIG, else ~/.kube/config, else the pod's service account.
func Connect(kubeconfig string, overrides *clientcmd.ConfigOverrides) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // reading a cluster should move no file
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, report.WithHint(ErrNoCluster, "give --kubeconfig FILE or set KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	c, err := New(config)
	if err != nil {
		return nil, err
	}
	c.Namespace, _, err = loader.Namespace()
	return c, err
}

// New returns a client for config, working in the namespace "default".
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "reroot"
	config.WarningHandler = rest.NoWarnings{}
	config.QPS = -1 // callers bound their concurrency, and the server's 429 is obeyed
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme()).WithoutConversion()
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return &Client{Config: config, Namespace: "default", rest: client}, nil
}

// Throttled returns a client that sends at most 50 requests a second, after a
// burst of 100. It is for work that grows with the cluster, and that nobody waits on.
func (c *Client) Throttled() *Client {
	throttled := *c
	throttled.limiter = flowcontrol.NewTokenBucketRateLimiter(50, 100)
	return &throttled
}

// Guarded returns a client that sends a write only if allow has no objection at that moment.
func (c *Client) Guarded(allow func() error) (*Client, error) {
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return guard{next, allow} })
	guarded, err := New(config)
	if err == nil {
		guarded.Namespace = c.Namespace
	}
	return guarded, err
}

type guard struct {
	next  http.RoundTripper
	allow func() error
}

func (g guard) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet {
		if err := g.allow(); err != nil {
			if r.Body != nil {
				_ = r.Body.Close() // it is in memory
			}
			return nil, err
		}
	}
	return g.next.RoundTrip(r)
}

// Host names the API server, without the password that its URL may hold.
func (c *Client) Host() string { return c.rest.Get().URL().Host }

// Explain says what to try about the failure of a command's first request.
func Explain(err error) error {
	var unreachable *url.Error
	switch {
	case apierrors.IsUnauthorized(err):
		return report.WithHint(err, "the server does not accept these credentials; log in again, or give another --context")
	case apierrors.IsForbidden(err):
		return report.WithHint(err, "ask for that right, or run 'reroot detect' on a node, which needs no API access")
	case errors.As(err, &unreachable) && !errors.Is(err, context.Canceled):
		return report.WithHint(err, "see whether 'kubectl get nodes' works; --kubeconfig and --context choose the cluster")
	}
	return err
}
