package detect

import (
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/kubelet"
)

// places says what stands at root, which may be unknown, and at the default root.
func places(hostDir, root string) (atRoot, atDefault place) {
	view, err := host.Host{Dir: hostDir}.View()
	describe := func(path string) (place, string) {
		var p host.Place
		failure := err
		if failure == nil {
			p, failure = view.Describe(path)
		}
		if failure != nil {
			return place{Kind: "unknown", Evidence: "unknown: " + failure.Error()}, ""
		}
		return place{Kind: string(p.Kind), Source: p.Source, Evidence: map[host.PlaceKind]string{
			host.Absent:    "absent",
			host.Directory: "a directory",
			host.File:      "a file",
			host.Link:      "a link to ",
			host.Bind:      "a bind mount of ",
			host.Disk:      "a file system of its own, from ",
		}[p.Kind] + p.Source}, p.Real
	}
	atDefault, realDefault := describe(kubelet.DefaultRoot)
	if root == "" {
		return place{}, atDefault
	}
	atRoot, realRoot := describe(root)
	switch {
	case root == kubelet.DefaultRoot || realRoot == "" || realDefault == "":
	case view.Locate(realRoot) == view.Locate(realDefault):
		atDefault.IsRoot = true
		atDefault.Evidence += ": the root, by a name that the kubelet does not use"
	case atDefault.Kind != string(host.Absent):
		atDefault.Evidence += ", apart from the root"
	}
	return atRoot, atDefault
}
