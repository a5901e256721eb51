package program

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func runnable(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text), Mode: 0o755} }

func TestWhichProgramsAreRead(t *testing.T) {
	image := fstest.MapFS{
		"bin/sh":         runnable("a shell"),
		"bin/driver":     runnable("\x00/var/lib/kubelet/plugins/x/csi.sockunknown/var/lib/kubelet/pods//var/lib/kubeletfailed"),
		"bin/tool":       runnable("/var/lib/kubelet/pki\x00"),
		"etc/readme":     {Data: []byte("/var/lib/kubelet/seccomp")},
		"proc/1/exe":     runnable("/var/lib/kubelet/seccomp"),
		".reroot/reroot": runnable("/var/lib/kubelet/seccomp"),
	}
	const driver = "{/bin/driver /var/lib/kubelet/plugins/x/csi.sock} {/bin/driver /var/lib/kubelet/pods} {/bin/driver /var/lib/kubelet}"
	const all = driver + " {/bin/tool /var/lib/kubelet/pki}"
	for command, want := range map[string]string{"/bin/driver": driver, "driver": driver, "sh": all, "": all, "/gone": all} {
		if got := Search(t.Context(), image, command); fmt.Sprint(got.Hits) != "["+want+"]" || got.Partial != "" {
			t.Errorf("%q: got %+v", command, got)
		}
	}
}

func TestAPathIsFoundWholeAcrossTwoReads(t *testing.T) {
	const path = "/var/lib/kubelet/pod-resources/kubelet.sock"
	for _, before := range []int{0, 1, 8, 30, longest - 1, longest, longest + 1} {
		got := Search(t.Context(), fstest.MapFS{"p": runnable(strings.Repeat("\x00", chunk-before) + path + strings.Repeat("\x00", 200))}, "")
		if len(got.Hits) != 1 || got.Hits[0].Path != path || got.Hits[0].Entry() != "pod-resources" {
			t.Errorf("%d bytes before the end of a read: %+v", before, got)
		}
	}
}

func TestASearchThatIsCutShortSaysSo(t *testing.T) {
	large := fstest.MapFS{"p": runnable(strings.Repeat("\x00", 2*chunk) + "/var/lib/kubelet")}
	var many strings.Builder
	for i := range mostHits + 1 {
		fmt.Fprintf(&many, "/var/lib/kubelet/%d ", i)
	}
	late, cancel := context.WithCancelCause(t.Context())
	cancel(errors.New("too late"))
	for want, got := range map[string]Result{
		"too large":  search(t.Context(), large, "", chunk),
		"too late":   Search(late, large, ""),
		"32 paths":   Search(t.Context(), fstest.MapFS{"p": runnable(many.String())}, ""),
		"no program": Search(t.Context(), fstest.MapFS{}, ""),
	} {
		if !strings.Contains(got.Partial, want) {
			t.Errorf("%s: got %+v", want, got)
		}
	}
}

func TestAFileWithManyNamesIsReadOnce(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "box")
	if err := errors.Join(os.WriteFile(file, []byte("x"), 0o755), os.Link(file, file+"2"), os.Symlink("box", file+"3")); err != nil {
		t.Fatal(err)
	}
	if got := Search(t.Context(), os.DirFS(dir), ""); got.Programs != 1 {
		t.Errorf("got %+v", got)
	}
}
