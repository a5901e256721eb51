//go:build !linux

package binds

// Present reports whether a move has left units, which it does only on Linux.
func Present() bool { return false }
