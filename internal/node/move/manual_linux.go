package move

import (
	"fmt"
	"path"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// refuseToEdit gives the steps for a kubelet whose start reroot cannot change.
func (p *planner) refuseToEdit(why error) {
	var lines []string
	at := func(l *leg) host.PlaceKind {
		if l.isRoot() {
			return p.to.Kind
		}
		return p.store(l.Holds).place.Kind
	}
	for i, step := range manualSteps(p.j, at) {
		lines = append(lines, fmt.Sprintf("%d. %s", i+1, step))
	}
	p.refuse(report.RuleInstaller, "reroot cannot change how this kubelet is started: "+why.Error(), append([]string{"Fix any other error here, and then move by hand:"}, lines...)...)
}

// manualSteps follows the order of the real ones. at gives what stands at a new name.
func manualSteps(j *journal, at func(*leg) host.PlaceKind) []string {
	steps := []string{"Stop the kubelet, and keep it from starting at boot."}
	if j.Quiet {
		steps = []string{"Drain the node. Keep the kubelet from starting at boot, and reboot, so that no pod runs or has a mount."}
	}
	if len(j.Others) > 0 {
		steps = append(steps, "Stop the container runtime, and keep it from starting at boot.")
	}
	for _, l := range j.legs() {
		steps = append(steps, manualLeg(l, at(l), !j.Quiet)...)
	}
	if j.To.Bound && !j.stays() {
		steps = append(steps, "Give add-ons "+j.To.Root+" alone. A CSI driver written for "+j.To.Data+" would register, and then strand data.")
	}
	if j.renames() {
		steps = append(steps, "Start the kubelet with --root-dir="+j.To.Root+" from now on. Leave "+j.From.CertDir+" where it is, and its --cert-dir too.")
	}
	if len(j.Others) > 0 {
		steps = append(steps, "Make the runtime's service fail unless the new binds are mounted. Start it, and let it start at boot again.")
	}
	return append(steps,
		"Make the kubelet's service fail unless "+report.ShellWord(path.Join(j.To.Root, "pods"))+" exists, so that it never starts without its disk.",
		"Start the kubelet, let it start at boot again, and check with 'reroot doctor'.")
}

func manualLeg(l *leg, at host.PlaceKind, peer bool) (steps []string) {
	from, data, name, aside := report.ShellWord(l.From.Data), report.ShellWord(l.To.Data), report.ShellWord(l.To.Path), report.ShellWord(l.To.Path+asideSuffix)
	if l.copies() {
		steps = append(steps, fmt.Sprintf("mkdir -p %[2]s && cp -ax %[1]s/. %[2]s/ && sync", from, data))
	}
	if !l.To.Bound {
		return steps
	}
	if l.renames() && at == host.Directory {
		steps = append(steps, fmt.Sprintf("cp -anx %s/. %s/ && sync", name, data))
	}
	if at != host.Absent {
		steps = append(steps, fmt.Sprintf("mv -T %s %s", name, aside))
	}
	field := strings.NewReplacer(`\`, `\134`, " ", `\040`).Replace
	entry := fmt.Sprintf("%s %s none %s 0 0", field(l.To.Data), field(l.To.Path), binds.Options(peer))
	return append(steps, fmt.Sprintf(`mkdir -p %[1]s && printf '%%s\n' %[2]s >>/etc/fstab && mount %[1]s`, name, report.ShellWord(entry)))
}
