package doctor

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// DefaultTimeout is long enough to pull an image, or to attach a cloud disk.
const DefaultTimeout = 3 * time.Minute

// Options are for the checks that run pods.
type Options struct {
	// Image has reroot as its entrypoint.
	Image string
	// PullSecrets name the Secrets in Namespace with which Image is pulled.
	PullSecrets []string
	// Namespace holds the pods. The default is the client's.
	Namespace string
	// Timeout bounds each wait for a pod. The default is [DefaultTimeout].
	Timeout time.Duration
	// Allowed is for the node checks.
	Allowed host.Allowed
	// Say, if set, is told of progress and of anything left behind. It may be
	// called from several goroutines at once.
	Say func(format string, args ...any)
}

// CheckImage refuses what is surely no reference to an image.
func CheckImage(image string) error {
	if strings.ContainsFunc(image, func(c rune) bool { return c <= ' ' || c > '~' }) || strings.Contains(image, "://") {
		return report.WithHint(fmt.Errorf("%q is no image reference", image), "write it as registry.example/reroot:1")
	}
	return nil
}

func (o Options) withDefaults(client *kube.Client) Options {
	o.Namespace, o.Timeout = cmp.Or(o.Namespace, client.Namespace), cmp.Or(o.Timeout, DefaultTimeout)
	if o.Say == nil {
		o.Say = func(string, ...any) {}
	}
	return o
}

// A Finding says where in the cluster something is wrong.
type Finding struct {
	report.Finding
	// Stranded is set by the node checks, for a finding about a volume.
	*host.Stranded
	Nodes []string `json:"nodes,omitempty"`
	// Workload owns Pods, which are in its namespace.
	Workload *Workload `json:"workload,omitempty"`
	Pods     []string  `json:"pods,omitempty"`
}

// Plain returns findings in the form that the report package writes.
func Plain(findings []Finding) []report.Finding {
	plain := make([]report.Finding, len(findings))
	for i, f := range findings {
		plain[i] = f.Finding
	}
	return plain
}
