package sandbox

import (
	"path/filepath"
	"slices"
)

// RealPaths returns the host paths that exist as [abi.SandboxSpec] wants its Hidden:
// absolute, with no links in them, and each once.
func RealPaths(names ...string) (paths []string) {
	for _, name := range names {
		absolute, err := filepath.Abs(name)
		if err != nil || name == "" {
			continue
		}
		if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
			paths = append(paths, resolved)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
