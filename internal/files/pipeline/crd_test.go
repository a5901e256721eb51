package pipeline

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

// block returns flow YAML as block YAML, which is what the sieve skims.
func block(t *testing.T, flow string) string {
	t.Helper()
	var value any
	if err := yaml.Unmarshal([]byte(strings.NewReplacer("@D", kubelet.DefaultRoot, "@R", distro("k0s").Layout.Root).Replace(flow)), &value); err != nil {
		t.Fatalf("%v in %s", err, flow)
	}
	text, _ := yaml.Marshal(value)
	return string(text)
}

func definition(t *testing.T, group, kind, properties string) string {
	return block(t, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: %s, names: {kind: %s},
  versions: [{name: v1, schema: {openAPIV3Schema: {properties: {spec: {properties: {%s}}}}}}]}}`, group, kind, properties))
}

func summary(findings []report.Finding) string {
	var all []string
	for _, f := range findings {
		if f.Severity != report.Note {
			all = append(all, string(f.Severity)+" "+f.Rule.String())
		}
	}
	return strings.Join(slices.Compact(all), ", ")
}

func TestACRDShowsTheSetting(t *testing.T) {
	const (
		dir     = `kubeletDir: {type: string}`
		fixed   = "error operator-setting"
		doubted = "warning operator-setting"
	)
	for name, c := range map[string]struct{ group, kind, properties, spec, want, findings string }{
		"by a default":             {properties: `base: {type: string, default: "@D"}`, want: `base: "@R"`, findings: fixed},
		"by a name":                {properties: dir, want: `kubeletDir: "@R"`, findings: fixed},
		"by its parent's name":     {properties: `kubelet: {properties: {rootDir: {type: string}}}`, want: `kubelet: {rootDir: "@R"}`, findings: fixed},
		"by a description":         {properties: `hostDir: {type: string, description: "Defaults to @D."}`, want: `hostDir: "@R"`, findings: fixed},
		"by a name and a phrase":   {properties: `kubeletPath: {type: string, description: The kubelet's root directory.}`, want: `kubeletPath: "@R"`, findings: fixed},
		"a default that is right":  {properties: `base: {type: string, default: "@R"}`},
		"set to another root":      {properties: dir, spec: `kubeletDir: /mnt/old/`, want: `kubeletDir: "@R/"`, findings: fixed},
		"set to a word":            {properties: dir, spec: `kubeletDir: None`},
		"an entry":                 {properties: `socket: {type: string, default: "@D/pod-resources/kubelet.sock"}`, want: `socket: "@R/pod-resources/kubelet.sock"`, findings: fixed},
		"an entry set elsewhere":   {properties: `socket: {type: string, default: "@D/pod-resources"}`, spec: `socket: /run/mine`, findings: doubted},
		"an entry that stays":      {properties: `kubeletSocketPath: {type: string, default: "@D/device-plugins"}`},
		"and is set":               {properties: `kubeletDir: {type: string, default: "@D/device-plugins"}`, spec: `kubeletDir: "@D/device-plugins"`},
		"two in one new parent":    {properties: `paths: {properties: {a: {type: string, default: "@D/pods"}, b: {type: string, default: "@D/plugins_registry"}}}`, want: `paths: {a: "@R/pods", b: "@R/plugins_registry"}`, findings: fixed},
		"a registry alone":         {properties: `registry: {type: string, default: "@D/plugins_registry"}`, findings: doubted},
		"in each item":             {properties: `pools: {items: {properties: {` + dir + `}}}`, spec: `pools: [{}, {a: b}]`, want: `pools: [{kubeletDir: "@R"}, {a: b, kubeletDir: "@R"}]`, findings: fixed},
		"in each value":            {properties: `pools: {additionalProperties: {properties: {` + dir + `}}}`, spec: `pools: {a: {}}`, want: `pools: {a: {kubeletDir: "@R"}}`, findings: fixed},
		"in no item":               {properties: `pools: {items: {properties: {` + dir + `}}}`},
		"a parent that is there":   {properties: `csi: {properties: {` + dir + `}}`, spec: `csi: {}`, want: `csi: {kubeletDir: "@R"}`, findings: fixed},
		"a parent that is not":     {properties: `csi: {properties: {` + dir + `}}`, findings: doubted},
		"a parent made by default": {properties: `csi: {default: {}, properties: {` + dir + `}}`, want: `csi: {kubeletDir: "@R"}`, findings: fixed},
		"a parent with a default":  {properties: `global: {default: {a: b}, properties: {` + dir + `}}`, findings: doubted},
		"a parent that needs more": {properties: `global: {required: [a], properties: {` + dir + `}}`, findings: doubted},
		"a part that is off":       {properties: `csi: {properties: {` + dir + `}}`, spec: `csi: {enabled: false}`},
		"a part off by default":    {properties: `csi: {properties: {enable: {default: false}, ` + dir + `}}`},
		"and switched on":          {properties: `csi: {properties: {enable: {default: false}, ` + dir + `}}`, spec: `csi: {enable: true}`, want: `csi: {enable: true, kubeletDir: "@R"}`, findings: fixed},
		"deprecated":               {properties: `kubeletDir: {type: string, description: "Deprecated: unused."}`},
		"a name that may be more":  {properties: `kubeletPath: {type: string}`, findings: doubted},
		"which the value settles":  {properties: `kubeletPath: {type: string}`, spec: `kubeletPath: "@D"`, want: `kubeletPath: "@R"`, findings: fixed},
		"an example":               {properties: `skipPath: {type: string, description: "Such as @D"}`, findings: doubted},
		"a path in a container":    {properties: `mountPath: {type: string, default: "@D"}`, findings: doubted},
		"a value that is refused":  {properties: `kubeletDir: {type: string, enum: ["@D"]}`, findings: doubted},
		"a kubelet's own settings": {properties: `kubelet: {properties: {rootDir: {type: string}, maxPods: {type: integer}}}`},
		"other paths":              {properties: `kubeletCAPath: {type: string}, windowsKubeletDir: {type: string}, data: {type: string, default: "@D-data"}`},

		"it lacks the catalog's field": {group: "storage.hpe.com", kind: "HPECSIDriver", properties: `a: {}`, findings: "error fixed-root"},
		"it lacks a feature's field":   {group: "nvidia.com", kind: "ClusterPolicy", properties: `hostPaths: {properties: {rootFS: {}}}`, findings: "warning fixed-root"},
		"it has a version's field": {group: "nvidia.com", kind: "ClusterPolicy", properties: `hostPaths: {properties: {kubeletRootDir: {}}}`,
			want: `hostPaths: {kubeletRootDir: "@R"}`, findings: fixed},
		"it takes any field": {group: "csi.ceph.io", kind: "OperatorConfig", properties: `driverSpecDefaults: {x-kubernetes-preserve-unknown-fields: true}`,
			want: `driverSpecDefaults: {nodePlugin: {kubeletDirPath: "@R"}}`, findings: fixed},
		"it has gained a setting": {group: "csi.ibm.com", kind: "IBMBlockCSI", properties: dir, want: `kubeletDir: "@R"`, findings: fixed},
	} {
		t.Run(name, func(t *testing.T) {
			group, kind := cmp.Or(c.group, "acme.example"), cmp.Or(c.kind, "Store")
			resource := func(spec string) string {
				return block(t, fmt.Sprintf("{apiVersion: %s/v1, kind: %s, spec: {%s}}", group, kind, spec))
			}
			crd, before, want := definition(t, group, kind, c.properties), resource(c.spec), objects(t, []byte(resource(cmp.Or(c.want, c.spec))))[0]
			k0s := distro("k0s")
			later := fixFirst(t, k0s, true, stream(before), Bytes("later.yaml", []byte(crd)))
			earlier, findings := fix(t, []byte(crd+"---\n"+before), k0s)
			for _, got := range []*object.Node{objects(t, []byte(later.Text))[0], objects(t, earlier)[1]} {
				if !object.Equal(got, want) {
					t.Errorf("got %s, want %s", got.AppendJSON(nil), want.AppendJSON(nil))
				}
			}
			if summary(findings) != c.findings || summary(later.Outcome.Findings) != c.findings {
				t.Errorf("want %q, got %+v and, with the CRD later, %+v", c.findings, findings, later.Outcome.Findings)
			}
			if c.findings != fixed {
				return
			}
			if left := summary(check(t, earlier, k0s)); left != "" {
				t.Errorf("after the fix: %s", left)
			}
			moved, _ := fix(t, earlier, root("/data/kubelet"))
			standard := root(kubelet.DefaultRoot)
			if summary(check(t, moved, standard)) == doubted { // only the value showed it, and that is now an unknown root
				standard.From = []string{"/data/kubelet"}
			}
			back, _ := fix(t, moved, standard)
			for got, dir := range map[string]string{string(moved): "/data/kubelet", string(back): kubelet.DefaultRoot} {
				if want := bytes.ReplaceAll(earlier, []byte(k0s.Layout.Root), []byte(dir)); got != string(want) {
					t.Errorf("on to %s:\n%s", dir, diff(want, []byte(got)))
				}
			}
		})
	}
}

func TestACRDWithNoResource(t *testing.T) {
	crd := definition(t, "acme.example", "Store", `csi: {properties: {kubeletDir: {type: string}}}`)
	right := block(t, `{apiVersion: acme.example/v1, kind: Store, spec: {csi: {enabled: false}}}`)
	gpu := func(kind string) string { return definition(t, "nvidia.com", kind, `a: {}`) }
	for name, c := range map[string]struct {
		docs   []string
		target rules.Target
		says   []string
	}{
		"alone":               {[]string{crd}, distro("k0s"), []string{"spec.csi.kubeletDir set to /var/lib/k0s/kubelet"}},
		"in a List":           {[]string{block(t, `{apiVersion: v1, kind: List, items: [`+string(objects(t, []byte(crd))[0].AppendJSON(nil))+`]}`)}, distro("k0s"), []string{"Store"}},
		"the default root":    {[]string{crd}, distro("kubeadm"), nil},
		"its resource first":  {[]string{right, crd}, distro("k0s"), nil},
		"its resource, flow":  {[]string{"{apiVersion: acme.example/v1, kind: Store, spec: {csi: {enabled: false}}}\n", crd}, distro("k0s"), nil},
		"another group's":     {[]string{strings.Replace(right, "acme", "other", 1), crd}, distro("k0s"), []string{"Store"}},
		"one word an add-on":  {[]string{gpu("GPUCluster"), gpu("ClusterPolicy")}, distro("k0s"), []string{"put your ClusterPolicy through"}},
		"a kind with no cure": {[]string{definition(t, "csi.ibm.com", "IBMBlockCSI", `a: {}`)}, distro("k0s"), []string{"reroot install"}},
	} {
		t.Run(name, func(t *testing.T) {
			findings := slices.DeleteFunc(check(t, []byte(strings.Join(c.docs, "---\n")), c.target), func(f report.Finding) bool { return f.Severity == report.Note })
			if !slices.EqualFunc(findings, c.says, func(f report.Finding, text string) bool {
				return f.Severity == report.Warning && strings.Contains(f.Remedy, text)
			}) {
				t.Errorf("got %+v, want warnings that say %q", findings, c.says)
			}
		})
	}
}

func TestOrdinaryCRDsAndRolesAreNotParsed(t *testing.T) {
	sieve := rules.NewSieve(distro("k0s"))
	for kind, text := range map[string]string{
		"CustomResourceDefinition": definition(t, "acme.example", "Cache", `nfs: {description: "An NFS mount on the kubelet's host machine, at a path."},
  localhostProfile: {type: string, description: "A path, relative to the kubelet's configured seccomp profile location."}`),
		"ClusterRole": block(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: acme-csi},
  rules: [{apiGroups: [storage.k8s.io, apps], resources: [csinodes, daemonsets], verbs: ["*"]}]}`),
	} {
		if sieve.MayTeach([]byte(text)) || sieve.MayConcern(kind, []byte(text)) {
			t.Errorf("an ordinary %s is parsed", kind)
		}
	}
}

func TestRightsAreSeenInBlockYAML(t *testing.T) {
	for _, rule := range []string{
		`{apiGroups: [storage.k8s.io], resources: [csidrivers], verbs: ["*"]}`,
		`{apiGroups: [storage.k8s.io, apps], resources: [pods, "*"], verbs: [create]}`,
		`{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`,
	} {
		role := block(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: acme-csi}, rules: [`+rule+`]}`)
		if got := summary(check(t, []byte(role), distro("k0s"))); got != "warning fixed-root" {
			t.Errorf("%s gives %q", rule, got)
		}
	}
}
