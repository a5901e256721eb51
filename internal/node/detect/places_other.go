//go:build !linux

package detect

func places(_, _ string) (atRoot, atDefault place) { return place{}, place{} }
