package manifest

import (
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

func readParts(t *testing.T, src io.Reader) (parts []Part) {
	for r := NewReader(src); ; {
		part, err := r.Next()
		if errors.Is(err, io.EOF) {
			return parts
		} else if err != nil {
			t.Fatal(err)
		}
		parts = append(parts, part)
	}
}

// A stream that comes a byte at a time leaves nothing to look ahead in.
func TestLookingAheadMovesNoCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"\n", "\n", "\r\n", "a: b\n", "---\n", "---", "--", " ", "%YAML 1.1\n", "%", "{", "}\n", "# c\n", strings.Repeat("x", lookAhead-8)}
	for range 500 {
		var text string
		for range random.IntN(40) {
			text += pieces[random.IntN(len(pieces))]
		}
		if !reflect.DeepEqual(readParts(t, strings.NewReader(text)), readParts(t, iotest.OneByteReader(strings.NewReader(text)))) {
			t.Fatalf("the parts of %q differ", text)
		}
	}
}
