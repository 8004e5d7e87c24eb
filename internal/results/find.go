package results

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-run/paddock/abi"
)

// Inside returns the names of the runs in a directory that a launch wrote, or the
// one name "." for a run directory. It fails for any other.
func Inside(dir string) (names []string, err error) {
	if _, err = ReadRun(dir); !errors.Is(err, fs.ErrNotExist) {
		return []string{"."}, err
	}
	entries, _ := os.ReadDir(dir) // err already says that it holds no run
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(dir, entry.Name(), FileRun)); err == nil {
			names = append(names, entry.Name())
		}
	}
	if names == nil {
		return nil, err
	}
	return names, nil
}

// runsIn is [Inside] for a name that was typed.
func runsIn(dir string) ([]string, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, abi.Errorf(abi.BadSettings, "%s is a file; name a run's directory", dir)
	}
	return Inside(dir)
}

// IsOneRun reports whether dirs is one run's directory, and not a launch's.
func IsOneRun(dirs []string) bool {
	_, err := ReadRun(dirs[0])
	return err == nil && len(dirs) == 1
}

// Under is like [runsIn], and also looks into the launches that dir holds.
func Under(dir string) ([]string, error) {
	names, err := runsIn(dir)
	if slices.Contains(names, ".") {
		return names, err
	}
	entries, _ := os.ReadDir(dir) // err says why not
	for _, entry := range entries {
		if inner, _ := Inside(filepath.Join(dir, entry.Name())); !slices.Contains(inner, ".") {
			for _, name := range inner {
				names, err = append(names, filepath.Join(entry.Name(), name)), nil
			}
		}
	}
	slices.Sort(names)
	return names, err
}
