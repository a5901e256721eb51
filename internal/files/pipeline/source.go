package pipeline

import (
	"bytes"
	"io"
	"os"
	"unicode/utf8"

	"github.com/reroot-project/reroot/internal/manifest"
)

// A Source is a text that can be read more than once.
type Source struct {
	Name string
	Open func() (io.ReadCloser, error)
	// Judged is set if the caller judges its documents, which are then only counted.
	Judged bool
}

// File returns the source for a regular file.
func File(name string) Source {
	return Source{Name: name, Open: func() (io.ReadCloser, error) { return os.Open(name) }}
}

// Bytes returns the source for a text in memory.
func Bytes(name string, text []byte) Source {
	return Source{Name: name, Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }}
}

// Source returns the source for what the spool holds.
func (s *Spool) Source(name string) Source {
	return Source{Name: name, Open: func() (io.ReadCloser, error) { return io.NopCloser(s.Reader()), nil }}
}

// Text returns all of a source in UTF-8. A file in UTF-8 keeps its byte order mark.
func (src Source) Text() ([]byte, error) {
	var text []byte
	err := eachPart(src, func(part manifest.Part) ([]byte, error) { return part.Text, nil }, func(e manifest.Encoding, part []byte) error {
		if text == nil && utf8.Valid(e.Mark()) {
			text = e.Mark()
		}
		text = append(text, part...)
		return nil
	})
	return text, err
}
