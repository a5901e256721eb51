package rules

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

// filterFlag is a flag whose value lists what to leave out, as node-exporter's for mount points.
var filterFlag = regexp.MustCompile(`(?i)^--?[\w.-]*(?:exclude|ignore)[\w.-]*=`)

// volumeMounts are paths such as the kubelet mounts volumes at.
var volumeMounts = []string{"/pods/0/volumes/kubernetes.io~csi/a/mount", "/plugins/kubernetes.io/csi/a/0/globalmount"}

// planFilter moves the root in a regular expression that leaves out another root's
// mounts and not this one's, and does so only if the new one then leaves them out.
// The webhook lets it be, so that no exporter's pod waits for a few stray series.
func (p *plan) planFilter(c *container, a *arg) {
	flag := filterFlag.FindString(a.raw)
	if flag == "" || a.at == nil || a.refs != nil || p.Admission || strings.Contains(a.raw, "$(") {
		return
	}
	pattern := a.raw[len(flag):]
	for _, old := range p.roots {
		spelled := regexp.QuoteMeta(old.dir[1:])
		if !strings.Contains(pattern, spelled) {
			continue
		}
		wanted := leftOut(pattern, old.dir)
		if wanted == nil || slices.Equal(leftOut(pattern, p.Layout.Root), wanted) {
			continue
		}
		moved := strings.ReplaceAll(pattern, spelled, regexp.QuoteMeta(p.Layout.Root[1:]))
		if slices.Equal(leftOut(moved, p.Layout.Root), wanted) && !strings.Contains(moved, "$$") {
			p.broken(findingf(report.Error, report.RuleContainerPath, a.at, "%s of container %q leaves out the mounts under %s, but this node's are under %s",
				strings.TrimSuffix(flag, "="), c.name, old.dir, p.Layout.Root).causes("every pod's volumes are counted as the node's file systems"))
			p.set(a.at, a.at, flag+moved)
			return
		}
	}
}

// leftOut returns those of the volumeMounts under a root that a pattern matches.
func leftOut(pattern, root string) (matched []string) {
	if re, err := regexp.Compile(pattern); err == nil {
		for _, mount := range volumeMounts {
			if re.MatchString(root + mount) {
				matched = append(matched, mount)
			}
		}
	}
	return matched
}
