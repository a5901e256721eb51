package catalog

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Release is an add-on's major, minor and patch number.
type Release [3]int

// Newest returns a release later than any other.
func Newest() Release { return Release{math.MaxInt} }

// ParseRelease reads a version such as "1.5" or "v1.5.2-rc.0". A tag such as
// "latest" or "20260101" is none.
func ParseRelease(s string) (Release, bool) {
	s = strings.TrimPrefix(s, "v")
	if end := strings.IndexAny(s, "-+_"); end >= 0 {
		s = s[:end]
	}
	var r Release
	parts := strings.Split(s, ".")
	for i, part := range parts[:min(len(parts), len(r))] {
		n, err := strconv.Atoi(part)
		if err != nil {
			return Release{}, false
		}
		r[i] = n
	}
	return r, len(parts) > 1
}

// String writes a release as a catalog does.
func (r Release) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%d.%d.%d", r[0], r[1], r[2]), ".0")
}

// ReleaseOf returns the release that an image's tag names, or else the newest.
func ReleaseOf(image string) Release {
	_, tag := SplitImage(image)
	if r, ok := ParseRelease(tag); ok {
		return r
	}
	return Newest()
}

// UnmarshalYAML reads the text as written, so that 1.10 is not 1.1.
func (r *Release) UnmarshalYAML(n *yaml.Node) error {
	var ok bool
	if *r, ok = ParseRelease(n.Value); !ok {
		return fmt.Errorf("line %d: %q is not a version such as 1.5", n.Line, n.Value)
	}
	return nil
}

// Releases is a range of releases. Either end may be open.
type Releases struct {
	Since  Release `yaml:"since"`
	Before Release `yaml:"before"`
}

// Include reports whether r is in the range.
func (rs Releases) Include(r Release) bool {
	return slices.Compare(r[:], rs.Since[:]) >= 0 && (rs.Before == Release{} || slices.Compare(r[:], rs.Before[:]) < 0)
}
