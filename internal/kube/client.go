// Package kube is the one client of the Kubernetes API.
//
// [Connect] makes a [Client].
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as kubectl does
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reroot-project/reroot/internal/report"
)

// A Client speaks JSON to one API server. Paths are the API's own, such as
// "/api/v1/nodes". Errors answer to k8s.io/apimachinery/pkg/api/errors.
type Client struct {
	// Config is for making other clients of the same cluster.
	Config *rest.Config
	// Namespace is that of the kubeconfig's context, or of the pod.
	Namespace string
	rest      *rest.RESTClient
}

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
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return &Client{Config: config, Namespace: "default", rest: client}, nil
}

// serverPatience is an API server's own limit on a request. Without one here,
// a load balancer with no server behind it would be waited on for ever.
const serverPatience = time.Minute

// Request starts a request that the other methods do not cover. [Do] sends it.
func (c *Client) Request(method, path string) *rest.Request {
	return c.rest.Verb(method).AbsPath(path).SetHeader("Accept", "application/json").Timeout(cmp.Or(c.Config.Timeout, serverPatience))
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

// Do sends r and decodes the answer into out, unless that is nil.
func Do(ctx context.Context, r *rest.Request, out any) error {
	result := r.Do(ctx)
	if err := result.Error(); err != nil || out == nil {
		return err
	}
	body, _ := result.Raw() // its error is the one above, with less detail
	if err := json.Unmarshal(body, out); err != nil {
		return fmt.Errorf("the answer from %s is not what an API server sends: %w", r.URL().Path, err)
	}
	return nil
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	return Do(ctx, c.Request(http.MethodGet, path), out)
}

// Create adds object to the collection at path, and decodes what was stored into out.
func (c *Client) Create(ctx context.Context, path string, object, out any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return Do(ctx, c.Request(http.MethodPost, path).SetHeader("Content-Type", "application/json").Body(body), out)
}

// List calls visit for each object of the collection at path, holding one page
// at a time. T should have only the fields that are needed. query may hold a
// labelSelector or a fieldSelector.
func List[T any](ctx context.Context, c *Client, path string, query url.Values, visit func(T) error) error {
	const pageSize = "500"
	for next := ""; ; {
		r := c.Request(http.MethodGet, path).Param("limit", pageSize)
		for key := range query {
			r.Param(key, query.Get(key))
		}
		if next != "" {
			r.Param("continue", next)
		}
		var page struct {
			Metadata struct{ Continue string }
			Items    []T
		}
		if err := Do(ctx, r, &page); err != nil {
			return err
		}
		for _, item := range page.Items {
			if err := visit(item); err != nil {
				return err
			}
		}
		if next = page.Metadata.Continue; next == "" {
			return nil
		}
	}
}
