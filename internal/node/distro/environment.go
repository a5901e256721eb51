package distro

import (
	"fmt"
	"path"
	"strconv"
	"strings"
)

// variables returns a service's environment. A file beats an Environment line,
// whichever comes first, and a later file beats an earlier one.
func (u *unit) variables(f files) (map[string]text, error) {
	env := map[string]text{}
	for _, line := range u.environment {
		assignments, err := u.words(line)
		if err != nil {
			return nil, err
		}
		for _, assignment := range assignments {
			if name, value, ok := assignment.cut('='); ok {
				env[name.String()] = value
			}
		}
	}
	for _, line := range u.files {
		sources, err := u.environmentFiles(f, line)
		if err != nil {
			return nil, err
		}
		for _, src := range sources {
			parseEnvironment(src.text(), env)
		}
	}
	for _, line := range u.unset {
		entries, err := u.words(line)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name, value, exact := entry.cut('='); !exact || env[name.String()].String() == value.String() {
				delete(env, name.String())
			}
		}
	}
	return env, nil
}

// environmentFiles reads what one EnvironmentFile line names.
func (u *unit) environmentFiles(f files, line text) ([]*source, error) {
	at := line.span()
	pattern, optional := strings.CutPrefix(u.specify(line).String(), "-")
	dir, base := path.Split(pattern)
	if strings.Contains(pattern, unresolved) || strings.ContainsAny(dir, "*?[") {
		return nil, fmt.Errorf("%s:%d: cannot tell which files this EnvironmentFile names", at.file.path, at.line())
	}
	if !path.IsAbs(pattern) {
		return nil, nil // systemd ignores the line
	}
	names, err := f.list(dir)
	if err != nil {
		return nil, err
	}
	var sources []*source
	for _, name := range names {
		// A bad pattern matches nothing, and a wildcard no hidden file.
		if matches, _ := path.Match(base, name); !matches || name[0] == '.' && base[0] != '.' {
			continue
		}
		src, err := f.readText(dir + name)
		if err != nil {
			return nil, err
		}
		if src != nil {
			sources = append(sources, src)
		}
	}
	if len(sources) == 0 && !optional {
		return nil, fmt.Errorf("%s:%d: the service cannot start without %s, which does not exist", at.file.path, at.line(), pattern)
	}
	return sources, nil
}

// parseEnvironment adds an environment file's variables to env. The format only
// looks like a shell's: nothing is expanded, "export" spoils a name, and a quote
// or "#" within an unquoted value is part of it.
func parseEnvironment(t text, env map[string]text) {
	for t = t.trimLeft(blanks); len(t) > 0; t = t.trimLeft(blanks) {
		if t.startsWith("#;") {
			_, t = t.until("\r\n")
			continue
		}
		var name text
		if name, t = t.until("=\r\n"); t.startsWith("=") {
			env[name.trim().String()], t = environmentValue(t[1:])
		}
	}
}

// environmentValue reads quoted pieces, and then whatever is left of the line.
func environmentValue(t text) (value, rest text) {
	for t = t.trimLeft(" \t"); t.startsWith(`"'`); t = t.trimLeft(" \t") {
		quote := t[0].b
		for t = t[1:]; len(t) > 0 && t[0].b != quote; t = t[1:] {
			switch {
			case quote == '\'' || t[0].b != '\\' || !t[1:].startsWith("\"\\`$\n"):
				value = append(value, t[0])
			case t[1].b == '\n':
				t = t[1:]
			default:
				value, t = append(value, char{t[1].b, t[:2].span()}), t[1:]
			}
		}
		t = t[min(1, len(t)):]
	}
	kept := len(value) // what is not a blank at the end
	for ; len(t) > 0 && !t.startsWith("\r\n"); t = t[1:] {
		switch {
		case t.startsWith(" \t"):
			value = append(value, t[0])
			continue
		case t[0].b != '\\':
			value = append(value, t[0])
		case t[1:].startsWith("\r\n"):
			t = t[1:]
		case len(t) > 1:
			value, t = append(value, char{t[1].b, t[:2].span()}), t[1:]
		}
		kept = len(value)
	}
	return value[:kept], t
}

// splitWords splits at blanks outside quotes, and reports whether every quote
// was closed. A backslash starts a C escape in a unit file; in a variable's
// value it only protects the next byte.
func splitWords(t text, cEscapes bool) (words []text, closed bool) {
	var quote byte
	for t = t.trimLeft(blanks); len(t) > 0; t = t.trimLeft(blanks) {
		var word text
		for len(t) > 0 && (quote != 0 || !t.startsWith(blanks)) {
			n := 1
			switch {
			case t[0].b == '\\' && len(t) > 1:
				s := t[1:2].String()
				if n = 2; cEscapes {
					s, n = unescape(t[:min(len(t), len(`\U00000000`))].String())
				}
				word = append(word, made(s, t[:n].span())...)
			case quote == 0 && t.startsWith(`"'`):
				quote = t[0].b
			case t[0].b == quote:
				quote = 0
			default:
				word = append(word, t[0])
			}
			t = t[n:]
		}
		words = append(words, word)
	}
	return words, quote == 0
}

// unescape decodes the C escape that starts s, and returns its length. An
// unknown one stands for itself.
func unescape(s string) (string, int) {
	switch s[1] {
	case 's':
		return " ", 2
	case '"', '\'':
		return s[1:2], 2
	}
	r, multibyte, tail, err := strconv.UnquoteChar(s, 0)
	switch {
	case err != nil:
		return s[:2], 2
	case multibyte:
		return string(r), len(s) - len(tail)
	}
	return string([]byte{byte(r)}), len(s) - len(tail)
}

// expand substitutes variables as systemd does: "$NAME" as a word of its own
// becomes any number of words, and "${NAME}" is replaced within a word.
func expand(words []text, env map[string]text) []text {
	var out []text
	for _, word := range words {
		if word.startsWith("$") && !word[1:].startsWith("{$") {
			split, _ := splitWords(env[word[1:].String()], false) // an open quote ends with the value
			out = append(out, split...)
			continue
		}
		var expanded text
		for len(word) > 0 {
			switch end := word.index('}'); {
			case word.startsWith("$") && word[1:].startsWith("$"):
				expanded, word = append(expanded, char{'$', word[:2].span()}), word[2:]
			case word.startsWith("$") && word[1:].startsWith("{") && end > 0:
				expanded, word = append(expanded, env[word[2:end].String()]...), word[end+1:]
			default:
				expanded, word = append(expanded, word[0]), word[1:]
			}
		}
		out = append(out, expanded)
	}
	return out
}
