package host

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// bulk makes 200,000 files of up to 4 KiB in 10,100 directories, and 2 GiB in eight more.
func bulk(dir string) {
	random := rand.NewChaCha8([32]byte{})
	data := make([]byte, 256<<20)
	must(random.Read(data))
	for i := range 200_000 {
		put(smallFile(dir, i), string(data[i:][:1+random.Uint64()%4096]))
	}
	for i := range 8 {
		data[0] = byte(i)
		check(os.WriteFile(fmt.Sprintf("%s/large%d", dir, i), data, 0o644))
	}
}

func smallFile(dir string, i int) string { return fmt.Sprintf("%s/%d/%d/file%d", dir, i/2000, i/20, i) }

func cpuTime() (total time.Duration) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var use unix.Rusage
		check(unix.Getrusage(who, &use))
		total += time.Duration(use.Utime.Nano() + use.Stime.Nano())
	}
	return total
}

// BenchmarkMirror reports medians, in seconds. In each round all take their turn, so that a
// machine whose speed drifts slows them alike. A round needs 12 GiB in the temporary directory,
// which is freed only at the end: ext4 is slow to make files where it has just removed some.
func BenchmarkMirror(b *testing.B) {
	top := b.TempDir()
	src := top + "/src"
	bulk(src + "/tree")
	time.Sleep(settling)
	figures := map[string][]float64{}
	timed := func(name string, work func()) {
		check(exec.Command("tar", "-cf", "/dev/zero", "-C", src, "tree").Run()) // so that each finds the source in the cache
		unix.Sync()
		began, cpu := time.Now(), cpuTime()
		work()
		figures[name+"-s"] = append(figures[name+"-s"], time.Since(began).Seconds())
		figures[name+"-cpu-s"] = append(figures[name+"-cpu-s"], (cpuTime() - cpu).Seconds())
	}
	var last string
	for round := 0; b.Loop(); round++ {
		target := func(name string) string {
			dir := fmt.Sprintf("%s/%s%d", top, name, round)
			put(dir+"/", "")
			return dir
		}
		mirror := func(dst string, live bool) func() {
			return func() {
				must(Host{}.Mirror(b.Context(), src, dst, []string{"tree"}, Pass{Live: live, Ledger: dst + ".ledger"}))
			}
		}
		peer := func(command ...string) func() {
			dst := target(command[0])
			return func() {
				if out, err := exec.Command(command[0], slices.Concat(command[1:], []string{src + "/tree", dst})...).CombinedOutput(); err != nil {
					b.Fatalf("%s: %v: %s", command[0], err, out)
				}
				unix.Sync()
			}
		}
		rsync := peer("rsync", "-aHAXS")
		timed("full", mirror(target("full"), false))
		timed("rsync", rsync)
		timed("cp", peer("cp", "-a"))
		last = target("live")
		timed("live", mirror(last, true))
		for i := round; i < 200_000; i += 2000 {
			put(smallFile(src+"/tree", i), "changed")
			check(os.Rename(smallFile(src+"/tree", i+1000), smallFile(src+"/tree", i+1000)+".1"))
		}
		timed("final", mirror(last, false))
		timed("rsync-again", rsync)
	}
	v := must(Host{}.View())
	timed("stamp", func() { must(v.Stamp(b.Context(), last, new(Users))) })
	timed("size", func() { must(v.SizeOfEntries(b.Context(), last, []string{"tree"})) })
	timed("remove", func() { check(v.RemoveAll(b.Context(), last)) })
	b.ReportMetric(0, "ns/op")
	b.Logf("by round: full %.1f, rsync %.1f, final %.1f", figures["full-s"], figures["rsync-s"], figures["final-s"])
	for unit, values := range figures {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
}
