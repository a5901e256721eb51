package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/reroot-project/reroot/internal/object"
)

// Parsed is a part, with the documents in it.
type Parsed struct {
	// Objects are the documents that are not empty. Their positions are the stream's.
	Objects []*object.Node

	part Part
	// body is what was parsed: the part's text after any separator and comments
	// that a parser would stumble on. line is the number of lines before it.
	body []byte
	line int
	// syntax holds the YAML tree of each object, and is nil for JSON.
	syntax []*yaml.Node
	// indexed is the body with its lines, once source has been called.
	indexed *source
}

// Parse reads a part. A fault in it is an [*object.SyntaxError].
func (part Part) Parse() (*Parsed, error) {
	p := &Parsed{part: part}
	if err := part.checkValues(); err != nil {
		return nil, err
	}
	p.skipLead(true)
	var jsonErr error
	if text := bytes.TrimSpace(p.body); len(text) > 1 && (text[0] == '{' && text[1] != '{' || text[0] == '[') {
		var obj *object.Node
		if obj, jsonErr = object.ParseJSONAt(p.body, p.line+1); jsonErr == nil {
			p.Objects = []*object.Node{obj}
			return p, nil
		}
		if !bytes.HasPrefix(bytes.TrimLeft(text, "{[ \t\r\n"), []byte(`"`)) {
			jsonErr = nil // it was never meant as JSON
		}
	}
	p.skipLead(false)
	if err := p.parseYAML(); err != nil {
		return nil, cmp.Or(fence(part.Text, part.line), jsonErr, err)
	}
	// A fence of tildes may pass for a document that is one string.
	if slices.ContainsFunc(p.Objects, func(obj *object.Node) bool { return obj.Is(object.String) }) {
		if err := fence(part.Text, part.line); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// maxValues is about how many values one document may have. A parsed value takes
// some 300 bytes however short it is written, so a limit on size does not do.
const maxValues = 1_000_000

// checkValues counts the characters that start a value, before anything is parsed.
func (part Part) checkValues() error {
	if len(part.Text) <= maxValues {
		return nil
	}
	count := func(mark string) int { return bytes.Count(part.Text, []byte(mark)) }
	lines := count("\n") + count("\r") - count("\r\n")
	commas := count(",") - count(",\n") - count(",\r")
	if lines+commas+count("[")+count("{")+count("- -")+count("? ") <= maxValues {
		return nil
	}
	return &object.SyntaxError{Line: part.Line(), Cause: fmt.Sprintf(
		"the document that starts here has more than %d lines and values, which is the limit; split it into several", maxValues)}
}

// skipLead sets body to what follows a bare separator line, a byte order mark
// left by joining files, and, if asked, lines of comment.
func (p *Parsed) skipLead(comments bool) {
	p.body, p.line = p.part.Text, p.part.line
	for first := true; ; first = false {
		p.body = bytes.TrimPrefix(p.body, []byte(utf8Mark))
		line, rest, found := bytes.Cut(p.body, []byte("\n"))
		separator := first && isSeparator(line)
		if separator {
			line = line[3:]
		}
		line = bytes.TrimSpace(line)
		if !found || !separator && !comments || len(line) > 0 && (line[0] != '#' || bytes.IndexByte(line, '\r') >= 0) {
			return
		}
		p.body, p.line = rest, p.line+1
	}
}

func (p *Parsed) parseYAML() error {
	docs, err := decodeYAML(p.body)
	if err != nil {
		return explain(p.body, p.line, err)
	}
	for _, doc := range docs {
		obj, err := newConverter(p.line).convert(doc, 0)
		if err != nil {
			return err
		}
		if obj.Kind != object.Null {
			p.Objects, p.syntax = append(p.Objects, obj), append(p.syntax, doc)
		}
		if bytes.Contains(p.body, []byte("{{")) {
			if n := templated(obj); n != nil {
				return templateError(n.Line, n.Column)
			}
		}
	}
	return nil
}

func decodeYAML(text []byte) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	dec := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, err
		}
		docs = append(docs, doc.Content...)
	}
}

// Patch returns the changes to the part's text that make edits[i] in Objects[i].
// The changed text is parsed again, and must hold exactly the edited objects.
func (p *Parsed) Patch(edits [][]object.Op) (Patch, error) {
	var s *splicer
	wanted := make([]*object.Node, len(p.Objects))
	for i, obj := range p.Objects {
		var err error
		if wanted[i], err = object.Apply(obj, edits[i]); err != nil {
			return Patch{}, err
		}
		if len(edits[i]) > 0 {
			if s == nil {
				s = &splicer{source: p.source()}
			}
			s.document(p.tree(i), obj, wanted[i])
		}
	}
	if s == nil {
		return Patch{}, nil
	}
	patch := s.patch(len(p.part.Text) - len(p.body))
	if again, err := (Part{patch.Apply(p.part.Text), p.part.line}).Parse(); err != nil || !object.Equal(object.NewList(again.Objects...), object.NewList(wanted...)) {
		return Patch{}, &object.SyntaxError{Line: p.Objects[0].Line, Column: p.Objects[0].Column, Cause: "the way this document is written allows no edit that changes nothing else; edit it by hand"}
	}
	return patch, nil
}

func (p *Parsed) source() *source {
	if p.indexed == nil {
		p.indexed = newSource(p.body, p.syntax == nil)
	}
	return p.indexed
}

// tree returns the syntax of Objects[i], with lines that count from the body's start.
func (p *Parsed) tree(i int) *yaml.Node {
	if p.syntax != nil {
		return p.syntax[i]
	}
	return jsonSyntax(p.Objects[i], p.line)
}

// jsonSyntax describes a JSON value as the flow-style YAML that it nearly is.
// Keys have no position.
func jsonSyntax(n *object.Node, line int) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text, Line: n.Line - line, Column: n.Column}
	switch n.Kind {
	case object.Null:
		y.Tag, y.Value = "!!null", "null"
	case object.Bool:
		y.Tag = "!!bool"
	case object.Number:
		y.Tag = "!!float"
	case object.String:
		y.Tag, y.Style = "!!str", yaml.DoubleQuotedStyle
	case object.List:
		y.Kind, y.Style = yaml.SequenceNode, yaml.FlowStyle
	case object.Map:
		y.Kind, y.Style = yaml.MappingNode, yaml.FlowStyle
	}
	for i, value := range n.Values {
		if n.Kind == object.Map {
			y.Content = append(y.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: n.Keys[i]})
		}
		y.Content = append(y.Content, jsonSyntax(value, line))
	}
	return y
}

// A Region is a stretch of a stream. Columns count characters, and EndColumn
// is one past the last.
type Region struct {
	Line, Column, EndLine, EndColumn int
}

// Regions returns where each path leads in Objects[i]: to all of a scalar, to
// the first line of a list or map, and for an absent value to its parent.
func (p *Parsed) Regions(i int, paths []object.Path) []Region {
	src := p.source()
	nodes := make([]*object.Node, len(paths))
	scalars := map[[2]int]*yaml.Node{} // those that start where one of the nodes does
	for j, path := range paths {
		nodes[j] = p.Objects[i].Nearest(path)
		scalars[[2]int{nodes[j].Line - p.line, nodes[j].Column}] = nil
	}
	var index func(y *yaml.Node)
	index = func(y *yaml.Node) {
		if _, asked := scalars[[2]int{y.Line, y.Column}]; asked && y.Kind == yaml.ScalarNode {
			scalars[[2]int{y.Line, y.Column}] = y
		}
		for _, child := range y.Content {
			index(child)
		}
	}
	index(p.tree(i))

	regions := make([]Region, len(paths))
	for j, n := range nodes {
		start := src.offset(n.Line-p.line, n.Column)
		end := start + len(bytes.TrimRight(src.text[start:min(src.nextLine(start), start+1000)], " \t\r\n"))
		if y := scalars[[2]int{n.Line - p.line, n.Column}]; y != nil && n.Kind < object.List {
			end = src.end(y)
		}
		regions[j] = Region{n.Line, n.Column, n.Line, n.Column + utf8.RuneCount(src.text[start:end])}
		if end >= src.nextLine(start) {
			line, column := src.position(end)
			regions[j].EndLine, regions[j].EndColumn = p.line+line, column
		}
	}
	return regions
}
