package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/object"
)

func manyPods(n int, root string) []byte {
	var b bytes.Buffer
	for i := range n {
		fmt.Fprintf(&b, "---\n# %s\n{apiVersion: v1, kind: Pod, metadata: {name: p%d}, spec: {containers: [{name: a, args: [%s/pods]}]}}\n",
			strings.Repeat("x", i%7*i), i, root)
	}
	return b.Bytes()
}

func TestDocumentsKeepTheirOrder(t *testing.T) {
	got, findings := fix(t, manyPods(1500, "/var/lib/kubelet"), distro("k0s"))
	if !bytes.Equal(got, manyPods(1500, "/var/lib/k0s/kubelet")) || len(findings) != 1500 {
		t.Fatalf("the stream differs, or it has %d findings", len(findings))
	}
	for i, f := range findings {
		if f.Line != 3*i+3 || f.Subject != fmt.Sprint("Pod p", i) {
			t.Fatalf("finding %d is %+v", i, f)
		}
	}
}

func TestTheFirstFaultIsReported(t *testing.T) {
	pods := manyPods(600, "/var/lib/kubelet")
	_, err := run(bytes.Join([][]byte{pods, pods, pods}, []byte("---\na: b: c\n")), distro("k0s"), nil)
	if fault, ok := errors.AsType[*object.SyntaxError](err); !ok || fault.Line != 1802 {
		t.Errorf("got %v, want a fault on line 1802", err)
	}
}

func TestARootThatALaterDocumentShows(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: a\n  volumes:\n  - hostPath:\n      path: %s/%s\n---\n"
	stream := func(root string) []byte { return fmt.Appendf(nil, pod+pod, root, "pods", root, "plugins_registry") }
	if got, _ := fix(t, stream("/mnt/old"), root("/mnt/new")); !bytes.Equal(got, stream("/mnt/new")) {
		t.Errorf("got\n%s", got)
	}
}

func TestSpoolHoldsMoreThanItsMemory(t *testing.T) {
	var spool Spool
	defer spool.Close()
	var want bytes.Buffer
	for i := 0; want.Len() < 2*spoolMemory+1000; i++ {
		if _, err := io.MultiWriter(&spool, &want).Write(bytes.Repeat([]byte{byte(i)}, 100_003)); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		if got, err := io.ReadAll(spool.Reader()); err != nil || !bytes.Equal(got, want.Bytes()) || len(spool.tail) >= spoolMemory {
			t.Fatalf("read %d bytes of %d, with %d in memory: %v", len(got), want.Len(), len(spool.tail), err)
		}
	}
}
