package stores

import (
	"cmp"
	"testing"
)

const (
	k3sSocket, k3sAgent, rke2Agent = "/run/k3s/containerd/containerd.sock", "/var/lib/rancher/k3s/agent", "/var/lib/rancher/rke2/agent"
	snapCommon, snapData           = "/var/snap/microk8s/common", "/var/snap/microk8s/current"
	kubelite, snapContainerd       = "snap.microk8s.daemon-kubelite.service", "snap.microk8s.daemon-containerd.service"
)

// k3s has the kubelet inside, and a containerd that has overwritten its arguments.
func k3s(flags, agent string) files {
	return with(unit("k3s.service", "/usr/local/bin/k3s server "+flags), runtimeAt(k3sSocket, "k3s.service", "containerd"), opened(agent+"/containerd", 20),
		files{"/proc/50/cmdline": "containerd \x00\x00\x00\x00", agent + "/etc/containerd/config.toml": "version = 2\n"})
}

func k3sDropIn(name, text string) files { return files{k3sAgent + "/etc/kubelet.conf.d/" + name: text} }

func rke2(args, config string) files {
	return with(unit("rke2-agent.service", "/usr/bin/rke2 agent"),
		running(60, "rke2-agent.service", "kubelet --container-runtime-endpoint=unix://"+k3sSocket),
		runtimeAt(k3sSocket, "rke2-agent.service", "containerd -c "+rke2Agent+"/etc/containerd/config.toml "+args), opened(rke2Agent+"/containerd", 20),
		files{rke2Agent + "/etc/containerd/config.toml": config})
}

func k0s(dataDir string) files {
	return with(unit("k0sworker.service", "/usr/local/bin/k0s worker --data-dir="+dataDir),
		running(60, "containerd.service", dataDir+"/bin/kubelet --config=/run/k0s/kubelet/config.yaml"),
		runtimeAt("/run/k0s/containerd.sock", "k0sworker.service", dataDir+"/bin/containerd --root="+dataDir+"/containerd --state=/run/k0s/containerd --config=/etc/k0s/containerd.toml"),
		opened(dataDir+"/containerd", 20), files{
			"/run/k0s/kubelet/config.yaml": "containerRuntimeEndpoint: unix:///run/k0s/containerd.sock\n",
			"/etc/k0s/containerd.toml":     "version = 2\nroot = '/overridden'\nimports = ['/run/k0s/containerd-cri.toml']\n",
			"/run/k0s/containerd-cri.toml": "Version = 2\n",
		})
}

func microK8s() files {
	return with(unit(kubelite, "/usr/bin/snap run microk8s.daemon-kubelite"),
		runtimeAt(snapCommon+"/run/containerd.sock", snapContainerd,
			"/snap/microk8s/7/bin/containerd --config /var/snap/microk8s/7/args/containerd.toml --root "+snapCommon+stockRoot+" --state "+snapCommon+"/run/containerd"),
		opened(snapCommon+stockRoot, 20), files{
			snapData: "->7", "/var/snap/microk8s/7/args/containerd.toml": "version = 2\n",
			"/var/snap/microk8s/7/args/kubelet": "--root-dir=${SNAP_COMMON}/var/lib/kubelet\n--container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock\n",
		})
}

func started(command string) files { return running(50, "containerd.service", command) }

func TestContainerdIsFound(t *testing.T) {
	const bound = bigDisk + "22 20 8:16 /containerd " + stockRoot + " rw - xfs /dev/sdb rw\n"
	for name, c := range map[string]struct {
		files         files
		root, service string
	}{
		"with no configuration": {files: stock()},
		"with an empty root":    {files: stock(files{stockConfig: "root = ''"})},
		"by its file":           {files: stock(files{stockConfig: `root = "/data/c/"`}, opened("/data/c", 20)), root: "/data/c"},
		"by its flag":           {files: stock(files{stockConfig: `root = "/no"`}, started("containerd -root /no --root=/data/c"), opened("/data/c", 20)), root: "/data/c"},
		"by relative paths": {
			files: stock(started("containerd -c c.toml"), files{"/proc/50/cwd": "->/srv", "/srv/c.toml": "root = 'data'"}, opened("/srv/data", 20)), root: "/srv/data",
		},
		"by the last import": {files: stock(opened("/nested", 20), files{
			stockConfig:                     "root = '/first'\nimports = ['conf.d/*.toml', '/absent/*.toml']",
			"/etc/containerd/conf.d/a.toml": "imports = ['../nested.toml', '../config.toml']", "/etc/containerd/conf.d/b.toml": "root = '/second'",
			"/etc/containerd/conf.d/c.off": "not TOML", "/etc/containerd/nested.toml": "root = '/nested'",
		}), root: "/nested"},
		"behind a link":               {files: stock(mounts(bigDisk), files{stockRoot: "->/mnt/big/c"}, opened("/mnt/big/c", 21))},
		"behind a bind":               {files: stock(mounts(bound), opened(stockRoot, 22))},
		"with mounts of its own":      {files: stock(files{"/proc/50/ns/mnt": "->mnt:[2]", "/proc/50/mountinfo": "90 80 8:1 /var/lib /lib rw - ext4 /dev/sda1 rw\n"}, opened("/lib/containerd", 90))},
		"by another name of /run":     {files: stock(kubeletWith("--container-runtime-endpoint unix:///var"+stockSocket), files{"/var/run": "->/run"})},
		"by a link to its socket":     {files: stock(kubeletWith("--container-runtime-endpoint=/run/dockershim.sock"), files{"/run/dockershim.sock": "->" + stockSocket})},
		"by the flag, not the file":   {files: stock(kubeletWith("--container_runtime_endpoint="+stockSocket), files{kubeletConfig: "containerRuntimeEndpoint: unix:///no.sock"})},
		"by the process, not a unit":  {files: stock(unit("kubelet.service", "/usr/bin/kubelet --container-runtime-endpoint=/no.sock"))},
		"beside a stopped kubelet":    {files: stock(files{"/proc/60/comm": gone})},
		"with no kubelet's service":   {files: stock(files{"/etc/systemd/system/kubelet.service": gone})},
		"beside a kubelet's child":    {files: stock(running(61, "kubelet.service", "/usr/bin/kubelet --config="+kubeletConfig))},
		"beside kubelet --version":    {files: stock(running(61, "ssh.service", "kubelet --version"))},
		"beside a nested kubelet":     {files: stock(running(9, "x.scope", "kubelet --config=/inside"), files{"/proc/9/status": "Uid:\t0\t0\nNSpid:\t9\t2\n"})},
		"with a socket from systemd":  {files: stock(files{"/proc/1/fd/9": "->socket:[700]"})},
		"while it forks":              {files: stock(running(51, "containerd.service", "containerd"), files{"/proc/51/fd/7": "->socket:[700]", "/proc/51/status": "PPid:\t50\nUid:\t0\t0\n"})},
		"beside a pod's containerd":   {files: stock(running(9, "x.scope", "containerd"), files{sockets: listens(600, stockSocket) + listens(700, stockSocket), "/proc/9/fd/1": "->socket:[600]", "/proc/9/ns/mnt": "->mnt:[2]"})},
		"in cgroups of version 1":     {files: stock(files{"/proc/50/cgroup": "4:memory:/other.service\n1:name=systemd:/runtime.slice/containerd.service\n"})},
		"started by hand":             {files: stock(running(50, "ssh.service", "containerd")), service: "none"},
		"started by a user's systemd": {files: stock(files{"/proc/50/cgroup": "0::/user.slice/user@0.service/app.slice/containerd.service\n"}), service: "none"},
		"beside k0s's own":            {files: stock(running(9, "k0sworker.service", "containerd"), files{"/proc/9/fd/3": "->/var/lib/k0s/containerd/" + database})},

		"in k0s":                       {files: k0s("/srv/k0s"), root: "/srv/k0s/containerd", service: "k0sworker.service"},
		"in k3s":                       {files: k3s("", k3sAgent), root: k3sAgent + "/containerd", service: "k3s.service"},
		"in k3s with a data directory": {files: k3s("--data-dir /srv/k3s", "/srv/k3s/agent"), root: "/srv/k3s/agent/containerd", service: "k3s.service"},
		"in k3s with drop-ins and a root of its template": {
			files: with(k3s("--kubelet-arg=config=/deleted.yaml", k3sAgent), k3sDropIn("00-k3s-defaults.conf", "containerRuntimeEndpoint: unix://"+k3sSocket),
				files{k3sAgent + "/etc/containerd/config.toml": "version = 3\nroot = '/srv/c'"}, opened("/srv/c", 20)),
			root: "/srv/c", service: "k3s.service",
		},
		"beside k3s":           {files: with(k3s("--container-runtime-endpoint "+stockSocket, k3sAgent), runtimeAt(stockSocket, "containerd.service", "containerd"), opened(stockRoot, 20))},
		"in RKE2, by flags":    {files: rke2("--root "+rke2Agent+"/containerd", "version = 2"), root: rke2Agent + "/containerd", service: "rke2-agent.service"},
		"in RKE2, by its file": {files: rke2("", "version = 3\nroot = '"+rke2Agent+"/containerd'"), root: rke2Agent + "/containerd", service: "rke2-agent.service"},
		"in MicroK8s":          {files: microK8s(), root: snapCommon + stockRoot, service: snapContainerd},
	} {
		t.Run(name, func(t *testing.T) {
			v, in := lay(t, c.files)
			r, err := FindRuntime(t.Context(), v, in)
			if err != nil || r.Name != "containerd" || r.PID != 50 || r.Root != cmp.Or(c.root, stockRoot) ||
				cmp.Or(r.Service, "none") != cmp.Or(c.service, "containerd.service") || !r.NeedsOverlay() {
				t.Errorf("got %+v, %v", r, err)
			}
			fails(t, r.Movable(), "")
		})
	}
}

func TestTheRuntimeIsNotGuessed(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"stopped":                 {stock(files{sockets: ""}), "nothing listens on the kubelet's CRI endpoint, " + stockSocket},
		"another's socket":        {stock(kubeletWith("--container-runtime-endpoint=/run/other/containerd.sock")), "nothing listens"},
		"over TCP":                {stock(kubeletWith("--container-runtime-endpoint=tcp://localhost:1")), "is not a socket with an absolute path"},
		"a user's":                {stock(files{"/proc/50/status": "Uid:\t1000\t0\n"}), "no daemon of the node's"},
		"two listeners":           {stock(running(9, "c.service", "containerd"), files{sockets: listens(600, stockSocket) + listens(700, stockSocket), "/proc/9/fd/1": "->socket:[600]"}), "both process 9"},
		"two kubelets":            {stock(running(61, "other.service", "kubelet --config=/other")), "may be the kubelet"},
		"no kubelet":              {stock(files{"/proc/60/comm": gone, "/etc/systemd/system/kubelet.service": gone}), "neither a process nor a service"},
		"k0s's kubelet stopped":   {with(k0s("/var/lib/k0s"), files{"/proc/60/comm": gone}), "k0sworker.service writes its configuration only as it starts it"},
		"still starting":          {stock(files{"/proc/50/fd/3": gone}), "does not show where its data is"},
		"its data deleted":        {stock(files{"/proc/50/fd/3": "->" + stockRoot + "/" + database + " (deleted)"}), "has been deleted"},
		"its disk detached":       {stock(opened("", 33)), "no longer mounted"},
		"a disk mounted over it":  {stock(mounts(systemDisk + "21 20 8:16 / " + stockRoot + " rw - xfs /dev/sdb rw\n")), "a mount hides one of them"},
		"the kubelet's file lost": {stock(files{kubeletConfig: gone}), kubeletConfig + ", does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			v, in := lay(t, c.files)
			r, err := FindRuntime(t.Context(), v, in)
			if fails(t, err, c.want); r.Root != "" {
				t.Errorf("it names the root %s", r.Root)
			}
		})
	}
}

func TestWhatCannotBeMoved(t *testing.T) {
	const (
		cri2, snapshots = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd]\n", stockRoot + "/io.containerd.snapshotter.v1."
		tasks           = "/run/containerd/io.containerd.runtime.v2.task/"
	)
	config := func(text string) files { return files{stockConfig: text} }
	docker := func(flags string) files { return running(70, "docker.service", "/usr/bin/dockerd "+flags) }
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"a root edited since the start": {config("root = '/new'"), "containerd runs on " + stockRoot + ", but its next start would use /new (" + stockConfig + ")"},
		"a file broken since":           {config("version = 2\nroot = \n"), stockConfig + ":2: "},
		"a root that is no text":        {config("root = 5"), stockConfig + ":1: "},
		"a file deleted since":          {started("containerd --config /gone.toml"), "/gone.toml: no such file"},
		"a lost import":                 {config("imports = ['lost.toml']"), "/etc/containerd/lost.toml: no such file"},
		"a directory for a file":        {files{stockConfig + "/": ""}, "is not a regular file"},
		"a later version":               {config("version = 5"), "has version 5"},
		"version 4":                     {config("version = 4"), ""},

		"zfs in version 1":        {config("[plugins.cri.containerd]\nsnapshotter = 'zfs'"), "the snapshotter zfs"},
		"btrfs in version 2":      {config(cri2 + "snapshotter = 'btrfs'"), "the snapshotter btrfs"},
		"devmapper in version 3":  {config("version = 3\n[plugins.'io.containerd.cri.v1.images']\nsnapshotter = 'devmapper'"), "the snapshotter devmapper"},
		"one handler's":           {config(cri2 + "runtimes.kata.snapshotter = 'devmapper'"), "the snapshotter devmapper"},
		"a handler's, version 3":  {config("version = 3\n[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.kata]\nsnapshotter = 'nydus'"), "the snapshotter nydus"},
		"a key of an old version": {config("version = 3\n[plugins.'io.containerd.grpc.v1.cri'.containerd]\nsnapshotter = 'zfs'"), ""},
		"a proxy":                 {config(cri2 + "snapshotter = 'soci'\n[proxy_plugins.soci]\ntype = 'snapshot'"), "another program"},
		"an idle proxy":           {config("[proxy_plugins.soci]\ntype = 'snapshot'"), ""},
		"one that has data":       {files{snapshots + "btrfs/metadata.db": ""}, "the snapshotter btrfs"},
		"one that never had":      {files{snapshots + "btrfs/": "", snapshots + "overlayfs/metadata.db": ""}, ""},

		"a root_path elsewhere":     {config("version = 2\n[plugins.'io.containerd.snapshotter.v1.overlayfs']\nroot_path = '/fast'"), "overlayfs snapshots in /fast, outside"},
		"a root_path in version 1":  {config("[plugins.overlayfs]\nroot_path = '/fast'"), "snapshots in /fast"},
		"a root_path inside":        {config("[plugins.overlayfs]\nroot_path = '" + stockRoot + "/fast'"), ""},
		"an idle root_path":         {config("[plugins.zfs]\nroot_path = '/tank'"), ""},
		"a root_path removed since": {files{"/proc/50/fd/4": "->/fast/metadata.db"}, "snapshots in /fast"},
		"snapshots behind a link":   {files{snapshots + "overlayfs": "->/fast"}, "outside its root"},
		"the state in the root":     {config("state = '" + stockRoot + "/run'"), "state directory"},

		"Docker by its flag":           {docker("-H fd:// --containerd=" + stockSocket), "process 70 (dockerd) uses this containerd too"},
		"Docker by default":            {docker(""), "uses this containerd too"},
		"Docker as its parent":         {with(docker("--containerd=/other.sock"), files{"/proc/50/status": "PPid:\t70\nUid:\t0\t0\n"}), "uses this containerd too"},
		"Docker with one of its own":   {with(docker(""), files{"/etc/docker/daemon.json": `{"containerd": "/other.sock"}`}), ""},
		"Docker with a broken file":    {with(docker(""), files{"/etc/docker/daemon.json": "{"}), "may use this containerd too"},
		"Docker in a pod":              {with(docker(""), files{"/proc/70/ns/mnt": "->mnt:[2]"}), ""},
		"containers that are not pods": {files{tasks + "k8s.io/a/init.pid": "", tasks + "moby/web/init.pid": ""}, "the container web in its namespace moby"},
		"pods alone":                   {files{tasks + "k8s.io/a/init.pid": "", tasks + "moby/": ""}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			v, in := lay(t, stock(c.files))
			r, err := FindRuntime(t.Context(), v, in)
			if err != nil || r.Root != stockRoot {
				t.Fatalf("got %+v, %v", r, err)
			}
			fails(t, r.Movable(), c.want)
		})
	}
}

func TestOverlayIsNeededByChoiceOrByData(t *testing.T) {
	native := files{stockConfig: "[plugins.cri.containerd]\nsnapshotter = 'native'"}
	for want, more := range map[bool]files{false: nil, true: {stockRoot + "/io.containerd.snapshotter.v1.overlayfs/metadata.db": ""}} {
		v, in := lay(t, stock(native, more))
		if r, err := FindRuntime(t.Context(), v, in); err != nil || r.Movable() != nil || r.NeedsOverlay() != want {
			t.Errorf("with %v: got %+v, %v", more, r, err)
		}
	}
}

func TestOtherRuntimesAreNamed(t *testing.T) {
	at := func(socket, unit, command string) files {
		return with(kubeletWith("--container-runtime-endpoint=unix://"+socket), runtimeAt(socket, unit, command))
	}
	dockerd := with(running(70, "docker.service", "dockerd"), files{"/proc/70/fd/5": "->/srv/docker/volumes/metadata.db"})
	for _, c := range []struct {
		files            files
		name, root, step string
	}{
		{at("/run/crio/crio.sock", "crio.service", "/usr/bin/crio"), "CRI-O", "", "crio.service; copy its storage root"},
		{at("/run/crio/crio.sock", "crio.service", "crio --root /srv/crio"), "CRI-O", "/srv/crio", "copy /srv/crio to the new disk"},
		{with(at("/run/cri-dockerd.sock", "cri-docker.service", "cri-dockerd"), dockerd), "Docker", "/srv/docker", "docker.service; copy /srv/docker"},
		{at("/run/cri.sock", "cri-docker.service", "cri-dockerd"), "Docker", "", "copy its data directory"},
		{with(k3s("--docker", k3sAgent), dockerd), "Docker", "/srv/docker", "give docker.service a RequiresMountsFor="},
		{at("/run/isulad.sock", "isulad.service", "isulad"), "isulad", "", "isulad.service"},
	} {
		v, in := lay(t, c.files)
		r, err := FindRuntime(t.Context(), v, in)
		if err != nil || r.Name != c.name || r.Root != c.root {
			t.Errorf("got %+v and %v, want %s in %q", r, err, c.name, c.root)
		}
		fails(t, r.Movable(), "the container runtime is "+c.name+",")
		fails(t, r.Movable(), c.step)
	}
}
