package results

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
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
