package kubelet_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/reroot-project/reroot/kubelet"
)

// An add-on needs one setting, the root. The package knows what follows it.
func Example() {
	layout, err := kubelet.ForRoot("/var/lib/k0s/kubelet")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(layout.PluginRegistry())
	fmt.Println(layout.PluginDir("gpu.example.com"))
	fmt.Println(layout.PodResourcesSocket())
	fmt.Println(layout.DevicePluginSocket())
	// Output:
	// /var/lib/k0s/kubelet/plugins_registry
	// /var/lib/k0s/kubelet/plugins/gpu.example.com
	// /var/lib/k0s/kubelet/pod-resources/kubelet.sock
	// /var/lib/kubelet/device-plugins/kubelet.sock
}

// On the host, or in a pod with hostNetwork, the node can be asked.
func ExampleDetect() {
	found, err := kubelet.Detect(context.Background())
	if errors.Is(err, kubelet.ErrNotRunning) {
		log.Print("no kubelet yet; try again")
		return
	} else if err != nil {
		log.Fatal(err)
	}
	fmt.Println(found.PluginRegistry())
}

// A pod that mounts the host's / needs no hostNetwork.
func ExampleDetectHost() {
	found, err := kubelet.DetectHost(context.Background(), "/host")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("/host" + found.PodResourcesSocket())
}

func ExampleForDistro() {
	layout, ok := kubelet.ForDistro("microk8s")
	fmt.Println(layout.PodsDir(), ok)
	// Output: /var/snap/microk8s/common/var/lib/kubelet/pods true
}

func ExampleForCommand() {
	layout, _ := kubelet.ForCommand([]string{"/usr/bin/kubelet", "--root-dir", "/data/kubelet/"})
	fmt.Println(layout.Root)
	_, err := kubelet.ForCommand([]string{"/usr/local/bin/k3s", "agent"})
	fmt.Println(err)
	// Output:
	// /data/kubelet
	// the kubelet is embedded in another program, whose command line does not show its root
}

func ExampleLayout_Path() {
	layout, _ := kubelet.ForRoot("/data/kubelet")
	fmt.Println(layout.Path("cpu_manager_state"))
	fmt.Println(layout.Path("config.yaml"))
	// Output:
	// /data/kubelet/cpu_manager_state
	// /var/lib/kubelet/config.yaml
}
