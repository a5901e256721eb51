package object

// Diff returns edits that turn before into after. No edit depends on another,
// so they may be applied in any order. A map that lost a key, or a list that
// lost an item, is replaced whole.
func Diff(before, after *Node) []Op { return appendDiff(nil, nil, before, after) }

func appendDiff(ops []Op, at Path, before, after *Node) []Op {
	switch {
	case Equal(before, after):
	case !extends(before, after):
		ops = append(ops, Op{Replace, at, after})
	case after.Kind == List:
		for i, item := range after.Values {
			if i < len(before.Values) {
				ops = appendDiff(ops, at.Item(i), before.Values[i], item)
			} else {
				ops = append(ops, Op{Add, at.Key(End), item})
			}
		}
	default:
		for i, key := range after.Keys {
			if old := before.Get(key); old != nil {
				ops = appendDiff(ops, at.Key(key), old, after.Values[i])
			} else {
				ops = append(ops, Op{Add, at.Key(key), after.Values[i]})
			}
		}
	}
	return ops
}

// extends reports whether after is a list or map with a place for every item
// or key of before.
func extends(before, after *Node) bool {
	if before.Kind != after.Kind || after.Kind < List || len(after.Values) < len(before.Values) {
		return false
	}
	for i, key := range before.Keys {
		if after.Keys[i] != key && after.Get(key) == nil {
			return false
		}
	}
	return true
}

// Put returns root with value at path, as by [Set]. If something that is no map
// or list is in the way, it returns root itself.
func Put(root *Node, path Path, value *Node) *Node {
	if out, err := Apply(root, []Op{Set(root, path, value)}); err == nil {
		return out
	}
	return root
}
