package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// WriteFile replaces a file's content in one step, and keeps its mode and owner.
// If name is a link, the file that it leads to is replaced.
func WriteFile(name string, data []byte) error { return ReplaceFile(name, bytes.NewReader(data)) }

// ReplaceFile is [WriteFile] for content that need not be in memory.
func ReplaceFile(name string, content io.Reader) error {
	if err := replace(name, content); err != nil {
		return fmt.Errorf("cannot write %s, which is unchanged: %w", name, err)
	}
	return nil
}

// CanReplace reports what would keep [ReplaceFile] from making its new file.
func CanReplace(name string) error {
	name, err := filepath.EvalSymlinks(name)
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(name), tempPattern)
	if err != nil {
		return err
	}
	return errors.Join(temp.Close(), os.Remove(temp.Name()))
}

const tempPattern = ".reroot-*"

func replace(name string, content io.Reader) error {
	name, err := filepath.EvalSymlinks(name)
	if err != nil {
		return err
	}
	info, err := os.Stat(name)
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	temp, err := os.CreateTemp(filepath.Dir(name), tempPattern)
	if err != nil {
		return err
	}
	_, err = io.Copy(temp, content)
	// The owner goes first, as a change of owner clears some bits of the mode.
	err = errors.Join(err, keepOwner(temp, info), temp.Chmod(info.Mode()), temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), name)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // the first error is the one to report
	}
	return err
}
