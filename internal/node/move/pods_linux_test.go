package move

import (
	"context"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/host"
)

func TestThePodThatAsksIsNoInterruption(t *testing.T) {
	v, err := host.Host{}.View()
	if err != nil {
		t.Fatal(err)
	}
	var theirs, ours kube.Pod
	ours.Metadata.Labels = map[string]string{kube.RunLabel: "run"}
	r := realMachine{pods: func(context.Context) (map[string]kube.Pod, error) {
		return map[string]kube.Pod{"uid-theirs": theirs, "uid-ours": ours}, nil
	}}
	sandbox := []host.Container{{Sandbox: true}}
	found := r.interruptions(t.Context(), v, &journal{Quiet: true}, map[string][]host.Container{"uid-theirs": sandbox, "uid-ours": sandbox})
	if len(found) != 1 || !strings.Contains(found[0].Message, "uid-theirs") || strings.Contains(found[0].Message, "uid-ours") {
		t.Errorf("got %+v", found)
	}
}
