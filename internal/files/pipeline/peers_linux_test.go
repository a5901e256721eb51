package pipeline

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reroot-project/reroot/internal/object"
)

// A peer is a program that people use to move a manifest to k0s's root.
type peer struct {
	name    string
	command func(b *testing.B, file string) *exec.Cmd
	// streams is set if it takes a stream in which objects repeat.
	streams bool
}

// peers returns reroot, yq, and then the others.
func peers(b *testing.B) []peer {
	reroot := filepath.Join(b.TempDir(), "reroot")
	build := exec.Command("go", "build", "-o", reroot, "../../../cmd/reroot")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output(b, build)
	plain := func(words ...string) func(*testing.B, string) *exec.Cmd {
		return func(_ *testing.B, file string) *exec.Cmd {
			return exec.Command(words[0], append(words[1:len(words):len(words)], file)...)
		}
	}
	return []peer{
		{"reroot", plain(reroot, "fix", "--distro", "k0s"), true},
		{"yq", plain("yq", `(.. | select(tag == "!!str")) |= sub("/var/lib/kubelet", "/var/lib/k0s/kubelet")`), true},
		{"sed", plain("sed", "s,/var/lib/kubelet,/var/lib/k0s/kubelet,g"), true},
		// kustomize cannot replace part of a string, so it is given reroot's patches.
		{"kustomize", func(b *testing.B, file string) *exec.Cmd {
			dir := b.TempDir()
			patches := output(b, exec.Command(reroot, "fix", "--distro", "k0s", "--emit", "kustomize", file))
			output(b, exec.Command("cp", file, filepath.Join(dir, "stock.yaml")))
			write(b, filepath.Join(dir, "kustomization.yaml"), append([]byte("sortOptions: {order: fifo}\nresources: [stock.yaml]\n"), patches...))
			return exec.Command("kustomize", "build", dir)
		}, false},
	}
}

func output(b *testing.B, cmd *exec.Cmd) []byte {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return out
}

func write(b *testing.B, name string, text []byte) {
	if err := os.WriteFile(name, text, 0o600); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkPeers runs reroot and its peers as whole processes on the corpus.
// It needs sed, yq and kustomize.
func BenchmarkPeers(b *testing.B) {
	corpus, all := readCorpus(b), peers(b)
	inputs := [][2]string{{"typical", filepath.Join(corpus[0].dir, "default.yaml")}}
	for _, megabytes := range []int{6, 60} {
		name := filepath.Join(b.TempDir(), "stream.yaml")
		file, err := os.Create(name)
		for size, i := 0, 0; err == nil && size < megabytes*1e6; i++ {
			var n int
			n, err = fmt.Fprintf(file, "\n---\n%s", corpus[i%len(corpus)].read(b, "default.yaml"))
			size += n
		}
		if err != nil || file.Close() != nil {
			b.Fatal("cannot write the stream: ", err)
		}
		inputs = append(inputs, [2]string{fmt.Sprint(megabytes, "MB"), name})
	}
	for _, input := range inputs {
		for _, p := range all {
			if p.streams || input[0] == "typical" {
				b.Run(input[0]+"/"+p.name, func(b *testing.B) { timePeer(b, p, input[1]) })
			}
		}
		if input[0] == "6MB" {
			b.Run("6MB/pairs", func(b *testing.B) { timePairs(b, all[0], all[1], input[1]) })
		}
	}
	for _, p := range all {
		b.Run("answers/"+p.name, func(b *testing.B) { scorePeer(b, p, corpus) })
	}
}

// runPeer returns the seconds that one run takes, and its process.
func runPeer(b *testing.B, p peer, file string) (float64, *os.ProcessState) {
	cmd := p.command(b, file)
	start := time.Now()
	if err := cmd.Run(); err != nil {
		b.Fatalf("%v: %v", cmd, err)
	}
	return time.Since(start).Seconds(), cmd.ProcessState
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// timePeer reports the median time. A child's peak memory is never reported as
// less than this process's, so the figure is an upper bound.
func timePeer(b *testing.B, p peer, file string) {
	var times []float64
	var peak int64
	for b.Loop() {
		seconds, process := runPeer(b, p, file)
		times = append(times, seconds)
		if usage, ok := process.SysUsage().(*syscall.Rusage); ok {
			peak = max(peak, usage.Maxrss)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times)*1000, "ms")
	b.ReportMetric(float64(peak)/1024, "peak-MiB")
}

// timePairs runs two peers in turn, so that a machine whose speed drifts slows
// both alike. It reports the median of the pairs' ratios, by the clock and in CPU time.
func timePairs(b *testing.B, ours, theirs peer, file string) {
	cpu := func(p *os.ProcessState) float64 { return (p.UserTime() + p.SystemTime()).Seconds() }
	var ourTimes, theirTimes, ratios, cpuRatios []float64
	for b.Loop() {
		ourTime, ourProcess := runPeer(b, ours, file)
		theirTime, theirProcess := runPeer(b, theirs, file)
		ourTimes, theirTimes = append(ourTimes, ourTime), append(theirTimes, theirTime)
		ratios, cpuRatios = append(ratios, theirTime/ourTime), append(cpuRatios, cpu(theirProcess)/cpu(ourProcess))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ourTimes)*1000, ours.name+"-ms")
	b.ReportMetric(median(theirTimes)*1000, theirs.name+"-ms")
	b.ReportMetric(median(ratios), "times-as-fast")
	b.ReportMetric(median(cpuRatios), "cpu-ratio")
}

// scorePeer counts the lines that a peer adds or rewrites in the whole corpus,
// and the known answers whose objects it gives.
func scorePeer(b *testing.B, p peer, corpus []corpusEntry) {
	lines, known, right := 0, 0, 0
	for _, e := range corpus {
		stock := e.read(b, "default.yaml")
		got := output(b, p.command(b, filepath.Join(e.dir, "default.yaml")))
		had := map[string]int{}
		for line := range strings.Lines(string(stock)) {
			had[line]++
		}
		for line := range strings.Lines(string(got)) {
			if had[line]--; had[line] < 0 {
				lines++
			}
		}
		if e.answer == "rules" {
			continue
		}
		known++
		if e.answer == "vendor" && differences(b, stock, e.read(b, "vendor-k0s.yaml"), got) == "" ||
			e.answer == "unchanged" && object.Equal(object.NewList(objects(b, stock)...), object.NewList(objects(b, got)...)) {
			right++
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(lines), "lines-changed")
	b.ReportMetric(float64(right), "right")
	b.ReportMetric(float64(known), "known")
}

// BenchmarkFix is for profiles: the whole corpus, with no process to start.
func BenchmarkFix(b *testing.B) {
	var stream []byte
	for _, e := range readCorpus(b) {
		stream = fmt.Appendf(stream, "\n---\n%s", e.read(b, "default.yaml"))
	}
	b.SetBytes(int64(len(stream)))
	b.ReportAllocs()
	for b.Loop() {
		fixer, src := NewFixer(distro("k0s"), false), Bytes("input.yaml", stream)
		fixer.Learn(src)
		if _, err := fixer.Fix(src, Output{Text: io.Discard}); err != nil {
			b.Fatal(err)
		}
	}
}
