package standin

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
)

// A Counter is a pod that numbers its starts in its emptyDir "disk", and logs each start and each end.
type Counter struct {
	corev1.Pod
	lab *lab.Lab
}

// RunCounter starts one, of an image that the node has from [LoadLayered].
func RunCounter(t testing.TB, n *lab.Node, name, image string) Counter {
	t.Helper()
	n.Lab.Apply(t, render("counter", map[string]string{"Name": name, "Node": n.Name, "Image": image}))
	c := Counter{n.WaitPod(t, "counter="+name), n.Lab}
	c.Starts(t)
	return c
}

// Starts waits for a running container whose image is whole, and returns its number.
func (c Counter) Starts(t testing.TB) (count int) {
	t.Helper()
	lab.Until(t, "pod "+c.Name+" with a whole image", func() (err error) {
		ran := c.lab.TryKubectl(t, "exec", c.Name, "--", "sh", "-exc", inLayered+"; cat /disk/starts")
		if err = ran.Err(); err == nil {
			count, err = strconv.Atoi(strings.TrimSpace(ran.Stdout))
		}
		return err
	})
	return count
}

// Restart wants each counter in its next container after do, and the last one's log
// to be readable. That includes its last line if it was stopped gently, and not by a power cut.
func Restart(t testing.TB, gently bool, do func(), counters ...Counter) {
	t.Helper()
	var before []int
	for _, c := range counters {
		before = append(before, c.Starts(t))
	}
	do()
	for i, c := range counters {
		last := fmt.Sprintln("start", before[i])
		if gently {
			last += fmt.Sprintln("end", before[i])
		}
		c.waitLog(t, fmt.Sprintln("start", before[i]+1))
		c.waitLog(t, last, "--previous")
		c.Starts(t)
	}
}

func (c Counter) waitLog(t testing.TB, lines string, flags ...string) {
	t.Helper()
	lab.Until(t, fmt.Sprintf("the log %q of %s %v", lines, c.Name, flags), func() error {
		if ran := c.lab.TryKubectl(t, append([]string{"logs", c.Name}, flags...)...); ran.Stdout != lines {
			return fmt.Errorf("%v", ran)
		}
		return nil
	})
}
