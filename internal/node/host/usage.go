package host

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// Usage is the size of a tree. Hard links count once in Bytes and Disk.
type Usage struct {
	// Files counts all that is not a directory.
	Files int64 `json:"files"`
	Dirs  int64 `json:"-"`
	// Bytes is the length of the regular files, holes included.
	Bytes int64 `json:"bytes"`
	// Disk is the space taken.
	Disk int64 `json:"-"`
}

// Plus returns the size of two trees together.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Files + v.Files, u.Dirs + v.Dirs, u.Bytes + v.Bytes, u.Disk + v.Disk}
}

// FormatBytes returns a size for people, such as "1.5 GiB".
func FormatBytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1023.95; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// Progress returns a function to be told how many of total bytes are done. It
// redraws one line on a terminal, and elsewhere writes one every few seconds.
func Progress(w io.Writer, label string, total int64) func(done int64) {
	every, start, end := 5*time.Second, "", "\n"
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		every, start, end = time.Second/5, "\r\x1b[K", ""
	}
	var last time.Time
	finished := false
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
		_, _ = fmt.Fprintf(w, "%s%s: %s of %s (%d%%)%s", start, label, FormatBytes(done), FormatBytes(total), int(percent), end)
	}
}
