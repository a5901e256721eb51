package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/reroot-project/reroot/internal/object"
)

// MaxDocumentSize is the most text that one document may have. The API server
// takes 3 MiB at most; the rest is room for Lists.
const MaxDocumentSize = 32 << 20

// A Part is a piece of a stream that can be parsed alone: as a rule, one
// document with the separator before it. The parts together are the whole text.
type Part struct {
	// Text is UTF-8.
	Text []byte
	// line is the number of lines before it in the stream.
	line int
}

// Line returns the line of the stream on which the part starts.
func (part Part) Line() int { return part.line + 1 }

// A Reader cuts a stream into parts, at the lines at which kubectl would.
type Reader struct {
	Encoding Encoding
	src      *bufio.Reader
	line     int
	// scratch gathers a part, so that each is allocated once and at its size.
	scratch []byte
}

// NewReader returns a Reader of a stream in UTF-8 or UTF-16.
func NewReader(src io.Reader) *Reader {
	r := &Reader{src: bufio.NewReaderSize(src, 64<<10)}
	if r.Encoding = readEncoding(r.src); r.Encoding.utf16 != nil {
		r.src = bufio.NewReaderSize(r.Encoding.utf16.NewDecoder().Reader(r.src), 64<<10)
	}
	return r
}

// lookAhead is how much text is searched at once for the end of a part.
const lookAhead = 2 << 10

// Next returns the next part, or [io.EOF].
func (r *Reader) Next() (Part, error) {
	part := Part{Text: r.scratch[:0], line: r.line}
	var cut cutter
	for {
		start, _ := r.src.Peek(4) // a read error comes again below
		if len(part.Text) > 0 && cut.before(start) {
			return r.finish(part)
		}
		from := len(part.Text)
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var piece []byte
			piece, err = r.src.ReadSlice('\n')
			if len(part.Text)+len(piece) > MaxDocumentSize {
				return Part{}, &object.SyntaxError{Line: part.Line(), Cause: fmt.Sprintf(
					"the document that starts here is longer than %d MiB, which is the limit; split it into several", MaxDocumentSize>>20)}
			}
			part.Text = append(part.Text, piece...)
		}
		if errors.Is(err, io.EOF) && len(part.Text) > 0 {
			return r.finish(part)
		} else if err != nil {
			return Part{}, err
		}
		r.line++
		cut.saw(part.Text[from:])

		ahead, _ := r.src.Peek(min(r.src.Buffered(), lookAhead, MaxDocumentSize-len(part.Text)))
		lines := cut.idle(ahead)
		part.Text, r.line = append(part.Text, lines...), r.line+bytes.Count(lines, []byte("\n"))
		_, _ = r.src.Discard(len(lines)) // these bytes were just seen in the buffer
	}
}

// finish gives a part its own text. It refuses UTF-16 that would not be written
// back as it came.
func (r *Reader) finish(part Part) (Part, error) {
	r.scratch, part.Text = part.Text, bytes.Clone(part.Text)
	if r.Encoding.utf16 == nil {
		return part, nil
	}
	if i := bytes.IndexRune(part.Text, utf8.RuneError); i >= 0 {
		return Part{}, &object.SyntaxError{Line: part.Line() + bytes.Count(part.Text[:i], []byte("\n")), Cause: "broken UTF-16; save the file as UTF-8"}
	}
	return part, nil
}

// A cutter follows a part's lines to tell where the next part starts.
type cutter struct {
	// content is set after a line that is no comment or separator, and braced
	// if the first such line began with a brace.
	content, braced bool
	// directive and closed say whether the last such line was a directive, which
	// belongs to the next document, or ended with a brace.
	directive, closed bool
}

func (c *cutter) saw(line []byte) {
	if c.content && !c.braced && !c.directive && line[0] != '%' {
		return
	}
	text := bytes.TrimSpace(line)
	if len(text) == 0 || text[0] == '#' || !c.content && string(text) == "---" {
		return
	}
	if !c.content {
		c.content, c.braced = true, text[0] == '{'
	}
	c.directive = bytes.HasPrefix(line, []byte("%YAML ")) || bytes.HasPrefix(line, []byte("%TAG "))
	c.closed = text[len(text)-1] == '}'
}

// idle returns the whole lines at the start of text that neither begin a part
// nor tell the cutter anything, so that they can be taken at once.
func (c *cutter) idle(text []byte) []byte {
	if !c.content || c.braced || c.directive {
		return nil
	}
	for _, mark := range []string{"\n---", "\n%"} {
		if bytes.HasPrefix(text, []byte(mark[1:])) {
			return nil
		}
		if i := bytes.Index(text, []byte(mark)); i >= 0 {
			text = text[:i+1]
		}
	}
	return text[:bytes.LastIndexByte(text, '\n')+1]
}

// before reports whether a new part begins with the line that has this start.
func (c *cutter) before(start []byte) bool {
	return isSeparator(start) && !c.directive || c.braced && c.closed && len(start) > 1 && start[0] == '{' && start[1] != '{'
}

func isSeparator(line []byte) bool {
	rest, ok := bytes.CutPrefix(line, []byte("---"))
	return ok && (len(rest) == 0 || isSpace(rest[0]))
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }
