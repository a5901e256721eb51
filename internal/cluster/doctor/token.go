package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
)

// What follows runs inside the probe's pods, with the volume at dir.

// errNotAVolume starts the message by which the probe knows this fault.
var errNotAVolume = errors.New("the volume is only a folder on the node's disk")

func tokenFile(dir, token string) string { return filepath.Join(dir, "."+token) }

// WriteToken writes the token to a file of that name, durably.
func WriteToken(dir, token string) error {
	// Without /proc the check is lost, and the reading pod still finds the fault.
	mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(dir))
	if len(mounts) == 1 && isBareTarget(mounts[0].Root) {
		// A write would itself be stranded data, and keep the kubelet from cleaning up.
		return fmt.Errorf("%w: nothing is mounted at %s", errNotAVolume, mounts[0].Root)
	}
	f, err := os.OpenFile(tokenFile(dir, token), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(token)
	return errors.Join(err, f.Sync(), f.Close())
}

// isBareTarget reports whether a mount shows the kubelet's own folder for a CSI
// volume. Had the driver mounted something there, it would show that instead.
func isBareTarget(root string) bool {
	return path.Base(root) == "mount" && path.Base(path.Dir(path.Dir(root))) == "kubernetes.io~csi"
}

// ReadToken checks and removes what [WriteToken] wrote.
func ReadToken(dir, token string) error {
	switch text, err := os.ReadFile(tokenFile(dir, token)); {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("the file that the first pod wrote is gone")
	case err != nil:
		return err
	case string(text) != token:
		return errors.New("the file that the first pod wrote has changed")
	}
	return os.Remove(tokenFile(dir, token))
}
