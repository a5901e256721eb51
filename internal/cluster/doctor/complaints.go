package doctor

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reroot-project/reroot/internal/kube"
)

// A complaint is a message about something that is unwell now.
type complaint struct {
	about, message string
	node           *node
	pod            *pod // nil for other objects, such as virtual machines
	// These are set for an event.
	reason string
	times  int32
	last   time.Time
}

// recent is how long an event counts whose object's health is not known.
const recent = 10 * time.Minute

func (p *pod) complaint(message string) complaint {
	return complaint{about: "Pod " + p.Metadata.Namespace + "/" + p.Metadata.Name, message: message, node: p.node, pod: p}
}

// readComplaints gathers the warnings about pods that are still unwell, and their
// containers' termination messages. Events outlive their causes by an hour.
func (s *survey) readComplaints(ctx context.Context) {
	unwell := map[types.UID]*pod{}
	for _, p := range s.pods {
		if p.node == nil || !p.unwell() {
			continue
		}
		unwell[p.Metadata.UID] = p
		for _, status := range p.statuses() {
			end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
			if end != nil && (!status.Ready || status.Name == p.ailment.container) {
				s.complaints = append(s.complaints, p.complaint(end.Message))
			}
		}
	}
	s.gap("events", listEvents(ctx, s.client, "type=Warning", func(e corev1.Event) {
		var c complaint
		if about := e.InvolvedObject; unwell[about.UID] != nil {
			c = unwell[about.UID].complaint(e.Message)
		} else if about.Kind != "Pod" && time.Since(lastSeen(e)) < recent {
			c = complaint{about: about.Kind + " " + path.Join(about.Namespace, about.Name), message: e.Message, node: s.nodes[cmp.Or(e.Source.Host, e.ReportingInstance)]}
		}
		if c.reason, c.times, c.last = e.Reason, e.Count, lastSeen(e); c.node != nil {
			s.complaints = append(s.complaints, c)
		}
	}))
}

func listEvents(ctx context.Context, client *kube.Client, selector string, visit func(corev1.Event)) error {
	return kube.List(ctx, client, "/api/v1/events", url.Values{"fieldSelector": {selector}}, func(e corev1.Event) error {
		visit(e)
		return nil
	})
}

func lastSeen(e corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time)
}
