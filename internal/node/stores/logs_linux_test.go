package stores

import "testing"

func TestFindLogs(t *testing.T) {
	const usual = "/var/log/pods"
	config := func(text string) files { return files{kubeletConfig: text} }
	logged := func(container, dir string) files {
		return files{"/var/log/containers/" + container + ".log": "->" + dir + "/ns_pod_uid/" + container + "/0.log", dir + "/ns_pod_uid/" + container + "/0.log": ""}
	}
	dropIns := kubeletWith("--config-dir /conf.d")
	for name, c := range map[string]struct {
		files     files
		dir, fail string
	}{
		"by default":   {files: stock(logged("a", usual)), dir: usual},
		"in YAML":      {files: stock(config("podLogsDir: /logs/")), dir: "/logs"},
		"in JSON":      {files: stock(config(`{"podLogsDir": "/logs"}`)), dir: "/logs"},
		"when stopped": {files: stock(config("podLogsDir: /logs"), files{"/proc/60/comm": gone}), dir: "/logs"},
		"in drop-ins": {files: stock(dropIns, config("podLogsDir: /file"), files{
			"/conf.d/10.conf": "podLogsDir: /first", "/conf.d/20/a.conf": "podLogsDir: /logs", "/conf.d/30.conf": "maxPods: 9", "/conf.d/40.yaml": "podLogsDir: /skipped",
		}), dir: "/logs"},
		"in k0s":               {files: with(k0s("/var/lib/k0s"), files{"/run/k0s/kubelet/config.yaml": "podLogsDir: /logs"}), dir: "/logs"},
		"in k3s, by --config":  {files: with(k3s("--kubelet-arg config=/k.yaml", k3sAgent), files{"/k.yaml": "podLogsDir: /logs"}), dir: "/logs"},
		"in k3s, by a drop-in": {files: with(k3s("", k3sAgent), k3sDropIn("20-cli-config-dir/a.conf", "podLogsDir: /logs")), dir: "/logs"},
		"in RKE2":              {files: rke2("", ""), dir: usual},
		"in MicroK8s":          {files: microK8s(), dir: usual},

		"edited since the start":     {files: stock(config("podLogsDir: /logs"), logged("a", usual)), fail: "gives /logs, but its containers log in " + usual},
		"edited, and then restarted": {files: stock(config("podLogsDir: /logs"), logged("a", usual), logged("b", "/logs")), dir: "/logs"},
		"a link that dangles":        {files: stock(files{"/var/log/containers/a.log": "->/old/ns_pod_uid/a/0.log"}), dir: usual},
		"relative":                   {files: stock(config("podLogsDir: logs")), fail: "logs, is not an absolute path"},
		"a broken file":              {files: stock(config("a: b\npodLogsDir: [1]")), fail: kubeletConfig + ": yaml: unmarshal errors: line 2"},
		"a broken drop-in":           {files: stock(dropIns, files{"/conf.d/1.conf": "{", "/conf.d/2.conf": ""}), fail: "/conf.d/1.conf: "},
		"a relative --config":        {files: stock(kubeletWith("--config k.yaml")), fail: "k.yaml, is not an absolute path"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, err := FindLogs(lay(t, c.files))
			if fails(t, err, c.fail); dir != c.dir {
				t.Errorf("got %q, want %q", dir, c.dir)
			}
		})
	}
}
