package fix

import (
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

const (
	stockRoot = lab.DefaultRoot
	// maxSocket is the longest path that a Unix socket's address holds.
	maxSocket = 107
)

// An addon gives a stand-in's manifest for a name and a node, and a way to see what became of it.
type addon func(name string, n *lab.Node) (manifest string, observe func(*testing.T) outcome)

// An arrangement is one way to write an add-on's paths, and what the kubelet makes of it.
type arrangement struct {
	title string
	addon addon
	want  outcome
	// rule is the contract that check must report broken. A failing arrangement
	// has none if no manifest could show the fault; check must still warn.
	rule string
	// unfixable is for a fault that no move of a path cures.
	unfixable bool
	// nameLength, if set, is that of the add-on's name.
	nameLength int
}

func csi(c standin.CSI) addon {
	return func(name string, n *lab.Node) (string, func(*testing.T) outcome) {
		c := c
		c.Name, c.Node = name, n.Name
		return c.Manifest(), func(t *testing.T) outcome { return observeCSI(t, n, c) }
	}
}

func dra(compiledIn bool) addon {
	return func(name string, n *lab.Node) (string, func(*testing.T) outcome) {
		d := standin.DRA{Name: name, Node: n.Name, CompiledIn: compiledIn}
		return d.Manifest(), func(t *testing.T) outcome { return observeDRA(t, n, d) }
	}
}

func rollingDRA(name string, n *lab.Node) (string, func(*testing.T) outcome) {
	d := standin.DRA{Name: name, Node: n.Name, RollingUpdate: true}
	return d.Manifest(), func(t *testing.T) outcome { return observeDRA(t, n, d) }
}

func provider(name string, n *lab.Node) (string, func(*testing.T) outcome) {
	p := standin.Provider{Name: name, Node: n.Name}
	return p.Manifest(), func(t *testing.T) outcome { return observeProvider(t, n, p) }
}

func device(watcher bool) addon {
	return func(name string, n *lab.Node) (string, func(*testing.T) outcome) {
		d := standin.DevicePlugin{Name: name, Node: n.Name, Watcher: watcher}
		return d.Manifest(), func(t *testing.T) outcome { return observeDevice(t, n, d) }
	}
}

func reader(compiledIn bool) addon {
	return func(name string, n *lab.Node) (string, func(*testing.T) outcome) {
		p := standin.PodResources{Name: name, Node: n.Name, CompiledIn: compiledIn}
		return p.Manifest(), func(t *testing.T) outcome { return observeReader(t, n, p) }
	}
}

// edited is the add-on with a text replaced throughout its manifest.
func (a addon) edited(from, to string) addon {
	return func(name string, n *lab.Node) (string, func(*testing.T) outcome) {
		manifest, observe := a(name, n)
		if !strings.Contains(manifest, from) {
			panic("the manifest has no " + from)
		}
		return strings.ReplaceAll(manifest, from, to), observe
	}
}

// moved is the add-on with another root wherever the default one stands between these two texts.
func (a addon) moved(root, before, after string) addon {
	return a.edited(before+stockRoot+after, before+root+after)
}

func (a addon) replaced(root string) addon  { return a.moved(root, "", "") }
func (a addon) hostPaths(root string) addon { return a.moved(root, " path: ", "") }

// stockWorks is for a kubelet that calls its root by the default name.
func stockWorks() []arrangement {
	return []arrangement{
		{title: "CSI stock", addon: csi(standin.CSI{}), want: works},
		{title: "DRA stock", addon: dra(false), want: works},
		{title: "compiled-in DRA stock", addon: dra(true), want: works},
		{title: "device plugin stock", addon: device(false), want: works},
		{title: "watcher stock", addon: device(true), want: works},
		{title: "reader stock", addon: reader(false), want: works},
	}
}

// foreign is for the default root, given manifests that were adapted to another.
func foreign(root string) []arrangement {
	return []arrangement{
		{title: "CSI for another root", addon: csi(standin.CSI{}.Adapted(root)), want: neverRegisters, rule: "registry"},
		{title: "DRA for another root", addon: dra(false).replaced(root), want: neverRegisters, rule: "registry"},
		{title: "reader for another root", addon: reader(false).replaced(root), want: findsNoKubelet, rule: "host-path"},
	}
}

// stockFails is for another root, with nothing on the host that leads there from the default one.
func stockFails() []arrangement {
	return []arrangement{
		{title: "CSI stock", addon: csi(standin.CSI{}), want: neverRegisters, rule: "registry"},
		{title: "DRA stock", addon: dra(false), want: neverRegisters, rule: "registry"},
		{title: "compiled-in DRA stock", addon: dra(true), want: neverRegisters, rule: "registry"},
		{title: "device plugin stock", addon: device(false), want: works},
		{title: "watcher stock", addon: device(true), want: neverRegisters, rule: "registry"},
		{title: "reader stock", addon: reader(false), want: findsNoKubelet, rule: "host-path"},
		{title: "compiled-in reader stock", addon: reader(true), want: findsNoKubelet, rule: "host-path"},
	}
}

// byHand is what people try on another root.
func byHand(root string) []arrangement {
	halfMoved := standin.CSI{HostRoot: root, RegistrationRoot: root}
	silent, twice := halfMoved, halfMoved
	silent.MakeParents, twice.SecondMountRoot = true, root
	return []arrangement{
		{title: "CSI hostPaths moved", addon: csi(standin.CSI{HostRoot: root}), want: dialsNothing, rule: "endpoint"},
		{title: "CSI hostPaths and registration moved", addon: csi(halfMoved), want: cannotMount, rule: "same-path"},
		{title: "CSI that makes parents, hostPaths and registration moved", addon: csi(silent), want: strands, rule: "same-path"},
		{title: "CSI all moved", addon: csi(standin.CSI{}.Adapted(root)), want: works},
		{title: "CSI mounted at both roots", addon: csi(twice), want: works},
		{title: "CSI socket left outside the root", want: works,
			addon: csi(standin.CSI{MountRoot: root}).moved(root, " path: ", "/pods\n").moved(root, " path: ", "/plugins\n").moved(root, " path: ", "/plugins_registry\n")},

		{title: "DRA text replaced", addon: dra(false).replaced(root), want: works},
		{title: "DRA mounts moved without its variables", addon: dra(false).moved(root, "ath: ", ""), want: cannotListen, rule: "container-path"},
		{title: "DRA hostPaths moved", addon: dra(false).hostPaths(root), want: dialsNothing, rule: "endpoint"},
		{title: "compiled-in DRA text replaced", addon: dra(true).replaced(root), want: cannotListen},
		{title: "compiled-in DRA hostPaths moved", addon: dra(true).hostPaths(root), want: dialsNothing, rule: "endpoint"},
		{title: "compiled-in DRA registry hostPath moved", addon: dra(true).moved(root, " path: ", "/plugins_registry"), want: works},

		{title: "device plugin hostPath moved", addon: device(false).hostPaths(root), want: findsNoKubelet, rule: "host-path"},
		{title: "device plugin text replaced", addon: device(false).replaced(root), want: cannotListen, rule: "host-path"},
		{title: "watcher registry hostPath moved", addon: device(true).moved(root, " path: ", "/plugins_registry"), want: dialsNothing, rule: "endpoint"},
		{title: "watcher registry moved on both sides", addon: device(true).moved(root, "", "/plugins_registry"), want: works},

		{title: "reader hostPath moved", addon: reader(false).hostPaths(root), want: works},
		{title: "reader mount moved without its flag", addon: reader(false).moved(root, "ath: ", ""), want: findsNoKubelet, rule: "container-path"},
		{title: "compiled-in reader text replaced", addon: reader(true).replaced(root), want: findsNoKubelet},
	}
}

// spellings are stock manifests that name the kubelet's paths less plainly, on another root.
func spellings() []arrangement {
	const (
		mountIndent = "\n              "
		itemIndent  = "\n            "
	)
	stock := csi(standin.CSI{})
	// The volumes and mounts named pods become the whole root, and those named plugins something else.
	wholeRoot := stock.edited(stockRoot+"/pods", stockRoot).edited(stockRoot+"/plugins\n", "/run/unused\n")
	subPath := stock.edited(" path: "+stockRoot+"/plugins_registry", " path: "+stockRoot).
		edited("mountPath: /registration", "mountPath: /registration"+mountIndent+"subPath: plugins_registry")
	variable := stock.edited("path="+stockRoot, "path=$(ROOT)").
		edited("args:"+itemIndent+"- registrar", "env: [{name: ROOT, value: "+stockRoot+"}]\n          args:"+itemIndent+"- registrar")
	parent := reader(false).edited(" path: "+stockRoot+"/pod-resources", " path: /var/lib").
		edited("mountPath: "+stockRoot+"/pod-resources", "mountPath: /host/var/lib").edited("socket=", "socket=/host")
	return []arrangement{
		{title: "CSI that mounts the whole root", addon: wholeRoot, want: neverRegisters, rule: "registry"},
		{title: "CSI with the registry as a subPath", addon: subPath, want: neverRegisters, rule: "registry"},
		{title: "CSI with the root in a variable", addon: variable, want: neverRegisters, rule: "registry"},
		{title: "reader through a parent mount", addon: parent, want: findsNoKubelet, rule: "container-path"},
	}
}

// unshared has every path right, and keeps the driver's mounts from reaching the host.
func unshared(root string) []arrangement {
	driver := csi(standin.CSI{}.Adapted(root)).edited("Bidirectional", "HostToContainer")
	return []arrangement{{title: "CSI without Bidirectional", addon: driver, want: strands, rule: "same-path", unfixable: true}}
}

// throughHost has a driver make its mounts by way of the host's /, on another root.
func throughHost(root string) []arrangement {
	driver := standin.CSI{ThroughHost: true}
	return []arrangement{
		{title: "CSI through the host's root stock", addon: csi(driver), want: neverRegisters, rule: "registry"},
		{title: "CSI through the host's root all moved", addon: csi(driver.Adapted(root)), want: works},
	}
}

// handedOn has programs other than the driver itself use the paths that the kubelet
// hands it, on another root. Those that are half moved are as release 512f5e8 fixed them.
func handedOn(root string) []arrangement {
	chroot := standin.CSI{Chroot: true, SkipStage: true}
	return []arrangement{
		{title: "CSI in a chroot stock", addon: csi(chroot), want: neverRegisters, rule: "registry"},
		{title: "CSI in a chroot with its mirrors left", addon: csi(chroot.Adapted(root)).edited("/host"+root, "/host"+stockRoot), want: strands, rule: "same-path"},
		{title: "provider stock", addon: provider, want: findsNoVolume, rule: "host-path"},
		{title: "provider hostPath moved", addon: addon(provider).hostPaths(root), want: findsNoVolume},
	}
}

// rollingUpdates has the socket of a DRA driver with its pod's UID in the name just fit, and just not.
func rollingUpdates(root string) []arrangement {
	driver := addon(rollingDRA).replaced(root)
	fits := maxSocket - len(root+"/plugins//dra-.sock") - 36
	return []arrangement{
		{title: "DRA with rolling updates and a socket of 107 bytes", addon: driver, nameLength: fits, want: works},
		{title: "DRA with rolling updates and a socket of 108 bytes", addon: driver, nameLength: fits + 1, want: cannotListen, rule: "socket-length", unfixable: true},
	}
}

// aliased is for another root that the default one is a link to, or a bind of.
func aliased() []arrangement {
	return []arrangement{
		{title: "CSI stock", addon: csi(standin.CSI{}), want: cannotMount, rule: "same-path"},
		{title: "CSI without staging stock", addon: csi(standin.CSI{SkipStage: true}), want: cannotMount, rule: "same-path"},
		{title: "CSI that makes parents stock", addon: csi(standin.CSI{MakeParents: true}), want: strands, rule: "same-path"},
	}
}

// longEndpoints has a driver's own socket just fit, and just not.
func longEndpoints(root string) []arrangement {
	sized := func(length int) addon {
		c := standin.CSI{SocketDir: strings.Repeat("s", length-len(root+"/plugins//csi.sock"))}
		return csi(c.Adapted(root))
	}
	return []arrangement{
		{title: "CSI endpoint of 107 bytes", addon: sized(maxSocket), want: works},
		{title: "CSI endpoint of 108 bytes", addon: sized(maxSocket + 1), want: tooLong, rule: "socket-length", unfixable: true},
	}
}

// longNames does the same to its registrar's socket. Under the default root every legal name fits.
func longNames(root string) []arrangement {
	driver := csi(standin.CSI{}.Adapted(root))
	fits := maxSocket - len(root+"/plugins_registry/-reg.sock")
	return []arrangement{
		{title: "CSI registration socket of 107 bytes", addon: driver, nameLength: fits, want: works},
		{title: "CSI registration socket of 108 bytes", addon: driver, nameLength: fits + 1, want: tooLong, rule: "socket-length", unfixable: true},
	}
}
