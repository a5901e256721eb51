package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reroot-project/reroot/deploy"
	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	nodedoctor "github.com/reroot-project/reroot/internal/node/doctor"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// Options are for [Install].
type Options struct {
	// Namespace may be empty, for the one that reroot is in, or else [DefaultNamespace].
	Namespace         string
	Release           Release
	SkipStrandedCheck bool
	// Accept names stranded data that is not to stop the install.
	Accept []report.Acceptance
	// Timeout bounds each wait.
	Timeout time.Duration
	// Say is told of progress.
	Say func(format string, args ...any)
}

// A Result says how an install ended.
type Result struct {
	// Installed is false if stranded data was found, and nothing was changed.
	Installed bool
	Namespace string
	// Findings are the stranded data, or else what is left to do.
	Findings []report.Finding
	// Nodes are the Linux nodes, as the webhook sees them.
	Nodes []layouts.NodeLayout
}

type installation struct {
	Options
	client *kube.Client
	// upgrade is set if the webhook was registered before.
	upgrade bool
}

// Install installs or upgrades reroot, and returns once the API server sends it pods.
func Install(ctx context.Context, client *kube.Client, o Options) (Result, error) {
	if err := checkVersion(ctx, client); err != nil {
		return Result{}, err
	}
	before, err := installed(ctx, client, "upgrade")
	if err != nil {
		return Result{}, err
	}
	current := namespaceOf(before)
	if o.Namespace = cmp.Or(o.Namespace, current, DefaultNamespace); current != "" && current != o.Namespace {
		return Result{}, report.WithHint(fmt.Errorf("reroot is already installed in the namespace %s", current),
			"leave out --namespace to upgrade it, or run 'reroot uninstall' first")
	}
	in := installation{Options: o, client: client}
	if in.upgrade, err = registered(ctx, client); err != nil {
		return Result{}, err
	}
	if in.Release.values, err = in.valuesForCluster(ctx); err != nil {
		return Result{}, err
	}
	objects, err := in.Release.objects(o.Namespace)
	if err != nil {
		return Result{}, err
	}

	made := false
	if objects[0].Kind == kindNamespace {
		if made, err = in.makeNamespace(ctx, objects[0]); err != nil {
			return Result{}, err
		}
	}
	result := Result{Namespace: o.Namespace}
	var restarts []report.Finding
	if !o.SkipStrandedCheck {
		if result.Findings, restarts, err = in.strandedData(ctx); err != nil || report.Broken(result.Findings) {
			if made {
				cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
				defer cancel()
				err = errors.Join(err, remove(cleanup, client, objects[0]))
			}
			return result, err
		}
	}
	if result.Nodes, err = in.apply(ctx, objects, before); err != nil {
		return result, report.WithHint(err, "put that right and run 'reroot install' again, or undo it with 'reroot uninstall'")
	}
	result.Installed, result.Findings = true, slices.Concat(result.Findings, in.leftToDo(ctx, result.Nodes), restarts)
	return result, nil
}

// valuesForCluster adds what the cluster calls for to the values that were given.
func (in installation) valuesForCluster(ctx context.Context) (deploy.Values, error) {
	values, err := in.keepNetwork(ctx)
	if err != nil {
		return nil, err
	}
	var some struct{ Items []struct{} }
	linux := in.client.Request(http.MethodGet, kube.Nodes).Param("labelSelector", corev1.LabelOSStable+"!="+string(corev1.Windows))
	if err := kube.Do(ctx, linux.Param("limit", "2"), &some); err != nil {
		return nil, err
	}
	if len(some.Items) == 1 {
		return values.ForOneNode(), nil
	}
	return values, nil
}

func (in installation) leftToDo(ctx context.Context, nodes []layouts.NodeLayout) []report.Finding {
	findings := in.unknownRoots(ctx, nodes)
	request := doctor.Request{Catalog: in.Release.catalog, SkipLogs: true}
	for _, root := range in.Release.list("from") {
		request.From = append(request.From, path.Clean(root))
	}
	checked, err := doctor.Cluster(ctx, in.client, request)
	if err != nil {
		findings = append(findings, report.Finding{
			Rule: report.RuleNotChecked, Severity: report.Warning, Message: "the pods that are already there were not checked: " + err.Error(), Remedy: "reroot doctor --cluster",
		})
	}
	return append(findings, slices.DeleteFunc(doctor.Plain(checked.Findings), func(f report.Finding) bool { return f.Rule != report.RuleUnmendedPod })...)
}

func (in installation) unknownRoots(ctx context.Context, nodes []layouts.NodeLayout) []report.Finding {
	unknown := slices.DeleteFunc(slices.Clone(nodes), layouts.NodeLayout.Known)
	if len(unknown) == 0 {
		return nil
	}
	agents := map[string]corev1.Pod{}
	// Without the pods there is only less to say.
	_ = in.eachPod(ctx, "agent", func(pod corev1.Pod) error {
		agents[pod.Spec.NodeName] = pod
		return nil
	})
	var findings []report.Finding
	for _, n := range unknown {
		why, look := n.Unknown, "describe daemonset reroot-agent"
		if agent, ok := agents[n.Name]; ok {
			look = "logs " + agent.Name
			if obstacle := obstacleOf(agent); obstacle != "" {
				why, look = why+", and its agent does not run: "+obstacle, "describe pod "+agent.Name
			}
		}
		findings = append(findings, report.Finding{
			Rule: report.RuleUnknownRoot, Severity: report.Warning, Subject: "node " + n.Name, Message: "its root is unknown: " + why,
			Effect: "pods that depend on the root wait",
			Remedy: fmt.Sprintf("see 'kubectl -n %s %s', or name the root yourself:\nkubectl annotate --overwrite node %s %s=ROOT",
				in.Namespace, look, n.Name, layouts.OverrideAnnotation),
		})
	}
	return findings
}

func checkVersion(ctx context.Context, client *kube.Client) error {
	var server struct{ GitVersion string }
	if err := client.Get(ctx, "/version", &server); err != nil {
		return fmt.Errorf("reaching the cluster: %w", err)
	}
	if v, err := version.ParseGeneric(server.GitVersion); err == nil && v.LessThan(version.MajorMinor(1, 30)) {
		return report.WithHint(fmt.Errorf("the cluster runs Kubernetes %s, and install needs 1.30 or later", server.GitVersion),
			"'reroot fix' fixes manifests for any version")
	}
	return nil
}

// makeNamespace leaves one that exists as it is: its labels are its owner's.
func (in installation) makeNamespace(ctx context.Context, namespace deploy.Object) (made bool, err error) {
	err = await(ctx, in.Timeout, "the old namespace "+namespace.Name+" to be deleted", func(ctx context.Context) (string, error) {
		var have corev1.Namespace
		err := in.client.Get(ctx, pathOf(namespace), &have)
		if made = apierrors.IsNotFound(err); made {
			return "", apply(ctx, in.client, namespace)
		} else if have.DeletionTimestamp != nil {
			return "it is still terminating", nil
		}
		return "", err
	})
	return made, err
}

// strandedData runs the node checks, which also proves that the image runs. Restarts
// are the pods that have an empty directory for a volume, and keep it when their driver is fixed.
func (in installation) strandedData(ctx context.Context) (stranded, restarts []report.Finding, err error) {
	const skip = "--skip-stranded-check goes on without the check; then run 'reroot doctor' on each node before you replace any pod"
	nodes, err := layouts.Survey(ctx, in.client)
	if err != nil {
		return nil, nil, err
	}
	allowed := host.Allowed{OwnFiles: in.Release.catalog.UsersOwnFiles(), Accept: in.Accept}
	checks, err := doctor.Nodes(ctx, in.client, nodes, doctor.Options{
		Allowed: allowed,
		Image:   in.Release.image, PullSecrets: in.Release.list("imagePullSecrets"), Namespace: in.Namespace, Timeout: in.Timeout, Say: in.Say,
	})
	if err != nil {
		return nil, nil, report.WithHint(fmt.Errorf("looking for stranded data: %w", err), skip)
	}
	if len(checks) > 0 && !slices.ContainsFunc(checks, func(c doctor.NodeCheck) bool { return c.Unchecked == "" }) {
		return nil, nil, report.WithHint(fmt.Errorf("no node could be checked for stranded data; on %s: %s", checks[0].Node, checks[0].Unchecked),
			"each node must be able to pull the image that 'make image' builds, or have it imported. If that is not the cause, "+skip)
	}
	// The node checks' other faults are what an install is there to fix.
	for _, f := range doctor.NodeFindings(checks, allowed) {
		switch {
		case f.Rule == report.RuleStrandedData || f.Rule == report.RuleNotChecked || f.Rule == report.RuleAcceptance:
			stranded = append(stranded, f.Finding)
		case f.Rule == report.RuleFalseMount && f.Stranded != nil:
			if restart := nodedoctor.Restart(f.Volume); strings.Contains(f.Remedy, restart) {
				f.Remedy = "once its driver's pod on that node is a fixed one, " + restart
			}
			restarts = append(restarts, f.Finding)
		}
	}
	return stranded, restarts, nil
}

// apply registers the webhook last, so that a bad image or value refuses no pod.
func (in installation) apply(ctx context.Context, objects, before []deploy.Object) ([]layouts.NodeLayout, error) {
	in.Say("applying reroot to the namespace %s", in.Namespace)
	configurations := slices.IndexFunc(objects, func(o deploy.Object) bool { return o.Kind == kindConfiguration })
	for _, o := range objects[:configurations] {
		if o.Kind == kindNamespace {
			continue
		}
		if err := apply(ctx, in.client, o); err != nil {
			return nil, err
		}
	}
	in.Say("waiting for the webhook and the agents")
	if err := in.awaitWebhook(ctx); err != nil {
		return nil, err
	}
	nodes, err := in.awaitAgents(ctx)
	if err != nil {
		return nil, err
	}
	if err := in.register(ctx, objects[configurations:]); err != nil {
		return nil, err
	}
	for _, old := range before {
		if old.Kind != kindNamespace && !slices.ContainsFunc(objects, func(o deploy.Object) bool { return pathOf(o) == pathOf(old) }) {
			if err := remove(ctx, in.client, old); err != nil {
				return nil, err
			}
		}
	}
	return nodes, nil
}
