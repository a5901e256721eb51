package kubelet

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"
)

// DefaultRoot is the kubelet's root when it is given no --root-dir.
const DefaultRoot = "/var/lib/kubelet"

// A Layout says where one node's kubelet keeps its files. All paths are the
// host's, spelled as the kubelet was given them: links are not resolved.
type Layout struct {
	// Root is the kubelet's --root-dir.
	Root string `json:"root"`
	// DevicePluginDir holds the device plugins' sockets. It does not follow Root.
	DevicePluginDir string `json:"devicePluginDir"`
	// CertDir is the kubelet's --cert-dir. It does not follow Root unless the
	// distribution makes it.
	CertDir string `json:"certDir"`
}

// ForRoot returns the layout of an upstream kubelet that was given this
// --root-dir and no other directory. The root is cleaned. A relative root,
// "/" and one with control characters are errors.
func ForRoot(root string) (Layout, error) {
	return stock(DefaultRoot).WithRoot(root)
}

func stock(root string) Layout {
	return Layout{Root: root, DevicePluginDir: DefaultRoot + "/device-plugins", CertDir: DefaultRoot + "/pki"}
}

// WithRoot returns l with another root, checked as by [ForRoot]. Certificates
// that a distribution keeps inside a root of its own, as k0s does, go with it.
func (l Layout) WithRoot(root string) (Layout, error) {
	clean := path.Clean(root)
	switch {
	case root == "":
		return Layout{}, errors.New("the kubelet root is empty")
	case !utf8.ValidString(root) || strings.ContainsFunc(root, unicode.IsControl):
		return Layout{}, fmt.Errorf("the kubelet root %q holds characters that are not text", root)
	case !path.IsAbs(root):
		return Layout{}, fmt.Errorf("the kubelet root %q is not an absolute path", root)
	case clean == "/":
		return Layout{}, fmt.Errorf("the kubelet root cannot be / (given as %q)", root)
	}
	if l.Root != DefaultRoot && l.CertDir == l.Root+"/pki" {
		l.CertDir = clean + "/pki"
	}
	l.Root = clean
	return l, nil
}

// Path returns where the node keeps what a default node keeps at entry, a
// slash-separated path below [DefaultRoot] such as "pods" or
// "device-plugins/kubelet.sock".
func (l Layout) Path(entry string) string {
	entry = path.Clean("/" + entry)[1:]
	first, rest, _ := strings.Cut(entry, "/")
	switch first {
	case "device-plugins":
		return path.Join(l.DevicePluginDir, rest)
	case "pki":
		return path.Join(l.CertDir, rest)
	case "config.yaml", "kubeadm-flags.env", "instance-config.yaml", "kubeconfig", "volumeplugins":
		// Installers put these there, and know nothing of --root-dir.
		return path.Join(DefaultRoot, entry)
	}
	return path.Join(l.Root, entry)
}

// PluginRegistry returns the directory that the kubelet watches for the
// registration sockets of CSI and DRA drivers.
func (l Layout) PluginRegistry() string { return l.Path("plugins_registry") }

// PluginDir returns the customary directory for one driver's own socket.
func (l Layout) PluginDir(driver string) string { return path.Join(l.Path("plugins"), driver) }

// PodsDir returns the directory that holds every pod's volumes.
func (l Layout) PodsDir() string { return l.Path("pods") }

// PodResourcesSocket returns the socket of the pod-resources API.
func (l Layout) PodResourcesSocket() string { return l.Path("pod-resources/kubelet.sock") }

// DevicePluginSocket returns the socket at which device plugins register.
func (l Layout) DevicePluginSocket() string { return l.Path("device-plugins/kubelet.sock") }
