package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/kubelet"
)

// crowdedPod returns a pod with n each of kubelet volumes, mounts and arguments,
// and with some other mounts.
func crowdedPod(t testing.TB, n, others int, csi bool) *object.Node {
	var volumes, mounts, args []string
	for i := range n + others {
		dir := kubelet.DefaultRoot + []string{"/plugins/x", "/pods/x", "/plugins_registry/x"}[i%3] + fmt.Sprint(i)
		if i >= n {
			dir = fmt.Sprint("/other/", i)
		} else {
			args = append(args, fmt.Sprintf("%q", dir+"/socket"))
		}
		volumes = append(volumes, fmt.Sprintf(`{"name":"v%d","hostPath":{"path":%q}}`, i, dir))
		mounts = append(mounts, fmt.Sprintf(`{"name":"v%d","mountPath":%q}`, i, dir))
	}
	if csi {
		args = append(args, `"--kubelet-registration-path=/var/lib/kubelet/plugins/x0/socket"`)
	}
	pod, err := object.ParseJSON(fmt.Appendf(nil, `{"kind":"Pod","spec":{"volumes":[%s],"containers":[{"name":"a","args":[%s],"volumeMounts":[%s]}]}}`,
		strings.Join(volumes, ","), strings.Join(args, ","), strings.Join(mounts, ",")))
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestCrowdedPodsAreRefused(t *testing.T) {
	layout, _ := kubelet.ForDistro("k0s")
	for _, c := range []struct {
		n, others int
		want      string
	}{
		{83, 900, "error host-path, error registry"},
		{84, 0, "unfixed limit"},
		{1, 1000, "unfixed limit"},
	} {
		if got := summarize(Review(crowdedPod(t, c.n, c.others, false), Target{Layout: layout}).Findings); got != c.want {
			t.Errorf("%d kubelet volumes and %d others: got %s, want %s", c.n, c.others, got, c.want)
		}
	}
}

// BenchmarkReview times a typical pod, and the most crowded that is still judged.
func BenchmarkReview(b *testing.B) {
	layout, _ := kubelet.ForDistro("k0s")
	for name, pod := range map[string]*object.Node{
		"typical": crowdedPod(b, 3, 6, true), "crowded": crowdedPod(b, 82, 900, false), "crowded CSI": crowdedPod(b, 82, 900, true),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Review(pod, Target{Layout: layout})
			}
		})
	}
}
