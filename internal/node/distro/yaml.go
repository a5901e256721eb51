package distro

import (
	"bytes"
	"cmp"
	"errors"

	"go.yaml.in/yaml/v3"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
)

// topPairs returns the keys and values of a file's first document, in turn.
func topPairs(src *source) ([]*yaml.Node, error) {
	if src == nil {
		return nil, nil
	}
	var doc yaml.Node
	if err := yaml.Unmarshal(src.data, &doc); err != nil {
		// The parser's own error has no number for line 1, and often the wrong one for others.
		_, placed := manifest.Objects(src.data)
		return nil, cmp.Or(placed, err)
	}
	if len(doc.Content) == 0 || doc.Content[0].Tag == "!!null" {
		return nil, nil
	}
	if doc.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("it is not a map of settings")
	}
	return doc.Content[0].Content, nil
}

func scalars(value *yaml.Node) []*yaml.Node {
	value = cmp.Or(value.Alias, value)
	if value.Kind != yaml.SequenceNode {
		return []*yaml.Node{value}
	}
	items := make([]*yaml.Node, len(value.Content))
	for i, item := range value.Content {
		items[i] = cmp.Or(item.Alias, item)
	}
	return items
}

// lineSpan returns the empty span at the start of a line.
func lineSpan(src *source, line int) span {
	start := 0
	for ; line > 1; line-- {
		start += bytes.IndexByte(src.data[start:], '\n') + 1
	}
	return span{src, start, start}
}

// replaceScalars passes every string in a YAML file through replace.
func replaceScalars(src []byte, replace func(string) string) ([]byte, error) {
	return manifest.Edit(src, func(root *object.Node) ([]object.Op, error) {
		var ops []object.Op
		var visit func(n *object.Node, at object.Path)
		visit = func(n *object.Node, at object.Path) {
			if n.Is(object.String) && replace(n.Text) != n.Text {
				ops = append(ops, object.Set(root, at, object.NewString(replace(n.Text))))
			}
			for i, value := range n.Values {
				if n.Is(object.Map) {
					visit(value, at.Key(n.Keys[i]))
				} else {
					visit(value, at.Item(i))
				}
			}
		}
		visit(root, nil)
		return ops, nil
	})
}
