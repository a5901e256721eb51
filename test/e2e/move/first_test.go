package move

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

func registryParts() []part {
	return []part{{"trap", imitatedK0s(oldNameIsNoTrap)}, {"first", firstReleasesBind}, {"dra", pluginThroughOldName}}
}

// movedByFirstRelease leaves the node as that release did after a step of a job.
// It replays a journal that the release wrote on a lab node, which holds its units too.
func (n node) movedByFirstRelease(t *testing.T, job, last string) {
	t.Helper()
	type file struct {
		Path  string
		Link  bool
		After []byte
	}
	var j struct {
		ID, Hold        string
		Done            []string
		To              struct{ Data string }
		Units, Settings []file
	}
	var whole map[string]any
	text, err := os.ReadFile("testdata/first-" + job + ".json")
	if err != nil || json.Unmarshal(text, &j) != nil || json.Unmarshal(text, &whole) != nil {
		t.Fatal("unreadable journal: ", err)
	}
	done := j.Done[:slices.Index(j.Done, last)+1]
	if len(done) < len(j.Done) {
		whole["state"], whole["done"] = "applying", done
		text, _ = json.Marshal(whole) // it has just been read
	}
	n.WriteFile(t, journal, string(text))
	for _, step := range done {
		switch step {
		case "hold":
			n.WriteFile(t, j.Hold, "[Unit]\nAssertPathExists=!"+j.Hold+"\n")
		case "unmount":
			n.Reboot(t)
		case "units", "settings":
			for _, f := range map[string][]file{"units": j.Units, "settings": j.Settings}[step] {
				if f.Link {
					n.Run(t, "ln", "-s", string(f.After), f.Path)
				} else {
					n.WriteFile(t, f.Path, string(f.After))
				}
			}
		default:
			n.Sh(t, map[string]string{
				"stop":      "systemctl stop kubelet",
				"claim":     `mkdir -p "$2"; printf %s "$3" >"$2/.reroot-move"`,
				"copy":      `cp -a "$1"/* "$2"`,
				"set-aside": `mv "$1" "$1.reroot-old"`,
				"mount":     "systemctl daemon-reload; systemctl start var-lib-kubelet.mount",
				"release":   `rm "$4"; systemctl daemon-reload; systemctl start kubelet`,
			}[step], standard, j.To.Data, j.ID, j.Hold)
		}
	}
	if last == "health" {
		n.runsOn(t, standard, j.To.Data)
	}
}

func firstReleasesBind(t *testing.T, n node) {
	n.Start(t, lab.K0s)
	n.movedByFirstRelease(t, "name", "health")
	n.move(t, 0, "applied").finds(t, "unsafe-alias")
	n.apply(t)
	n.move(t, 0, "rolled-back", "--rollback")
	n.runsOn(t, k0sRoot, k0sRoot)
	n.unbound(t)

	n.movedByFirstRelease(t, "name", "health")
	n.move(t, 0, "finished", "--finish")
	stock := standin.CSI{Name: "stock.first.test", Node: n.Name, MakeParents: true}
	old := standin.CSI{Name: "old.first.test", Node: n.Name, MakeParents: true}.Adapted(k0sRoot)
	n.Lab.Apply(t, stock.Manifest()+"---\n"+old.Manifest())
	volume := stock.WaitStores(t, n.Node)
	old.WaitRegistered(t, n.Node) // the trap
	n.refuses(t, "csi-plugin", standard+"/pods", toStandardName...)
	n.Lab.Delete(t, old.Manifest())

	// Its flag is dropped too, with a volume in use.
	n.Start(t, lab.K0s)
	n.follow(t, n.doctor(t).finds(t, "lost-setting"))
	n.parted(t, standard, k0sRoot)
	n.Lab.Delete(t, volume.Pod())
	n.Lab.Apply(t, old.Manifest())
	n.unheard(t, old, standard)
	stock.WaitStores(t, n.Node)
}

// pluginThroughOldName has a DRA driver, whose hostPath only the cluster can tell once both names lead to one place.
func pluginThroughOldName(t *testing.T, n node) {
	n.Start(t, lab.K0s)
	driver := standin.DRA{Name: "dra.old.test", Node: n.Name, CompiledIn: true}
	n.Lab.Apply(t, lab.Try(t, lab.Stdin(driver.Manifest(), n.Command(n.Lab.Reroot(t), "fix", "--root", k0sRoot, "-"))).OK(t))
	standin.WaitLog(t, n.Node, driver.Name, "registered by the watcher")
	n.apply(t, toStandardName...).finds(t, "unsafe-alias")
	if n.move(t, 0, "applied", "--apply").Changed {
		t.Error("the gap was closed on a driver that needs it")
	}
	n.Lab.Delete(t, driver.Manifest())
	n.Lab.Apply(t, driver.Manifest())
	standin.WaitLog(t, n.Node, driver.Name, "registered by the watcher")
	n.follow(t, n.doctor(t).finds(t, "unsafe-alias"))
	n.parted(t, standard, k0sRoot)
	driver.WaitPrepares(t, n.Node)
}
