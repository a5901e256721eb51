package errand

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheFirstThreadStaysInThePod(t *testing.T) {
	for range 200 {
		var thread int
		if onSpareThread(func() { thread = unix.Gettid() }); thread == 0 || thread == unix.Getpid() {
			t.Fatalf("the work was done on thread %d of process %d", thread, unix.Getpid())
		}
	}
}
