package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// An illness is shared by the pods of one workload and root that use kubelet paths, and
// that ail alike or whose volumes or claims do. The first is examined for them all.
type illness struct {
	ailment
	pods []*pod
	// stuck is about the pods that wait for these, if that is what is wrong.
	stuck []complaint
	// guessed is set if these may not be the plugins that they wait for.
	guessed bool

	// logs are the last lines of the first pod's containers, and unread says why some are missing.
	logs   map[string][]string
	unread error
}

func (ill *illness) rule() report.Rule {
	if ill.stuck != nil {
		return report.RuleStuckVolume
	}
	return report.RuleUnwellPod
}

// examine finds the illnesses, and reads their logs.
func (s *survey) examine(ctx context.Context) {
	s.readComplaints(ctx)
	type key struct {
		Workload
		root, what string
		guessed    bool
	}
	index := map[key]*illness{}
	add := func(p *pod, a ailment, guessed bool) *illness {
		k := key{p.workload, p.root(), a.what, guessed}
		if index[k] == nil {
			index[k] = &illness{ailment: a, guessed: guessed}
			s.illnesses = append(s.illnesses, index[k])
		}
		if !slices.Contains(index[k].pods, p) {
			index[k].pods = append(index[k].pods, p)
		}
		return index[k]
	}
	for _, c := range s.stuck(ctx) {
		plugins, sure := s.pluginsFor(ctx, c, c.reason == failedClaim)
		for _, p := range plugins {
			if c.reason != "" && c.last.Before(p.Metadata.CreationTimestamp.Time) {
				continue // that was its predecessor, and the kubelet will try again
			}
			found := add(p, ailment{what: stuckOn(c)}, !sure)
			found.stuck = append(found.stuck, c)
		}
		if c.pod.uses && c.pod.ailment.what == "" {
			c.pod.ailment.what = "it does not start, for want of a volume or a claim"
		}
	}
	for _, p := range s.pods {
		if p.uses && p.ailment.what != "" {
			add(p, p.ailment, false)
		} else if p.uses && p.notReady() && !p.gated() {
			s.report.Checked.Starting++
		}
	}
	if !s.req.SkipLogs {
		s.readLogs(ctx)
	}
}

const (
	logLines, logBytes = 30, 256 << 10
	logsAtOnce         = 10
	// logPatience bounds the reading of one log, and logsPatience that of all.
	logPatience, logsPatience = 15 * time.Second, time.Minute
)

func (s *survey) readLogs(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, logsPatience)
	defer cancel()
	var reading errgroup.Group
	reading.SetLimit(logsAtOnce)
	for _, ill := range s.illnesses {
		if !ill.elsewhere {
			reading.Go(func() error {
				ill.readLogs(ctx, s.client)
				return nil
			})
		}
	}
	_ = reading.Wait() // each keeps its own error
	for _, ill := range s.illnesses {
		p := ill.pods[0]
		for _, c := range p.statuses() {
			for _, line := range ill.logs[c.Name] {
				s.complaints = append(s.complaints, p.complaint(line))
			}
		}
	}
}

// readLogs reads every container's, since a sidecar often fails for the sake of another.
func (ill *illness) readLogs(ctx context.Context, client *kube.Client) {
	p := ill.pods[0]
	ill.logs = map[string][]string{}
	for _, c := range p.statuses() {
		if c.State.Waiting != nil && c.LastTerminationState.Terminated == nil || p.node == nil {
			continue // it has never run
		}
		// For one that waits, the kubelet gives the last run's by itself.
		previous := c.Name == ill.container && c.State.Running != nil && c.LastTerminationState.Terminated != nil
		lines, err := lastLines(ctx, client, p, c.Name, previous)
		if err != nil {
			ill.unread = cmp.Or(ill.unread, fmt.Errorf("container %q: %w", c.Name, err))
			continue
		}
		ill.logs[c.Name] = lines
	}
}

func lastLines(ctx context.Context, client *kube.Client, p *pod, container string, previous bool) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	result := client.Request(http.MethodGet, kube.PodPath(p.Metadata.Namespace, p.Metadata.Name)+"/log").Param("container", container).
		Param("previous", strconv.FormatBool(previous)).Param("tailLines", strconv.Itoa(logLines)).Param("limitBytes", strconv.Itoa(logBytes)).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	text, _ := result.Raw()
	// The kubelet has sent its status by the time that it finds the log gone.
	if strings.HasPrefix(string(text), "unable to retrieve container logs for ") {
		return nil, errors.New(firstLine(string(text)))
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' }), nil
}

// finding returns one about the illness's pods.
func (ill *illness) finding(f report.Finding) Finding {
	f.Root = ill.pods[0].root()
	found := Finding{Finding: f, Workload: &ill.pods[0].workload}
	for _, p := range ill.pods {
		found.add(p)
	}
	found.name()
	return found
}

// unwellPods reports every illness, whether or not a path was found to be its cause.
func (s *survey) unwellPods(context.Context) (found []Finding) {
	for _, ill := range s.illnesses {
		p := ill.pods[0]
		f := report.Finding{Rule: ill.rule(), Severity: ill.severity(), Message: ill.what}
		if ill.stuck != nil {
			var waiting []string
			for _, c := range ill.stuck {
				waiting = append(waiting, c.about)
			}
			f.Effect = "it holds up " + report.Some(slices.Compact(slices.Sorted(slices.Values(waiting))))
		}
		if ill.guessed {
			f.Severity, f.Message = report.Warning, f.Message+", if it is their driver, which its spec does not show"
		}
		f.Message += s.evidence(ill)
		f.Remedy = "kubectl describe pod -n " + p.Metadata.Namespace + " " + p.Metadata.Name
		if len(ill.logs) > 0 {
			f.Remedy = "kubectl logs -n " + p.Metadata.Namespace + " " + p.Metadata.Name + " --all-containers --ignore-errors"
		}
		switch {
		case ill.elsewhere:
		case slices.ContainsFunc(p.faults, fault.isError):
			f.Remedy = "put right the paths that are reported with it; if that does not help:\n" + f.Remedy
		case s.req.Image == "" && ill.searchable():
			f.Remedy += "\nno path in its spec was found wrong: add --image to search its program for compiled-in ones"
		}
		found = append(found, ill.finding(f))
		if ill.unread != nil {
			found = append(found, ill.finding(report.Finding{
				Rule: report.RuleNotChecked, Severity: report.Warning,
				Message: "the log of pod " + p.Metadata.Name + " could not be read, so it was not matched against known errors: " + ill.unread.Error(),
			}))
		}
	}
	return found
}

// evidence quotes the event that an illness is known by, or else the last words of its pod.
func (s *survey) evidence(ill *illness) string {
	p := ill.pods[0]
	if ill.stuck != nil {
		if message := ill.stuck[0].message; message != "" {
			return ": " + excerpt(message, 150)
		}
		return ""
	}
	if lines := ill.logs[ill.container]; len(lines) > 0 {
		return "; pod " + p.Metadata.Name + " last logged " + excerpt(lines[len(lines)-1], 150)
	}
	var latest complaint
	for _, c := range s.complaints {
		if c.pod == p && c.reason != "" && !c.last.Before(latest.last) {
			latest = c
		}
	}
	if latest.message == "" {
		return ""
	}
	return "; the last warning about pod " + p.Metadata.Name + " is " + excerpt(latest.message, 150)
}

// excerpt quotes a text, or if it is long this much of each end. Long paths lie in the middle.
func excerpt(text string, end int) string {
	runes := []rune(text)
	if len(runes) > 3*end {
		runes = slices.Concat(runes[:end], []rune("..."), runes[len(runes)-end:])
	}
	return strconv.Quote(string(runes))
}
