package pipeline

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// spoolMemory is how much a Spool holds in memory.
const spoolMemory = 8 << 20

// A Spool holds a stream to be read again, in a temporary file once it is long.
// The zero value is empty. Close it when done.
type Spool struct {
	// file holds the first filed bytes, and tail the rest.
	file  *os.File
	filed int64
	tail  []byte
}

func (s *Spool) Write(p []byte) (int, error) {
	if s.tail = append(s.tail, p...); len(s.tail) < spoolMemory {
		return len(p), nil
	}
	if err := s.flush(); err != nil {
		return 0, fmt.Errorf("a stream of over %d MiB needs a temporary file: %w", spoolMemory>>20, err)
	}
	return len(p), nil
}

func (s *Spool) flush() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "reroot-*"); err != nil {
			return err
		}
		// Manifests may hold Secrets, so not even a kill should leave the file.
		// Windows refuses this, and Close tries again.
		_ = os.Remove(s.file.Name())
	}
	n, err := s.file.Write(s.tail)
	s.filed, s.tail = s.filed+int64(n), s.tail[:0]
	return err
}

// Reader returns a reader of all that has been written.
func (s *Spool) Reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.tail)
	}
	return io.MultiReader(io.NewSectionReader(s.file, 0, s.filed), bytes.NewReader(s.tail))
}

// Close removes the temporary file. Its content is of no more use, so no error matters.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
