package helm

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

const (
	benchKustomization = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: app%[1]d, namespace: flux-system}
spec: {path: ./apps/app%[1]d, targetNamespace: app%[1]d, sourceRef: {kind: GitRepository, name: flux-system}}
`
	benchRelease = `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: example}
spec: {url: %[2]q}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app%[1]d}
spec:
  chart: {spec: {chart: example-csi, version: 1.0.0, sourceRef: {kind: HelmRepository, name: example}}}
  values: {driverName: disk%[1]d.example.com, node: {kubeletDir: /var/lib/k0s/kubelet}}
`
)

// BenchmarkReleases checks a Flux repository in which each release has its own Kustomization
// and its own values, so that each is built and rendered. The chart is in the cache.
func BenchmarkReleases(b *testing.B) {
	lab.Need(b, "helm3", "helm4")
	charts, oci := publish(b)
	url := newShelf(b, charts, oci).URL
	b.Setenv("REROOT_CACHE", b.TempDir())
	repository := func(releases int) string {
		dir := b.TempDir()
		for i := range releases {
			for name, text := range map[string]string{
				fmt.Sprintf("clusters/app%d.yaml", i):     fmt.Sprintf(benchKustomization, i),
				fmt.Sprintf("apps/app%d/release.yaml", i): fmt.Sprintf(benchRelease, i, url),
			} {
				name = filepath.Join(dir, name)
				if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
					b.Fatal(err)
				}
			}
		}
		return dir
	}
	check := func(b *testing.B, args ...string) *syscall.Rusage {
		cmd := exec.Command(lab.Reroot(b), append([]string{"check", "--distro=k0s", "--strict"}, args...)...)
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
		return cmd.ProcessState.SysUsage().(*syscall.Rusage)
	}
	check(b, "--pull", repository(1))
	for _, helm := range []string{"helm3", "helm4"} {
		for _, releases := range []int{100, 1000} {
			b.Run(fmt.Sprintf("%s/%d", helm, releases), func(b *testing.B) {
				dir := repository(releases)
				for b.Loop() {
					used := check(b, "--helm="+helm, dir)
					b.ReportMetric(float64(used.Maxrss>>10), "peak-MiB")
					b.ReportMetric(float64(used.Utime.Nano()+used.Stime.Nano())/1e9, "CPU-s")
				}
			})
		}
	}
}
