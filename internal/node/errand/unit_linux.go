package errand

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

const (
	home        = "/var/lib/reroot"
	programPath = home + "/reroot"
	recordPath  = home + "/errand.json"
	lockPath    = "/run/reroot-errand.lock"

	unitName = "reroot-errand.service"
	unitPath = host.UnitDir + "/" + unitName
	bootLink = host.UnitDir + "/multi-user.target.wants/" + unitName
	unitText = `# Written by reroot move --cluster. It removes itself once no move is halfway.
[Unit]
Description=This node's part of a move of the kubelet's root
RequiresMountsFor=` + home + `
StartLimitIntervalSec=1h
StartLimitBurst=5

[Service]
ExecStart=` + programPath + " " + Command + " --" + UnitFlag + `
Restart=on-failure
RestartSec=2
`
)

// A record is the last errand that was to change the node.
type record struct {
	Request Request `json:"request"`
	// Begun says that the unit has taken it up.
	Begun   bool     `json:"begun,omitempty"`
	Outcome *Outcome `json:"outcome,omitempty"`
}

// load returns an empty record if there is none.
func (n node) load() (rec record, err error) {
	data, err := os.ReadFile(n.Local(recordPath))
	if errors.Is(err, fs.ErrNotExist) {
		return rec, nil
	} else if err == nil {
		err = json.Unmarshal(data, &rec)
	}
	if err == nil {
		err = rec.Request.checkVersion()
	}
	if err != nil {
		return rec, report.WithHint(fmt.Errorf("%s: %w", recordPath, err), "if 'reroot move' on the node shows no move halfway, delete that file")
	}
	return rec, nil
}

func (n node) save(rec record) error {
	data, err := json.MarshalIndent(rec, "", "  ")
	if err != nil {
		return err
	}
	if err := n.MkdirAll(home, 0o700); err != nil {
		return err
	}
	return n.WriteFile(recordPath, append(data, '\n'), 0o600)
}

// handOver has the unit do an errand, after any that it has begun, and waits for the outcome.
func (n node) handOver(ctx context.Context, r Request) Outcome {
	turn, err := os.OpenFile(n.Local(lockPath), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return r.Outcome(nil, err)
	}
	defer turn.Close()
	if err := unix.Flock(int(turn.Fd()), unix.LOCK_EX); err != nil {
		return r.Outcome(nil, fmt.Errorf("lock %s: %w", lockPath, err))
	}
	// One start may go to an earlier errand, and one to this.
	for starts := 0; ; starts++ {
		if err := n.awaitIdle(ctx); err != nil {
			return r.Outcome(nil, err)
		}
		rec, err := n.load()
		switch {
		case err != nil:
		case rec.Request.ID == r.ID && rec.Outcome != nil:
			return *rec.Outcome
		case starts == 2:
			err = report.WithHint(errors.New(unitName+" ended with no outcome"), "on the node, see 'journalctl -u %s' and 'reroot move'", unitName)
			if !rec.Begun {
				err = errors.Join(err, n.removeUnit(ctx))
			}
		case !rec.Begun || rec.Outcome != nil:
			err = n.save(record{Request: r})
		}
		if err == nil {
			err = n.startUnit(ctx)
		}
		if err != nil {
			return r.Outcome(nil, err)
		}
	}
}

func (n node) awaitIdle(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		// It fails for every state but one, and prints none while systemd is being executed afresh.
		state, _ := n.systemctl(ctx, "is-active", unitName)
		return slices.Contains([]string{"inactive", "failed", "unknown"}, state), nil
	})
}

func (n node) startUnit(ctx context.Context) error {
	program, err := os.ReadFile(n.program)
	if err != nil {
		return err
	}
	if err := n.WriteFile(programPath, program, 0o700); err != nil {
		return err
	}
	if _, err := os.Stat(n.Local("/sys/fs/selinux/enforce")); err == nil {
		// The usual policies let systemd run nothing that is labelled as /var/lib is. Where this fails, so may the start, and says so.
		_ = unix.Setxattr(n.Local(programPath), "security.selinux", []byte("system_u:object_r:bin_t:s0"), 0)
	}
	if err := n.WriteFile(unitPath, []byte(unitText), 0o644); err != nil {
		return err
	}
	if _, err := n.systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	_, _ = n.systemctl(ctx, "reset-failed", unitName) // it fails for a unit that has not run
	_, err = n.systemctl(ctx, "start", unitName)
	return err
}

func (n node) removeUnit(ctx context.Context) error {
	for _, file := range []string{bootLink, unitPath, programPath} {
		if err := n.Remove(file); err != nil {
			return err
		}
	}
	_, err := n.systemctl(ctx, "daemon-reload")
	return err
}

// checkRunnable fails if systemd could not run a program from where it is put.
func checkRunnable() error {
	var st unix.Statfs_t
	dir := home
	for dir != "/" && unix.Statfs(dir, &st) != nil {
		dir = path.Dir(dir)
	}
	if st.Flags&unix.ST_NOEXEC != 0 {
		return report.WithHint(fmt.Errorf("%s is mounted with noexec, and the move runs from %s", dir, programPath),
			"mount a file system that allows programs at %s, or run 'reroot move' on the node", home)
	}
	return nil
}
