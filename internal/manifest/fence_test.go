package manifest

import (
	"errors"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/object"
)

func TestAFenceIsNamed(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\n"
	for text, line := range map[string]int{
		"@yaml\n" + pod + "@\n":                  1,
		"@\n---\n" + pod + "---\n@\n":            1,
		"\n  @yaml\n  kind: Pod\n  @\n":          2,
		"\ufeff@yaml\r\nkind: Pod\r\n@\r\n":      1,
		"Apply this:\n\n@yaml\n" + pod + "@\n":   3,
		"Apply this.\n@\n---\n" + pod:            2,
		pod + "---\n" + pod + "@":                6,
		pod + "data: |\n  @\n@\n":                5,
		"@json\n{\"kind\":\"Pod\"}\n@\n":         1,
		"{\"kind\": \"Pod\"}\n@\n":               2,
		"@yaml\nkind: Pod\nname: {{ .Name }}\n@": 1,
	} {
		for _, mark := range []string{"```", "~~~"} {
			text := strings.ReplaceAll(text, "@", mark)
			_, err := Objects([]byte(text))
			if fault, ok := errors.AsType[*object.SyntaxError](err); !ok || fault.Line != line || !strings.Contains(fault.Cause, "Markdown fence ("+mark+")") {
				t.Errorf("got %v, want the fence on line %d of %q", err, line, text)
			}
		}
	}
}

func TestAFenceInAStringIsText(t *testing.T) {
	const readme = "data:\n  readme: |\n    ```sh\n    ls\n    ```\n"
	if _, err := Objects([]byte(readme)); err != nil {
		t.Error(err)
	}
	if _, err := Objects([]byte(readme + "a: b: c\n")); err == nil || strings.Contains(err.Error(), "fence") {
		t.Errorf("another fault gives %v", err)
	}
}
