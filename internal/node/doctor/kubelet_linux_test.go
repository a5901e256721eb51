package doctor

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// The test stands for the supervisor.
func TestAKubeletThatEndsUnderItsSupervisorIsDown(t *testing.T) {
	child := exec.Command("sleep", "3600")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = child.Wait() }() // it is killed
	n := &node{View: new(host.View)}
	n.detected.Running, n.detected.PID = true, child.Process.Pid
	if _, alive := n.Age(n.detected.PID); !alive {
		t.Error("a running process has no age")
	}
	if err := child.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := n.watchSupervised(t.Context()); err != nil {
		t.Fatal(err)
	}
	if found := n.whyDown(); !report.Broken(found) || !strings.Contains(found[0].Message, "crash loop") {
		t.Errorf("got %+v", found)
	}
}
