package stores

import (
	"path"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
)

// A Site is where a directory's bytes are.
type Site struct {
	// Data is the directory behind all links and binds.
	Data string
	// Disk is the mount point of its file system, which has this Type and Source.
	Disk, Type, Source string

	device string
}

// Where returns the site of a directory, which need not exist.
func Where(v *host.View, dir string) (Site, error) {
	real, err := v.Resolve(dir)
	if err != nil {
		return Site{}, err
	}
	at, data := v.Locate(real), real
	if point := v.Holding(real).Point; point != "/" {
		data = path.Join(v.Names(point)[0], strings.TrimPrefix(real, point))
	}
	// A directory that is bound on itself is no disk, so the widest mount that shows it counts.
	disk := v.Holding(data)
	for _, m := range v.All {
		if at.Within(m.Shows()) && host.Within(data, m.Point) && len(m.Root) < len(disk.Root) {
			disk = m
		}
	}
	return Site{data, disk.Point, disk.Type, disk.Source, at.Device}, nil
}
