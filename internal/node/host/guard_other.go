//go:build !linux

package host

// Guard has no mounts to ask here.
func (Host) Guard() func(p string) error { return func(string) error { return nil } }
