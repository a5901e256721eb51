package distro

import (
	"fmt"
	"path"
	"strings"
	"testing"
)

func cleanOnly(p string) (string, error) { return path.Clean(p), nil }

func TestBootMounts(t *testing.T) {
	const (
		units    = "/etc/systemd/system/"
		diskUnit = `mnt-big\x2ddisk.mount`
		optional = "LABEL=big /mnt/big-disk xfs defaults,nofail 0 0\n"
	)
	enabled := tree{units + diskUnit: "[Mount]\nWhat=/dev/sdb\nWhere=/mnt/big-disk\n", wants + diskUnit: "-> ../" + diskUnit}
	dropIn := func(lines string) tree {
		return enabled.with(tree{kubeletUnit + ".d/a.conf": "[Unit]\n" + lines + "\n"})
	}
	const loose, awaited = "/mnt/big-disk false", "/mnt/big-disk true"
	for name, c := range map[string]struct {
		files tree
		want  string
	}{
		"nothing":                {tree{}, ""},
		"a plain line":           {tree{fstab: "# /dev/sda /old ext4\n\n/dev/sdc none swap sw\nLABEL=big\t/mnt/big-disk/ xfs\r\n"}, awaited},
		"a blank in a path":      {tree{fstab: `/dev/sdb /my\040disk xfs nofail`}, "/my disk false"},
		"nofail":                 {tree{fstab: optional}, loose},
		"a network disk":         {tree{fstab: "/dev/sdb /mnt/big-disk xfs _netdev\n"}, loose},
		"on demand":              {tree{fstab: "/dev/sdb /a xfs noauto\n/dev/sdc /b xfs x-systemd.automount\n"}, ""},
		"a vital bind's source":  {tree{fstab: optional + "/mnt/big-disk/k /var/lib/kubelet none bind\n"}, awaited + ", /var/lib/kubelet true"},
		"an enabled unit":        {enabled, loose},
		"a disabled unit":        {tree{units + diskUnit: enabled[units+diskUnit]}, ""},
		"a masked unit":          {enabled.with(tree{units + diskUnit: "-> /dev/null", fstab: optional}), ""},
		"a conditional unit":     {enabled.with(tree{units + diskUnit + ".d/a.conf": "[Unit]\nConditionPathExists=/dev/sdb\n"}), ""},
		"a vital unit":           {enabled.with(tree{units + "local-fs.target.requires/" + diskUnit: "-> ../" + diskUnit}), awaited},
		"RequiresMountsFor":      {dropIn(`RequiresMountsFor=/opt "/mnt/big-disk/my kubelet"`), awaited},
		"a path beside it":       {dropIn("RequiresMountsFor=/mnt/big-disk2"), loose},
		"an assertion":           {dropIn("AssertPathIsMountPoint=/mnt/big-disk"), awaited},
		"Requires and After":     {dropIn("Requires=a.service " + diskUnit + "\nAfter=" + diskUnit), awaited},
		"Requires with no order": {dropIn("Requires=" + diskUnit), loose},
		"After alone":            {dropIn("After=" + diskUnit), loose},
		"through the runtime": {dropIn("BindsTo=cri.service").with(tree{
			units + "cri.service": "[Unit]\nBefore=kubelet.service\nRequiresMountsFor=/mnt/big-disk/cri\n",
		}), awaited},
	} {
		t.Run(name, func(t *testing.T) {
			mounts, err := BootMounts(c.files.with(tree{kubeletUnit: service("ExecStart=/bin/kubelet")}).write(t), "kubelet.service", cleanOnly)
			var got []string
			for _, m := range mounts {
				got = append(got, fmt.Sprint(m.Point, " ", m.Awaited))
			}
			if err != nil || strings.Join(got, ", ") != c.want {
				t.Errorf("got %v and %q, want %q", err, got, c.want)
			}
		})
	}
}

func FuzzBootMounts(f *testing.F) {
	f.Add("/a /b none bind\n", "[Unit]\nRequires=b.mount kubelet.service\nAfter=b.mount kubelet.service\nRequiresMountsFor=\"/b/c\"\n")
	f.Fuzz(func(t *testing.T, table, unit string) {
		mounts, _ := BootMounts(tree{fstab: "\n" + table, kubeletUnit: "\n" + unit}.write(t), "kubelet.service", cleanOnly)
		for _, m := range mounts {
			if !path.IsAbs(m.Point) {
				t.Errorf("a mount is at %q", m.Point)
			}
		}
	})
}
