//go:build !unix

package manifest

import (
	"io/fs"
	"os"
)

// keepOwner does nothing: a new file takes its access rights from its folder.
func keepOwner(*os.File, fs.FileInfo) error { return nil }
