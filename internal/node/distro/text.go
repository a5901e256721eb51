package distro

import (
	"bytes"
	"slices"
	"strings"
)

// A source is a file that was read.
type source struct {
	path string
	data []byte
}

// A span is a range of a file's bytes.
type span struct {
	file       *source
	start, end int
}

func (s span) line() int { return 1 + bytes.Count(s.file.data[:s.start], []byte("\n")) }

// A text is a string that knows where each of its bytes was written. It stays
// true through every layer of quotes and variables, so that a value can be
// traced to its file and replaced there.
type text []char

type char struct {
	b    byte
	from span
}

func (s *source) text() text {
	t := make(text, len(s.data))
	for i, b := range s.data {
		t[i] = char{b, span{s, i, i + 1}}
	}
	return t
}

// made returns s as the text that what is written at from stands for.
func made(s string, from span) text {
	t := make(text, len(s))
	for i := range t {
		t[i] = char{s[i], from}
	}
	return t
}

// span returns the range from the first byte to the last.
func (t text) span() span {
	first := t[0].from
	return span{first.file, first.start, t[len(t)-1].from.end}
}

func (t text) String() string {
	s := make([]byte, len(t))
	for i, c := range t {
		s[i] = c.b
	}
	return string(s)
}

func (t text) index(b byte) int {
	return slices.IndexFunc(t, func(c char) bool { return c.b == b })
}

func (t text) cut(b byte) (before, after text, found bool) {
	if i := t.index(b); i >= 0 {
		return t[:i], t[i+1:], true
	}
	return t, nil, false
}

func (t text) split(b byte) []text {
	var parts []text
	for more := true; more; {
		var part text
		part, t, more = t.cut(b)
		parts = append(parts, part)
	}
	return parts
}

func (t text) startsWith(anyOf string) bool {
	return len(t) > 0 && strings.IndexByte(anyOf, t[0].b) >= 0
}

const blanks = " \t\r\n"

func (t text) trimLeft(anyOf string) text {
	for t.startsWith(anyOf) {
		t = t[1:]
	}
	return t
}

func (t text) trimRight(anyOf string) text {
	for len(t) > 0 && t[len(t)-1:].startsWith(anyOf) {
		t = t[:len(t)-1]
	}
	return t
}

func (t text) trim() text { return t.trimLeft(blanks).trimRight(blanks) }

// until splits t before the first of these bytes, or at its end.
func (t text) until(anyOf string) (before, rest text) {
	i := 0
	for i < len(t) && !t[i:].startsWith(anyOf) {
		i++
	}
	return t[:i], t[i:]
}

// fields splits t at blanks. Quotes mean nothing.
func (t text) fields() []text {
	var fields []text
	for t = t.trimLeft(blanks); len(t) > 0; t = t.trimLeft(blanks) {
		var field text
		field, t = t.until(blanks)
		fields = append(fields, field)
	}
	return fields
}

// A flag is one use of a flag with a value. Its name has no leading dashes.
type flag struct{ name, value text }

// allFlags returns each "--name=value" and "--name value" in args. The kubelet
// reads "_" in a name as "-".
func allFlags(args []text, names ...string) []flag {
	var flags []flag
	for i := 0; i < len(args) && args[i].String() != "--"; i++ {
		name, value, joined := args[i].trimLeft("-").cut('=')
		if !args[i].startsWith("-") || !slices.Contains(names, strings.ReplaceAll(name.String(), "_", "-")) {
			continue
		}
		if !joined && i+1 < len(args) {
			i++
			value = args[i]
		}
		flags = append(flags, flag{name, value})
	}
	return flags
}

// lastFlag returns the use that wins, or nil.
func lastFlag(args []text, names ...string) *flag {
	flags := allFlags(args, names...)
	if len(flags) == 0 {
		return nil
	}
	return &flags[len(flags)-1]
}

// switchedOn reports whether a boolean flag is true.
func switchedOn(args []text, name string) (on bool) {
	for _, arg := range args {
		if flag, value, joined := arg.cut('='); flag.String() == "--"+name {
			on = !joined || value.startsWith("1tT")
		}
	}
	return on
}

func hasWord(args []text, word string) bool {
	return slices.ContainsFunc(args, func(arg text) bool { return arg.String() == word })
}
