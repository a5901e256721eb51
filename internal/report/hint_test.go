package report

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

func TestHintsStayBesideTheText(t *testing.T) {
	inner := WithHint(fs.ErrPermission, "run it as %s", "root")
	for want, err := range map[string]error{
		"file does not exist":                                               fs.ErrNotExist,
		"permission denied\nhint: run it as root":                           inner,
		"a: permission denied; undone\nhint: run it as root\nhint: then go": WithHint(fmt.Errorf("a: %w; undone", inner), "then go"),
		"permission denied\npermission denied\nhint: run it as root":        errors.Join(inner, inner),
		"x, and permission denied\nhint: first\nhint: run it as root":       fmt.Errorf("%w, and %w", WithHint(errors.New("x"), "first"), inner),
	} {
		if got := Explain(err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if !errors.Is(inner, fs.ErrPermission) || inner.Error() != fs.ErrPermission.Error() {
		t.Errorf("the hint has changed the error: %v", inner)
	}
	if err := WithHint(nil, "nothing"); err != nil {
		t.Errorf("no error became %v", err)
	}
}
