package standin

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

// Layered is an image that only [LoadLayered] gives a node, so nothing can import it again.
const Layered = "lab.test/layered:1"

// inLayered succeeds in a container of that image that runs as any user but root, if its snapshots are whole.
const inLayered = `test -f /kept; test ! -e /gone; test "$(ls /replaced)" = new; test /bin/sh -ef /bin/busybox; grep -q 'CapEff:.0*2000$' /proc/self/status`

// LoadLayered gives the containerd that listens on socket an image like [Layered], under this name.
func LoadLayered(t testing.TB, n *lab.Node, socket, name string) {
	t.Helper()
	lab.Until(t, "containerd on "+n.Name, func() error { return n.Try(t, "test", "-S", socket).Err() })
	lab.Try(t, lab.Stdin(image(t, name), n.Command("ctr", "-a", socket, "-n", "k8s.io", "images", "import", "-"))).OK(t)
}

type entry struct {
	tar.Header
	content string
}

func archive(t testing.TB, entries ...entry) string {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		e.Mode, e.Size = 0o755, int64(len(e.content))
		check(t, w.WriteHeader(&e.Header))
		_, err := w.Write([]byte(e.content))
		check(t, err)
	}
	check(t, w.Close())
	return out.String()
}

func file(name, content string) entry { return entry{tar.Header{Name: name}, content} }

// image has two layers. The upper one deletes a file, replaces a directory, and has
// a program with hard links and a capability. It also holds the image's name, so no two images share it.
func image(t testing.TB, name string) string {
	t.Helper()
	program, err := exec.LookPath("busybox")
	check(t, err)
	busybox, err := os.ReadFile(program)
	check(t, err)
	const revision2, effective, netRaw = 2 << 24, 1, 1 << 13
	capability, err := binary.Append(nil, binary.LittleEndian, [5]uint32{revision2 | effective, netRaw})
	check(t, err)
	// Each link has it too, since unpacking one sets the file's owner, which clears it.
	capable := map[string]string{"SCHILY.xattr.security.capability": string(capability)}

	entries := []entry{
		file(".wh.gone", ""), file("replaced/", ""), file("replaced/.wh..wh..opq", ""), file("replaced/new", "new"), file("name", name), file("bin/", ""),
		{tar.Header{Name: "bin/busybox", PAXRecords: capable}, string(busybox)},
	}
	for _, applet := range strings.Fields("sh sleep ls cat grep") {
		entries = append(entries, entry{Header: tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeLink, Linkname: "bin/busybox", PAXRecords: capable}})
	}
	lower, upper := archive(t, file("kept", "kept"), file("gone", "gone"), file("replaced/", ""), file("replaced/old", "old")), archive(t, entries...)
	return archive(t, file("lower.tar", lower), file("upper.tar", upper),
		file("config.json", fmt.Sprintf(`{"architecture":%q,"os":"linux","config":{"Env":["PATH=/bin"],"Cmd":["sleep","inf"]},
			"rootfs":{"type":"layers","diff_ids":["sha256:%x","sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256([]byte(lower)), sha256.Sum256([]byte(upper)))),
		file("manifest.json", fmt.Sprintf(`[{"Config":"config.json","RepoTags":[%q],"Layers":["lower.tar","upper.tar"]}]`, name)))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
