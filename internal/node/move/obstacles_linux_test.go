package move

import (
	"encoding/json"
	"errors"
	"os"
	"path"
	"testing"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// A rollback comes in a later run, which need not be given the flags again.
func TestTheJournalKeepsWhatIsAllowed(t *testing.T) {
	h := host.Host{Dir: t.TempDir()}
	for name, text := range map[string]string{
		"/proc/1/mountinfo": "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n",
		"/k/pods/uid/volumes/kubernetes.io~csi/pv/mount/.lease": "",
	} {
		if err := errors.Join(os.MkdirAll(h.Local(path.Dir(name)), 0o755), os.WriteFile(h.Local(name), []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	accept := func(object string) host.Allowed {
		return host.Allowed{Accept: []report.Acceptance{{Rule: report.RuleStrandedData, Object: object}}}
	}
	for _, c := range []struct {
		allowed host.Allowed
		refused bool
	}{
		{host.Allowed{}, true},
		{accept("PersistentVolume/other"), true},
		{accept("PersistentVolume/pv"), false},
		{host.Allowed{OwnFiles: catalog.OwnFiles{{Name: ".lease"}}}, false},
	} {
		var later journal
		text, errSave := json.Marshal(journal{Allowed: c.allowed})
		v, errView := h.View()
		if err := errors.Join(errSave, errView, json.Unmarshal(text, &later)); err != nil {
			t.Fatal(err)
		}
		if findings, err := stranded(t.Context(), v, "/k", later.reversed().Allowed); err != nil || report.Broken(findings) != c.refused {
			t.Errorf("with %+v: got %+v, %v", c.allowed, findings, err)
		}
	}
}
