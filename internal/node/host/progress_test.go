package host

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		tell := Progress(&out, "copied", 1<<30)
		for _, done := range []int64{0, 10 << 20, 32 << 20, 1 << 30, 1 << 30} {
			tell(done)
			time.Sleep(4 * time.Second)
		}
		want := "copied: 0 B of 1.0 GiB (0%)\ncopied: 32.0 MiB of 1.0 GiB (3%), 4.0 MiB/s, 4m8s left\ncopied: 1.0 GiB of 1.0 GiB (100%), 85.3 MiB/s\n"
		if out.String() != want {
			t.Errorf("got\n%s", &out)
		}
	})
}
