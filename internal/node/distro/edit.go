package distro

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/kubelet"
)

// A Change is the new content of one file.
type Change struct {
	Path string
	// Before is nil for a new file.
	Before, After []byte
	// What says what is set. Unlike the content, it holds no secret.
	What []string
}

// An edit is a file's whole new content.
type edit struct {
	path string
	data []byte
}

// WithRoot returns the install as it would be on another root, and the changes
// that make it so. It writes nothing. Certificates kept in a root other than the
// default one go along, and the kubeconfig's paths to them follow.
func (in *Install) WithRoot(root string) (*Install, []Change, error) {
	e := editor{next: in}
	if err := e.set("root-dir", root, func(in *Install) Setting { return in.Root }); err != nil {
		return nil, nil, err
	}
	if rest, inside := strings.CutPrefix(e.next.CertDir.Value+"/", in.Root.Value+"/"); inside && in.Root.Value != kubelet.DefaultRoot {
		if err := e.set("cert-dir", path.Join(root, rest), func(in *Install) Setting { return in.CertDir }); err != nil {
			return nil, nil, err
		}
	}
	if err := e.followCertificates(in.CertDir.Value); err != nil {
		return nil, nil, err
	}
	return e.next, e.changes, nil
}

// WithCertificatesFrom returns the changes that make the kubeconfig name the
// kubelet's certificates by their present directory, where it still has an older name.
func (in *Install) WithCertificatesFrom(old string) ([]Change, error) {
	e := editor{next: in}
	err := e.followCertificates(old)
	return e.changes, err
}

type editor struct {
	next    *Install
	changes []Change
}

// set gives one of the kubelet's flags a value. An edit counts only if reading
// all the files again gives that value and leaves every other argument as it was.
func (e *editor) set(name, value string, setting func(*Install) Setting) error {
	in := e.next
	if setting(in).Value == value {
		return nil
	}
	if err := CheckDir("--"+name, value); err != nil {
		return err
	}
	additions, err := in.additions(name, value)
	if err != nil {
		return err
	}
	for _, ed := range append(replaceInPlace(setting(in).written, value), additions...) {
		f, lasts := in.files.with(ed)
		// An edit that spoils the files is only one that does not count.
		next, _ := readService(f, in.Service)
		if lasts && next != nil && setting(next).Value == value && slices.Equal(argsBut(in.args, name), argsBut(next.args, name)) {
			next.Rivals = in.Rivals
			return e.keep(next, ed, setting(next).Flag)
		}
	}
	return fmt.Errorf("found no way to give the kubelet --%s=%s that would win over %s", name, value, setting(in))
}

func (e *editor) keep(next *Install, ed edit, what string) error {
	before, err := e.next.files.read(ed.path)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(e.changes, func(c Change) bool { return c.Path == ed.path })
	if i < 0 {
		i, e.changes = len(e.changes), append(e.changes, Change{Path: ed.path})
		if before != nil {
			e.changes[i].Before = append([]byte{}, before.data...)
		}
	}
	e.next, e.changes[i].After, e.changes[i].What = next, ed.data, append(e.changes[i].What, what)
	return nil
}

// followCertificates updates the kubeconfig, which names the client certificate by its absolute path.
func (e *editor) followCertificates(from string) error {
	in, to := *e.next, e.next.CertDir.Value
	if from == to || !path.IsAbs(in.Kubeconfig) {
		return nil
	}
	src, err := in.files.read(in.Kubeconfig)
	if src == nil {
		return err
	}
	data, err := replaceScalars(src.data, func(s string) string {
		if rest, inside := strings.CutPrefix(s, from+"/"); inside {
			return to + "/" + rest
		}
		return s
	})
	if err != nil {
		return fmt.Errorf("%s: %w", src.path, err)
	}
	if bytes.Equal(data, src.data) {
		return nil
	}
	ed := edit{src.path, data}
	in.files, _ = in.files.with(ed) // there is no other place to make this edit
	return e.keep(&in, ed, "certificates in "+to)
}

// with returns the files as they would be after an edit, and whether the edit
// would outlast a reboot and an upgrade of the packages.
func (f files) with(ed edit) (files, bool) {
	resolved, err := f.resolve(ed.path)
	top, _, _ := strings.Cut(strings.TrimPrefix(resolved, "/"), "/")
	edited := map[string][]byte{}
	maps.Copy(edited, f.edited)
	edited[resolved] = ed.data
	f.edited = edited
	return f, err == nil && !slices.Contains([]string{"usr", "lib", "run", "snap", "nix", "dev"}, top)
}

// argsBut returns the arguments without any use of one flag.
func argsBut(args []text, name string) []string {
	var rest []string
	for i := 0; i < len(args); i++ {
		if len(allFlags(args[i:i+1], name)) == 0 {
			rest = append(rest, args[i].String())
		} else if args[i].index('=') < 0 {
			i++
		}
	}
	return rest
}

// replaceInPlace returns the edit that writes value where old is written, unless
// old is pieced together from several places. Quotes within old stay, so that
// they still pair up.
func replaceInPlace(old text, value string) []edit {
	if len(old) == 0 || old[0].from.start == old[0].from.end {
		return nil
	}
	last := old[0].from
	src := last.file
	data := slices.Concat(src.data[:last.start], []byte(value))
	for _, c := range old {
		if c.from == last {
			continue
		}
		if c.from.file != src || c.from.start < last.end || len(bytes.Trim(src.data[last.end:c.from.start], `"'`)) > 0 {
			return nil
		}
		data, last = append(data, src.data[last.end:c.from.start]...), c.from
	}
	return []edit{{src.path, append(data, src.data[last.end:]...)}}
}

func insertAfter(t text, more string) edit {
	at := t[len(t)-1].from
	return edit{at.file.path, slices.Concat(at.file.data[:at.end], []byte(more), at.file.data[at.end:])}
}

// appendLine adds to a file, which need not exist, with the line ends that it has.
func (f files) appendLine(name, line string) (edit, error) {
	src, err := f.readText(name)
	data, end := cmp.Or(src, &source{}).data, "\n"
	if bytes.Contains(data, []byte("\r\n")) {
		end = "\r\n"
	}
	if len(data) > 0 && data[len(data)-1] != '\n' {
		line = end + line
	}
	return edit{name, slices.Concat(data, []byte(line+end))}, err
}

// addToCommand returns two ways to end the service's command line with a word:
// where it is written, and by a drop-in that repeats it.
func (in *Install) addToCommand(word string) []edit {
	command := in.unit.execStart[0]
	return []edit{
		insertAfter(command, " "+word),
		{path.Join(adminUnits, in.Service+".d", "zz-reroot-root.conf"), []byte("[Service]\nExecStart=\nExecStart=" + command.String() + " " + word + "\n")},
	}
}
