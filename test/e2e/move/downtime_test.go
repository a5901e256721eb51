package move

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

// beats notes the time ten times a second, in an emptyDir.
const beats = `
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {beats: %[1]s}}
spec:
  nodeName: %[1]s
  automountServiceAccountToken: false
  containers:
    - name: main
      image: %[2]s
      command: [sh, -c, 'trap exit TERM; while :; do read now _ </proc/uptime; echo $now >>/disk/beats; sleep 0.1; done']
      volumeMounts: [{name: disk, mountPath: /disk}]
  volumes: [{name: disk, emptyDir: {}}]
`

// ballast fills $1 with $2 directories of 2,000 files of 2 KiB, and one file of $3 MiB.
const ballast = `mkdir -p "$1"; cd "$1"
for dir in $(seq "$2"); do mkdir $dir; head -c 4000K /dev/urandom | split -a3 -b2K - $dir/; done
head -c "$3"M /dev/urandom >large; sync; sleep 2`

// BenchmarkPodsDown moves all three trees. It reports the longest pause of a pod, and how long the move had run before that.
func BenchmarkPodsDown(b *testing.B) {
	for _, size := range []struct{ name, dirs, megabytes string }{{"empty", "0", "0"}, {"full", "100", "2048"}} {
		b.Run(size.name, func(b *testing.B) {
			var down, before float64
			for i := 0; b.Loop(); i++ {
				n := lab.Shared(b).Boot(b, fmt.Sprint(size.name, i))
				n.OwnImages(b)
				n.Start(b, lab.Default)
				n.Lab.Apply(b, fmt.Sprintf(beats, n.Name, lab.Busybox))
				file := emptyDir(standard, n.WaitPod(b, "beats="+n.Name), "disk") + "/beats"
				n.Sh(b, ballast, runtimeRoot+"/ballast", size.dirs, size.megabytes)

				began := n.Run(b, "tail", "-n1", file)
				n.Run(b, n.Lab.Reroot(b), "move", "--data", bigRoot, "--runtime-data", bigRuntime, "--log-data", bigLogs, "--stop-pods", "--apply")
				stopped := n.Run(b, "tail", "-n1", strings.Replace(file, standard, aside, 1))
				var resumed string
				lab.Until(b, "the pod's next beat", func() error {
					ran := n.Try(b, "sh", "-c", `grep -FxA1 "$1" "$2" | grep -Fvx "$1"`, "sh", stopped, file)
					resumed = ran.Stdout
					return ran.Err()
				})
				down, before = down+seconds(b, resumed)-seconds(b, stopped), before+seconds(b, stopped)-seconds(b, began)
				n.Remove(b)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(down/float64(b.N), "down-s")
			b.ReportMetric(before/float64(b.N), "running-s")
		})
	}
}

func seconds(b *testing.B, text string) float64 {
	b.Helper()
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		b.Fatal(err)
	}
	return value
}
