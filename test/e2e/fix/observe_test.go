package fix

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// An outcome is what became of an add-on on a real kubelet. Each is concluded
// from something that happened, never from a wait in which nothing did.
type outcome string

const (
	works outcome = "works"
	// It listens, and the kubelet has since dialled a newer socket but not this one.
	neverRegisters outcome = "never registers"
	// The add-on reports that it could not make its socket.
	cannotListen outcome = "cannot listen"
	// The add-on reports that the kubelet's socket is not where it looks.
	findsNoKubelet outcome = "finds no kubelet"
	// The kubelet reports that nothing is at the advertised path.
	dialsNothing outcome = "the kubelet dials an empty place"
	// The kubelet reports that it cannot dial a socket that is there.
	tooLong outcome = "the kubelet cannot dial so long a path"
	// The kubelet reports the driver's failure to make a folder under the root.
	cannotMount outcome = "cannot mount"
	// The kubelet reports a provider's failure to write at the path that it was handed.
	findsNoVolume outcome = "finds no volume"
	// The pod runs, and its write is on the node's disk instead of in the volume.
	strands outcome = "strands writes"
)

const registered = "registered by the watcher"

// A sign is a line that settles an outcome, if it holds all these parts.
type sign struct {
	outcome outcome
	parts   []string
}

func when(o outcome, parts ...string) sign { return sign{o, parts} }

// await reads some text until it shows one of the signs.
func await(t *testing.T, read func() string, signs ...sign) (found outcome) {
	t.Helper()
	lab.Until(t, fmt.Sprint("one of ", signs), func() error {
		text := read()
		for _, s := range signs {
			for line := range strings.Lines(text) {
				if !slices.ContainsFunc(s.parts, func(part string) bool { return !strings.Contains(line, part) }) {
					found = s.outcome
					return nil
				}
			}
		}
		return errors.New(text)
	})
	return found
}

// registration follows a plugin that listens in what it takes for the registry, up to the kubelet's verdict.
func registration(t *testing.T, n *lab.Node, name, socket string) outcome {
	t.Helper()
	socket = n.Layout.Root + "/plugins_registry/" + socket
	if n.Try(t, "test", "-S", socket).Code != 0 {
		standin.WaitWatcher(t, n)
		if logs := standin.Logs(t, n, name); strings.Contains(logs, registered) || strings.Contains(logs, "advertising") {
			t.Fatalf("the kubelet found a plugin that is not at %s:\n%s", socket, logs)
		}
		return neverRegisters
	}
	return await(t, func() string { return standin.Logs(t, n, name) + linesWith(n.KubeletLog(t), socket) },
		when(works, registered),
		when(tooLong, "dial unix", "invalid argument"),
		when(dialsNothing, "dial unix", "no such file"),
		when(dialsNothing, "failed to dial device plugin"))
}

func linesWith(text, part string) string {
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool { return !strings.Contains(line, part) }), "")
}

// fate is a pod's events, and then a line "ready" if it is.
func fate(t *testing.T, n *lab.Node, label, name string) func() string {
	return func() string {
		if slices.ContainsFunc(n.Lab.Pods(t, label+"="+name), lab.Ready) {
			return "the pod is ready"
		}
		return n.Lab.Events(t, name)
	}
}

func observeCSI(t *testing.T, n *lab.Node, c standin.CSI) outcome {
	standin.WaitLog(t, n, c.Name, "listening on /registration")
	n.WaitPod(t, "app="+c.Name)
	if o := registration(t, n, c.Name, c.Name+"-reg.sock"); o != works {
		if c.Registered(n) == nil {
			t.Fatalf("%s, and yet the CSINode lists it", o)
		}
		return o
	}
	v := c.Write(t, n, c.Name)
	o := await(t, fate(t, n, "writer", v.Name), when(works, "the pod is ready"), when(cannotMount, "mkdir "+n.Layout.Root+"/", "no such file"))
	if o != works {
		n.Lab.Kubectl(t, "delete", "pod", v.Name, "--wait=false")
		return o
	}
	target := v.Target(n.Layout.Root, v.WaitWritten(t))
	if !v.Stored(t) {
		if n.Run(t, "cat", target+"/proof") != v.Name || n.Mounts(t, target) != nil {
			t.Fatalf("the write is neither in the volume nor in a plain folder at %s", target)
		}
		return strands
	}
	// A driver that works also lets go of a volume, and the data stays.
	n.Lab.Kubectl(t, "delete", "pod", v.Name)
	if mounts := n.Mounts(t, target); mounts != nil || !v.Stored(t) {
		t.Fatalf("after the pod's end: mounts %q, data kept: %v", mounts, v.Stored(t))
	}
	return works
}

// observeProvider gives the provider a driver that is right for the node.
func observeProvider(t *testing.T, n *lab.Node, p standin.Provider) outcome {
	c := standin.CSI{Name: p.Name + "-driver", Node: n.Name, Provider: p.Name, SkipStage: true}.Adapted(n.Layout.Root)
	n.Lab.Apply(t, c.Manifest())
	standin.WaitLog(t, n, p.Name, "listening on")
	c.WaitRegistered(t, n)
	v := c.Write(t, n, p.Name)
	o := await(t, fate(t, n, "writer", v.Name), when(works, "the pod is ready"), when(findsNoVolume, "/mount/secret", "no such file"))
	if o == works {
		n.Run(t, "test", "-f", v.Dir()+"/secret")
	}
	n.Lab.Kubectl(t, "delete", "--wait=false", "pod/"+v.Name, "daemonset/"+c.Name)
	return o
}

func observeDRA(t *testing.T, n *lab.Node, d standin.DRA) outcome {
	logs := func() string { return standin.Logs(t, n, d.Name) }
	if o := await(t, logs, when(works, "listening on"), when(cannotListen, "bind: no such file"), when(cannotListen, "bind: invalid argument")); o != works {
		return o
	}
	socket := d.Name + "-reg.sock"
	if d.RollingUpdate {
		socket = path.Base(n.Sh(t, "echo "+n.Layout.Root+"/plugins_registry/"+d.Name+"-*-reg.sock"))
	}
	verdict := registration(t, n, d.Name, socket)
	// Registered or not, the driver publishes its device and the scheduler hands that out.
	claim := d.Claim(t, n)
	defer n.Lab.Kubectl(t, "delete", "pod", claim, "--wait=false")
	o := await(t, fate(t, n, "claimant", claim), when(works, "the pod is ready"),
		when(neverRegisters, d.Name+" is not registered"), when(dialsNothing, "dial unix", "no such file"))
	if (o == neverRegisters) != (verdict == neverRegisters) {
		t.Fatalf("the watcher says %q, but the pod %q", verdict, o)
	}
	if o == works {
		standin.WaitLog(t, n, d.Name, "prepared claim "+claim)
	}
	return o
}

func observeDevice(t *testing.T, n *lab.Node, d standin.DevicePlugin) outcome {
	const watching outcome = "awaits the watcher"
	o := await(t, func() string { return standin.Logs(t, n, d.Name) },
		when(works, "registered by calling"), when(watching, "listening on", "/plugins_registry/"),
		when(cannotListen, "bind: no such file"), when(findsNoKubelet, "kubelet.sock", "no such file"))
	if o == watching {
		o = registration(t, n, d.Name, d.Name+".sock")
	}
	if o == works {
		d.WaitAllocatable(t, n)
	} else if d.Allocatable(n) == nil {
		t.Fatalf("%s, and yet the node offers its device", o)
	}
	return o
}

func observeReader(t *testing.T, n *lab.Node, p standin.PodResources) outcome {
	return await(t, func() string { return standin.Logs(t, n, p.Name) },
		when(works, "pod-resources answers"), when(findsNoKubelet, "kubelet.sock", "no such file"))
}
