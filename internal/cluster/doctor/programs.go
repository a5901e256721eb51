package doctor

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/program"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// mostSearches bounds the pods of one run that search programs.
const mostSearches = 12

// A search is of the program of one container that is unwell.
type search struct {
	*illness
	of     corev1.Container
	result program.Result
	err    error
}

// searchable reports whether a compiled-in default root can be the cause.
func (ill *illness) searchable() bool {
	n := ill.pods[0].node
	return !ill.elsewhere && n != nil && n.Known() && (n.Layout.Root != kubelet.DefaultRoot || n.Layout.DevicePluginDir != kubelet.DefaultRoot+"/device-plugins") &&
		len(ill.suspects()) > 0
}

// suspects returns the container at fault, and any that mounts volumes or hears from the
// kubelet. A program that has never run has done no harm.
func (ill *illness) suspects() []corev1.Container {
	p := ill.pods[0]
	return slices.DeleteFunc(slices.Concat(p.spec.InitContainers, p.spec.Containers), func(c corev1.Container) bool {
		ran := slices.ContainsFunc(p.statuses(), func(s corev1.ContainerStatus) bool {
			return s.Name == c.Name && (s.State.Waiting == nil || s.LastTerminationState.Terminated != nil)
		})
		drives := slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
			return p.csi && bidirectional(m) || !p.csi && ill.container == "" && p.hostPathOf(m) != ""
		})
		return !ran || c.Name != ill.container && !drives
	})
}

// compiledIn searches the programs of pods that are unwell. A hit is only evidence, since
// most programs have such a path as a default, and so a pod that is well is left alone.
func (s *survey) compiledIn(ctx context.Context) (found []Finding) {
	var searches []*search
	for _, ill := range s.illnesses {
		p := ill.pods[0]
		// A wrong path in its spec is cause enough.
		if s.req.Image == "" || !ill.searchable() || slices.ContainsFunc(p.faults, fault.isError) {
			continue
		}
		for _, c := range ill.suspects() {
			if !slices.ContainsFunc(searches, func(o *search) bool { return o.pods[0] == p && o.of.Name == c.Name }) {
				searches = append(searches, &search{illness: ill, of: c})
			}
		}
	}
	if searches == nil || ctx.Err() != nil {
		return nil
	}
	pods := newScratch(ctx, s.client, s.req.Options, 1)
	defer pods.close(ctx)
	pods.Say("searching the programs of %s", report.Count(min(len(searches), mostSearches), "unwell container"))
	var running errgroup.Group
	for i, one := range searches {
		switch {
		case i >= mostSearches:
			one.err = fmt.Errorf("one run searches no more than %d", mostSearches)
		case one.pods[0].node.check.Unchecked != "":
			one.err = errors.New("the node checks did not run on its node")
		default:
			running.Go(func() error {
				one.err = pods.search(ctx, pods.name+"-"+strconv.Itoa(i), one)
				return nil
			})
		}
	}
	_ = running.Wait() // each keeps its own error
	for _, one := range searches {
		found = append(found, one.findings()...)
	}
	return found
}

// searchPod runs reroot in the container's image, which the node has already.
// That image is anybody's, so the pod has nothing of the node, and no token.
func (s *scratch) searchPod(name string, one *search) corev1.Pod {
	pod := s.pod(name, program.Command, "copy")
	pod.Spec.NodeName, pod.Spec.Tolerations = one.pods[0].node.Name, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	// In memory, since the kubelet's disk may forbid running programs.
	pod.Spec.Volumes = []corev1.Volume{{Name: "reroot", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}}}
	c := &pod.Spec.Containers[0]
	c.VolumeMounts = []corev1.VolumeMount{{Name: "reroot", MountPath: program.Dir}}
	c.SecurityContext.AllowPrivilegeEscalation = new(false)
	c.SecurityContext.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"DAC_OVERRIDE"}}
	pod.Spec.InitContainers = []corev1.Container{*c}
	pod.Spec.InitContainers[0].Name = copier
	c.Image, c.ImagePullPolicy = one.of.Image, corev1.PullNever
	c.Command, c.Args = []string{program.Self}, []string{program.Command, "search", "--"}
	if len(one.of.Command) > 0 {
		c.Args = append(c.Args, one.of.Command[0])
	}
	return pod
}

// copier names the container that puts reroot where the other can run it.
const copier = "copy"

func (s *scratch) search(ctx context.Context, name string, one *search) error {
	defer s.remove(ctx, s.path("pods", name)) // first: a create that fails may still have landed
	if err := s.create(ctx, s.path("pods"), s.searchPod(name, one), nil); err != nil {
		return err
	}
	_, err := s.awaitPod(ctx, name, func(ctx context.Context, pod corev1.Pod) (bool, error) {
		for _, c := range pod.Status.InitContainerStatuses {
			if end := c.State.Terminated; c.Name == copier && end != nil && end.ExitCode != 0 {
				return false, fmt.Errorf("%s cannot do that, and may be of an earlier release: %s", s.Image, firstLine(end.Message))
			}
		}
		if state(pod).Terminated == nil {
			return false, nil
		}
		log, err := s.log(ctx, name)
		if err == nil {
			err = decodeReport(log, &one.result, &one.result.Version)
		}
		return err == nil, err
	})
	return err
}

func (one *search) findings() (found []Finding) {
	p := one.pods[0]
	note := func(severity report.Severity, format string, args ...any) {
		found = append(found, one.finding(report.Finding{Rule: report.RuleNotChecked, Severity: severity, Message: fmt.Sprintf(format, args...)}))
	}
	if one.err != nil {
		note(report.Warning, "the program of container %q was not searched for compiled-in paths: %v", one.of.Name, one.err)
		return found
	}
	named := map[string]bool{}
	for _, hit := range one.result.Hits {
		if entry := hit.Entry(); !named[entry] && p.leadsNowhere(one.of, hit) {
			named[entry] = true
			found = append(found, one.finding(one.explain(hit)))
		}
	}
	if one.result.Partial != "" {
		note(report.Warning, "not all programs of container %q were searched for compiled-in paths: %s", one.of.Name, one.result.Partial)
	} else if found == nil {
		note(report.Note, "no compiled-in path of container %q was found to lead nowhere; one that its program joins from parts would not show", one.of.Name)
	}
	return found
}

func (one *search) explain(hit program.Hit) report.Finding {
	stock, own := path.Join(kubelet.DefaultRoot, hit.Entry()), one.pods[0].node.Layout.Path(hit.Entry())
	shown := stock
	if strings.HasSuffix(hit.Path, ".sock") && host.Within(hit.Path, stock) {
		shown = hit.Path
	} else if hit.Entry() != "" && strings.HasPrefix(hit.Path, stock+"/") {
		shown = "a path under " + stock
	}
	f := report.Finding{
		Rule: report.RuleCompiledPath, Severity: report.Warning,
		Message: fmt.Sprintf("%s in container %q has %s compiled in, which does not lead to %s there", hit.Program, one.of.Name, shown, own),
		Effect:  "if the program uses that path, and not only as a default, it finds nothing",
		Remedy: "if the program has a setting for it, set that; or also mount the hostPath " + own + " at " + stock + " in that container\n" +
			"a path that it hands to the node needs the standard root: see 'reroot move'",
	}
	said := slices.Clone(one.logs[one.of.Name])
	for _, c := range one.stuck {
		said = append(said, c.message)
	}
	// The root alone is the start of every other path, and the end of some distributions' roots.
	if hit.Entry() != "" && slices.ContainsFunc(said, func(line string) bool { return namesPath(line, stock) }) {
		f.Severity, f.Effect = report.Error, "its own last words name that path"
	}
	return f
}

// namesPath reports whether a text has dir, or a path in it, and not as a part of another.
func namesPath(text, dir string) bool {
	return slices.ContainsFunc(pathWords(text), func(word string) bool { return host.Within(path.Clean(word), dir) })
}

// leadsNowhere reports whether a path of the default root misses the kubelet's files in a container.
func (p *pod) leadsNowhere(c corev1.Container, hit program.Hit) bool {
	entry := hit.Entry()
	stock, own := path.Join(kubelet.DefaultRoot, entry), p.node.Layout.Path(entry)
	mounted := false
	for _, m := range c.VolumeMounts {
		from, at := p.hostPathOf(m), path.Clean(m.MountPath)
		mounted = mounted || host.Within(from, own)
		// What stands before the path in the program is not known, and may be such as /host.
		if i := strings.Index(at, kubelet.DefaultRoot); i > 0 {
			at = at[i:]
		}
		switch {
		case from == "":
		case host.Within(stock, at):
			if p.node.reaches(path.Join(from, strings.TrimPrefix(stock, at)), entry) {
				return false
			}
		case host.Within(at, stock) && (strings.HasPrefix(hit.Path, at) || !strings.HasPrefix(hit.Path, stock+"/") || entry == ""):
			return false // it names this mount, or may add the rest
		}
	}
	// A library brings along the device plugins' path, and that has not moved.
	return own != stock || mounted
}

// reaches reports whether a path of the node is that entry of the kubelet's.
func (n *node) reaches(dir, entry string) bool {
	return dir == n.Layout.Path(entry) || dir == path.Join(kubelet.DefaultRoot, entry) &&
		slices.ContainsFunc(n.check.aliases, func(alias string) bool { return host.Within(dir, alias) })
}
