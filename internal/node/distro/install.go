package distro

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/kubelet"
)

// ErrNone means that no systemd service on the host is known to start a kubelet.
var ErrNone = errors.New("no systemd service starts a kubelet")

// A ControllerError is the [ErrNone] of a host that runs a control plane alone.
type ControllerError struct {
	Name    Name
	Service string

	adminKubeconfig string
}

func (e *ControllerError) Error() string {
	return fmt.Sprintf("this host is a %s controller with no kubelet: %s starts none", e.Name, e.Service)
}

func (e *ControllerError) Unwrap() error { return ErrNone }

// A Name identifies an installer: it is a preset's name, or "systemd" for a plain
// unit that runs the kubelet itself. The journal of a move stores it.
type Name string

// An Install is the way a node's kubelet will be started next.
type Install struct {
	Name Name
	// Service is the systemd unit, such as "kubelet.service".
	Service string
	// Rivals are services that are as likely to be the one in use, and that agree
	// with it. RKE2 installs one for a server and one for an agent.
	Rivals []string
	// Root and CertDir are the kubelet's --root-dir and --cert-dir.
	Root, CertDir Setting
	// Kubeconfig is the file with which the kubelet reaches the API server, if known.
	Kubeconfig string
	// DataDir is the distribution's own directory, which its reset or uninstall
	// deletes. It is "" for kubeadm and plain units.
	DataDir string
	// OwnRoot is the root that the kubelet gets once the distribution's tools have
	// written its settings afresh. It is "" where they leave the settings alone.
	OwnRoot string
	// ControlPlane and Runtime say whether stopping Service also stops a control
	// plane, and the container runtime.
	ControlPlane, Runtime bool
	// Containerd is what the installer gives a containerd of its own, whose process may
	// not show it: k3s's overwrites its command line. For other installers it is zero.
	Containerd Containerd
	// Confined says that the kubelet runs in a strict snap, and sees only part of the host.
	Confined bool
	// Embedded says that the kubelet runs inside another program, whose command line does not show its flags.
	Embedded bool
	// ResetSparesRoot says that a reset may delete DataDir, and with it the setting
	// of the root, and leave a root elsewhere with the old cluster's keys in it.
	ResetSparesRoot bool

	// distribution is nil for a plain unit.
	distribution distribution
	// weakSign is the evidence for a distribution whose service others reuse.
	weakSign string
	files    files
	unit     *unit
	// adminKubeconfig is where a controller keeps the administrator's.
	adminKubeconfig string
	// args are the kubelet's arguments, as far as the files spell them out.
	args []text
	// defaultArgs are those that the installer adds and args override, and finalArgs those that override args.
	defaultArgs, finalArgs []string
	// configAtStart says that the kubelet's configuration file is made anew for each start.
	configAtStart bool
	// nodeName is an installer's own way to say --hostname-override.
	nodeName *flag
	// additions returns ways to give the kubelet a flag so that it wins, the most
	// customary first. They need not all work: each is tried by reading it back.
	additions func(name, value string) ([]edit, error)
}

// A Setting is a directory and the evidence for it.
type Setting struct {
	Value string
	// File and Line are where it is set. For a default, File is the one that
	// would have set it, and Line is 0.
	File string
	Line int
	// Flag is the one flag that decides, such as "--root-dir=/data/kubelet". It is
	// empty for a default. It never holds other arguments, which may be secret.
	Flag string

	written text // the value, if this very directory is written in a file
}

// String gives the evidence in a few words.
func (s Setting) String() string {
	if s.Flag == "" {
		return "the default, since " + s.File + " and the files it reads set nothing else"
	}
	return fmt.Sprintf("%s at %s:%d", s.Flag, s.File, s.Line)
}

// Layout returns the layout that the next start will have.
func (in *Install) Layout() kubelet.Layout {
	return kubelet.Layout{Root: in.Root.Value, DevicePluginDir: kubelet.DefaultRoot + "/device-plugins", CertDir: in.CertDir.Value}
}

// NodeName returns the name of the Node, or "" if it is the host's.
func (in *Install) NodeName() string {
	return settingOr(cmp.Or(in.nodeName, lastFlag(in.args, "hostname-override")), Setting{}).Value
}

// Mentions reports whether the kubelet's flags, configuration file or kubeconfig
// name this path or one below it, or its service reads a file there.
func (in *Install) Mentions(name string) (bool, error) {
	texts := slices.Concat(in.args, in.unit.files)
	for _, file := range []string{settingOr(lastFlag(in.args, "config"), Setting{}).Value, in.Kubeconfig} {
		if !path.IsAbs(file) {
			continue
		}
		src, err := in.files.read(file)
		if err != nil {
			return false, err
		}
		if src != nil {
			texts = append(texts, src.text())
		}
	}
	return slices.ContainsFunc(texts, func(t text) bool {
		return slices.ContainsFunc(strings.Split(t.String(), name)[1:], func(after string) bool {
			return after == "" || strings.ContainsAny(after[:1], blanks+`/"',}`)
		})
	}), nil
}

// Read finds the service that starts the kubelet on the host whose root
// directory is at hostDir ("" or "/" for this one). It only reads files. If
// they do not settle the root it fails with the reason, which is [ErrNone] when
// there is no such service.
func Read(hostDir string) (*Install, error) {
	return read(filesOf(hostDir))
}

func read(f files) (*Install, error) {
	names, err := f.candidateServices()
	if err != nil {
		return nil, err
	}
	// Packages leave units behind, so what runs or is enabled counts for more.
	none, ranks := ErrNone, f.byUse(names)
	for i, rank := range ranks {
		if _, controller := errors.AsType[*ControllerError](none); controller && i == len(ranks)-1 {
			break // a controller in use counts for more than a kubelet that is not
		}
		var found []*Install
		for _, name := range rank {
			in, err := readService(f, name)
			if errors.Is(err, ErrNone) {
				none = err
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			if in != nil {
				found = append(found, in)
			}
		}
		if len(found) > 0 {
			return agree(found)
		}
	}
	return nil, none
}

// controllerOnly is what a distribution's read returns for a service that runs a control plane alone.
func (in *Install) controllerOnly() (bool, error) {
	return false, &ControllerError{in.Name, in.Service, in.adminKubeconfig}
}

func agree(found []*Install) (*Install, error) {
	in := found[0]
	for _, other := range found[1:] {
		if other.Name != in.Name || other.Layout() != in.Layout() {
			return nil, fmt.Errorf("both %s (root %s) and %s (root %s) start a kubelet, and nothing says which is in use",
				in.Service, in.Root.Value, other.Service, other.Root.Value)
		}
		in.Rivals = append(in.Rivals, other.Service)
	}
	return in, nil
}

// readService returns nil for a service that starts no kubelet.
func readService(f files, service string) (*Install, error) {
	u, err := f.readUnit(service)
	if err != nil && !kubeletService(service) {
		return nil, nil // somebody else's service, which is no reason to give up
	}
	if u == nil {
		return nil, err
	}
	in, read := &Install{Name: "systemd", Service: service, files: f, unit: u}, readKubelet
	if d := find(func(d distribution) bool { return d.starts(u) }); d != nil {
		in.Name, in.distribution, read = Name(d.preset().Name), d, d.read
	} else if !u.runsKubelet() {
		return nil, nil
	}
	argv, err := u.argv(f)
	if err != nil {
		return nil, err
	}
	if runs, err := read(in, argv); err != nil || !runs {
		return nil, err
	}
	if in.Root.Value, err = in.directory(in.Root); err != nil {
		return nil, err
	}
	if in.CertDir.Value, err = in.directory(in.CertDir); err != nil {
		return nil, err
	}
	return in, nil
}

// kubeletService reports whether a service's name alone says that it starts a kubelet.
func kubeletService(service string) bool {
	return strings.HasSuffix(service, "kubelet.service") ||
		find(func(d distribution) bool { return slices.Contains(d.services(), service) }) != nil
}

// hintsAtKubelet reports whether a service's name makes it worth reading.
func hintsAtKubelet(service string) bool {
	return strings.Contains(service, "kube") ||
		find(func(d distribution) bool { return d.services() != nil && strings.Contains(service, d.preset().Name) }) != nil
}

func (in *Install) directory(s Setting) (string, error) {
	l, err := kubelet.ForRoot(s.Value)
	if err != nil {
		return "", fmt.Errorf("%s:%d: %q does not name an absolute directory", s.File, s.Line, s.Flag)
	}
	return l.Root, nil
}

// useArgs takes the kubelet's own flags, and upstream's defaults for the rest.
func (in *Install) useArgs(args []text, defaultsFrom string) {
	in.args = args
	in.Root = settingOr(lastFlag(args, "root-dir"), Setting{Value: kubelet.DefaultRoot, File: defaultsFrom})
	in.CertDir = settingOr(lastFlag(args, "cert-dir"), Setting{Value: kubelet.DefaultRoot + "/pki", File: defaultsFrom})
	if kubeconfig := lastFlag(args, "kubeconfig"); kubeconfig != nil {
		in.Kubeconfig = kubeconfig.value.String()
	}
}

func settingOr(f *flag, otherwise Setting) Setting {
	if f == nil {
		return otherwise
	}
	at := f.name[0].from
	value := f.value.String()
	return Setting{Value: value, File: at.file.path, Line: at.line(), Flag: "--" + f.name.String() + "=" + value, written: f.value}
}
