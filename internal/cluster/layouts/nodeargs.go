package layouts

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reroot-project/reroot/kubelet"
)

// k3s and RKE2 publish their arguments, with the config files merged in, as a
// JSON list in which each "--flag=value" is split in two.
const (
	k3sArgs  = "k3s.io/node-args"
	rke2Args = "rke2.io/node-args"
)

var errNoNodeArgs = errors.New("the node does not publish its arguments")

func layoutFromNodeArgs(annotations map[string]string, kubeletVersion string) (kubelet.Layout, error) {
	var args []string
	if json.Unmarshal([]byte(cmp.Or(annotations[k3sArgs], annotations[rke2Args])), &args) != nil || len(args) == 0 {
		return kubelet.Layout{}, errNoNodeArgs
	}
	var words []string // with the flags that k3s left whole split too
	for _, arg := range args {
		if name, value, joined := strings.Cut(arg, "="); joined && strings.HasPrefix(arg, "-") {
			words = append(words, name, value)
		} else {
			words = append(words, arg)
		}
	}
	words = append(words, "", "") // for values that are missing at the end
	argv, dataDir, rootless := []string{"kubelet"}, "", false
	for i, word := range words {
		switch strings.TrimLeft(word, "-") {
		case "kubelet-arg":
			name, value, joined := strings.Cut(words[i+1], "=")
			if !joined {
				value = words[i+2] // "--kubelet-arg --root-dir=X" was split as well
			}
			// "name-=" and "name+=" ask for a place before or after the other uses.
			place := len(argv)
			if strings.HasSuffix(name, "-") {
				place = 1
			}
			argv = slices.Insert(argv, place, "--"+strings.Trim(name, "+-")+"="+value)
		case "data-dir", "d":
			dataDir = words[i+1]
		case "rootless":
			rootless = strings.HasPrefix(word, "-") && words[i+1] != "false"
		}
	}
	layout, err := kubelet.ForCommand(argv)
	if err != nil {
		return kubelet.Layout{}, err
	}
	if rootless && layout.Root == kubelet.DefaultRoot {
		if !path.IsAbs(dataDir) {
			return kubelet.Layout{}, errors.New("rootless k3s keeps the kubelet's files in a user's home, which the Node does not show")
		}
		return layout.WithRoot(dataDir + "/agent/kubelet")
	}
	if annotations[k3sArgs] != "" && before(kubeletVersion, "1.17.3") {
		old, _ := kubelet.ForDistro("k3s-pre-1.17.3")
		layout.DevicePluginDir = old.DevicePluginDir
	}
	return layout, nil
}

// before reports whether a kubelet's version is known to be below release.
func before(kubeletVersion, release string) bool {
	v, err := version.ParseGeneric(kubeletVersion)
	return err == nil && v.LessThan(version.MustParseGeneric(release))
}
