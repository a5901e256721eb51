package deploy

import (
	"fmt"
	"math/rand/v2"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/kubelet"
)

// The chart is told of fromRoot and of ownCatalog. It knows neither unknownRoot,
// which only a pod itself can show, nor nodesRoot, which only the webhook learns.
const (
	fromRoot    = "/srv/written-for"
	unknownRoot = "/opt/k8s"
	nodesRoot   = "/disk/node"
	ownCatalog  = `
version: 1
addons:
  - name: own
    source: this test
    containers:
      - {image: own/driver, csiNode: true}
      - {image: own/agent, settings: [{env: OWN_ROOT}]}
`
)

// A generator makes pods that an API server would take. Most have only one way
// of using a kubelet path, so that no clause of the CEL can stand in for another.
type generator struct {
	*rand.Rand
	// These are of the pod in the making.
	spec      *corev1.PodSpec
	container *corev1.Container
	layout    kubelet.Layout
}

func newGenerator() *generator { return &generator{Rand: rand.New(rand.NewPCG(1, 1))} }

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) preset() kubelet.Layout { return pick(g, kubelet.Presets()...).Layout }

func (g *generator) nodeLayout() kubelet.Layout {
	return pick(g, g.preset(), g.preset(), must(kubelet.ForRoot(nodesRoot)))
}

func (g *generator) pod() corev1.Pod {
	g.spec, g.container = new(corev1.PodSpec), &corev1.Container{Name: "c", Image: "image"}
	g.layout = pick(g, must(kubelet.ForRoot(pick(g, kubelet.DefaultRoot, fromRoot, unknownRoot))), g.preset())
	for range pick(g, 1, 1, 1, 2, 3) {
		pick(g, g.mountsPath, g.mountsPath, g.namesPath, g.namesPath, g.namesPath, g.mountsPluginDir, g.hasRegistrar, g.registersItself, g.isInCatalog)()
	}
	if g.spec.Containers = append(g.spec.Containers, *g.container); g.IntN(4) == 0 {
		g.spec.InitContainers, g.spec.Containers = g.spec.Containers, []corev1.Container{{Name: "main", Image: "image"}}
	}
	if g.IntN(4) == 0 {
		g.spec.Volumes = append(g.spec.Volumes, corev1.Volume{Name: "empty", VolumeSource: corev1.VolumeSource{EmptyDir: new(corev1.EmptyDirVolumeSource)}})
	}
	return corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, Spec: *g.spec}
}

// path is where the pod's layout keeps something, or where a text replace would put it.
func (g *generator) path() string {
	entry := pick(g, "", "pods", "plugins/x/x.sock", "plugins_registry", "pod-resources", "device-plugins", "pki", "config.yaml")
	return pick(g, g.layout.Path(entry), g.layout.Path(entry), path.Join(g.layout.Root, entry))
}

// cut splits a path before one of its slashes.
func (g *generator) cut(p string) (head, tail string) {
	segments := strings.Split(p, "/")
	i := 1 + g.IntN(len(segments)-1)
	return strings.Join(segments[:i], "/"), "/" + strings.Join(segments[i:], "/")
}

// respell returns p as a template may leave it.
func (g *generator) respell(p string) string {
	head, tail := g.cut(p)
	return pick(g, p, p, p, p+"/", head+"/"+tail, head+"/."+tail)
}

// variable returns a reference to a new variable.
func (g *generator) variable(value string) string {
	name := fmt.Sprint("V", len(g.container.Env))
	g.container.Env = append(g.container.Env, corev1.EnvVar{Name: name, Value: value})
	return "$(" + name + ")"
}

func (g *generator) mount(host, at string) *corev1.VolumeMount {
	name := fmt.Sprint("v", len(g.spec.Volumes))
	g.spec.Volumes = append(g.spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: g.respell(host)}}})
	g.container.VolumeMounts = append(g.container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: at})
	return &g.container.VolumeMounts[len(g.container.VolumeMounts)-1]
}

// reach mounts a host's path directly, or as a subPath of one of its parents.
func (g *generator) reach(host, at string) *corev1.VolumeMount {
	if g.IntN(3) > 0 {
		return g.mount(host, at)
	}
	parent, rest := g.cut(host)
	m := g.mount(path.Join("/", parent), at)
	switch g.IntN(3) {
	case 0:
		m.SubPath = rest[1:]
	case 1:
		m.SubPathExpr = rest[1:]
	default:
		m.SubPathExpr = g.variable(rest[1:])
	}
	return m
}

func (g *generator) mountsPath() {
	p := g.path()
	m := g.reach(p, pick(g, p, "/mnt"+fmt.Sprint(len(g.spec.Volumes)), kubelet.DefaultRoot+strings.TrimPrefix(p, g.layout.Root)))
	m.MountPropagation = pick(g, nil, nil, new(corev1.MountPropagationBidirectional))
}

// mountsPluginDir uses the two paths that count under any root.
func (g *generator) mountsPluginDir() {
	if g.IntN(2) == 0 {
		g.reach(unknownRoot+"/plugins_registry", "/plugins")
	} else {
		g.mount(nodesRoot+"/device-plugins", "/plugins")
	}
}

func (g *generator) namesPath() {
	p := g.path()
	switch g.IntN(6) {
	case 0: // it cannot see the host
	case 1:
		g.spec.HostPID, p = true, pick(g, "/proc/1/root", "")+p
	case 2:
		g.mount("/dev", "/dev")
	default:
		parent, rest := g.cut(p)
		at := pick(g, "/host", "/host"+parent, path.Join("/", parent))
		g.mount(path.Join("/", parent), at)
		p = path.Join(at, rest)
	}
	if head, tail := g.cut(p); g.IntN(5) == 0 {
		p = pick(g, func() string { return g.variable(head) + tail }, func() string { return head + "/" + g.variable(tail[1:]) })()
	} else {
		p = g.respell(p)
	}
	g.say(pick(g, p, p, "--dir="+p, "unix://"+p, "cd "+p+" && run"))
}

// say puts a text in one of the places that the engine reads.
func (g *generator) say(text string) {
	c, exec := g.container, &corev1.ExecAction{Command: []string{text}}
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: exec}}
	pick(g,
		func() { c.Command = append(c.Command, text) },
		func() { c.Args = append(c.Args, text) },
		func() { g.variable(text) },
		func() { c.WorkingDir = text },
		func() { c.StartupProbe = probe },
		func() { c.LivenessProbe = probe },
		func() { c.ReadinessProbe = probe },
		func() { c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: exec}} },
		func() { c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: exec}} },
	)()
}

func (g *generator) hasRegistrar() {
	c, socket := g.container, g.layout.Path("plugins/x/csi.sock")
	flag := pick(g, "-", "--") + "kubelet-registration-path"
	pick(g,
		func() { c.Args = append(c.Args, flag+"="+socket) },
		func() { c.Command = append(c.Command, flag, socket) },
		func() { c.Args = append(c.Args, g.variable(flag+"="+socket)) },
	)()
	g.reach(g.layout.PluginRegistry(), "/registration")
}

func (g *generator) registersItself() {
	g.reach(g.layout.PluginRegistry(), "/registry")
	if g.IntN(4) == 0 { // the rest is in another container
		g.spec.Containers = append(g.spec.Containers, *g.container)
		g.container = &corev1.Container{Name: fmt.Sprint("c", len(g.spec.Containers)), Image: "image"}
	}
	entry := pick(g, "", "pods")
	at := path.Join(pick(g, g.layout.Root, g.layout.Root, g.preset().Root), entry)
	g.reach(g.layout.Path(entry), g.respell(at)).MountPropagation = new(corev1.MountPropagationBidirectional)
}

func (g *generator) isInCatalog() {
	c := g.container
	known := pick(g,
		[3]string{"own/driver", "c"}, [3]string{"own/agent", "c", "OWN_ROOT"}, [3]string{"csi-plugin", "csi-plugin", "KUBELET_ROOT_DIR"},
		[3]string{"virt-handler", "virt-handler"}, [3]string{"dcgm-exporter", "c"}, [3]string{"aws-mountpoint-s3-csi-driver", "c", "HOST_KUBELET_PATH"})
	c.Image, c.Name = pick(g, "", "registry.example:5000/team/")+known[0]+pick(g, "", ":v1.9.0", "@sha256:0"), known[1]
	if known[2] != "" && g.IntN(2) == 0 {
		c.Env = append(c.Env, corev1.EnvVar{Name: known[2], Value: g.layout.Root})
	}
	pick(g, func() { g.mount("/dev", "/dev") }, func() { g.spec.HostPID = true }, g.mountsPath)()
}
