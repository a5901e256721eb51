package distro

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

type microK8s struct{ defaults }

const (
	// snapData stands for the snap's $SNAP_DATA, which has the revision in place of "current".
	snapData   = "/var/snap/microk8s/current"
	snapCommon = "/var/snap/microk8s/common"
	snapRoot   = snapCommon + kubelet.DefaultRoot
	// kubeliteService has the kubelet inside, and older releases have snapKubeletService.
	kubeliteService    = "snap.microk8s.daemon-kubelite.service"
	snapKubeletService = "snap.microk8s.daemon-kubelet.service"
)

func (microK8s) preset() kubelet.Preset {
	layout := upstream(snapRoot)
	layout.CertDir = snapData + "/certs"
	return kubelet.Preset{Name: "microk8s", Title: "MicroK8s", Layout: layout}
}

func (microK8s) shownBy(n Node) bool { return n.Labels["microk8s.io/cluster"] == "true" }

func (microK8s) embeds(program string) bool { return strings.HasPrefix(program, "kubelite") }

func (microK8s) services() []string { return []string{kubeliteService, snapKubeletService} }

func (d microK8s) starts(u *unit) bool { return slices.Contains(d.services(), u.name) }

func (microK8s) warnings(_ *Install, m Move) []report.Finding {
	if m.Root == snapRoot {
		return nil
	}
	return []report.Finding{{
		Rule: report.RuleReinstall, Severity: report.Warning,
		Message: "'microk8s join' and 'microk8s leave' replace the file that sets the root, and a node that joins this one gets this one's",
		Remedy:  "Join first, and move afterwards. " + m.ifLost(),
	}}
}

// read reads the snap's argument files. Its unit only runs "snap run".
func (microK8s) read(in *Install, _ []text) (bool, error) {
	in.DataDir, in.OwnRoot, in.Embedded = snapCommon, snapRoot, true
	embedded := in.files.has(snapData+"/var/lock", "lite.lock")
	if !embedded && in.Service == kubeliteService && in.files.has(adminUnits, snapKubeletService) || embedded && in.Service != kubeliteService {
		return false, nil // with both services installed, the lock decides which does the work
	}
	in.ControlPlane = in.Service == kubeliteService && !in.files.has(snapData+"/var/lock", "clustered.lock")

	own, err := in.files.readText(snapData + "/args/kubelite")
	if err != nil {
		return false, err
	}
	name := settingOr(lastFlag(snapArgs(own), "kubelet-args-file"), Setting{Value: snapData + "/args/kubelet"}).Value
	src, err := in.files.readText(path.Clean(name))
	if src == nil {
		return false, cmp.Or(err, fmt.Errorf("%s does not exist", name))
	}
	in.useArgs(snapArgs(src), src.path)
	in.additions = func(name, value string) ([]edit, error) {
		added, err := in.files.appendLine(src.path, "--"+name+"="+value)
		return []edit{added}, err
	}
	// Without its description the snap is not installed, and so not confined.
	description, _ := in.files.head("/snap/microk8s/current/meta/snap.yaml", maxFileSize)
	in.Confined = bytes.Contains(description, []byte("\nconfinement: strict"))
	return true, nil
}

// snapArgs reads an argument file as kubelite's ReadArgsFromFile does: it drops
// comment lines and all quotes, splits at spaces, and expands variables.
func snapArgs(src *source) []text {
	if src == nil {
		return nil
	}
	var args []text
	for _, line := range src.text().split('\n') {
		if line = line.trim(); len(line) == 0 || line.startsWith("#") {
			continue
		}
		for _, word := range slices.DeleteFunc(line, func(c char) bool { return c.b == '"' || c.b == '\'' }).split(' ') {
			if i := word.index('$'); i >= 0 {
				word = slices.Concat(word[:i], made(os.Expand(word[i:].String(), snapVariable), word[i:].span()))
			}
			args = append(args, word)
		}
	}
	return args
}

func snapVariable(name string) string {
	switch name {
	case "SNAP":
		return "/snap/microk8s/current"
	case "SNAP_DATA":
		return snapData
	case "SNAP_COMMON":
		return snapCommon
	}
	return unresolved
}
