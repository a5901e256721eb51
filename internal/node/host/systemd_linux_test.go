package host

import (
	"strings"
	"testing"
)

func TestBindUnit(t *testing.T) {
	u := BindUnit{What: `/mnt/50% "big"`, Where: "/var/lib/kubelet/pod-resources"}
	if got, want := u.Name(), `var-lib-kubelet-pod\x2dresources.mount`; got != want {
		t.Errorf("the name is %s, want %s", got, want)
	}
	for _, line := range []string{`RequiresMountsFor="/mnt/50%% \"big\""`, `What=/mnt/50%% "big"`, "Options=bind"} {
		if text := must(u.Text()); !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("no line %s in\n%s", line, text)
		}
	}
	for _, u.What = range []string{"/a\nExecStart=x", `/a\`, "/a ", "/\xff"} {
		if text, err := u.Text(); err == nil {
			t.Errorf("%q was written:\n%s", u.What, text)
		}
	}
}
