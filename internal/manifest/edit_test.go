package manifest

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/reroot-project/reroot/internal/object"
)

// setter returns an edit that sets each "/json/pointer=JSON" in the documents
// that have the pointer's first key.
func setter(t testing.TB, sets ...string) func(*object.Node) ([]object.Op, error) {
	return func(obj *object.Node) ([]object.Op, error) {
		after := obj
		for _, set := range sets {
			pointer, text, _ := strings.Cut(set, "=")
			value, err := object.ParseJSON([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			if path := strings.Split(pointer, "/")[1:]; obj.Get(path[0]) != nil {
				after = object.Put(after, path, value)
			}
		}
		return object.Diff(obj, after), nil
	}
}

// In these texts «a→b» is a before the edits and b after.
var editCases = []struct {
	name, text string
	sets       []string
}{
	{"plain", "# é\na:   /«old→new»/x   # keep\n\nb: 1\n", []string{`/a="/new/x"`}},
	{"after wide characters", "a: {\"日本語😀\": é, b: «x→z»}\n", []string{`/a/b="z"`}},
	{"plain that needs quotes", "a: «x→\"x: y\"»\nb: «x→\"true\"»\nc: «x→\"no\"»\nd: [«x→\"a,b\"»]\n", []string{`/a="x: y"`, `/b="true"`, `/c="no"`, `/d/0="a,b"`}},
	{"plain over lines", "a: one /«old→new»\n  two\n\n  /«old→new»\nb: 1\n", []string{`/a="one /new two\n/new"`}},
	{"single quotes", "a: 'it''s /«old→n''w»'\n", []string{`/a="it's /n'w"`}},
	{"double quotes", `a: "\x41\u00e9\t/«old→n\"w» \` + "\n   /«old→new»\"\n", []string{`/a="Aé\t/n\"w /new"`}},
	{"literal", "a: |  # header\n    one\n\n      rm /«old→new x»\n    # no comment\nb: 1\n", []string{`/a="one\n\n  rm /new x\n# no comment\n"`}},
	{"literal gains lines", "a: |-\n  one\n«→  two:\n    three\n»b: 1\n", []string{`/a="one\ntwo:\n  three"`}},
	{"folded", "a: >-\n  run /«old→new»\n  and /«old→new»\nb: 1\n", []string{`/a="run /new and /new"`}},
	{"tag and anchor", "a: !!str &x /«old→new»\nb: &y !!str\n  /«old→new»\n", []string{`/a="/new"`, `/b="/new"`}},
	{"null", "a:«→ x»\nb: «→x»\nc: «~→x» # c\nd:«→ x» # d\n", []string{`/a="x"`, `/b="x"`, `/c="x"`, `/d="x"`}},
	{"new key", "a:\n    b: 'c'  # comment\n«→    d:\n        e: f\n»\n# next\ng: 1\n", []string{`/a/d/e="f"`}},
	{"new key copies quotes", "a:\n  b: \"c\"\n«→  d: \"e\"\n»", []string{`/a/d="e"`}},
	{"new key with no last line break", "a:\n  b: c«→\n  d: e»", []string{`/a/d="e"`}},
	{"new lines of text with no last line break", "a:\n  b: c«→\n  d: |\n    e\n»", []string{`/a/d="e\n"`}},
	{"new key after text with no last line break", "a:\n  b: |«→-»\n    c«→\n  d: e»", []string{`/a/d="e"`}},
	{"new key after kept lines", "a:\n  b: |+\n    x\n\n«→  c: d\n»e: 1\n", []string{`/a/c="d"`}},
	{"new keys at two depths", "a:\n  b:\n    c: 1\n«→    d: 2\n  e: 3\n»", []string{`/a/e=3`, `/a/b/d=2`}},
	{"lost key", "a:\n  b: 1 # stays\n«  c:  # goes\n    d: |\n      x\n→»  # stays\n  e: 2\n", []string{`/a={"b":1,"e":2}`}},
	{"lost key with no last line break", "a:\n  b: 1«\n  c: 2→»", []string{`/a={"b":1}`}},
	{"lost keys in braces", "a: {«b: 1, c: 2, →»d: 3«, e: [4]→»} # c\n", []string{`/a={"d":3}`}},
	{"lost key with an anchor", "a:\n  b: 1\n«  c: &x /p\n→»d: «*x→/p»\n", []string{`/a={"b":1}`}},
	{"new item", "a:\n-   value: 'x'\n    name: b\n«→-   value: 'z'\n    name: c\n»", []string{`/a/-={"name":"c","value":"z"}`}},
	{"new item in braces", "a:\n  - {name: b}\n«→  - {name: c, value: d}\n»", []string{`/a/-={"name":"c","value":"d"}`}},
	{"new list", "l:\n- 1\na:« []→» # none\n«→- b: c\n»z:« null→»\n«→- x\n»", []string{`/a/-={"b":"c"}`, `/z/-="x"`}},
	{"new text of several lines", "a:\n  - b\n«→  - |\n    c\n    d\n»", []string{`/a/-="c\nd\n"`}},
	{"flow", "a: [b«→, c», ] # x\nd: {e: f«→, g: h»}\ni: [{j: «[]→[k]»}]\n", []string{`/a/-="c"`, `/d/g="h"`, `/i/0/j/-="k"`}},
	{"flow over lines", "a: [\n  b«→,\n  c» # x\n]\n", []string{`/a/-="c"`}},
	{"items go", "a:\n  - x: 1\n«  - x: 2\n    y: 3\n→»  # mine\n  - x: 4\nb:«\n- c→ []»\n", []string{`/a=[{"x":1},{"x":4}]`, `/b=[]`}},
	{"an anchor whose uses agree", "a: &p /«old→new»\nb: *p\n", []string{`/a="/new"`, `/b="/new"`}},
	{"an anchor that changes alone", "a: &p \"/«old→new»\"\nb: «*p→\"/old\"»\n", []string{`/a="/new"`}},
	{"an alias that changes alone", "a: &p /old\nb: [*p, «*p→/new»]\n", []string{`/b/1="/new"`}},
	{"a list's anchor is split", "a: &m\n  - path: /«old→new»\nb:« *m→»\n«→  - path: /old\n»c: *m\n", []string{`/a/0/path="/new"`, `/c/0/path="/new"`}},
	{"a merge is overridden", "a: &m {path: /«old→new», k: v}\nb:\n  <<: *m\n«→  path: /old\n»c:\n  <<: [*m]\n", []string{`/a/path="/new"`, `/c/path="/new"`}},
	{"a merge gains no key", "a: &m {k: v«→, t: x»}\nb:\n  <<: «*m→{k: v}»\n", []string{`/a/t="x"`}},
	{"a repeated key", "a: x\na: «x→z»\n", []string{`/a="z"`}},
	{"empty documents", "---\n---\n# only this\n--- # one\na: «x→z»\n...\n---\n\n--- {a: «x→z»}\n---", []string{`/a="z"`}},
	{"a directive", "a: «x→z»\n...\n%YAML 1.1\n---\na: «x→z»\n", []string{`/a="z"`}},
	{"files joined with their marks", "a: «x→z»\n---\n\uFEFFa: «x→z»\n", []string{`/a="z"`}},
	{"JSON", "{\n\t\"a\": \"\\/«old→new\\/er»\\/x\",\n\t\"b\": [\n\t\t{\n\t\t\t\"c\": \"\\ud83d\\ude00\"\n\t\t}«→,\n\t\t{\n\t\t\t\"c\": \"d\"\n\t\t}»\n\t]\n}\n", []string{`/a="/new/er/x"`, `/b/-={"c":"d"}`}},
	{"JSON on one line", `{"a":{"b":«null→"x"»«→,"c":[1]»}}`, []string{`/a/b="x"`, `/a/c/-=1`}},
	{"JSON values in a row", "{\"a\":\"«x→z»\"}\n{\n  \"a\": \"«x→z»\"\n}\n", []string{`/a="z"`}},
	{"JSON after a comment", "---\n# Source: x\n{\"a\": \"\\/«x→z»\"}\n", []string{`/a="/z"`}},
}

func sides(text string) (before, after string) {
	change := regexp.MustCompile(`(?s)«(.*?)→(.*?)»`)
	return change.ReplaceAllString(text, "$1"), change.ReplaceAllString(text, "$2")
}

func TestEditChangesNothingElse(t *testing.T) {
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
		return func(s string) string {
			out, _ := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n"))
			return out
		}
	}
	saved := map[string]func(string) string{
		"LF":         func(s string) string { return s },
		"CRLF":       func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":        func(s string) string { return utf8Mark + s },
		"PowerShell": utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":   utf16(unicode.BigEndian, unicode.UseBOM),
		"bare UTF16": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
	}
	for _, c := range editCases {
		for how, save := range saved {
			t.Run(c.name+"/"+how, func(t *testing.T) {
				before, after := sides(c.text)
				got, err := Edit([]byte(save(before)), setter(t, c.sets...))
				if err != nil {
					t.Fatal(err)
				}
				if string(got) != save(after) {
					t.Errorf("got  %q\nwant %q", got, save(after))
				}
			})
		}
	}
}

func TestAnEditThatWouldChangeMoreIsRefused(t *testing.T) {
	// The alias is a key, which would change with its anchor.
	out, err := Edit([]byte("a: &k x\n*k : 1\n"), setter(t, `/a="z"`))
	if out != nil || err == nil || !strings.Contains(err.Error(), "edit it by hand") {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestFaultsHaveTheirLineAndCause(t *testing.T) {
	bomb := "a: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := '1'; i <= '9'; i++ {
		bomb += "a: &a" + string(i) + " [" + strings.Repeat("*a"+string(i-1)+", ", 10) + "]\n"
	}
	for _, c := range []struct {
		name, text string
		line       int
		cause      string
	}{
		{"indentation", "a: 1\n---\nb:\n  c: 1\n  d: 2\n  e: 3\n f: 4\ng: 5\n", 7, "did not find expected key"},
		{"first line", "a: b: c\n", 1, "mapping values"},
		{"open quote", "a: 1\nb: \"x\nc: 2\n", 2, "end of stream"},
		{"tab", "a:\n\tb: 1\n", 2, "indented with a tab"},
		{"unknown alias", "a: 1\nb: *x\nc: 2\n", 2, "unknown anchor"},
		{"alias in itself", "a: &x [*x]\n", 1, "inside the value"},
		{"merge of a scalar", "a:\n  <<: 1\n", 2, "not a map"},
		{"Latin-1", "a: 1\nb: caf\xe9\n", 2, "not UTF-8"},
		{"broken UTF-16", "\xff\xfea\x00:\x00\n\x00\x00\xd8x\x00", 2, "broken UTF-16"},
		{"JSON", "{\n\"a\": 1\n\"b\": 2}\n", 3, "broken JSON"},
		{"template value", "a: 1\nb: {{ .Values.x }}\n", 2, "template"},
		{"template action", "a: 1\n{{- if .Values.x }}\nb: 2\n{{- end }}\n", 2, "template"},
		{"template first", "{{- if .Values.x }}\nb: 2\n{{- end }}\n", 1, "template"},
		{"template path", "a:\n  path: {{ .Values.root }}/pods\n", 2, "template"},
		{"template in quotes", "kind: Pod\nspec:\n  path: \"{{ .Values.root }}/pods\"\n", 3, "template"},
		{"template in a path", "kind: Pod\nspec:\n  path: /{{ dir }}/pods\n", 3, "template"},
		{"no-break space", "b:\u00a0x\nc: 2\n", 1, "no-break space"},
		{"YAML 1.2", "%YAML 1.2\n---\na: 1\n", 1, "remove the %YAML line"},
		{"values", "a: [" + strings.Repeat("x,", maxValues) + "]", 1, "1000000 lines and values"},
		{"aliases", bomb, 6, "1000000 values"},
		{"nesting", "a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), 1, "200 levels"},
		{"nesting past the parser's limit", "a: " + strings.Repeat("[", 20000), 1, "200 levels"},
		{"nesting in JSON", strings.Repeat(`{"a":`, 300) + "1" + strings.Repeat("}", 300), 1, "200 levels"},
		{"size", "a: 1\n---\nb: " + strings.Repeat("x", MaxDocumentSize), 2, "32 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := Objects([]byte(c.text))
			fault, ok := errors.AsType[*object.SyntaxError](err)
			if !ok || fault.Line != c.line || !strings.Contains(fault.Cause, c.cause) {
				t.Errorf("got %v, want line %d: %s", err, c.line, c.cause)
			}
		})
	}
}

func TestTemplatesForOthersAreText(t *testing.T) {
	const text = "kind: ConfigMap\ndata:\n  a: '{{ .Values.x }}'\n---\nkind: Pod\nmetadata: {annotations: {a: '{{ .Values.x }}'}}\nspec: {args: ['{{ .Name }}']}\n"
	if docs, err := Objects([]byte(text)); err != nil || len(docs) != 2 {
		t.Errorf("got %d documents, %v", len(docs), err)
	}
}

func TestRegions(t *testing.T) {
	part := Part{Text: []byte("---\né: {a: \"x\\ty\"}\nb: |\n  one\n  two\nc:\n  - 1  \n"), line: 10}
	parsed, err := part.Parse()
	if err != nil {
		t.Fatal(err)
	}
	got := parsed.Regions(0, []object.Path{{"é", "a"}, {"b"}, {"c", "absent"}})
	for i, want := range []Region{{12, 8, 12, 14}, {13, 4, 15, 6}, {17, 3, 17, 6}} {
		if got[i] != want {
			t.Errorf("region %d is %v, want %v", i, got[i], want)
		}
	}
}

// FuzzEdit edits every part of whatever parses. Edit checks its own result, so
// what is left to find is a panic, a hang, or a change with no edit.
func FuzzEdit(f *testing.F) {
	for _, c := range editCases {
		before, _ := sides(c.text)
		f.Add([]byte(before), "/new path", uint8(0))
		f.Add([]byte(before), "'\"\n", uint8(1))
	}
	f.Fuzz(func(t *testing.T, text []byte, insert string, pick uint8) {
		same, err := Edit(text, func(*object.Node) ([]object.Op, error) { return nil, nil })
		if err != nil {
			if _, ok := errors.AsType[*object.SyntaxError](err); !ok {
				t.Fatalf("an error with no place: %v", err)
			}
			return
		}
		if !bytes.Equal(same, text) {
			t.Fatalf("with no edit it became %q", same)
		}
		var want []*object.Node
		edited, err := Edit(text, func(obj *object.Node) ([]object.Op, error) {
			n := int(pick)
			want = append(want, mutate(obj, strings.ToValidUTF8(insert, "?"), &n))
			return object.Diff(obj, want[len(want)-1]), nil
		})
		if err != nil {
			return
		}
		if got, err := Objects(edited); err != nil || !object.Equal(object.NewList(got...), object.NewList(want...)) {
			t.Fatalf("%q does not say what was asked: %v", edited, err)
		}
	})
}

// mutate changes every third value that it comes to, counting from *n.
func mutate(obj *object.Node, insert string, n *int) *object.Node {
	*n++
	mine := *n%3 == 0
	out := &object.Node{Kind: obj.Kind, Text: obj.Text, Keys: obj.Keys}
	for _, child := range obj.Values {
		out.Values = append(out.Values, mutate(child, insert, n))
	}
	switch {
	case !mine:
		return out
	case obj.Kind == object.Map:
		return out.With("added", object.NewList(object.NewString(insert)))
	case obj.Kind == object.List:
		return object.NewList(append(out.Values, object.NewMap().With("added", object.NewString(insert)))...)
	}
	return object.NewString(obj.Text + insert)
}
