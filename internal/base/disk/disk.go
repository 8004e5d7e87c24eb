// Package disk holds the few file operations that have to be done with care.
package disk

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// WriteFile replaces a file in one step, making its directory if need be. After
// a crash the file has either its old content or its new.
func WriteFile(name string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), name)
	}
	if err != nil {
		_ = os.Remove(f.Name()) // the first error is the one to report
	}
	return err
}

// WriteChecked is WriteFile for a file in a cache, which [ReadChecked] reads.
func WriteChecked(name string, data []byte) error {
	return WriteFile(name, binary.BigEndian.AppendUint32(slices.Clip(data), crc32.ChecksumIEEE(data)), 0o600)
}

// ReadChecked returns nil for a file that is missing or damaged.
func ReadChecked(name string) []byte {
	data, _ := os.ReadFile(name)
	if end := len(data) - crc32.Size; end > 0 && crc32.ChecksumIEEE(data[:end]) == binary.BigEndian.Uint32(data[end:]) {
		return data[:end]
	}
	return nil
}

// WriteJSON is WriteFile for a value, laid out for people to read.
func WriteJSON(name string, v any, mode fs.FileMode) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return WriteFile(name, append(data, '\n'), mode)
}

// ReadJSON reads a file whose "format" must be from 1 to the newest that this
// release knows.
func ReadJSON(name string, newest int, v any) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	var head struct{ Format int }
	if err = json.Unmarshal(data, &head); err == nil {
		err = CheckFormat(head.Format, newest)
	}
	if err == nil {
		err = json.Unmarshal(data, v)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// CheckFormat refuses a format number that this release cannot read.
func CheckFormat(format, newest int) error {
	switch {
	case format < 1:
		return errors.New("it has no format number, so Paddock did not write it")
	case format > newest:
		return fmt.Errorf("it is in format %d, and this release reads up to %d; upgrade Paddock", format, newest)
	}
	return nil
}

// RemoveAll is like os.RemoveAll, but is not stopped by directories that their
// owner has made unwritable.
func RemoveAll(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what still fails
		}
		return nil
	})
	return os.RemoveAll(dir)
}
