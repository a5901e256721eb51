// Package release installs reroot in each of the ways that docs/install.md
// gives, away from the checkout, and runs the README's first job.
package release

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/test/lab"
)

const module = "github.com/reroot-project/reroot"

func in(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	return cmd
}

func with(cmd *exec.Cmd, env ...string) *exec.Cmd {
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// cloneWorkTree returns a new repository that holds the checkout as it is now, committed or not.
func cloneWorkTree(t *testing.T) string {
	t.Helper()
	clone := t.TempDir()
	lab.Try(t, with(in(lab.Repo(t), "bash", "-euo", "pipefail", "-c", `
		git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$CLONE"
		cd "$CLONE"
		git init -q
		git add -A
		git -c user.name=test -c user.email=test@example.com commit -q -m "$CLONE"
		git remote add origin "file://$CLONE/reroot-project/reroot"`), "CLONE="+clone, "GIT_CONFIG_GLOBAL=/dev/null")).OK(t)
	return clone
}

// firstJob runs the README's first command in dir, which has an examples folder.
func firstJob(t *testing.T, program, dir string) {
	t.Helper()
	diff := lab.Try(t, in(dir, program, "fix", "--distro", "k0s", "--diff", "examples/csi-driver.yaml")).OK(t)
	if !regexp.MustCompile(`(?m)^\+.*/var/lib/k0s/kubelet/plugins_registry`).MatchString(diff) {
		t.Errorf("the diff does not move the registry:\n%s", diff)
	}
}

// postRender installs the Helm 4 plugin, and has it fix the example chart with the reroot in bin.
func postRender(t *testing.T, bin string, install ...string) {
	t.Helper()
	env := []string{"HELM_DATA_HOME=" + t.TempDir(), "PATH=" + bin + ":" + os.Getenv("PATH")}
	lab.Try(t, with(exec.Command("helm4", append([]string{"plugin", "install"}, install...)...), env...)).OK(t)
	render := in(lab.Repo(t), "helm4", "template", "examples/chart", "--post-renderer", "reroot", "--post-renderer-args", "--distro=k0s")
	contains(t, lab.Try(t, with(render, env...)).OK(t), "path: /var/lib/k0s/kubelet/plugins_registry")
}

// release runs goreleaser at the tag v1.2.3 and returns its output folder. It
// builds only this machine's target, and without -trimpath, so that nearly
// everything comes from the build cache.
func release(t *testing.T) string {
	t.Helper()
	clone, config := cloneWorkTree(t), filepath.Join(t.TempDir(), "goreleaser.yaml")
	lab.Try(t, in(clone, "git", "tag", "v1.2.3")).OK(t)
	narrow := `.builds[0].targets |= map(select(. == "linux_` + runtime.GOARCH + `")) | del(.builds[0].flags)`
	check(t, os.WriteFile(config, []byte(lab.Try(t, in(clone, "yq", narrow, ".goreleaser.yaml")).OK(t)), 0o600))
	lab.Try(t, in(clone, "goreleaser", "release", "--clean", "--skip=publish", "--config", config)).OK(t)
	return filepath.Join(clone, "dist")
}

func TestRelease(t *testing.T) {
	lab.Need(t, "goreleaser", "yq", "git", "dpkg-deb", "helm4", "kubectl")
	t.Parallel()
	dist := release(t)
	stem := "reroot_1.2.3_linux_" + runtime.GOARCH
	const plugin = "reroot-helm-plugin-1.2.3.tgz"

	t.Run("checksums", func(t *testing.T) {
		contains(t, lab.Try(t, in(dist, "sha256sum", "--check", "checksums.txt")).OK(t), stem+".tar.gz", stem+".deb", stem+".rpm", plugin)
	})

	t.Run("archive", func(t *testing.T) {
		dir := t.TempDir()
		lab.Try(t, in(dir, "tar", "-xf", filepath.Join(dist, stem+".tar.gz"))).OK(t)
		program := filepath.Join(dir, "reroot")
		firstJob(t, program, dir)
		contains(t, lab.Try(t, exec.Command(program, "version")).OK(t), "reroot v1.2.3 ")
		for _, file := range []string{"LICENSE", "docs/install.md", "completions/reroot.zsh", "completions/reroot.fish", "completions/reroot.ps1"} {
			lab.Try(t, in(dir, "test", "-s", file)).OK(t)
		}
		binary, err := elf.Open(program)
		check(t, err)
		defer binary.Close()
		if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Error("the program is not static")
		}
		postRender(t, dir, filepath.Join(dir, "helm-plugin"))
		postRender(t, dir, "--verify=false", filepath.Join(dist, plugin))
	})

	t.Run("deb", func(t *testing.T) {
		root := t.TempDir()
		lab.Try(t, in(dist, "dpkg-deb", "--extract", stem+".deb", root)).OK(t)
		bin, share := filepath.Join(root, "usr/bin"), filepath.Join(root, "usr/share")
		path := "PATH=" + bin + ":" + os.Getenv("PATH")
		firstJob(t, filepath.Join(bin, "reroot"), filepath.Join(share, "reroot"))
		postRender(t, bin, filepath.Join(share, "reroot/helm-plugin"))

		contains(t, lab.Try(t, with(in(share, "bash", "-c", ". bash-completion/completions/reroot && complete -p reroot"), path)).OK(t), "-F __start_reroot")
		contains(t, lab.Try(t, exec.Command(filepath.Join(bin, "reroot"), "__complete", "fix", "--distro", "")).OK(t), "microk8s")

		bare := regexp.MustCompile(`(?m)(^|\|) +(sudo )?reroot \w`)
		for _, command := range []string{"check", "fix", "values", "version"} {
			help := lab.Try(t, with(exec.Command("kubectl", "reroot", command, "--help"), path)).OK(t)
			_, usage, _ := strings.Cut(help, "\nUsage:")
			if strings.Count(usage, "kubectl reroot "+command) < 2 || bare.MatchString(usage) {
				t.Errorf("the usage and examples should all say kubectl reroot:\n%s", help)
			}
		}
	})

	t.Run("krew", func(t *testing.T) {
		data, err := os.ReadFile(filepath.Join(dist, "krew/reroot.yaml"))
		check(t, err)
		var manifest struct {
			Spec struct {
				Version   string
				Platforms []struct{ URI, SHA256, Bin string }
			}
		}
		check(t, yaml.Unmarshal(data, &manifest))
		if manifest.Spec.Version != "v1.2.3" || len(manifest.Spec.Platforms) != 1 {
			t.Fatalf("want v1.2.3 for one platform:\n%s", data)
		}
		platform := manifest.Spec.Platforms[0]
		archive := filepath.Base(platform.URI)
		contains(t, lab.Try(t, in(dist, "sha256sum", archive)).OK(t), platform.SHA256+" ")
		lab.Try(t, in(dist, "tar", "-tf", archive, platform.Bin)).OK(t)
	})
}

func TestGoInstall(t *testing.T) {
	lab.Need(t, "git")
	t.Parallel()
	clone, bin := cloneWorkTree(t), t.TempDir()
	commit := lab.Try(t, in(clone, "git", "rev-parse", "--short=12", "HEAD")).OK(t)
	t.Cleanup(func() { forget(t, commit) })
	lab.Try(t, with(in(bin, "go", "install", module+"/cmd/reroot@"+commit),
		"GOBIN="+bin, "CGO_ENABLED=0", "GOPRIVATE=github.com/reroot-project", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+clone+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)).OK(t)

	check(t, os.CopyFS(filepath.Join(bin, "examples"), os.DirFS(filepath.Join(clone, "examples"))))
	program := filepath.Join(bin, "reroot")
	firstJob(t, program, bin)
	contains(t, lab.Try(t, exec.Command(program, "version")).OK(t), commit)
}

// forget takes one commit of reroot out of the module cache. A cache of the
// test's own would have every dependency fetched and compiled again.
func forget(t *testing.T, commit string) {
	cache := lab.Try(t, exec.Command("go", "env", "GOMODCACHE")).OK(t)
	for _, pattern := range []string{module + "@*-" + commit, "cache/download/" + module + "/@v/*-" + commit + ".*"} {
		found, err := filepath.Glob(filepath.Join(cache, pattern))
		check(t, err)
		for _, path := range found {
			lab.Try(t, exec.Command("chmod", "-R", "u+w", path)).OK(t)
			check(t, os.RemoveAll(path))
		}
	}
}
