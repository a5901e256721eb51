package host

import "fmt"

// Usage is the size of a tree. Hard links count once in Bytes and Disk.
type Usage struct {
	// Files counts all that is not a directory.
	Files int64 `json:"files"`
	Dirs  int64 `json:"-"`
	// Bytes is the length of the regular files, holes included.
	Bytes int64 `json:"bytes"`
	// Disk is the space taken.
	Disk int64 `json:"-"`
}

// Plus returns the size of two trees together.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Files + v.Files, u.Dirs + v.Dirs, u.Bytes + v.Bytes, u.Disk + v.Disk}
}

// FormatBytes returns a size for people, such as "1.5 GiB".
func FormatBytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1023.95; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}
