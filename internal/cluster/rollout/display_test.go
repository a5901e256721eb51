package rollout

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
)

// A screen follows the only control sequence that a display uses.
type screen struct{ lines []string }

func (s *screen) Write(p []byte) (int, error) {
	text := string(p)
	if m := regexp.MustCompile(`^\x1b\[(\d+)A\x1b\[J`).FindStringSubmatch(text); m != nil {
		up, _ := strconv.Atoi(m[1])
		s.lines, text = s.lines[:len(s.lines)-up], text[len(m[0]):]
	}
	for line := range strings.Lines(text) {
		s.lines = append(s.lines, strings.TrimRight(line, " \n"))
	}
	return len(p), nil
}

func TestATerminalGetsATableThatFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(screen)
		d := &display{w: s, size: func() (int, int) { return 40, 6 }}
		d.expect(100)
		d.step("slow", "evict", "evicting")
		for i := range 9 {
			d.step(fmt.Sprint("n", i), "check", "asking")
			d.end(fmt.Sprint("n", i), "moved", "/var/lib/kubelet")
		}
		d.say("this stays")
		d.waiting("slow", "\x1b[2J a budget that is told of at great length")
		const want = `this stays
NODE  STEP
slow  evict  \x1b[2J a budget that is t
n7    moved  /var/lib/kubelet, after 0s
n8    moved  /var/lib/kubelet, after 0s
9 of 100 nodes done`
		if got := strings.Join(s.lines, "\n"); got != want {
			t.Errorf("the screen has\n%s", got)
		}
		if d.close(); len(s.lines) != 1 {
			t.Errorf("this is left: %q", s.lines)
		}
	})
}

func TestElsewhereEachChangeIsALine(t *testing.T) {
	var out strings.Builder
	d := &display{w: &out}
	d.step("a", "evict", "evicting")
	d.waiting("a", "a budget\nof two lines")
	d.waiting("a", "a budget\nof two lines")
	if d.close(); out.String() != "a: evict: evicting\na: waiting: a budget\\nof two lines\n" {
		t.Errorf("got %q", out.String())
	}
}
