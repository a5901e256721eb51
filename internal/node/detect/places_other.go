//go:build !linux

package detect

import "context"

func places(_, _ string) (atRoot, atDefault place) { return place{}, place{} }

func trees(context.Context, string, Result) (engine, []tree) { return engine{}, nil }
