package rules

import (
	"strings"
)

// A flagValue is the value of a flag, and where in which text it stands.
type flagValue struct {
	text       *text
	start, end int
}

func (f flagValue) String() string {
	if f.text == nil {
		return ""
	}
	return f.text.value[f.start:f.end]
}

// flag finds a flag in the command and arguments: with one dash or two, with
// its value after "=" or in the next word, or inside a script. The last wins.
func (c *container) flag(name string) flagValue {
	var found flagValue
	name = "-" + strings.TrimLeft(name, "-")
	for i, t := range c.texts {
		if t.at == nil || t.at[2] != "command" && t.at[2] != "args" || !strings.Contains(t.value, name) {
			continue
		}
		word := "-" + strings.TrimLeft(t.value, "-")
		switch {
		case word == name && t.value[0] == '-' && i+1 < len(c.texts):
			found = flagValue{c.texts[i+1], 0, len(c.texts[i+1].value)}
		case strings.HasPrefix(word, name+"=") && t.value[0] == '-':
			found = flagValue{t, strings.Index(t.value, "=") + 1, len(t.value)}
		default:
			if f, ok := scriptFlag(t, name); ok {
				found = f
			}
		}
	}
	return found
}

func scriptFlag(t *text, name string) (flagValue, bool) {
	i := strings.LastIndex(t.value, name)
	if i < 0 {
		return flagValue{}, false
	}
	before, rest := strings.TrimSuffix(t.value[:i], "-"), t.value[i+len(name):]
	value := strings.TrimLeft(rest, "= \t\n\\\"'")
	if before != "" && isNameByte(before[len(before)-1]) || value == rest {
		return flagValue{}, false
	}
	start := len(t.value) - len(value)
	length := strings.IndexAny(value, " \t\n\\\"';&|")
	if length < 0 {
		length = len(value)
	}
	return flagValue{t, start, start + length}, true
}
