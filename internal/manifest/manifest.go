// Package manifest reads YAML and JSON streams with positions, and applies
// edits to the original bytes, so that nothing else in them changes.
//
// For a text in memory, call [Objects] or [Edit]. For a long one, a [Reader]
// yields parts that can be parsed side by side.
package manifest

import (
	"bytes"
	"errors"
	"io"

	"github.com/reroot-project/reroot/internal/object"
)

// Objects returns the documents of a stream that are not empty. A fault in the
// text is an [*object.SyntaxError].
func Objects(src []byte) ([]*object.Node, error) {
	var objects []*object.Node
	_, err := Edit(src, func(obj *object.Node) ([]object.Op, error) {
		objects = append(objects, obj)
		return nil, nil
	})
	return objects, err
}

// Edit returns src, in its own encoding, with the edits that edit returns for
// each document that is not empty.
func Edit(src []byte, edit func(obj *object.Node) ([]object.Op, error)) ([]byte, error) {
	var out bytes.Buffer
	r := NewReader(bytes.NewReader(src))
	out.Write(r.Encoding.Mark())
	for {
		part, err := r.Next()
		if errors.Is(err, io.EOF) {
			return out.Bytes(), nil
		} else if err != nil {
			return nil, err
		}
		parsed, err := part.Parse()
		if err != nil {
			return nil, err
		}
		edits := make([][]object.Op, len(parsed.Objects))
		for i, obj := range parsed.Objects {
			if edits[i], err = edit(obj); err != nil {
				return nil, err
			}
		}
		patch, err := parsed.Patch(edits)
		if err != nil {
			return nil, err
		}
		out.Write(r.Encoding.Encode(patch.Apply(part.Text)))
	}
}

// Locator returns the function that gives where a path leads in the i-th of a
// stream's [Objects], as [Parsed.Regions] does. It is for one goroutine at a time.
func Locator(src []byte) func(i int, path object.Path) Region {
	var docs []func(object.Path) Region
	for r := NewReader(bytes.NewReader(src)); ; {
		part, err := r.Next()
		var parsed *Parsed
		if err == nil {
			parsed, err = part.Parse()
		}
		if err != nil {
			break
		}
		for i := range parsed.Objects {
			docs = append(docs, func(path object.Path) Region { return parsed.Regions(i, []object.Path{path})[0] })
		}
	}
	return func(i int, path object.Path) Region {
		if i >= len(docs) {
			return Region{}
		}
		return docs[i](path)
	}
}
