package doctor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const (
	newUID = "7c1f0d9e-2b4a-4c55-8e61-0a9b3d7f5e22"
	holder = "/saved/shop_db-0_" + uid + "/"
)

// volumeOf returns the files of a running pod's volume.
func volumeOf(pod, uid, name, notes string) files {
	dir := root + "/pods/" + uid + "/volumes/kubernetes.io~csi/" + name
	return files{dir + "/mount/": "", dir + "/vol_data.json": notes, "/var/log/pods/" + pod + "_" + uid + "/": ""}
}

func with(sets ...files) files {
	all := files{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

// A fake node mounts nothing, so a copy that would be restored is refused with the path of its volume.
func TestWhichCopyGoesWhere(t *testing.T) {
	const notes, inline = `{"driverName":"disk","volumeHandle":"h"}`, `{"driverName":"disk","volumeHandle":"x","volumeLifecycleMode":"Ephemeral"}`
	recorded := func(name, more string) files {
		return files{holder + name + "/f": "", holder + "." + name + ".json": `{"version":1,"pod":"shop/db-0","podUID":"` + uid + `","driver":"disk",` + more + "}"}
	}
	const ofPV, goes, waits = `"volume":"pv","volumeHandle":"h"`, newUID + "/volumes/kubernetes.io~csi/", "no pod on this node has it"
	idle := volumeOf("shop_idle", newUID, "pv", notes)
	staging := fmt.Sprintf("/saved/staging/%x/f", sha256.Sum256([]byte("h")))
	for name, c := range map[string]struct {
		files files
		// want has a word for each copy, the latest first: its state, or a part of its finding.
		want []string
	}{
		"a new pod":                       {with(recorded("pv", ofPV), idle), []string{goes + "pv/"}},
		"no pod":                          {recorded("pv", ofPV), []string{waits}},
		"the volume under a new name":     {with(recorded("pv", ofPV), volumeOf("shop_idle", newUID, "again", notes)), []string{goes + "again/"}},
		"another volume under its name":   {with(recorded("pv", `"volume":"pv","volumeHandle":"old"`), idle), []string{waits}},
		"a name that ends in a number":    {with(recorded("pv", ofPV), recorded("pv.2", `"volume":"pv.2","volumeHandle":"i"`), idle), []string{goes + "pv/", waits}},
		"two copies":                      {with(recorded("pv.9", ofPV), recorded("pv.10", ofPV), idle), []string{"pv.10 is not restored", "superseded"}},
		"a copy of what a removal left":   {with(recorded("pv", ofPV), recorded("pv.2", ofPV), files{holder + ".pv.removed": ""}, idle), []string{goes, goes}},
		"one that was restored":           {with(recorded("pv", ofPV), files{holder + ".pv.restored": ""}, idle), []string{"done"}},
		"the driver's own files":          {with(recorded("pv", ofPV+`,"doubtful":true`), idle), []string{"on purpose"}},
		"proof that went with the pod":    {with(recorded("pv", ofPV), recorded("pv.2", ofPV+`,"doubtful":true`), idle), []string{goes, "superseded"}},
		"an inline volume, the same name": {with(recorded("pv", ofPV+`,"inline":true`), volumeOf("shop_db-0", newUID, "pv", inline)), []string{goes}},
		"an inline volume of another pod": {with(recorded("pv", ofPV+`,"inline":true`), volumeOf("shop_db-1", newUID, "pv", inline)), []string{waits}},
		"a damaged record":                {with(files{holder + "pv/f": "", holder + ".pv.json": "{"}, idle), []string{"cannot read"}},
		"a later release's record":        {with(files{holder + "pv/f": "", holder + ".pv.json": `{"version":2}`}, idle), []string{"it has version 2"}},
		"originals that have changed":     {with(recorded("pv", ofPV), files{target + "/new": ""}, idle), []string{"originals have changed"}},

		// The first release wrote no records.
		"old":                         {with(files{holder + "pv/f": ""}, idle), []string{goes + "pv/"}},
		"old, twice":                  {with(files{holder + "pv/f": "", holder + "pv.2/f": ""}, idle), []string{goes + "pv/", "superseded"}},
		"old, as the pod's name went": {with(files{holder + "pv/f": "", holder + "pv.2/f": "", "/saved/" + uid + "/pv/f": ""}, idle), []string{"/saved/" + uid, "superseded", "superseded"}},
		"old, the last unverified":    {with(files{holder + "pv/f": "", holder + "pv.2.unverified/f": ""}, idle), []string{"never verified", "lack the last writes"}},
		"old, the first unverified":   {with(files{holder + "pv.unverified/f": "", holder + "pv.2/f": ""}, idle), []string{goes + "pv/", "superseded"}},
		"old, a number alone":         {with(files{holder + "pv.2/f": ""}, idle), []string{waits}},
		"old, either of two volumes":  {with(files{holder + "pv/f": "", holder + "pv.2/f": ""}, volumeOf("shop_idle", newUID, "pv.2", notes)), []string{waits, "may be of the volume pv.2"}},
		"old, another namespace":      {with(files{holder + "pv/f": ""}, volumeOf("bank_idle", newUID, "pv", notes)), []string{waits}},
		"old, and an inline volume":   {with(files{holder + "pv/f": ""}, volumeOf("shop_db-0", newUID, "pv", inline)), []string{waits}},
		"old staging":                 {with(files{staging: ""}, idle), []string{goes + "pv/"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := Restore(t.Context(), fakeNode(t, c.files), Recovery{Dir: "/saved", Apply: true})
			var got []string
			for _, out := range r.Copies {
				if got = append(got, string(out.State)); out.State == refused || out.State == skipped {
					got[len(got)-1], r.Findings = r.Findings[0].Message, r.Findings[1:]
				}
			}
			if err != nil || !slices.EqualFunc(got, c.want, strings.Contains) {
				t.Errorf("got %v and %q, want %q", err, got, c.want)
			}
		})
	}
}

func TestRemoveOriginals(t *testing.T) {
	const pod, table = "/proc/7/mountinfo", "/proc/1/mountinfo"
	for name, c := range map[string]struct {
		before, after files
		want          string
	}{
		"a verified copy":         {nil, nil, "1 file (4 B) removed"},
		"a pod that still runs":   {nil, files{pod: inPod + "93 90 8:1 " + target + " /d rw - ext4 /dev/sda1 rw\n"}, "still runs on them"},
		"a process out of sight":  {nil, files{pod + "/is-a-directory": ""}, "not known whether a pod uses them"},
		"a later write":           {nil, files{target + "/later": ""}, "rescue again: reroot rescue --to /saved"},
		"a mount among them":      {nil, files{table: stacked(1, "/etc", target+"/inner")}, "something is mounted at"},
		"a copy in memory":        {nil, files{table: oneMount + "21 20 0:9 / /saved rw - tmpfs tmpfs rw\n"}, "held in memory"},
		"no room for the mark":    {nil, files{"/saved/" + uid + "/.pv.removed/in-the-way": ""}, "[recovery-failed]"},
		"the driver's own, maybe": {files{path.Dir(target) + "/vol_data.json": `{"driverName":"d","volumeLifecycleMode":"Ephemeral"}`}, nil, "note: "},
	} {
		t.Run(name, func(t *testing.T) {
			o := fakeNode(t, with(files{target + "/file": "data"}, c.before))
			if _, err := Rescue(t.Context(), o, "/saved", io.Discard); err != nil {
				t.Fatal(err)
			}
			write(t, o, c.after)
			for _, apply := range []bool{false, true} {
				r, err := RemoveOriginals(t.Context(), o, Recovery{Dir: "/saved", Apply: apply})
				_, errFile := os.Stat(o.HostDir + target + "/file")
				if gone := apply && name == "a verified copy"; err != nil || gone != (errFile != nil) {
					t.Fatalf("with apply %v: got %v and %+v, and for the file %v", apply, err, r, errFile)
				}
				if apply {
					says(t, r, c.want)
				}
			}
		})
	}
}

func TestAnUnverifiedCopyRemovesNothing(t *testing.T) {
	o := fakeNode(t, files{target + "/file": "data"})
	copied := o.HostDir + "/saved/" + uid + "/pv"
	_, err := Rescue(t.Context(), o, "/saved", io.Discard)
	if err = errors.Join(err, os.Rename(copied, copied+unfinished)); err != nil {
		t.Fatal(err)
	}
	r, _ := RemoveOriginals(t.Context(), o, Recovery{Dir: "/saved", Apply: true})
	says(t, r, "there is no verified copy of them")
}

func TestADriversOwnFileStays(t *testing.T) {
	const own = "/.vast-csi-meta"
	o := fakeNode(t, files{target + "/file": "data", target + own: "one"})
	_, errRescue := Rescue(t.Context(), o, "/saved", io.Discard)
	write(t, o, files{target + own: "written anew"})
	r, errRemove := RemoveOriginals(t.Context(), o, Recovery{Dir: "/saved", Apply: true})
	says(t, r, "1 file (4 B) removed")
	if _, err := os.Stat(o.HostDir + target + own); errors.Join(errRescue, errRemove, err) != nil {
		t.Error(errRescue, errRemove, err)
	}
}

// The marks of a copy that was deleted must not pass to a new one.
func TestANameIsNotUsedTwice(t *testing.T) {
	o := fakeNode(t, files{target + "/file": "", "/saved/" + uid + "/.pv.3.restored": ""})
	if r, err := Rescue(t.Context(), o, "/saved", io.Discard); err != nil || path.Base(r.Copies[0].To) != "pv.4" {
		t.Errorf("got %v and %+v", err, r)
	}
}

func TestOneRecoveryAtATime(t *testing.T) {
	o, how := fakeNode(t, files{holder + "pv/f": ""}), Recovery{Dir: "/saved", Apply: true}
	_, err := recoverWith(t.Context(), o, how, func(*recovery) error { _, err := Restore(t.Context(), o, how); return err })
	if err == nil || !strings.Contains(err.Error(), "another reroot rescue") {
		t.Errorf("got %v", err)
	}
}
