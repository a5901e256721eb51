package move

import (
	"fmt"
	"strings"
	"testing"
)

// readsAsSystemdDoes gives systemd and reroot the same awkward files. In the
// kubelet's place is a program that prints its arguments.
func readsAsSystemdDoes(t *testing.T, n node) {
	const units, runtime = "/etc/systemd/system/", "/run/systemd/system/"
	n.Sh(t, "mkdir -p /opt; cp /bin/echo /opt/kubelet")
	n.WriteFile(t, units+"kubelet.service", "[Service]\nType=oneshot\nStandardOutput=truncate:/args\n"+
		"Environment=A=--root-dir=/unit\nEnvironmentFile=-/etc/env/*.env\nExecStart=/opt/kubelet --v=1 $A\n")
	// Each file is added to those before it.
	for i, file := range [][2]string{
		{runtime + "kubelet.service.d/20.conf", "[Service]\nEnvironment=\"B=x y\" 'A=--v=2 --root-dir=/\\x61%N'\n"},
		{units + "kubelet.service.d/10.conf", "[Service]\nEnvironment=A=--root-dir=/earlier\n"},
		{units + "kubelet.service.d/20.conf", "[Unit]\nEnvironment=A=--root-dir=/section\n"},
		{units + "service.d/30.conf", "\ufeff[Service]\r\nEnvironment=\\\r\n; comment\r\n  A=--root-dir=/all\r\n"},
		{"/etc/env/1.env", "\ufeffA=--root-dir=/bom\nexport A=--root-dir=/export\n"},
		{"/etc/env/2.env", " A = --root-dir=/hash#tag  \r\n"},
		{"/etc/env/3.env", "A=\"--v=3 \\\n--root-dir=/qu\" 'ot'ed\n"},
		{"/etc/env/4.env", "A=--root-dir=/'in'\"side\"/$B/a\\\\\\\\b"},
		{"/etc/env/.5.env", "A=--root-dir=/hidden\n"},
		{units + "kubelet.service.d/40.conf", "[Service]\nEnvironment=A=--root-dir=/later C=/c\n"},
		{units + "kubelet.service.d/50.conf", "[Service]\nExecStart=\nExecStart=-@/opt/kubelet name \"$A\" --root-dir=${C}/$C/$${C}/%%\n"},
		{units + "kubelet.service.d/60.conf", "[Service]\nExecStart=\nExecStart=:/opt/kubelet --root-dir=/${C}\n"},
	} {
		n.WriteFile(t, file[0], file[1])
		args := n.Sh(t, "systemctl daemon-reload; systemctl reset-failed; systemctl start kubelet; cat /args")
		root := args[strings.LastIndex(args, "--root-dir=")+len("--root-dir="):]
		want(t, fmt.Sprint("the root after file ", i), n.Run(t, n.Lab.Reroot(t), "detect", "-o", "path"), root)
	}
}
