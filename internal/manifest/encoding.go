package manifest

import (
	"bufio"
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const utf8Mark = "\uFEFF"

// An Encoding is how a file spells its characters. The zero value is UTF-8
// with no byte order mark.
type Encoding struct {
	mark string
	// utf16 is nil for UTF-8.
	utf16 encoding.Encoding
}

// readEncoding tells the encoding from a stream's first bytes, and skips its mark.
func readEncoding(r *bufio.Reader) Encoding {
	start, _ := r.Peek(3) // a read error comes again at the next read
	var e Encoding
	for _, mark := range []string{utf8Mark, "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(start, []byte(mark)) {
			e.mark = mark
		}
	}
	// With no mark, YAML starts with an ASCII character.
	switch {
	case e.mark == "\xff\xfe", len(start) > 1 && start[0] != 0 && start[1] == 0:
		e.utf16 = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case e.mark == "\xfe\xff", len(start) > 1 && start[0] == 0 && start[1] != 0:
		e.utf16 = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	_, _ = r.Discard(len(e.mark)) // these bytes were just seen in the buffer
	return e
}

// Mark returns the byte order mark that the file starts with, if any.
func (e Encoding) Mark() []byte { return []byte(e.mark) }

// Encode returns UTF-8 text in this encoding.
func (e Encoding) Encode(text []byte) []byte {
	if e.utf16 == nil {
		return text
	}
	out, _ := e.utf16.NewEncoder().Bytes(text) // UTF-16 can spell every character
	return out
}
