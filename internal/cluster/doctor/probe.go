package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// ProbeCommand is the subcommand that the probe's pods run, with the arguments
// "write" or "read", a directory and a token.
const ProbeCommand = "probe-volume"

// A ProbeResult is the fate of one write to a new volume.
type ProbeResult struct {
	StorageClass string `json:"storageClass"`
	// Root is that of the nodes that the probe was aimed at, if it is known.
	Root string `json:"root,omitempty"`
	// Node is where it ran. It is empty if no node would take the pod.
	Node string `json:"node,omitempty"`
	// Failure is empty if the write was read back.
	Failure string `json:"failure,omitempty"`
}

// probe tries a storage class once for each layout among the nodes, since a
// driver that serves one root may lose data on another.
func probe(ctx context.Context, client *kube.Client, nodes []layouts.NodeLayout, class string, o Options) ([]ProbeResult, error) {
	if nodes = slices.DeleteFunc(slices.Clone(nodes), func(n layouts.NodeLayout) bool { return n.Windows || n.Down }); len(nodes) == 0 {
		return nil, fmt.Errorf("cannot probe: no Linux node that has the driver of %s is up", class)
	}
	if err := noSpareVolume(ctx, client, class); err != nil {
		return nil, fmt.Errorf("cannot probe: %w", err)
	}
	const waits = 4 // the writer, its end, the reader, the clean-up
	s := newScratch(ctx, client, o, waits)
	defer s.close(ctx)
	if err := cmp.Or(s.mayCreate(ctx, "persistentvolumeclaims", s.claim(s.name, class)), s.mayCreate(ctx, "pods", s.probePod(s.name, "read", nil))); err != nil {
		return nil, report.WithHint(fmt.Errorf("cannot probe: %w", err),
			"give --namespace one in which you may create claims, and pods that run as root")
	}
	s.Say("probing the storage class %s from the namespace %s, with the image %s", class, s.Namespace, s.Image)

	groups := layouts.Groups(nodes)
	var unknown layouts.Group
	for _, n := range nodes {
		if !n.Known() {
			unknown.Nodes = append(unknown.Nodes, n.Name)
		}
	}
	if unknown.Nodes != nil {
		groups = append(groups, unknown)
	}
	results := make([]ProbeResult, len(groups))
	var running errgroup.Group
	for i, group := range groups {
		running.Go(func() error {
			r := ProbeResult{StorageClass: class, Root: group.Layout.Root}
			if err := s.probeOnce(ctx, s.name+"-"+strconv.Itoa(i), group.Nodes, &r); errors.Is(err, errImage) {
				return fmt.Errorf("cannot probe on node %s: %w", r.Node, err)
			} else if err != nil {
				r.Failure = err.Error()
			}
			results[i] = r
			return context.Cause(ctx)
		})
	}
	err := running.Wait()
	return slices.DeleteFunc(results, func(r ProbeResult) bool { return r == ProbeResult{} }), err
}

// noSpareVolume fails if the probe's claim could bind a volume that exists. It
// may hold somebody's data, which would be deleted with the claim.
func noSpareVolume(ctx context.Context, client *kube.Client, class string) error {
	var spare []string
	err := kube.List(ctx, client, "/api/v1/persistentvolumes", nil, func(v corev1.PersistentVolume) error {
		if v.Spec.ClaimRef == nil && cmp.Or(v.Annotations[corev1.BetaStorageClassAnnotation], v.Spec.StorageClassName) == class {
			spare = append(spare, v.Name)
		}
		return nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("listing volumes, to be sure that it takes none that exists: %w", err)
	case spare != nil:
		return report.WithHint(fmt.Errorf("its claim could take an unclaimed volume of %s, whose data would go with the claim: %s", class, report.Some(spare)),
			"probe a copy of the storage class under another name")
	}
	return nil
}

// provisionerOf returns a storage class's provisioner, or "" if classes may not
// be read. For a class that does not exist, it names those that do.
func provisionerOf(ctx context.Context, client *kube.Client, class string) (provisioner string, err error) {
	var names []string
	err = kube.List(ctx, client, "/apis/storage.k8s.io/v1/storageclasses", nil, func(c storagev1.StorageClass) error {
		if names = append(names, c.Name); c.Name == class {
			provisioner = c.Provisioner
		}
		return nil
	})
	switch {
	case apierrors.IsForbidden(err) || slices.Contains(names, class):
		return provisioner, nil
	case err != nil:
		return "", fmt.Errorf("listing storage classes: %w", err)
	case names == nil:
		return "", fmt.Errorf("there is no storage class %q, nor any other", class)
	}
	return "", report.WithHint(fmt.Errorf("there is no storage class %q", class), "the cluster has %s", strings.Join(names, ", "))
}

func (s *scratch) claim(name, class string) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{ObjectMeta: s.meta(name), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class,
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		// Cloud disks come no smaller.
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

// probePod returns a pod that uses the claim on one of the nodes. It goes
// through the scheduler, which is what has a waiting claim provisioned.
func (s *scratch) probePod(claim, verb string, nodes []string) corev1.Pod {
	const dir, mostTerms = "/volume", 500
	pod := s.pod(claim+"-"+verb, ProbeCommand, verb, dir, claim)
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "volume", MountPath: dir}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "volume", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
	}}}
	var anyOf corev1.NodeSelector
	for _, node := range nodes[:min(len(nodes), mostTerms)] { // a term holds only one name
		anyOf.NodeSelectorTerms = append(anyOf.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}})
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &anyOf}}
	}
	return pod
}

func (s *scratch) probeOnce(ctx context.Context, claim string, nodes []string, r *ProbeResult) error {
	defer s.endProbe(ctx, claim)
	if err := s.create(ctx, s.path("persistentvolumeclaims"), s.claim(claim, r.StorageClass), nil); err != nil {
		return err
	}
	writer, err := s.runToEnd(ctx, s.probePod(claim, "write", nodes), claim)
	if r.Node = writer.Spec.NodeName; err != nil {
		return err
	}
	s.remove(ctx, s.path("pods", writer.Name))
	if err := s.awaitGone(ctx, s.path("pods", writer.Name)); err != nil {
		return fmt.Errorf("the pod that wrote does not go away: %w", err)
	}
	if _, err := s.runToEnd(ctx, s.probePod(claim, "read", []string{r.Node}), claim); err != nil {
		return fmt.Errorf("after the pod was replaced, %w", err)
	}
	return nil
}

func (s *scratch) runToEnd(ctx context.Context, pod corev1.Pod, claim string) (corev1.Pod, error) {
	if err := s.create(ctx, s.path("pods"), pod, nil); err != nil {
		return corev1.Pod{}, err
	}
	created := time.Now()
	pod, err := s.awaitPod(ctx, pod.Name, func(_ context.Context, pod corev1.Pod) (bool, error) {
		if why := unschedulable(pod); why != "" && time.Since(created) > min(schedulingTime, s.Timeout/2) {
			return false, errors.New(why)
		}
		end := state(pod).Terminated
		if end != nil && end.ExitCode != 0 {
			return false, errors.New(strings.TrimPrefix(firstLine(end.Message), "reroot: "))
		}
		return end != nil, nil
	})
	if errors.Is(err, kube.ErrTimeout) {
		err = fmt.Errorf("the pod did not start: %w", err)
		if event := s.lastWarning(ctx, claim); event != "" {
			err = fmt.Errorf("%w; of its claim: %s", err, event)
		}
	}
	return pod, err
}

// schedulingTime is how long a pod may go on fitting no node.
const schedulingTime = 15 * time.Second

// unschedulable says why no node takes a pod, unless it only waits for its volume to be made.
func unschedulable(pod corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Reason == corev1.PodReasonUnschedulable && !strings.Contains(strings.ToLower(c.Message), "persistentvolumeclaim") {
			why, _, _ := strings.Cut(c.Message, ". ") // the rest is about preemption
			return why
		}
	}
	return ""
}

func (s *scratch) awaitGone(ctx context.Context, path string) error {
	return kube.Wait(ctx, s.Timeout, func(ctx context.Context) (bool, error) {
		return apierrors.IsNotFound(s.client.Get(ctx, path, nil)), nil
	})
}

// endProbe deletes a probe's pods and claim, and says what the cluster keeps.
func (s *scratch) endProbe(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writePatience)
	defer cancel()
	path := s.path("persistentvolumeclaims", name)
	var claim corev1.PersistentVolumeClaim
	var volume corev1.PersistentVolume
	if s.client.Get(ctx, path, &claim) == nil && claim.Spec.VolumeName != "" &&
		s.client.Get(ctx, "/api/v1/persistentvolumes/"+url.PathEscape(claim.Spec.VolumeName), &volume) == nil &&
		volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
		s.Say("the probe's volume is retained; remove it with: kubectl delete pv %s", volume.Name)
	}
	// The pods are not forced: the volume must be unmounted before it is deleted.
	s.remove(ctx, s.path("pods", name+"-write"))
	s.remove(ctx, s.path("pods", name+"-read"))
	s.remove(ctx, path)
	if s.awaitGone(ctx, path) != nil {
		s.Say("the claim %s/%s and its pods are still being deleted", s.Namespace, name)
	}
}

// probeFindings judges the results. A layout whose nodes take no such pod, as
// control planes do not, is no fault if the class works elsewhere.
func probeFindings(results []ProbeResult) []Finding {
	ran := slices.ContainsFunc(results, func(r ProbeResult) bool { return r.Node != "" })
	var findings []Finding
	for _, r := range results {
		f := Finding{Finding: report.Finding{Rule: report.RuleProbe, Severity: report.Error, Subject: "StorageClass " + r.StorageClass, Root: r.Root}}
		switch {
		case r.Failure == "":
			continue
		case r.Node == "":
			f.Message = "no node took the probe: " + r.Failure
			if ran {
				f.Severity = report.Warning
			}
		default:
			f.Message, f.Nodes = "on node "+r.Node+", "+r.Failure, []string{r.Node}
		}
		if strings.Contains(r.Failure, errNotAVolume.Error()) {
			f.Effect = "writes to this class's volumes go to the node's disk, and are lost with the pod"
			f.Remedy = "rescue any stranded data first, then fix the driver's node plugin"
		}
		findings = append(findings, f)
	}
	return findings
}
