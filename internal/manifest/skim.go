package manifest

import (
	"bytes"
	"unicode/utf8"
)

// Skim is a short cut for documents that need only be well formed. It returns
// the header of the part's object if the part is surely one valid Kubernetes
// object, in plain block YAML whose words are all spelled out in its text. At
// any doubt it returns "", and only [Part.Parse] can tell. It is many times quicker.
func (part Part) Skim() (apiVersion, kind string) {
	p := Parsed{part: part}
	p.skipLead(false)
	s := skimmer{rest: p.body, open: []level{{indent: -1}}, awaiting: true}
	if !isOrdinaryText(p.body) || !s.document() {
		return "", ""
	}
	// Anything else might be a null, or not a string.
	if len(s.kind) < 2 || s.kind[0] < 'A' || s.kind[0] > 'Z' || bytes.EqualFold(s.kind, []byte("null")) || !bytes.ContainsAny(s.apiVersion, "0123456789") {
		return "", ""
	}
	return string(s.apiVersion), string(s.kind)
}

// isOrdinaryText reports whether text is free of tabs, lone carriage returns,
// and the other characters to which YAML gives a meaning or which it refuses.
func isOrdinaryText(text []byte) bool {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c >= ' ' && c < 0x7F, c == '\n', c == '\r' && bytes.HasPrefix(text[i:], []byte("\r\n")):
		default:
			r, size := utf8.DecodeRune(text[i:])
			if r < 0xA0 || r > 0xD7FF || isBlank(r) {
				return false
			}
			i += size - 1
		}
	}
	return true
}

type skimmer struct {
	rest []byte
	// open holds the lists and maps that the current line is in.
	open []level
	// awaiting is set after a key or a dash with no value yet, and plain after
	// a plain scalar that further lines may continue.
	awaiting, plain  bool
	kind, apiVersion []byte
}

type level struct {
	indent int
	list   bool
}

func (s *skimmer) top() level { return s.open[len(s.open)-1] }

// line takes the next line, and returns it without its indentation and line break.
func (s *skimmer) line() (text []byte, indent int) {
	text, s.rest, _ = bytes.Cut(s.rest, []byte("\n"))
	text = bytes.TrimSuffix(text, []byte("\r"))
	trimmed := bytes.TrimLeft(text, " ")
	return trimmed, len(text) - len(trimmed)
}

func isMarker(text []byte, indent int) bool {
	return indent == 0 && (bytes.HasPrefix(text, []byte("---")) || bytes.HasPrefix(text, []byte("...")))
}

func (s *skimmer) document() bool {
	for len(s.rest) > 0 {
		switch text, indent := s.line(); {
		case len(text) == 0:
		case text[0] == '#':
			s.plain = false
		case s.plain && indent > s.top().indent:
			if len(s.open) == 2 || !s.plainText(text) { // at the top it could lengthen the kind
				return false
			}
		case isMarker(text, indent) || len(s.open) > 100 || !s.entry(text, indent):
			return false
		}
	}
	return true
}

// entry reads a line that starts with a dash, a key, or an awaited value.
func (s *skimmer) entry(text []byte, indent int) bool {
	s.plain = false
	dash := text[0] == '-' && (len(text) == 1 || text[1] == ' ')
	head := 1
	if !dash {
		if head = keyLength(text); head == 0 {
			return s.awaiting && len(s.open) > 2 && indent > s.top().indent && s.value(text)
		}
	}
	if top := s.top(); s.awaiting && (indent > top.indent || indent == top.indent && dash && !top.list) {
		s.open = append(s.open, level{indent, dash})
	}
	for top := s.top(); top.indent > indent || top.indent == indent && top.list && !dash; top = s.top() {
		s.open = s.open[:len(s.open)-1]
	}
	if s.top() != (level{indent, dash}) || len(s.open) > 100 {
		return false
	}

	value := bytes.TrimLeft(text[head:], " ")
	if key := string(text[:head]); len(s.open) == 2 && !s.topLevel(key, value) {
		return false
	}
	s.awaiting = true
	switch {
	case len(value) == 0 || value[0] == '#':
		return true
	case dash:
		return s.entry(value, indent+len(text)-len(value))
	}
	return s.value(value)
}

// topLevel notes the object's kind and version.
func (s *skimmer) topLevel(key string, value []byte) bool {
	if value = bytes.TrimRight(value, " "); len(value) > 2 && value[0] == '"' {
		value = bytes.TrimSuffix(value[1:], []byte(`"`))
	}
	switch key {
	case "kind:":
		s.kind = value
	case "apiVersion:":
		s.apiVersion = value
	default:
		return key != "-" && key[0] != '"' // in quotes it could be a second kind
	}
	return len(value) > 0 && wordLength(value) == len(value)
}

func wordLength(text []byte) int {
	for i, c := range text {
		if (c|0x20 < 'a' || c|0x20 > 'z') && (c < '-' || c > '9') && c != '_' { // '-' to '9' takes in '.' and '/'
			return i
		}
	}
	return len(text)
}

// keyLength returns the length of the key that starts text, with its colon,
// or 0. A key is one word, which may be in double quotes.
func keyLength(text []byte) int {
	n := wordLength(text)
	if word, quoted := bytes.CutPrefix(text, []byte(`"`)); quoted && bytes.HasPrefix(word[wordLength(word):], []byte(`"`)) {
		n = wordLength(word) + 2
	}
	if n == 0 || n > 500 || n == len(text) || text[n] != ':' || n+1 < len(text) && text[n+1] != ' ' {
		return 0
	}
	return n + 1
}

// value reads a scalar, an empty map, or a list on one line.
func (s *skimmer) value(text []byte) bool {
	s.awaiting = false
	switch text[0] {
	case '"', '\'':
		rest, ok := s.quoted(text, true)
		return ok && endsLine(rest)
	case '|', '>':
		if len(text) > 1 && (text[1] == '-' || text[1] == '+') {
			text = text[1:]
		}
		return endsLine(text[1:]) && s.blockScalar()
	case '{':
		return bytes.HasPrefix(text, []byte("{}")) && endsLine(text[2:])
	case '[':
		return s.flowList(text[1:])
	case '-':
		return len(text) > 1 && text[1] != ' ' && s.plainText(text)
	}
	return bytes.IndexByte([]byte("?:,]}&*!%@`"), text[0]) < 0 && s.plainText(text)
}

func endsLine(rest []byte) bool {
	trimmed := bytes.TrimLeft(rest, " ")
	return len(trimmed) == 0 || trimmed[0] == '#' && len(trimmed) < len(rest)
}

// plainText reads one line of a plain scalar.
func (s *skimmer) plainText(text []byte) bool {
	text, _, comment := bytes.Cut(text, []byte(" #"))
	s.plain = !comment
	return !bytes.Contains(text, []byte(": ")) && !bytes.HasSuffix(text, []byte(":"))
}

// quoted reads a quoted scalar, and returns what follows it on its last line.
func (s *skimmer) quoted(text []byte, manyLines bool) (rest []byte, ok bool) {
	quote := text[0]
	for i := 1; ; i++ {
		for i >= len(text) {
			if !manyLines || len(s.rest) == 0 || len(s.open) == 2 {
				return nil, false
			}
			var indent int
			if text, indent = s.line(); isMarker(text, indent) {
				return nil, false
			}
			i = 0
		}
		switch next := text[min(i+1, len(text)):]; {
		case quote == '"' && text[i] == '\\':
			if len(next) == 0 || bytes.IndexByte([]byte(`"\nt`), next[0]) < 0 {
				return nil, false // other escapes could spell a word
			}
			i++
		case quote == '\'' && text[i] == quote && len(next) > 0 && next[0] == quote:
			i++
		case text[i] == quote:
			return next, true
		}
	}
}

func (s *skimmer) flowList(text []byte) bool {
	for ok := true; ok; {
		if text = bytes.TrimLeft(text, " "); len(text) > 0 && text[0] == ']' {
			return endsLine(text[1:])
		}
		if n := wordLength(text); n > 0 && text[0] != '-' {
			text = text[n:]
		} else if ok = len(text) > 0 && (text[0] == '"' || text[0] == '\''); ok {
			text, ok = s.quoted(text, false)
		}
		if text = bytes.TrimLeft(text, " "); ok && !bytes.HasPrefix(text, []byte("]")) {
			text, ok = bytes.CutPrefix(text, []byte(","))
		}
	}
	return false
}

// blockScalar takes the lines of a "|" or ">" scalar.
func (s *skimmer) blockScalar() bool {
	for want, widestBlank := 0, 0; len(s.rest) > 0; {
		before := s.rest
		text, indent := s.line()
		switch {
		case len(text) == 0:
			widestBlank = max(widestBlank, indent)
		case want == 0 && widestBlank > indent:
			return false
		case want == 0 && indent > s.top().indent:
			want = indent
		case want == 0 || indent < want:
			s.rest = before
			return true
		}
	}
	return true
}
