package rules

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// A naming is what the name of a field, a variable or a flag says of its value.
type naming int

const (
	namesNothing naming = iota
	// namesSomePath is some path that has to do with the kubelet: kubeletSocketPath.
	namesSomePath
	// namesRootMaybe is the root, or else the program or its settings: kubeletPath.
	namesRootMaybe
	// namesRoot can only be the root: kubeletRootDir, CSI_KUBELET_DIR, --kubelet-root.
	namesRoot
)

// squeeze drops a name's case and separators.
func squeeze(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == '.' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

func hasAnyPart(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// cutPathWords returns a squeezed name without the words for a path at its end.
func cutPathWords(name string) string {
	for _, word := range []string{"path", "location", "folder", "directory", "dir"} {
		name = strings.TrimSuffix(name, word)
	}
	return name
}

// namesPath reports whether a name is that of a path.
func namesPath(name string) bool {
	name = squeeze(name)
	return cutPathWords(name) != name || slices.ContainsFunc([]string{"root", "home", "socket", "sock"}, func(end string) bool { return strings.HasSuffix(name, end) })
}

// namesInside reports whether a name is that of a path in a container, or on
// Windows. Safety: neither need follow the root.
func namesInside(name string) bool { return hasAnyPart(squeeze(name), "mount", "container", "windows") }

func namingOf(name string) naming {
	name = squeeze(name)
	before, after, ok := strings.Cut(name, "kubelet")
	switch what := cutPathWords(after); {
	case !namesPath(name) || namesInside(name):
		return namesNothing
	case !ok:
		if hasAnyPart(name, "podresource", "pluginsregistry", "pluginregistry") {
			return namesSomePath
		}
		return namesNothing
	case what == "root" || what == "roothost" || what == "hostroot" || what == "" && hasAnyPart(after, "dir", "folder"),
		after == "" && strings.HasSuffix(before, "rootdir"):
		return namesRoot
	case slices.Contains([]string{"", "host", "home", "base", "data", "dataroot", "work", "working", "lib", "state", "install"}, what),
		what == "config" && strings.Contains(after, "dir"):
		return namesRootMaybe
	case hasAnyPart(what, "pod", "plugin", "regist", "sock", "csi", "seccomp", "volume") && !hasAnyPart(what, "static", "manifest", "volumeplugin", "log", "runtime"):
		return namesSomePath
	case what == "volumeplugin" && !strings.Contains(after, "dir"):
		return namesRootMaybe
	}
	return namesNothing
}

// kubeletWords calls visit with the bounds of each word in a text that holds
// "kubelet" in any usual case, until it returns true. It is quick, for the sieve.
func kubeletWords(text []byte, visit func(start, end int) bool) bool {
	for _, part := range []string{"belet", "BELET"} {
		for end := 0; ; {
			i := bytes.Index(text[end:], []byte(part))
			if i < 0 {
				break
			}
			start := end + i
			for floor := end; start > floor && isNameByte(text[start-1]); {
				start--
			}
			for end += i; end < len(text) && isNameByte(text[end]); {
				end++
			}
			if visit(start, end) {
				return true
			}
		}
	}
	return false
}

// mayNameRoot reports whether a text may hold a field or a variable for the root.
func mayNameRoot(text []byte) bool {
	return kubeletWords(text, func(start, end int) bool {
		return namingOf(string(text[start:end])) >= namesRootMaybe || isKubeletKey(text, start, end)
	})
}

func isKubeletKey(text []byte, start, end int) bool {
	return string(text[start:end]) == "kubelet" && bytes.HasPrefix(bytes.TrimLeft(text[end:min(end+2, len(text))], `"'`), []byte(":"))
}

// rootPhrase is how a description speaks of the root without spelling it.
var rootPhrase = regexp.MustCompile(`(?i)kubelet('s)?\s+((root|data|home|base|working|work)\s+(dir|path|folder)|root\b|director|dir\b)|(root|data|home|base|working)\s+(directory|dir|path)\s+(of|for)\s+(the\s+)?kubelet`)

// mayShowSetting reports whether a CRD's text may show a setting. Most speak of
// the kubelet only in the descriptions of a pod's fields, and need no parsing.
func mayShowSetting(text []byte) bool {
	return holdsAny(text, entryNames) || kubeletWords(text, func(start, end int) bool {
		near := text[max(start-40, 0):min(end+40, len(text))]
		return start > 0 && text[start-1] == '/' || isKubeletKey(text, start, end) || namingOf(string(text[start:end])) != namesNothing ||
			holdsAny(near, phraseWords) && rootPhrase.Match(near)
	})
}

var (
	entryNames  = wordList([]string{"odResourcesSock", "odResourcesPath", "odResourcesDir", "odResourceAPI", "luginsRegistry", "luginRegistry"})
	phraseWords = wordList([]string{"oot", "dir", "Dir", "path", "Path", "folder"})
)
