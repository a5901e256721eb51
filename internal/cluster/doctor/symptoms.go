package doctor

import (
	"cmp"
	"context"
	_ "embed"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

//go:embed symptoms.yaml
var symptomsYAML []byte

// A symptom is an entry of symptoms.yaml, which explains the fields.
type symptom struct {
	Pattern                         *regexp.Regexp
	In                              string
	Image                           string
	Unregistered, NamesRoot, Urgent bool
	Rules                           []report.Rule
	Cause, Otherwise                string

	Messages     []string
	Seen, Remedy string
}

func knownSymptoms() []symptom {
	var all []symptom
	if err := yaml.UnmarshalStrict(symptomsYAML, &all); err != nil {
		panic("symptoms.yaml: " + err.Error())
	}
	return all
}

// A complaint is a message about something that is unwell now.
type complaint struct {
	about, message string
	node           *node
	pod            *pod // nil for other objects, such as virtual machines
}

// recent is how long an event counts whose object's health is not known.
const recent = 10 * time.Minute

// complaints visits the warnings about pods that are still unwell, and what
// their containers last said. Events outlive their causes by an hour.
func (s *survey) complaints(ctx context.Context, visit func(complaint)) {
	unwell := map[types.UID]complaint{}
	for _, p := range s.pods {
		if p.node == nil || !p.unwell() {
			continue
		}
		c := complaint{about: "Pod " + p.Metadata.Namespace + "/" + p.Metadata.Name, node: p.node, pod: p}
		unwell[p.Metadata.UID] = c
		for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			if end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); end != nil && !status.Ready {
				c.message = end.Message
				visit(c)
			}
		}
	}
	s.gap("events", kube.List(ctx, s.client, "/api/v1/events", url.Values{"fieldSelector": {"type=Warning"}}, func(e corev1.Event) error {
		about := e.InvolvedObject
		c := unwell[about.UID]
		if about.Kind != "Pod" && time.Since(lastSeen(e)) < recent {
			c = complaint{about: about.Kind + " " + path.Join(about.Namespace, about.Name), node: s.nodes[cmp.Or(e.Source.Host, e.ReportingInstance)]}
		}
		if c.message = e.Message; c.node != nil {
			visit(c)
		}
		return nil
	}))
}

func lastSeen(e corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time)
}

// symptoms explains the complaints that a moved root is known to cause.
func (s *survey) symptoms(ctx context.Context) []Finding {
	type key struct {
		symptom int
		culprit string
	}
	var (
		known    = knownSymptoms()
		volumes  = volumeDrivers{s.client, regexp.MustCompile(`for volume "([^"/]+)"`), map[string]string{}}
		index    = map[key]int{}
		findings []Finding
		about    [][]string
	)
	s.complaints(ctx, func(c complaint) {
		which := slices.IndexFunc(known, func(sym symptom) bool { return sym.Pattern.MatchString(c.message) })
		if which < 0 || !c.node.Known() {
			return
		}
		sym, driver := known[which], ""
		if sym.In == "driver" {
			if driver = sym.group("driver", c.message); driver == "" {
				driver = volumes.driverOf(ctx, c)
			}
		}
		if sym.Unregistered && slices.Contains(c.node.registered, driver) {
			return // it has registered since
		}
		culprit := sym.culprit(c, driver)
		if culprit == "" && sym.Otherwise == "" {
			return
		}
		i, seen := index[key{which, culprit}]
		if !seen {
			i, index[key{which, culprit}] = len(findings), len(findings)
			findings, about = append(findings, Finding{Finding: sym.explain(c.message, culprit)}), append(about, nil)
		}
		findings[i].Nodes, about[i] = append(findings[i].Nodes, c.node.Name), append(about[i], c.about)
	})
	for i := range findings {
		findings[i].Nodes = slices.Compact(slices.Sorted(slices.Values(findings[i].Nodes)))
		findings[i].Subject = report.Some(slices.Compact(slices.Sorted(slices.Values(about[i])))) + ", on " + onNodes(findings[i].Nodes)
	}
	return findings
}

// group returns what a named group of the pattern matched, or "".
func (sym symptom) group(name, message string) string {
	if i := sym.Pattern.SubexpIndex(name); i >= 0 {
		return sym.Pattern.FindStringSubmatch(message)[i]
	}
	return ""
}

// culprit names what has the fault that confirms a symptom, or returns "".
func (sym symptom) culprit(c complaint, driver string) string {
	if sym.NamesRoot && !strings.Contains(c.message, c.node.Layout.Root+"/") || sym.Unregistered && c.node.registered == nil {
		return ""
	}
	var suspects []*pod
	switch {
	case sym.In == "pod" && c.pod != nil:
		suspects = []*pod{c.pod}
	case sym.In == "driver" && driver != "":
		suspects = c.node.pluginsOf(driver)
	case sym.In == "node":
		suspects = c.node.pods
		for _, f := range c.node.check.Findings {
			if sym.Image == "" && slices.Contains(sym.Rules, f.Rule) {
				return "node " + c.node.Name
			}
		}
	}
	dir := sym.group("path", c.message)
	confirms := func(f fault) bool {
		return f.Severity == report.Error && slices.Contains(sym.Rules, f.Rule) && (dir == "" || path.Clean(f.value) == path.Clean(dir))
	}
	for _, p := range suspects {
		hasImage := slices.ContainsFunc(p.Spec.Containers, func(c struct{ Image string }) bool { return strings.Contains(c.Image, sym.Image) })
		if hasImage && slices.ContainsFunc(p.faults, confirms) {
			return p.workload.String()
		}
	}
	return ""
}

func (sym symptom) explain(message, culprit string) report.Finding {
	const end = 40 // long paths lie in the middle
	seen := []rune(sym.Pattern.FindString(message))
	if len(seen) > 3*end {
		seen = slices.Concat(seen[:end], []rune("..."), seen[len(seen)-end:])
	}
	quoted := strconv.Quote(string(seen))
	if culprit != "" {
		return report.Finding{Rule: report.RuleEvent, Severity: report.Error, Message: quoted + ": " + sym.Cause, Remedy: "see what was found for " + culprit}
	}
	f := report.Finding{Rule: report.RuleUnconfirmedEvent, Severity: report.Note, Message: quoted + " can come from a moved kubelet root, but that is not confirmed: " + sym.Otherwise}
	if sym.Urgent {
		f.Severity = report.Warning
	}
	return f
}

// volumeDrivers finds the CSI driver of the volume that an event names.
type volumeDrivers struct {
	client *kube.Client
	naming *regexp.Regexp
	ofPV   map[string]string
}

func (v volumeDrivers) driverOf(ctx context.Context, c complaint) string {
	match := v.naming.FindStringSubmatch(c.message)
	if match == nil || c.pod == nil {
		return ""
	}
	name := match[1]
	for _, inline := range c.pod.Spec.Volumes {
		if inline.Name == name && inline.CSI != nil {
			return inline.CSI.Driver
		}
	}
	if _, asked := v.ofPV[name]; !asked {
		var pv struct {
			Spec struct{ CSI struct{ Driver string } }
		}
		_ = v.client.Get(ctx, "/api/v1/persistentvolumes/"+name, &pv) // with no driver, nothing is blamed
		v.ofPV[name] = pv.Spec.CSI.Driver
	}
	return v.ofPV[name]
}
