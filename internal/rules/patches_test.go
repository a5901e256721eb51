package rules

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/kubelet"
)

var (
	patchesAt = object.Path{"spec", "customizeComponents", "patches"}
	flagsAt   = object.Path{"spec", "customizeComponents", "flags", "handler"}
)

func kubeVirtTarget(t *testing.T, root, version string) Target {
	layout, err := kubelet.ForRoot(root)
	release, ok := catalog.ParseRelease(version)
	if err != nil || !ok {
		t.Fatal(root, version, err)
	}
	return Target{Layout: layout, Versions: map[string]catalog.Release{"kubevirt": release}}
}

// fixResource fixes a resource's text, which a second run must leave alone.
func fixResource(t *testing.T, text []byte, target Target) (*object.Node, []Finding) {
	t.Helper()
	var findings []Finding
	fixed, err := manifest.Edit(text, func(obj *object.Node) ([]object.Op, error) {
		result := Review(obj, target)
		findings = result.Findings
		return result.Edits(), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	obj := parse(t, string(fixed)).Values[0]
	if again := Review(obj, target); again.Edits() != nil {
		t.Errorf("a second run finds %+v", again.Findings)
	}
	return obj, findings
}

func kubeVirtWith(at object.Path, value *object.Node) []byte {
	obj := object.NewMap().With("apiVersion", object.NewString("kubevirt.io/v1")).With("kind", object.NewString("KubeVirt"))
	return object.Put(obj, at, value).AppendJSON(nil)
}

// The files hold what release 512f5e8 wrote, byte for byte.
func TestReleasedPatchesAreReplaced(t *testing.T) {
	files, _ := filepath.Glob("testdata/released/kubevirt-*.yaml")
	if len(files) == 0 {
		t.Fatal("no files")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		version := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(file), "kubevirt-"), ".yaml")
		for _, root := range []string{"/var/lib/k0s/kubelet", kubelet.DefaultRoot} {
			target := kubeVirtTarget(t, root, version)
			got, findings := fixResource(t, text, target)
			want, _ := fixResource(t, kubeVirtWith(patchesAt, object.NewList()), target)
			if !object.Equal(got.Get(patchesAt...), want.Get(patchesAt...)) || summarize(findings) != "error operator-setting" {
				t.Errorf("%s for %s gives %s and %s", file, root, summarize(findings), got.AppendJSON(nil))
			}
		}
	}
}

func TestUsersPatches(t *testing.T) {
	const pod, inPod = `{"spec":{"template":{"spec":`, "/spec/template/spec"
	volumes := func(list string) string { return pod + `{"volumes":[` + list + `]}}}}` }
	handler := func(fields string) string { return pod + `{"containers":[{"name":"virt-handler",` + fields + `}]}}}}` }
	op := func(verb, at, value string) string {
		return `{"op":"` + verb + `","path":"` + inPod + at + `","value":` + value + `}`
	}
	long := strings.Repeat(" ", 1000)
	// In a patch, @D and @R are the roots, and «a→b» is a before fixing and b after.
	for name, c := range map[string]struct {
		version, root, kind, resource, patch string
		// want sums up the findings in the patch, and own counts reroot's patches beside it if they are not two.
		want string
		own  int
	}{
		"strategic":                   {version: "1.2.1", patch: volumes(`{"name":"device-plugin","hostPath":{"path":"«@R→@D»/device-plugins"}},{"name":"kubelet-pods","hostPath":{"path":"@R/pods/"}}`), want: "error host-path"},
		"merge":                       {kind: "merge", patch: volumes(`{"name":"a","hostPath":{"path":"«@R→@D»/device-plugins"}}`), want: "error host-path"},
		"JSON, a whole volume":        {kind: "json", patch: `[` + op("add", "/volumes/-", `{"name":"a","hostPath":{"path":"«@R→@D»/device-plugins"}}`) + `]`, want: "error host-path"},
		"JSON, by position":           {kind: "json", patch: `[` + op("replace", "/volumes/6/hostPath/path", `"«@R→@D»/device-plugins"`) + `]`, want: "error host-path, warning not-checked"},
		"JSON, the container side":    {kind: "json", patch: `[` + op("replace", "/containers/0/volumeMounts/6/mountPath", `"«@R→@D»/device-plugins"`) + `]`, want: "error container-path, warning not-checked"},
		"JSON, a removal by position": {kind: "json", patch: `[{"op":"remove","path":"` + inPod + `/volumes/6"}]`, want: "warning not-checked"},
		"YAML":                        {patch: "spec:\n  template:\n    spec:\n      volumes: # mine\n      - name: a\n        hostPath: {path: «@R→@D»/device-plugins}\n", want: "error host-path"},
		"JSON in YAML":                {kind: "json", patch: "- op: add\n  path: " + inPod + "/volumes/-\n  value: {name: a, hostPath: {path: '«@R→@D»/device-plugins'}}\n", want: "error host-path"},
		"escaped slashes":             {patch: volumes(`{"name":"a","hostPath":{"path":"«\/data\/kubelet\/device-plugins→\/var\/lib\/kubelet\/device-plugins»"}}`), want: "error host-path"},
		"an unknown root":             {patch: volumes(`{"name":"a","hostPath":{"path":"«/old→@D»/device-plugins"}},{"name":"kubelet-pods","hostPath":{"path":"«/old→@R»/pods"}}`), want: "error host-path"},
		"the default root":            {root: kubelet.DefaultRoot, own: -1, patch: volumes(`{"name":"kubelet","hostPath":{"path":"«/old→@D»"}}`), want: "error host-path"},
		"every resource":              {resource: "*", patch: volumes(`{"name":"a","hostPath":{"path":"«@D→@R»/pods"}}`), want: "error host-path"},
		"another resource":            {resource: "virt-api", patch: volumes(`{"name":"a","hostPath":{"path":"@D/pods"}}`), want: "warning not-checked"},
		"right already":               {patch: volumes(`{"name":"kubelet-pods","hostPath":{"path":"@R/pods"}},{"name":"a","hostPath":{"path":"@D/device-plugins"}}`)},
		"not the kubelet's":           {kind: "json", patch: `[` + op("add", "/containers/0/args/-", `"--max-devices=9"`) + `,` + op("test", "/metadata/a", `"@D"`) + `]`},
		"unreadable":                  {patch: `{"spec": [`, want: "warning not-checked"},
		"a stray path":                {patch: handler(`"env":[{"name":"A","value":"@D/pods"}]`), want: "warning container-path"},

		"a leaking parent":                 {patch: handler(`"volumeMounts":[{"mountPath":"@D","mountPropagation":"«Bidirectional→HostToContainer»"}]`), want: "error operator-setting"},
		"a leaking child":                  {version: "1.8.0", patch: handler(`"volumeMounts":[{"name":"kubelet-pods","mountPath":"@R/pods"}]`), want: "unfixed nested-mount"},
		"the same mount of another volume": {patch: pod + `{"volumes":[{"name":"a","hostPath":{"path":"@R"}}],"containers":[{"name":"virt-handler","volumeMounts":[{"name":"a","mountPath":"@R"}]}]}}}}`},
		"one fault behind another":         {patch: handler(`"volumeMounts":[{"name":"«kubelet→kubelet-device-plugins»","mountPath":"«@R→@D»/device-plugins"}]`), want: "error container-path"},

		"a list replaced after reroot's":  {kind: "merge", patch: volumes(`{"name":"a","emptyDir":{}}`) + long, want: "unfixed operator-setting"},
		"a volume deleted after reroot's": {patch: volumes(`{"name":"kubelet","$patch":"delete"}`) + long, want: "unfixed operator-setting"},
		"a directive for the list":        {patch: volumes(`{"$patch":"replace"},{"name":"a","emptyDir":{}}`) + long, want: "unfixed operator-setting"},
		"a list added to after reroot's":  {patch: volumes(`{"name":"a","emptyDir":{}}`) + long},

		"a flag in args":            {patch: handler(`"args":["--kubelet-root","«/old→@R»"]`), want: "error container-path"},
		"appended flags":            {kind: "json", patch: `[` + op("add", "/containers/0/args/-", `"--kubelet-pods-dir"`) + `,` + op("add", "/containers/0/args/-", `"@R/pods"`) + `]`, want: "warning operator-setting"},
		"a command":                 {own: 1, patch: handler(`"command":["virt-handler","--max-devices=9"«→,"--kubelet-pods-dir=@R/pods","--kubelet-root=@R"»]`), want: "error operator-setting"},
		"a command by JSON":         {own: 1, kind: "json", patch: `[` + op("replace", "/containers/0/command", `["virt-handler","--kubelet-root=@R"«→,"--kubelet-pods-dir=@R/pods"»]`) + `]`, want: "error operator-setting"},
		"a shell":                   {own: 1, patch: handler(`"command":["sh","-c","exec virt-handler --kubelet-root «@D→@R» $@"]`), want: "error container-path, unfixed operator-setting"},
		"a longer command":          {kind: "json", patch: `[` + op("add", "/containers/0/command/-", `"--max-devices=9"`) + `]`, want: "unfixed operator-setting"},
		"a command that is no list": {kind: "json", patch: `[` + op("replace", "/containers/0/command", `"x"`) + `]`, want: "unfixed operator-setting"},
		"a sidecar's command":       {patch: pod + `{"containers":[{"name":"mine","command":["sleep","inf"]}]}}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			target := kubeVirtTarget(t, cmp.Or(c.root, "/data/kubelet"), cmp.Or(c.version, "1.9.0"))
			before, want := sides(strings.NewReplacer("@D", kubelet.DefaultRoot, "@R", target.Layout.Root).Replace(c.patch))
			item := object.NewMap().With("resourceType", object.NewString("daemonset")).With("resourceName", object.NewString(cmp.Or(c.resource, "virt-handler"))).
				With("type", object.NewString(cmp.Or(c.kind, "strategic"))).With("patch", object.NewString(before))
			fixed, findings := fixResource(t, kubeVirtWith(patchesAt, object.NewList(item)), target)
			var inPatch []Finding
			for _, f := range findings {
				if f.Path.Within(patchesAt.Item(0)) {
					inPatch = append(inPatch, f)
				}
			}
			items := fixed.Items(patchesAt...)
			if got := items[0].Str("patch"); strings.ReplaceAll(got, `, "`, `,"`) != want || len(items)-1 != max(cmp.Or(c.own, 2), 0) {
				t.Errorf("beside %d of reroot's, the patch is\n%s\nwant\n%s", len(items)-1, got, want)
			}
			if got := summarize(inPatch); got != c.want {
				t.Errorf("findings: %s\nwant:     %s\n%+v", got, c.want, inPatch)
			}
		})
	}
}

// Whatever a patch holds, fixing it is final.
func FuzzUsersPatch(f *testing.F) {
	f.Add(`{"spec":{"template":{"spec":{"volumes":[{"name":"a","hostPath":{"path":"/a/device-plugins"}}],"containers":[{"name":"virt-handler","command":["virt-handler"]}]}}}}`)
	f.Add(`[{"op":"remove","path":"/spec/template/spec/containers/0/command"},{"op":"add","path":"/spec/template/spec/containers/0/command/0","value":"virt-handler"}]`)
	f.Add(`[{"op":"move","from":"","path":"/0"},null,{"op":"add","path":"","value":{"$patch":"replace"}}]`)
	f.Fuzz(func(t *testing.T, patch string) {
		item := object.NewMap().With("resourceType", object.NewString("*")).With("resourceName", object.NewString("*")).
			With("patch", object.NewString(strings.ToValidUTF8(patch, "")))
		fixResource(t, kubeVirtWith(patchesAt, object.NewList(item)), kubeVirtTarget(t, "/data/k", "1.8.0"))
	})
}

// sides returns a text before and after the changes that are marked in it as «a→b».
func sides(text string) (before, after string) {
	for {
		same, rest, _ := strings.Cut(text, "«")
		change, rest, found := strings.Cut(rest, "»")
		a, b, _ := strings.Cut(change, "→")
		if before, after, text = before+same+a, after+same+b, rest; !found {
			return before, after
		}
	}
}

func TestUsersFlags(t *testing.T) {
	for name, c := range map[string]struct{ root, flags, variable string }{
		"added":            {"/data/k", `{v: "3"«→, kubelet-pods-dir: /data/k/pods, kubelet-root: /data/k»}`, ""},
		"corrected":        {"/data/k", `{Kubelet-Root: «/old→/data/k», kubelet-pods-dir: /data/k/pods/}`, ""},
		"none to keep":     {"/Data/k", `{}`, ""},
		"the default root": {kubelet.DefaultRoot, `{v: "3"«, kubelet-root: $(reroot_kubelet_root), kubelet-pods-dir: /old/pods→»}`, ""},
		"capitals":         {"/Data/k", `{kubelet-root: «/Data/k→$(reroot_kubelet_root)»«→, kubelet-pods-dir: $(reroot_kubelet_root)/pods»}`, "/Data/k"},
		"dollars":          {"/$(k)", `{v: "3"«→, kubelet-root: $(reroot_kubelet_root), kubelet-pods-dir: $(reroot_kubelet_root)/pods»}`, "/$$(k)"},
	} {
		t.Run(name, func(t *testing.T) {
			before, want := sides("{apiVersion: kubevirt.io/v1, kind: KubeVirt, spec: {customizeComponents: {flags: {handler: " + c.flags + "}}}}")
			fixed, _ := fixResource(t, []byte(before), kubeVirtTarget(t, c.root, "1.9.0"))
			if got := fixed.Get(flagsAt...); !object.Equal(got, parse(t, want).Values[0].Get(flagsAt...)) {
				t.Errorf("the flags are %s", got.AppendJSON(nil))
			}
			last, _ := object.ParseJSON([]byte(fixed.Str(patchesAt.Item(2).Key("patch")...)))
			if got := last.Str("spec", "template", "spec", "containers", "0", "env", "0", "value"); got != c.variable {
				t.Errorf("the variable is %q, want %q", got, c.variable)
			}
		})
	}
}

// Taking reroot's patches out rewrites the list that the user's corrected patch is in.
func TestUsersPatchIsCorrectedAsRerootsGo(t *testing.T) {
	obj, _ := fixResource(t, []byte(`
apiVersion: kubevirt.io/v1
kind: KubeVirt
spec:
  customizeComponents:
    patches:
      - {resourceType: DaemonSet, resourceName: virt-handler, type: strategic, patch: '{"spec":{"template":{"spec":{"volumes":[{"name":"kubelet","hostPath":{"path":"/data/k"}}]}}}}'}
`), kubeVirtTarget(t, "/data/k", "1.9.0"))
	obj, findings := fixResource(t, obj.AppendJSON(nil), kubeVirtTarget(t, kubelet.DefaultRoot, "1.9.0"))
	if text := string(obj.AppendJSON(nil)); len(obj.Items(patchesAt...)) != 1 || strings.Contains(text, "/data/k") ||
		len(findings) != 1 || !strings.Contains(findings[0].Message, "hostPath /data/k") {
		t.Errorf("got %s and %+v", text, findings)
	}
}

func TestGatedLimitations(t *testing.T) {
	for _, c := range []struct{ root, version, gate, remedy string }{
		{"/data/k", "1.4.0", "CPUManager", "reroot link cpu_manager_state --apply"},
		{"/data/k", "1.1.0", "HotplugVolumes", "reroot move"},
		{"/data/k", "1.4.0", "HotplugVolumes", ""},
		{"/data/k", "1.5.0", "CPUManager", ""},
		{kubelet.DefaultRoot, "1.4.0", "CPUManager", ""},
	} {
		target := kubeVirtTarget(t, c.root, c.version)
		gates := object.Path{"spec", "configuration", "developerConfiguration", "featureGates"}
		fixed, _ := fixResource(t, kubeVirtWith(gates, object.NewList(object.NewString(c.gate))), target)
		left := Review(fixed, target).Findings
		if c.remedy == "" && len(left) > 0 || c.remedy != "" && (len(left) != 1 || !strings.Contains(left[0].Remedy, c.remedy)) {
			t.Errorf("%+v gives %+v", c, left)
		}
	}
}
