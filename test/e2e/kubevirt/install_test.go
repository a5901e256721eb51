package kubevirt

import (
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// The stock DaemonSets that fail in TestVirtHandler work with no edit once reroot is installed.
func TestInstallServesVirtHandler(t *testing.T) {
	const rerootImage = "lab.test/reroot:1"
	l := lab.Up(t)
	l.Image(t, image+":standin", l.Install(t, handler, standin.Program(t)))
	l.Image(t, rerootImage, l.Reroot(t))
	var k0s, microK8s site
	lab.Together(t,
		func() { k0s = newSite(t, l, "k0s-v14", lab.K0s, v14) },
		func() { microK8s = newSite(t, l, "microk8s-linked-v15", lab.MicroK8s, v15) })
	l.Run(t, l.Reroot(t), "install", "--image", rerootImage, "--skip-stranded-check")

	prove := func(s site) {
		if failed := s.failures(t, s.deploy(t, s.release.daemonSet(s.Name))); len(failed) > 0 {
			t.Errorf("%s failed: %q", s.Name, failed)
		}
		if before, after := s.mountsOverRestarts(t); len(after) != len(before) {
			t.Errorf("on %s, restarts turned the mounts %q into %q", s.Name, before, after)
		}
	}
	lab.Together(t, func() { prove(k0s) }, func() { prove(microK8s) })
}
