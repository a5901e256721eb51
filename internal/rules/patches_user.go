package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A userPatch is one of the user's own patches, once judged.
type userPatch struct {
	// text has the corrections made, and left are the findings that remain in it.
	text            string
	corrected, left []Finding
	// givesFlags is set if it replaces the list that reroot's patch would put the flags in.
	givesFlags bool
}

// maxPasses bounds the corrections that only an earlier one brings to light.
const maxPasses = 4

// judgePatch judges an item of the user's, whose patch is at this place.
func (c *customization) judgePatch(item *object.Node, at object.Path) userPatch {
	u := userPatch{text: item.Str("patch")}
	unread := func(why string) userPatch {
		u.left = []Finding{notChecked(report.Warning, at, "this patch %s", why).byHand("see that it names no root but %s", c.Layout.Root)}
		return u
	}
	switch {
	case c.r.Selectors == nil || c.container == nil:
		if c.moved && strings.Contains(u.text, "kubelet") {
			return unread("is the user's, and speaks of the kubelet too")
		}
		return u
	case !c.selects(item):
		if root := c.strayRoot(u.text, u.text); root != "" {
			return unread("is for another object, and holds " + root)
		}
		return u
	}
	for pass := 1; ; pass++ {
		docs, err := manifest.Objects([]byte(u.text))
		if err != nil || len(docs) != 1 || !docs[0].Is(object.Map) && !docs[0].Is(object.List) {
			if c.moved || strings.Contains(u.text, "kubelet") {
				return unread("is not one JSON or YAML document, and is not judged")
			}
			return u
		}
		j := &patchJudge{customization: c, at: at, size: len(u.text), judged: map[string]bool{}}
		j.patch = readPatch(docs[0], item.Str("type"), c.container[len(c.container)-1])
		j.judge()
		u.left, u.givesFlags = j.found, j.givesFlags()
		if j.edits == nil {
			return u
		}
		text, err := manifest.Edit([]byte(u.text), func(*object.Node) ([]object.Op, error) { return j.edits, nil })
		if err != nil || pass == maxPasses {
			u.left = append(j.faults, u.left...)
			return u
		}
		u.text, u.corrected = string(text), append(u.corrected, j.faults...)
	}
}

// selects reports whether an item patches the workload that reroot's do.
func (c *customization) selects(item *object.Node) bool {
	return !slices.ContainsFunc(c.r.Selectors, func(key string) bool {
		return item.Str(key) != "*" && !strings.EqualFold(item.Str(key), c.own[0].With[key])
	})
}

// ownValue returns what reroot's patches give a place.
func (c *customization) ownValue(to object.Path) (string, bool) {
	for _, p := range c.own {
		if text, ok := p.value(to); ok {
			return text, true
		}
	}
	return "", false
}

// A patchJudge judges one patch of the workload.
type patchJudge struct {
	*customization
	*patch
	at   object.Path
	size int
	// faults are what the edits to the patch correct, and found are the other findings.
	faults, found []Finding
	edits         []object.Op
	// judged holds the places in the patch that some rule has understood.
	judged map[string]bool
}

func (j *patchJudge) judge() {
	j.judgeFlags()
	for _, w := range j.writes {
		switch {
		case j.judged[w.at.String()]:
		case w.endsIn("hostPath", "path"):
			j.judgeHostPath(w)
		case w.to.Within(j.container.Key("volumeMounts")):
			j.judgeMount(w)
		default:
			j.judgeText(w)
		}
	}
	if j.moved {
		j.judgeLosses()
		j.judgePositions()
	}
}

func (j *patchJudge) correct(w write, to string, f Finding) {
	f.Remedy = "in that patch, change " + w.text + " to " + to
	j.faults, j.edits = append(j.faults, f), append(j.edits, object.Op{Verb: object.Replace, Path: w.at, Value: object.NewString(to)})
}

func (j *patchJudge) judgeText(w write) {
	if root := j.strayRoot(w.text, w.text); root != "" {
		j.found = append(j.found, findingf(report.Warning, report.RuleContainerPath, j.at, "this patch puts %s in %s, and no rule knows how it is used", root, w.to).
			causes("whatever reads it may look under the wrong root").byHand("if it is a path on the host, change it for %s", j.Layout.Root))
	}
}

// entryOf returns the entry that a path stands for. device-plugins is known under any root.
func (j *patchJudge) entryOf(p string) place {
	if pl := j.bases.locate(p); pl.ok || path.Base(p) != entryDevicePlugins {
		return pl
	}
	return place{true, entryDevicePlugins}
}

func (j *patchJudge) judgeHostPath(w write) {
	host := clean(w.text)
	pl := j.entryOf(host)
	want, own := j.ownValue(w.to)
	if !own {
		// A volume of the default root may be meant for what stays there.
		if want = j.Layout.Path(pl.entry); !pl.ok || host == kubelet.DefaultRoot {
			j.judgeText(w)
			return
		}
	}
	if host == want {
		return
	}
	effect := "the container finds nothing of the kubelet's there"
	if want == j.Layout.DevicePluginDir {
		effect = "device-plugins does not follow the root, so the device plugins never register"
	}
	j.correct(w, want, findingf(report.Error, report.RuleHostPath, j.at, "this patch gives a volume the hostPath %s, but this node keeps that at %s", host, want).causes(effect))
}

func (j *patchJudge) judgeMount(w write) {
	if !w.endsIn("mountPath") {
		want, own := j.ownValue(w.to)
		if j.moved && own && w.text != want && (!w.endsIn("name") || j.hostOf(w.text) != j.hostOf(want)) {
			j.correct(w, want, findingf(report.Error, report.RuleOperatorSetting, j.at, "this patch gives the mount at %s the %s %s, where %s is needed",
				w.to[len(w.to)-2], w.to[len(w.to)-1], w.text, want).causes("the container sees another directory there, or mounts leak to the host"))
		}
		return
	}
	inside, stock := clean(w.text), onDefaultNode(entryDevicePlugins)
	if j.entryOf(inside) == (place{true, entryDevicePlugins}) && inside != stock {
		j.correct(w, stock, findingf(report.Error, report.RuleContainerPath, j.at, "this patch mounts device-plugins at %s, but %s is compiled in", inside, stock).
			causes("the device plugins never register"))
		return
	}
	mounts := j.container.Key("volumeMounts")
	if _, own := j.ownValue(mounts.Key(inside, "name")); own {
		return
	}
	for dir := path.Dir(inside); j.moved && len(dir) > 1; dir = path.Dir(dir) {
		if propagation, _ := j.ownValue(mounts.Key(dir, "mountPropagation")); propagation == "Bidirectional" {
			j.found = append(j.found, findingf(report.Error, report.RuleNestedMount, j.at, "this patch mounts %s inside the Bidirectional mount of %s", inside, dir).
				causes("mounts leak to the host, and double at every restart").byHand("take that mount out of the patch: reroot's patches show the container %s", dir))
			return
		}
	}
	if !within(inside, kubelet.DefaultRoot) {
		j.judgeText(w)
	}
}

// hostOf returns the hostPath that either side's patches give a volume.
func (j *patchJudge) hostOf(volume string) string {
	at := j.container[:len(j.container)-2].Key("volumes", volume, "hostPath", "path")
	host, own := j.ownValue(at)
	if !own {
		host, _ = j.value(at)
	}
	return clean(host)
}

// givesFlags reports whether the patch replaces the list in which reroot's would put the flags.
func (j *patchJudge) givesFlags() bool {
	return j.flags != nil && j.clears(j.flags[0].list) && j.firstWord() >= 0
}

// firstWord returns the index of the write that starts that list, or -1.
func (j *patchJudge) firstWord() int {
	return slices.IndexFunc(j.writes, func(w write) bool { return slices.Equal(w.to, j.flags[0].list.Item(0)) && w.endsIn(w.at[len(w.at)-1]) })
}

// judgeFlags holds the container's words to the flags that it needs.
func (j *patchJudge) judgeFlags() {
	var words []write
	given := new(container)
	for _, w := range j.writes {
		if w.isWord() && w.to.Within(j.container) {
			words = append(words, w)
			given.addArg(w.to[len(j.container)-2:], w.text, false)
		}
	}
	for _, f := range j.flags {
		v := given.flag(f.name)
		if v.arg == nil {
			j.addFlag(f)
			continue
		}
		w := words[slices.Index(given.args, v.arg)]
		if j.judged[w.at.String()] = true; clean(v.String()) != f.value {
			j.correct(w, w.text[:v.start]+f.value+w.text[v.end:], findingf(report.Error, report.RuleContainerPath, j.at,
				"this patch gives %s the value %s, but this node keeps that at %s", f.name, v, f.value).causes(effectOperator))
		}
		if list := w.to[:len(w.to)-1]; holdsPath(j.grown, list) && !slices.Equal(list, f.list) {
			j.found = append(j.found, findingf(report.Warning, report.RuleOperatorSetting, j.at, "this patch inserts %s, and the operator applies it again at every reconcile", f.name).
				causes("the arguments grow without end").byHand("take that flag out of the patch: reroot's patches give it"))
		}
	}
	if j.moved && j.flags != nil && !j.givesFlags() && j.touches(j.flags[0].list) {
		list := j.flags[0].list
		j.found = append(j.found, findingf(report.Error, report.RuleOperatorSetting, j.at, "this patch changes a part of the container's %s, which reroot's patch replaces", list[len(list)-1]).
			causes("what it adds is lost").byHand("give your flags in %s, and take them out of the patch", strings.Join(j.r.Flags, ".")))
	}
}

// addFlag puts a missing flag at the end of a list that the patch replaces.
func (j *patchJudge) addFlag(f ownFlag) {
	if !j.moved || !j.givesFlags() {
		return
	}
	first := j.writes[j.firstWord()]
	word, list := f.name+"="+f.value, f.list[len(f.list)-1]
	fault := findingf(report.Error, report.RuleOperatorSetting, j.at, "this patch replaces the container's %s, and leaves out %s", list, f.name).causes(effectOperator)
	// Safety: a shell or another wrapper would not pass the flag on.
	if program, _ := j.ownValue(first.to); list == "command" && path.Base(first.text) != program {
		j.found = append(j.found, fault.byHand("have that command give %s the flag %s", j.container[len(j.container)-1], word))
		return
	}
	fault.Remedy = "in that patch, add " + word + " to the " + list
	j.faults = append(j.faults, fault)
	j.edits = append(j.edits, object.Op{Verb: object.Add, Path: first.at[:len(first.at)-1].Key(object.End), Value: object.NewString(word)})
}

// judgeLosses finds what reroot's patches give, and this one wipes out after them.
func (j *patchJudge) judgeLosses() {
	for _, own := range j.own {
		lost := slices.IndexFunc(own.writes, func(w write) bool {
			_, given := j.value(w.to)
			return j.clears(w.to) && !given && w.to[0] != "metadata" && (!w.isWord() || !j.givesFlags())
		})
		if lost >= 0 && j.size >= len(own.text) {
			j.found = append(j.found, findingf(report.Error, report.RuleOperatorSetting, j.at, "this patch is applied after reroot's, as it is longer, and wipes out %s", own.writes[lost].to).
				causes(effectOperator).byHand("write it as a strategic patch that names only what it changes"))
			return
		}
	}
}

// judgePositions warns of a patch that counts its way into a list that reroot's change.
func (j *patchJudge) judgePositions() {
	for _, list := range j.counted {
		changed := slices.ContainsFunc(j.own, func(p ownPatch) bool { return p.touches(list) && !p.clears(list) })
		if changed && len(list) > 0 && list[len(list)-1] != "containers" {
			j.found = append(j.found, notChecked(report.Warning, j.at, "this patch finds an item of %s by its position, which does not show which one it is", list[len(list)-1]).
				causes("it may undo reroot's patches, which also add to that list").byHand("remove it if it was written for the kubelet's root, and else write it as a strategic patch"))
			return
		}
	}
}

func holdsPath(paths []object.Path, p object.Path) bool {
	return slices.ContainsFunc(paths, func(have object.Path) bool { return slices.Equal(have, p) })
}
