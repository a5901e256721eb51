package lab_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

// child is this test binary again, running one test with more in its environment.
func child(test string, env ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+test+"$")
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

func TestLabEndsWithAKilledTest(t *testing.T) {
	lab.NeedLab(t)
	if os.Getenv("LAB_TEST_VICTIM") != "" {
		l := lab.Up(t)
		l.Boot(t, "a")
		fmt.Println(l.Dir)
		_, _ = io.Copy(io.Discard, os.Stdin) // It is killed while it waits here.
		return
	}
	victim := child(t.Name(), "LAB_TEST_VICTIM=1")
	// An interrupt from a terminal, too, goes to a whole process group.
	victim.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err1 := victim.StdinPipe()
	output, err2 := victim.StdoutPipe()
	if err := errors.Join(err1, err2, victim.Start()); err != nil {
		t.Fatal(err)
	}
	var dir string
	for lines := bufio.NewScanner(output); !strings.HasPrefix(dir, "/") && lines.Scan(); {
		dir = lines.Text()
	}
	node, err := os.ReadFile(dir + "/a/pid")
	if err := errors.Join(err, syscall.Kill(-victim.Process.Pid, syscall.SIGKILL)); err != nil {
		t.Fatal(err)
	}
	if victim.Wait() == nil {
		t.Fatal("the test was not killed")
	}
	for _, path := range []string{dir, "/proc/" + strings.TrimSpace(string(node)) + "/ns/mnt"} {
		lab.Until(t, path+" to go", func() error {
			if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
				return errors.Join(err, fs.ErrExist)
			}
			return nil
		})
	}
}

func TestMissingProgramsSkipExceptInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		got := lab.Try(t, child("TestNodes", "PATH="+t.TempDir(), "CI="+ci))
		if !strings.Contains(got.Stdout, want) || !strings.Contains(got.Stdout, "needs") {
			t.Errorf("with CI=%s, want %s and a reason from %v", ci, want, got)
		}
	}
}
