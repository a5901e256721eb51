package host

import (
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	plainRoot = "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
	published = "/k/pods/uid/volumes/kubernetes.io~csi/pv"
	staged    = "/k/plugins/kubernetes.io/csi/disk/hash"
	volData   = `{"driverName":"disk","volumeHandle":"handle"}`
)

func TestStranded(t *testing.T) {
	mounted := plainRoot + "21 20 8:16 / " + published + "/mount rw - xfs /dev/sdb rw\n"
	for name, c := range map[string]struct {
		mounts string
		files  map[string]string
		want   string
	}{
		"files at the target":    {plainRoot, map[string]string{published + "/mount/a/b": "12"}, "uid pv disk: 2 bytes"},
		"only directories":       {plainRoot, map[string]string{published + "/mount/subPath/": ""}, ""},
		"files beneath a mount":  {mounted, map[string]string{published + "/mount/a": "1"}, "uid pv disk: 1 bytes hidden"},
		"spoilt vol_data.json":   {plainRoot, map[string]string{published + "/vol_data.json": "", published + "/mount/a": ""}, "uid pv : 0 bytes"},
		"the driver's own notes": {plainRoot, map[string]string{staged + "/globalmount/image-meta.json": "{}"}, ""},
		"a file in the catalog":  {mounted, map[string]string{published + "/mount/.vast-csi-meta": "{}"}, ""},
		"data beside that file":  {mounted, map[string]string{published + "/mount/.vast-csi-meta": "{}", published + "/mount/a/.vast-csi-meta": "1"}, "uid pv disk: 1 bytes hidden"},
		"other files in staging": {plainRoot, map[string]string{staged + "/globalmount/state": "1"}, "  disk: 1 bytes doubtful"},
		"an inline volume": {plainRoot, map[string]string{
			published + "/vol_data.json": `{"driverName":"certs","volumeLifecycleMode":"Ephemeral"}`, published + "/mount/tls.crt": "1",
		}, "uid pv certs: 1 bytes doubtful"},
		"bare staging bound into a pod": {
			plainRoot + "21 20 8:1 " + staged + "/globalmount " + published + "/mount rw - ext4 /dev/sda1 rw\n",
			map[string]string{staged + "/globalmount/a.json": "123", published + "/mount/": ""}, "uid pv disk: 3 bytes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := fakeNode(t, c.mounts, map[string]string{published + "/vol_data.json": volData, staged + "/vol_data.json": volData})
			for name, text := range c.files {
				put(h.Dir+name, text)
			}
			got := ""
			for _, s := range must(must(h.View()).Stranded(t.Context(), "/k", nil)).Found {
				got += fmt.Sprintf("%s %s %s: %d bytes", s.PodUID, s.Name, s.Driver, s.Bytes)
				got += map[bool]string{true: " hidden"}[s.Hidden] + map[bool]string{true: " doubtful"}[s.Doubtful]
			}
			if got != c.want {
				t.Errorf("found %q, want %q", got, c.want)
			}
		})
	}
}

func TestTargetThatIsALinkHoldsNothing(t *testing.T) {
	h := fakeNode(t, plainRoot, map[string]string{published + "/": "", "/elsewhere/file": "1"})
	check(os.Symlink(h.Local("/elsewhere"), h.Local(published+"/mount")))
	if found := must(must(h.View()).Stranded(t.Context(), "/k", nil)).Found; len(found) > 0 {
		t.Errorf("found %+v", found)
	}
}

func TestVolumes(t *testing.T) {
	const block = "/k/plugins/kubernetes.io/csi/volumeDevices"
	h := fakeNode(t, plainRoot+
		"21 20 8:16 / /data"+staged+"/globalmount/handle rw - xfs /dev/sdb rw\n"+
		"22 20 0:5 /sdc /data"+block+"/publish/raw/other rw - devtmpfs udev rw\n",
		map[string]string{
			"/data" + published + "/mount/": "", "/data" + staged + "/globalmount/": "",
			"/data" + block + "/publish/raw/other": "", "/data" + block + "/raw/data/vol_data.json": volData,
			"/data/k/pods/uid/etc-hosts": "fe00::2\tip6-allrouters\n192.0.2.7\tdb-0.db.shop.svc\tdb-0\n",
		})
	check(os.Symlink("data/k", h.Local("/k")))
	want := []Volume{
		{Path: published + "/mount", PodUID: "uid", Pod: "db-0", Name: "pv"},
		{Path: staged + "/globalmount", Driver: "disk", Staging: true, Mounted: true},
		{Path: block + "/publish/raw/other", PodUID: "other", Name: "raw", Driver: "disk", Handle: "handle", Block: true, Mounted: true},
	}
	if diff := cmp.Diff(want, must(h.Volumes("/k"))); diff != "" {
		t.Error(diff)
	}
	put(h.Local("/data/k/pods/uid/etc-hosts"), "ip6-allrouters\n192.0.2.7\t../../etc\n")
	if name := must(h.Volumes("/k"))[0].Pod; name != "" {
		t.Errorf("a pod has named itself %q", name)
	}
}
