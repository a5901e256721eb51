package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/coreos/go-systemd/v22/unit"
)

// UnitDir is where a node's owner keeps systemd units.
const UnitDir = "/etc/systemd/system"

// MountUnitName returns the name that systemd requires of a mount at where,
// which must hold no link.
func MountUnitName(where string) string { return unit.UnitNamePathEscape(path.Clean(where)) + ".mount" }

// UnitQuote returns word as one item of a list in a unit file, such as RequiresMountsFor=.
func UnitQuote(word string) string {
	word = noSpecifiers(word)
	if !strings.ContainsAny(word, " \"'\\") {
		return word
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(word) + `"`
}

func noSpecifiers(s string) string { return strings.ReplaceAll(s, "%", "%%") }

// A BindUnit is a systemd mount unit that shows one directory at another.
type BindUnit struct {
	Description string
	// What is the source. The unit needs the mounts that it lies on.
	What  string
	Where string
	// Options are mount's, "bind" if empty.
	Options string
	// Before names units that must wait for this one.
	Before []string
}

// Name returns the unit's file name.
func (u BindUnit) Name() string { return MountUnitName(u.Where) }

// Text returns the unit's file, or an error for a path that systemd would misread.
func (u BindUnit) Text() (string, error) {
	for _, value := range []string{u.What, u.Where, u.Description, u.Options} {
		// These settings take no quotes or escapes.
		if !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) ||
			value != strings.TrimSpace(value) || strings.HasSuffix(value, `\`) {
			return "", fmt.Errorf("%q cannot be written in a systemd unit", value)
		}
	}
	if len(u.Name()) > 255 {
		return "", fmt.Errorf("%s is too long to name a systemd unit", u.Where)
	}
	if u.Options == "" {
		u.Options = "bind"
	}
	before := ""
	if len(u.Before) > 0 {
		before = "Before=" + strings.Join(u.Before, " ") + "\n"
	}
	return fmt.Sprintf(`[Unit]
Description=%s
RequiresMountsFor=%s
%s
[Mount]
What=%s
Where=%s
Type=none
Options=%s

[Install]
WantedBy=multi-user.target
`, noSpecifiers(u.Description), UnitQuote(u.What), before, noSpecifiers(u.What), noSpecifiers(u.Where), noSpecifiers(u.Options)), nil
}

// Systemctl runs systemctl, which as root needs no D-Bus, and returns what it
// printed, even if it failed. The verb comes first.
func (h Host) Systemctl(ctx context.Context, args ...string) (string, error) {
	var out []byte
	run := func() (err error) {
		if h.Dir != "" {
			return errors.New("the node's systemd cannot be reached from a container")
		}
		out, err = exec.CommandContext(ctx, "systemctl", args...).Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
			return fmt.Errorf("%s (%w)", bytes.TrimSpace(exit.Stderr), err)
		}
		return err
	}
	if verb := args[0]; strings.HasPrefix(verb, "is-") || strings.HasPrefix(verb, "list-") || slices.Contains([]string{"show", "cat", "status"}, verb) {
		h.Before = nil
	}
	err := h.Do(OpSystemctl, strings.Join(args, " "), run)
	return string(bytes.TrimSpace(out)), err
}
