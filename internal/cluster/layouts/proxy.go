package layouts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/kubelet"
)

// kubeletPatience is how long one kubelet may take to answer.
const kubeletPatience = 5 * time.Second

// A page is one of the kubelet's debugging pages.
type page struct {
	source       Source
	path, accept string
	parse        func(body []byte) (kubelet.Layout, error)
}

// askKubelet reads a kubelet's flags through the API server's proxy.
func askKubelet(ctx context.Context, c *kube.Client, node string, flagzFirst bool) (kubelet.Layout, Source, error) {
	pages := []page{
		{FromFlagz, "/flagz", "application/json;v=v1beta1;g=config.k8s.io;as=Flagz, text/plain", parseFlagz},
		{FromCmdline, "/debug/pprof/cmdline", "*/*", parseCmdline},
	}
	if !flagzFirst {
		slices.Reverse(pages)
	}
	reason := errors.New("the kubelet serves neither /flagz nor /debug/pprof/cmdline")
	for _, p := range pages {
		switch body, err := readPage(ctx, c, node, p); {
		case err == nil:
			layout, err := p.parse(body)
			if err == nil {
				return layout, p.source, nil
			}
			reason = err
		case apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsNotAcceptable(err):
			// The page is turned off.
		case apierrors.IsForbidden(err):
			// The kubelet authorises the two pages differently, so the other may be open.
			reason = errors.New("forbidden: asking a kubelet needs the right to get nodes/proxy")
		case errors.Is(err, context.DeadlineExceeded):
			return kubelet.Layout{}, "", errors.New("the kubelet did not answer in time")
		default:
			return kubelet.Layout{}, "", fmt.Errorf("the kubelet cannot be reached: %w", err)
		}
	}
	return kubelet.Layout{}, "", reason
}

func readPage(ctx context.Context, c *kube.Client, node string, p page) ([]byte, error) {
	const largest = 1 << 20
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Config.Timeout, kubeletPatience))
	defer cancel()
	body, err := c.Request(http.MethodGet, kube.NodePath(node)+"/proxy"+p.path).SetHeader("Accept", p.accept).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, largest))
	if len(text) == largest {
		// The part that was cut off might hold the flag.
		return nil, errors.New("its answer is too long")
	}
	return text, err
}

func parseCmdline(body []byte) (kubelet.Layout, error) {
	return kubelet.ForCommand(strings.Split(string(body), "\x00"))
}

// parseFlagz reads the JSON form, or the text form of kubelets before 1.36,
// which puts ":", ": ", "=" or " " at random between a flag and its value.
func parseFlagz(body []byte) (kubelet.Layout, error) {
	var structured struct{ Flags map[string]string }
	if json.Unmarshal(body, &structured) != nil {
		structured.Flags = map[string]string{}
		for line := range strings.Lines(string(body)) {
			if i := strings.IndexAny(line, ":= "); i > 0 {
				structured.Flags[line[:i]] = strings.TrimSpace(line[i+1:])
			}
		}
	}
	argv := []string{"kubelet"}
	for _, name := range []string{"root-dir", "cert-dir"} {
		if value, ok := structured.Flags[name]; ok {
			argv = append(argv, "--"+name+"="+value)
		} else if name == "root-dir" {
			return kubelet.Layout{}, errors.New("the kubelet's /flagz does not list root-dir")
		}
	}
	return kubelet.ForCommand(argv)
}
