package host

import (
	"encoding/json"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
)

// The two directories of a root that hold CSI volumes. Either may be a link or a mount.
const (
	podsDir    = "pods"
	stagingDir = "plugins/kubernetes.io/csi"
)

// Volumes is [View.Volumes] on the present mounts.
func (h Host) Volumes(root string) ([]Volume, error) {
	v, err := h.View()
	if err != nil {
		return nil, err
	}
	return v.Volumes(root)
}

// Volumes lists the CSI volumes published or staged under a kubelet root. It enters none.
func (v *View) Volumes(root string) ([]Volume, error) {
	var all []Volume
	pods := v.PodNames()
	for _, base := range []string{podsDir, stagingDir} {
		volumes, err := v.volumesIn(root, base, pods)
		if err != nil {
			return nil, err
		}
		all = append(all, volumes...)
	}
	return all, nil
}

func (v *View) volumesIn(root, base string, pods map[string]string) ([]Volume, error) {
	// A driver that nests its mounts leaves binds on the directories in between, and glob enters none.
	dir, _, err := v.openBeneath(path.Join(root, base))
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.close()
	real, err := v.Resolve(dir.path)
	if err != nil {
		return nil, err
	}
	patterns := []string{"*/volumes/kubernetes.io~csi/*/mount"}
	if base == stagingDir {
		// The first is DRIVER/HASH, and before Kubernetes 1.24 pv/NAME.
		patterns = []string{"*/*/globalmount", "volumeDevices/publish/*/*", "volumeDevices/staging/*"}
	}
	mounted := map[string]bool{}
	for _, m := range v.Below(real) {
		for p := m.Point; p != real && !mounted[p]; p = path.Dir(p) {
			mounted[p] = true
		}
	}
	var volumes []Volume
	for _, pattern := range patterns {
		matches, err := dir.glob(strings.Split(pattern, "/"))
		if err != nil {
			return nil, err
		}
		for _, rel := range matches {
			vol := describeVolume(dir, base, rel)
			vol.Mounted = mounted[path.Join(real, rel)]
			if vol.Pod = pods[vol.PodUID]; vol.Pod == "" && base == podsDir {
				vol.Pod = hostnameOf(dir, vol.PodUID)
			}
			volumes = append(volumes, vol)
		}
	}
	return volumes, nil
}

// glob returns the paths below e that match steps, each a name or "*". The last
// step is not opened, and the others lead through plain directories only.
func (e *entry) glob(steps []string) ([]string, error) {
	names, err := e.names()
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return steps[0] != "*" && name != steps[0] })
	if len(steps) == 1 {
		return names, nil
	}
	var matches []string
	for _, name := range names {
		child, err := e.child(name)
		if absent(err) || errors.Is(err, ErrMountPoint) {
			continue
		} else if err != nil {
			return nil, err
		}
		var below []string
		if child.isDir() {
			below, err = child.glob(steps[1:])
		}
		child.close()
		if err != nil {
			return nil, err
		}
		for _, rel := range below {
			matches = append(matches, name+"/"+rel)
		}
	}
	return matches, nil
}

// describeVolume adds what the kubelet noted in vol_data.json to what the path says.
func describeVolume(dir *entry, base, rel string) Volume {
	vol := Volume{Path: path.Join(dir.path, rel)}
	notes := path.Dir(rel)
	switch steps := strings.Split(rel, "/"); {
	case base == podsDir:
		vol.PodUID, vol.Name = steps[0], steps[3]
	case steps[0] == "volumeDevices":
		vol.Block, vol.Name, vol.Staging = true, steps[2], steps[1] == "staging"
		if notes = path.Join("volumeDevices", vol.Name, "data"); !vol.Staging {
			vol.PodUID = steps[3]
		}
	case steps[0] == "pv":
		vol.Staging, vol.Name = true, steps[1]
	default:
		vol.Staging, vol.Driver = true, steps[0]
	}
	var data struct{ DriverName, VolumeHandle, VolumeLifecycleMode string }
	// A crash can leave the file missing or empty, and the volume counts all the same.
	if text, err := dir.readSmall(notes + "/vol_data.json"); err == nil && json.Unmarshal(text, &data) == nil && data.DriverName != "" {
		vol.Driver, vol.Handle, vol.Inline = data.DriverName, data.VolumeHandle, data.VolumeLifecycleMode == "Ephemeral"
	}
	return vol
}

// PodNames maps UIDs to "namespace/name", from the names of the pods' log
// directories. Names are a courtesy: without them, pods go by their UIDs.
func (v *View) PodNames() map[string]string {
	names := map[string]string{}
	real, err := v.Resolve("/var/log/pods")
	if err != nil {
		return names
	}
	logs, _ := os.ReadDir(v.Local(real))
	for _, log := range logs {
		if parts := strings.Split(log.Name(), "_"); len(parts) == 3 {
			names[parts[2]] = parts[0] + "/" + parts[1]
		}
	}
	return names
}

// hostnameOf returns the name in a pod's hosts file, which outlives its logs.
func hostnameOf(pods *entry, uid string) string {
	text, _ := pods.readSmall(uid + "/etc-hosts")
	_, own, _ := strings.Cut(string(text), "ip6-allrouters\n")
	own, _, _ = strings.Cut(own, "\n")
	name := own[strings.LastIndexByte(own, '\t')+1:]
	// The pod can write this file, so only what could be its name is believed.
	if len(name) > 63 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" || strings.Contains(string(text), "(host network)") {
		return ""
	}
	return name
}
