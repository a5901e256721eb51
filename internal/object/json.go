package object

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxDepth is how deeply an object may nest. Large CRDs reach about 30.
const MaxDepth = 200

// A SyntaxError is a fault at one place in a text.
type SyntaxError struct {
	Line, Column int // Column is 0 when it is not known
	Cause        string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// ParseJSON reads one JSON value, with positions. Errors are [*SyntaxError].
func ParseJSON(src []byte) (*Node, error) { return ParseJSONAt(src, 1) }

// ParseJSONAt is [ParseJSON] for a text that starts on this line of a longer one.
func ParseJSONAt(src []byte, line int) (*Node, error) {
	p := jsonParser{src: src, line: line, column: 1}
	// The standard library judges the syntax, so the walk below can trust it.
	if !json.Valid(src) {
		err := json.Unmarshal(src, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			p.advance(max(int(syntax.Offset)-1, 0))
		}
		return nil, &SyntaxError{p.line, p.column, "broken JSON: " + err.Error()}
	}
	return p.value(0)
}

type jsonParser struct {
	src               []byte
	pos, line, column int
}

func (p *jsonParser) advance(to int) {
	for ; p.pos < to; p.pos++ {
		if c := p.src[p.pos]; c == '\n' || c == '\r' && !bytes.HasPrefix(p.src[p.pos:], []byte("\r\n")) {
			p.line, p.column = p.line+1, 1
		} else if utf8.RuneStart(c) {
			p.column++
		}
	}
}

// next moves to the next value or closing bracket and returns its first byte.
func (p *jsonParser) next() byte {
	p.advance(len(p.src) - len(bytes.TrimLeft(p.src[p.pos:], " \t\r\n,:")))
	return p.src[p.pos]
}

func (p *jsonParser) value(depth int) (*Node, error) {
	first := p.next()
	n := &Node{Line: p.line, Column: p.column}
	switch first {
	case '{':
		n.Kind = Map
		return n, p.members(n, depth)
	case '[':
		n.Kind = List
		return n, p.members(n, depth)
	case '"':
		n.Kind, n.Text = String, p.text()
		return n, nil
	}
	word := p.src[p.pos:]
	if end := bytes.IndexAny(word, " \t\r\n,]}"); end >= 0 {
		word = word[:end]
	}
	p.advance(p.pos + len(word))
	switch first {
	case 'n':
	case 't', 'f':
		n.Kind, n.Text = Bool, string(word)
	default:
		n.Kind, n.Text = Number, string(word)
	}
	return n, nil
}

func (p *jsonParser) members(n *Node, depth int) error {
	if depth == MaxDepth {
		return TooDeep(n.Line, n.Column)
	}
	p.advance(p.pos + 1)
	for c := p.next(); c != '}' && c != ']'; c = p.next() {
		if n.Kind == Map {
			n.Keys = append(n.Keys, p.text())
		}
		value, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		n.Values = append(n.Values, value)
	}
	p.advance(p.pos + 1)
	n.DropRepeatedKeys()
	return nil
}

func (p *jsonParser) text() string {
	start, end := p.pos, p.pos+1
	for ; p.src[end] != '"'; end++ {
		if p.src[end] == '\\' {
			end++
		}
	}
	p.advance(end + 1)
	s := string(p.src[start+1 : end])
	if bytes.IndexByte(p.src[start:end], '\\') >= 0 {
		_ = json.Unmarshal(p.src[start:end+1], &s) // json.Valid has accepted it
	}
	return s
}

// TooDeep is the error for nesting past [MaxDepth].
func TooDeep(line, column int) error {
	return &SyntaxError{line, column, fmt.Sprintf("nested more than %d levels deep, which is the limit", MaxDepth)}
}

// DropRepeatedKeys is for parsers: of a key written twice in a new map it
// keeps the last value, as Kubernetes does.
func (n *Node) DropRepeatedKeys() {
	find := func(key string, among int) int { return slices.Index(n.Keys[:among], key) }
	if len(n.Keys) > 16 {
		seen := make(map[string]int, len(n.Keys))
		find = func(key string, among int) int {
			if i, ok := seen[key]; ok {
				return i
			}
			seen[key] = among
			return -1
		}
	}
	kept := 0
	for i, key := range n.Keys {
		at := find(key, kept)
		if at < 0 {
			at, kept = kept, kept+1
		}
		n.Keys[at], n.Values[at] = key, n.Values[i]
	}
	if kept < len(n.Keys) {
		n.Keys, n.Values = n.Keys[:kept], n.Values[:kept]
	}
}

// MarshalJSON writes n with its keys in order.
func (n *Node) MarshalJSON() ([]byte, error) { return n.AppendJSON(nil), nil }

// AppendJSON appends n to b as compact JSON.
func (n *Node) AppendJSON(b []byte) []byte {
	switch {
	case n == nil || n.Kind == Null:
		return append(b, "null"...)
	case n.Kind == Bool, n.Kind == Number && json.Valid([]byte(n.Text)):
		return append(b, n.Text...)
	case n.Kind < List: // also YAML's .inf and .nan, which JSON cannot spell
		return append(b, Quote(n.Text)...)
	}
	brackets := "[]"
	if n.Kind == Map {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for i, value := range n.Values {
		if i > 0 {
			b = append(b, ',')
		}
		if n.Kind == Map {
			b = append(append(b, Quote(n.Keys[i])...), ':')
		}
		b = value.AppendJSON(b)
	}
	return append(b, brackets[1])
}

// Quote returns s as a JSON string, which is also a YAML one.
func Quote(s string) string {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // a string always encodes, and a Buffer takes every write
	return string(b.Bytes()[:b.Len()-1])
}

// Flow returns n as YAML on one line, which is JSON wherever that reads the same.
func Flow(n *Node) string {
	var b strings.Builder
	for _, r := range string(n.AppendJSON(nil)) {
		switch { // YAML forbids, or folds, some characters that JSON lets stand
		case unicode.IsPrint(r):
			b.WriteRune(r)
		case r > 0xFFFF:
			fmt.Fprintf(&b, `\U%08X`, r)
		default:
			fmt.Fprintf(&b, `\u%04X`, r)
		}
	}
	return b.String()
}
