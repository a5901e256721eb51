package rules

import (
	"strings"
)

// A flagValue is the value of a flag, and where in which arg it stands.
type flagValue struct {
	arg        *arg
	start, end int
	inScript   bool
}

func (f flagValue) String() string {
	if f.arg == nil {
		return ""
	}
	return f.arg.value[f.start:f.end]
}

// flag finds a flag in the command and arguments: with one dash or two, with
// its value after "=" or in the next word, or inside a script. The last wins.
func (c *container) flag(name string) flagValue {
	var found flagValue
	name = "-" + strings.TrimLeft(name, "-")
	for i, a := range c.args {
		if a.at == nil || a.at[2] != "command" && a.at[2] != "args" || !strings.Contains(a.value, name) {
			continue
		}
		word := "-" + strings.TrimLeft(a.value, "-")
		switch {
		case word == name && a.value[0] == '-' && i+1 < len(c.args):
			found = flagValue{c.args[i+1], 0, len(c.args[i+1].value), false}
		case strings.HasPrefix(word, name+"=") && a.value[0] == '-':
			found = flagValue{a, strings.Index(a.value, "=") + 1, len(a.value), false}
		default:
			if f, ok := scriptFlag(a, name); ok {
				found = f
			}
		}
	}
	return found
}

func scriptFlag(a *arg, name string) (flagValue, bool) {
	i := strings.LastIndex(a.value, name)
	if i < 0 {
		return flagValue{}, false
	}
	before, rest := strings.TrimSuffix(a.value[:i], "-"), a.value[i+len(name):]
	value := strings.TrimLeft(rest, "= \t\n\\\"'")
	if before != "" && isNameByte(before[len(before)-1]) || value == rest {
		return flagValue{}, false
	}
	start := len(a.value) - len(value)
	length := strings.IndexAny(value, " \t\n\\\"';&|")
	if length < 0 {
		length = len(value)
	}
	return flagValue{a, start, start + length, true}, true
}
