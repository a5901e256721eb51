package distro

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// adminUnits is where a node's owner keeps units and drop-ins.
const adminUnits = "/etc/systemd/system"

// unitDirs returns systemd's search path, the strongest first.
func unitDirs() []string {
	return []string{
		"/etc/systemd/system.control", "/run/systemd/system.control", "/run/systemd/transient", "/run/systemd/generator.early",
		adminUnits, "/etc/systemd/system.attached", "/run/systemd/system", "/run/systemd/system.attached", "/run/systemd/generator",
		"/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system", "/run/systemd/generator.late",
	}
}

// A unit holds the settings of a service that decide its command line, after
// all drop-ins. Values are as written, with quotes and specifiers.
type unit struct {
	name, path                           string
	execStart, environment, files, unset []text
}

// candidateServices returns the owner's own services, and the packaged ones
// whose names hint at Kubernetes.
func (f files) candidateServices() ([]string, error) {
	var services []string
	for _, dir := range unitDirs() {
		names, err := f.list(dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if strings.HasSuffix(name, ".service") && !strings.Contains(name, "@") && (dir == adminUnits || hintsAtKubelet(name)) {
				services = append(services, name)
			}
		}
	}
	slices.Sort(services)
	return slices.Compact(services), nil
}

// byUse groups services: running and enabled, running, enabled, neither.
func (f files) byUse(services []string) (ranks [4][]string) {
	enabled := map[string]bool{}
	// A directory that cannot be read only makes a service look disabled.
	dirs, _ := f.list(adminUnits)
	for _, dir := range dirs {
		if strings.HasSuffix(dir, ".wants") || strings.HasSuffix(dir, ".requires") {
			names, _ := f.list(path.Join(adminUnits, dir))
			for _, name := range names {
				enabled[name] = true
			}
		}
	}
	for _, service := range services {
		rank := 0
		if !f.has("/run/systemd/units", "invocation:"+service) {
			rank += 2
		}
		if !enabled[service] {
			rank++
		}
		ranks[rank] = append(ranks[rank], service)
	}
	return ranks
}

// readUnit returns nil for a service that is absent, masked, another's alias
// or has no command.
func (f files) readUnit(name string) (*unit, error) {
	dirs := unitDirs()
	i := slices.IndexFunc(dirs, func(dir string) bool { return f.has(dir, name) })
	if i < 0 {
		return nil, nil
	}
	u := &unit{name: name, path: path.Join(dirs[i], name)}
	if resolved, err := f.resolve(u.path); err != nil || path.Base(resolved) != name && slices.Contains(dirs, path.Dir(resolved)) {
		return nil, err
	}
	dropIns, err := f.dropIns(name)
	if err != nil {
		return nil, err
	}
	for _, file := range append([]string{u.path}, dropIns...) {
		src, err := f.readText(file)
		switch {
		case err != nil:
			return nil, err
		case src != nil && len(src.data) > 0:
			u.merge(src)
		case file == u.path:
			return nil, nil
		}
	}
	if len(u.execStart) == 0 {
		return nil, nil
	}
	return u, nil
}

// dropIns returns a service's drop-ins in the order in which they apply: by
// name, wherever they are. Of two with one name, the stronger place hides the other.
func (f files) dropIns(service string) ([]string, error) {
	var dirs []string
	for _, dir := range unitDirs() {
		dirs = append(dirs, path.Join(dir, service+".d"))
		for i := len(service) - 1; i > 0; i-- {
			if service[i] == '-' {
				dirs = append(dirs, path.Join(dir, service[:i+1]+".service.d"))
			}
		}
	}
	for _, dir := range unitDirs() {
		dirs = append(dirs, path.Join(dir, "service.d"))
	}
	byName := map[string]string{}
	for _, dir := range dirs {
		names, err := f.list(dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if strings.HasSuffix(name, ".conf") && name[0] != '.' {
				byName[name] = cmp.Or(byName[name], path.Join(dir, name))
			}
		}
	}
	var ordered []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		ordered = append(ordered, byName[name])
	}
	return ordered, nil
}

func (u *unit) merge(src *source) {
	lists := map[string]*[]text{"ExecStart": &u.execStart, "Environment": &u.environment, "EnvironmentFile": &u.files, "UnsetEnvironment": &u.unset}
	section := ""
	for _, line := range unitLines(src) {
		if line.startsWith("[") {
			section = line.String()
			continue
		}
		key, value, ok := line.cut('=')
		list := lists[key.trim().String()]
		switch value = value.trim(); {
		case !ok || list == nil || section != "[Service]":
		case len(value) == 0:
			*list = nil
		default:
			*list = append(*list, value)
		}
	}
}

// unitLines returns the logical lines. A final backslash joins a line to the
// next one that is no comment.
func unitLines(src *source) []text {
	all := src.text()
	if bom := "\ufeff"; strings.HasPrefix(string(src.data), bom) {
		all = all[len(bom):]
	}
	var lines []text
	var pending text
	for _, line := range all.split('\n') {
		if line = line.trimRight("\r"); line.trimLeft(blanks).startsWith("#;") {
			continue
		}
		pending = append(pending, line...)
		if backslashes := len(line) - len(line.trimRight(`\`)); backslashes%2 == 1 {
			pending[len(pending)-1].b = ' '
			continue
		}
		lines, pending = append(lines, pending.trim()), nil
	}
	return append(lines, pending.trim())
}

// execPrefixes may come before the program in an ExecStart.
const execPrefixes = "@-:+!|"

// program returns the path of the service's program, as written.
func (u *unit) program() string {
	words, _ := splitWords(u.execStart[0], true)
	if len(words) == 0 {
		return ""
	}
	return words[0].trimLeft(execPrefixes).String()
}

// argv returns the arguments that systemd gives the program.
func (u *unit) argv(f files) ([]text, error) {
	if len(u.execStart) > 1 {
		at := u.execStart[1].span()
		return nil, fmt.Errorf("%s:%d: a second ExecStart must follow an empty one", at.file.path, at.line())
	}
	words, err := u.words(u.execStart[0])
	if err != nil {
		return nil, err
	}
	env, err := u.variables(f)
	if err != nil {
		return nil, err
	}
	prefixes, args := words[0][:len(words[0])-len(words[0].trimLeft(execPrefixes))], words[1:]
	if prefixes.index('@') >= 0 && len(args) > 0 {
		args = args[1:] // the name under which the program runs
	}
	if prefixes.index(':') >= 0 {
		return args, nil
	}
	return expand(args, env), nil
}

// words splits a setting's value and resolves its specifiers.
func (u *unit) words(value text) ([]text, error) {
	words, closed := splitWords(value, true)
	if !closed {
		at := value.span()
		return nil, fmt.Errorf("%s:%d: a quote is not closed", at.file.path, at.line())
	}
	for i, word := range words {
		words[i] = u.specify(word)
	}
	return words, nil
}

// unresolved stands for a specifier that depends on the running system. No
// directory may hold it, so a root that does is unknown.
const unresolved = "\uFFFD\x01"

func (u *unit) specify(t text) text {
	short := strings.TrimSuffix(u.name, ".service")
	values := map[byte]string{
		'%': "%", 'n': u.name, 'N': short, 'p': short, 'i': "", 'h': "/root",
		't': "/run", 'S': "/var/lib", 'C': "/var/cache", 'L': "/var/log", 'E': "/etc",
	}
	var out text
	for i := 0; i < len(t); i++ {
		if t[i].b != '%' || i+1 == len(t) {
			out = append(out, t[i])
			continue
		}
		value, known := values[t[i+1].b]
		if !known {
			value = unresolved
		}
		out = append(out, made(value, t[i:i+2].span())...)
		i++
	}
	return out
}
