package rules

import (
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/kubelet"
)

// TestEachEditGoesWithItsFault gives, for each finding, its severity, its place
// and the places that it edits, with "containers/0" left out.
func TestEachEditGoesWithItsFault(t *testing.T) {
	layout, _ := kubelet.ForDistro("k0s")
	for name, c := range map[string]struct {
		spec string
		want []string
	}{
		"an arg is right, its mount is not, and a variable only follows that mount": {`
containers:
  - name: app
    args: ["--socket=@R/pod-resources/kubelet.sock"]
    env: [{name: DIR, value: "@D/pod-resources"}]
    volumeMounts: [{name: p, mountPath: "@D/pod-resources"}]
volumes: [{name: p, hostPath: {path: "@R/pod-resources"}}]`,
			[]string{"error args/0: volumeMounts/0/mountPath", "note env/0/value: env/0/value"},
		},
		"two args, with their mounts in the other order": {`
containers:
  - name: app
    args: ["--pods=@R/pods", "--socket=@R/pod-resources/kubelet.sock"]
    volumeMounts: [{name: r, mountPath: "@D/pod-resources"}, {name: p, mountPath: "@D/pods"}]
volumes: [{name: r, hostPath: {path: "@R/pod-resources"}}, {name: p, hostPath: {path: "@R/pods"}}]`,
			[]string{"error args/0: volumeMounts/1/mountPath", "error args/1: volumeMounts/0/mountPath"},
		},
		"two registrars share a volume, and one advertises another root": {`
containers:
  - {name: a, args: [--csi-address=/csi/a.sock, "--kubelet-registration-path=@R/plugins/x/a.sock"], volumeMounts: [{name: s, mountPath: /csi}]}
  - {name: b, args: [--csi-address=/csi/b.sock, "--kubelet-registration-path=@D/plugins/x/b.sock"], volumeMounts: [{name: s, mountPath: /csi}]}
volumes: [{name: s, hostPath: {path: "@D/plugins/x"}}]`,
			[]string{"error args/1: volumes/0/hostPath/path", "note containers/1/args/1: containers/1/args/1"},
		},
		"two settings are missing": {`
containers: [{name: app, image: two-settings, env: [{name: A, value: a}]}]`,
			[]string{"error PODS: env/-", "error ROOT: env/-"},
		},
		"an arg needs a new mount": {`
containers: [{name: app, args: ["/k/config.yaml", "/k/pods"], volumeMounts: [{name: k, mountPath: /k}]}]
volumes: [{name: k, hostPath: {path: "@R"}}]`,
			[]string{"error args/0: args/0 volumes/- volumeMounts/-", "warning volumes/0/hostPath/path:"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := parse(t, strings.NewReplacer("@D", kubelet.DefaultRoot, "@R", layout.Root).Replace(c.spec)).Values[0]
			var got []string
			for _, f := range Review(pod, Target{Layout: layout, Catalog: testCatalog(t)}).Findings {
				line := string(f.Severity) + " " + f.Path.String() + ":"
				for _, op := range f.Edits {
					line += " " + op.Path.String()
				}
				got = append(got, strings.NewReplacer("/spec/containers/0/", "", "/spec/", "").Replace(line))
			}
			if slices.Sort(got); !slices.Equal(got, c.want) {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
		})
	}
}
