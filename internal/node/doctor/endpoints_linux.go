package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// restarting is how long a plugin's two sockets may disagree as it starts or stops.
var restarting = 2 * time.Second

// A doubt is a socket in the kubelet's registry that advertises an empty place, or could not be asked.
type doubt struct {
	socket string
	host.Registration
	err error
}

// askPlugins asks each socket in the registry what it advertises. Only a running
// kubelet has asked the same already: some registrars note that they were asked.
func (n *node) askPlugins(ctx context.Context) error {
	var sockets []string
	for _, p := range n.plugins {
		if n.detected.Running && p.dir == n.detected.Layout.PluginRegistry() && path.Base(p.socket)[0] != '.' {
			sockets = append(sockets, p.socket)
		}
	}
	answers, errs := n.Registrations(ctx, sockets)
	for i, socket := range sockets {
		n.doubts = append(n.doubts, doubt{socket, answers[i], errs[i]})
	}
	settled := func(d doubt) bool {
		return d.err == nil && (d.Endpoint == "" || n.Listening(d.Endpoint) && tooLong(d.Endpoint, "") == nil) || !n.Listening(d.socket)
	}
	if n.doubts = slices.DeleteFunc(n.doubts, settled); len(n.doubts) == 0 {
		return nil
	}
	if err := pause(ctx, restarting); err != nil {
		return err
	}
	// A plugin that has been replaced meanwhile may advertise another socket.
	sockets = sockets[:0]
	for _, d := range n.doubts {
		sockets = append(sockets, d.socket)
	}
	answers, errs = n.Registrations(ctx, sockets)
	for i := range n.doubts {
		n.doubts[i].Registration, n.doubts[i].err = answers[i], errs[i]
	}
	n.doubts = slices.DeleteFunc(n.doubts, settled)
	return context.Cause(ctx)
}

// endpoints checks the path that each plugin tells the kubelet to dial. A CSI
// registrar's is in its arguments, and so is known even if the kubelet never asks.
func (n *node) endpoints() []report.Finding {
	var findings []report.Finding
	told := map[string]bool{}
	judge := func(endpoint, subject string) {
		found := tooLong(endpoint, subject)
		if actual := n.listensElsewhere(endpoint); actual != "" {
			found = append(found, report.Finding{
				Rule: report.RuleEndpoint, Severity: report.Error, Subject: subject,
				Message: fmt.Sprintf("it advertises %s, but listens on %s", endpoint, actual),
				Effect:  "the kubelet dials an empty place, and cannot use the plugin",
				Remedy:  fixDriver,
			})
		}
		findings, told[endpoint] = append(findings, found...), told[endpoint] || found != nil
	}
	for _, p := range n.pods {
		judge(p.endpoint, p.title())
	}
	for _, d := range n.doubts {
		if d.err != nil {
			findings = append(findings, notChecked(fmt.Sprintf("what the plugin on %s advertises is unknown: %v", d.socket, d.err),
				"the kubelet asks it the same: read the plugin's log, and restart its pod"))
			continue
		}
		subject := "driver " + cmp.Or(d.Name, path.Base(d.socket))
		if !told[d.Endpoint] {
			judge(d.Endpoint, subject)
		}
		if told[d.Endpoint] {
			continue
		}
		f := report.Finding{
			Rule: report.RuleEndpoint, Severity: report.Error, Subject: subject,
			Message: fmt.Sprintf("it advertises %s, and nothing on the node listens there", d.Endpoint),
			Effect:  "the kubelet cannot call the plugin, and pods that need it do not start",
			Remedy:  "if the socket was deleted or the driver has crashed, restart the driver's pod; if its paths are wrong, " + fixDriver,
		}
		if d.Type == "CSIPlugin" { // its registrar is another container, and stays while the driver's restarts
			f.Severity = report.Warning
		}
		findings = append(findings, f)
	}
	return findings
}

// listensElsewhere returns the live socket that a dead endpoint would be under another root, or "".
func (n *node) listensElsewhere(endpoint string) string {
	for _, entry := range []string{"/plugins/", "/plugins_registry/"} {
		_, tail, ok := strings.Cut(endpoint, entry)
		if !ok || n.Listening(endpoint) {
			continue
		}
		for _, root := range n.names {
			// The second look is for a plugin that has only just started.
			if actual := root + entry + tail; n.Listening(actual) && !n.Listening(endpoint) {
				return actual
			}
		}
	}
	return ""
}
