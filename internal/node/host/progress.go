package host

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// Progress returns a function to be told how many of total bytes are done. It redraws one line
// on a terminal, and elsewhere writes one every few seconds. The rate is the mean since this call.
func Progress(w io.Writer, label string, total int64) func(done int64) {
	every, start, end := 5*time.Second, "", "\n"
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		every, start, end = time.Second/5, "\r\x1b[K", ""
	}
	var last time.Time
	began, finished := time.Now(), false
	return func(done int64) {
		if finished || done < total && time.Since(last) < every {
			return
		}
		last, finished = time.Now(), done >= total
		percent := 100.0
		if finished {
			end = "\n"
		} else {
			percent = 100 * float64(done) / float64(total)
		}
		// Losing a line of progress must not stop a copy.
		_, _ = fmt.Fprintf(w, "%s%s: %s of %s (%d%%)%s%s", start, label, FormatBytes(done), FormatBytes(total), int(percent), pace(done, total, last.Sub(began)), end)
	}
}

// pace tells the rate and the time left, once there is enough to go by.
func pace(done, total int64, taken time.Duration) string {
	if done <= 0 || taken < time.Second {
		return ""
	}
	rate := float64(done) / taken.Seconds()
	text := ", " + FormatBytes(int64(rate)) + "/s"
	if left := float64(total-done) / rate; left > 0 && left < 100*3600 {
		text += fmt.Sprintf(", %v left", time.Duration(max(left+0.5, 1))*time.Second)
	}
	return text
}
