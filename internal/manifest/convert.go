package manifest

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/reroot-project/reroot/internal/object"
)

// maxAliasValues is how many values a document's aliases may stand for in all.
const maxAliasValues = 1_000_000

// A converter turns a YAML tree into the object that Kubernetes would read.
type converter struct {
	line int // added to every position
	// anchors holds each finished anchor's value, which its aliases share.
	anchors map[*yaml.Node]anchored
	// values counts all values so far, aliased those that aliases stood for,
	// and deepest is the greatest depth reached.
	values, aliased, deepest int
}

type anchored struct {
	value          *object.Node
	values, height int
}

func newConverter(line int) *converter {
	return &converter{line: line, anchors: map[*yaml.Node]anchored{}}
}

func (c *converter) errorf(y *yaml.Node, format string, args ...any) error {
	return &object.SyntaxError{Line: c.line + y.Line, Column: y.Column, Cause: fmt.Sprintf(format, args...)}
}

func (c *converter) convert(y *yaml.Node, depth int) (*object.Node, error) {
	if y.Kind == yaml.AliasNode {
		return c.alias(y, depth)
	}
	if depth > object.MaxDepth {
		return nil, object.TooDeep(c.line+y.Line, y.Column)
	}
	values, deepest := c.values, c.deepest
	c.values, c.deepest = c.values+1, depth

	n := &object.Node{Line: c.line + y.Line, Column: y.Column}
	var err error
	switch y.Kind {
	case yaml.MappingNode:
		err = c.fillMap(n, y, depth)
	case yaml.SequenceNode:
		n.Kind, n.Values = object.List, make([]*object.Node, len(y.Content))
		for i := 0; i < len(y.Content) && err == nil; i++ {
			n.Values[i], err = c.convert(y.Content[i], depth+1)
		}
	default:
		n.Kind, n.Text = scalarValue(y)
	}
	if y.Anchor != "" {
		c.anchors[y] = anchored{n, c.values - values, c.deepest - depth}
	}
	c.deepest = max(c.deepest, deepest)
	return n, err
}

func (c *converter) alias(y *yaml.Node, depth int) (*object.Node, error) {
	a, ok := c.anchors[y.Alias]
	c.values, c.aliased, c.deepest = c.values+a.values, c.aliased+a.values, max(c.deepest, depth+a.height)
	switch {
	case !ok:
		return nil, c.errorf(y, "the alias *%s is inside the value that it stands for, or in another document", y.Value)
	case c.aliased > maxAliasValues:
		return nil, c.errorf(y, "aliases stand for more than %d values, which is the limit", maxAliasValues)
	case c.deepest > object.MaxDepth:
		return nil, object.TooDeep(c.line+y.Line, y.Column)
	}
	return a.value, nil
}

func (c *converter) fillMap(n *object.Node, y *yaml.Node, depth int) error {
	n.Kind = object.Map
	n.Keys, n.Values = make([]string, 0, len(y.Content)/2), make([]*object.Node, 0, len(y.Content)/2)
	var merged []*object.Node
	for i := 0; i < len(y.Content); i += 2 {
		key := y.Content[i]
		if key.Kind == yaml.MappingNode && y.Style&key.Style&yaml.FlowStyle != 0 {
			return templateError(c.line+y.Line, y.Column) // {{ x }} is a map whose key is a map
		}
		if key.Kind != yaml.ScalarNode || key.Anchor != "" {
			if k, err := c.convert(key, depth+1); err != nil {
				return err
			} else if k.Kind >= object.List {
				return c.errorf(key, "a key is a list or a map, which Kubernetes cannot read")
			}
		}
		value, err := c.convert(y.Content[i+1], depth+1)
		switch {
		case err != nil:
			return err
		case !isMerge(key):
			n.Keys, n.Values = append(n.Keys, keyText(key)), append(n.Values, value)
		case value.Kind == object.List:
			merged = append(merged, value.Values...)
		default:
			merged = append(merged, value)
		}
	}
	// The map's own keys win, and then those of the first map merged.
	for _, m := range merged {
		if m.Kind != object.Map {
			return c.errorf(y, "<< merges something that is not a map")
		}
		n.Keys, n.Values = append(m.Keys[:len(m.Keys):len(m.Keys)], n.Keys...), append(m.Values[:len(m.Values):len(m.Values)], n.Values...)
	}
	n.DropRepeatedKeys()
	return nil
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

func keyText(key *yaml.Node) string {
	if key.Kind == yaml.AliasNode {
		return key.Alias.Value
	}
	return key.Value
}

// scalarValue reads a scalar by YAML 1.1, as Kubernetes does: "yes" is true and
// 0644 is octal.
func scalarValue(y *yaml.Node) (object.Kind, string) {
	switch {
	case y.Tag == "!!null":
		return object.Null, ""
	case y.Tag == "!!int" || y.Tag == "!!float":
		if n, err := strconv.ParseInt(y.Value, 0, 64); err == nil {
			return object.Number, strconv.FormatInt(n, 10)
		}
		return object.Number, y.Value
	case y.Style == 0 || y.Tag == "!!bool":
		switch y.Value {
		case "true", "True", "TRUE", "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return object.Bool, "true"
		case "false", "False", "FALSE", "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return object.Bool, "false"
		}
	}
	return object.String, y.Value
}
