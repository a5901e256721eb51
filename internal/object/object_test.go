package object

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"unicode/utf8"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

func parse(t *testing.T, text string) *Node {
	t.Helper()
	n, err := ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestPositionsCountCharacters(t *testing.T) {
	n := parse(t, "{\"é😀\": [1,\r\n  \"x\"]}").Get("é😀")
	if x := n.Get("1"); n.Line != 1 || n.Column != 8 || x.Line != 2 || x.Column != 3 {
		t.Errorf("the list is at %d:%d and its item at %d:%d", n.Line, n.Column, x.Line, x.Column)
	}
}

func TestPutMakesWhatIsMissing(t *testing.T) {
	for _, c := range []struct {
		before string
		path   Path
		after  string
	}{
		{`{}`, Path{"a", "b"}, `{"a":{"b":"x"}}`},
		{`{"a":null}`, Path{"a", "b", End}, `{"a":{"b":["x"]}}`},
		{`{"a":null}`, Path{"a"}, `{"a":"x"}`},
		{`{"a":[1]}`, Path{"a", End}, `{"a":[1,"x"]}`},
		{`{"a":[1]}`, Path{"a", "0"}, `{"a":["x"]}`},
		{`{"a":1}`, Path{"a", "b"}, `{"a":1}`},
	} {
		before := parse(t, c.before)
		if got := Put(before, c.path, NewString("x")).AppendJSON(nil); string(got) != c.after {
			t.Errorf("%s at %s: got %s, want %s", c.before, c.path, got, c.after)
		}
		if string(before.AppendJSON(nil)) != c.before {
			t.Errorf("%s was changed in place", c.before)
		}
	}
}

func TestDiffIsAJSONPatchInAnyOrder(t *testing.T) {
	const before = `{"a/b":{"~":1},"l":[{"k":"v"}],"gone":{"x":1,"y":2},"n":null}`
	const after = `{"a/b":{"~":2,"new":[]},"l":[{"k":"w"},3],"gone":{"y":2},"n":["x"]}`
	ops := Diff(parse(t, before), parse(t, after))
	for range 2 {
		text, _ := json.Marshal(ops)
		patch, err := jsonpatch.DecodePatch(text)
		if err != nil {
			t.Fatal(err)
		}
		theirs, err := patch.Apply([]byte(before))
		if err != nil || !jsonpatch.Equal(theirs, []byte(after)) {
			t.Errorf("%s gives %s, %v", text, theirs, err)
		}
		if ours, err := Apply(parse(t, before), ops); err != nil || !Equal(ours, parse(t, after)) {
			t.Errorf("Apply gives %s, %v", ours.AppendJSON(nil), err)
		}
		slices.Reverse(ops)
	}
	if _, err := Apply(parse(t, `{}`), ops); err == nil {
		t.Error("the patch applies to an object without its paths")
	}
}

func FuzzParseJSON(f *testing.F) {
	f.Add([]byte(`{"a":[1,-2.5e3,true,null,"\/\u00e9\"x"],"a":{"":{}}} `))
	f.Add([]byte("[[\r]"))
	f.Fuzz(func(t *testing.T, text []byte) {
		n, err := ParseJSON(text)
		if err != nil {
			if json.Valid(text) && bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= MaxDepth {
				t.Fatal(err)
			}
			return
		}
		decode := func(text []byte) (value any) {
			dec := json.NewDecoder(bytes.NewReader(text))
			dec.UseNumber()
			if err := dec.Decode(&value); err != nil {
				t.Fatal(err)
			}
			return value
		}
		if got := n.AppendJSON(nil); utf8.Valid(text) && !reflect.DeepEqual(decode(got), decode(text)) {
			t.Fatalf("read as %s", got)
		}
	})
}
