package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/results"
)

// flagFilesLost marks a trial that has its score, but not all its files.
const flagFilesLost = "files_lost"

// What plugins may save of one trial, besides what they collect from sandboxes.
const (
	maxSavedBytes = 1 << 30
	maxSavedFiles = 10_000
)

// files is a trial's directory, made on first use.
type files struct {
	run        *results.Dir
	dir        string // relative to the run's
	used, lost atomic.Bool
	saved      struct{ bytes, files atomic.Int64 }
}

func (f *files) path(name string) string { return filepath.Join(f.run.Path, f.dir, name) }

// note keeps a failure to write from costing the trial its score. The run stops instead.
func (f *files) note(err error) {
	if err != nil {
		f.lost.Store(true)
		f.run.Fail(err)
	}
}

// begin gives a try a directory that holds no other's files.
func (f *files) begin(run *results.Dir, taskID string, attempt int) {
	defer disk.Queue()()
	dir, replaces, err := run.BeginTry(taskID, attempt)
	f.run, f.dir = run, dir
	f.used.Store(replaces)
	f.note(err)
}

// create makes or empties a file. The caller masks secrets in what it writes.
func (f *files) create(name string) (*os.File, error) {
	if !f.used.Swap(true) || filepath.Dir(name) != "." {
		if err := os.Mkdir(filepath.Dir(f.path(name)), 0o755); err != nil {
			_ = os.MkdirAll(filepath.Dir(f.path(name)), 0o755) // Create reports what matters
		}
	}
	return os.Create(f.path(name))
}

func (f *files) write(name string, content abi.Data) { f.note(f.tryWrite(name, content)) }

func (f *files) tryWrite(name string, content abi.Data) error {
	defer disk.Queue()()
	file, err := f.create(name)
	if err != nil {
		return err
	}
	_, err = blob.Copy(file, secret.Reader(blob.Open(content)))
	return errors.Join(err, file.Close())
}

// checkName refuses a name of a plugin's choosing that is not its to write.
func checkName(name string) error {
	if !filepath.IsLocal(name) ||
		slices.Contains([]string{".", results.FileTrajectory, results.FileAnswer}, filepath.Clean(name)) {
		return abi.Errorf(abi.Denied, "%.200q is not a name that a plugin may give a trial's file", name)
	}
	return nil
}

func (f *files) save(_ context.Context, req abi.Files) error {
	for _, file := range req.Files {
		if err := checkName(file.Path); err != nil {
			return err
		}
		if f.saved.bytes.Add(file.Data.Len()) > maxSavedBytes || f.saved.files.Add(1) > maxSavedFiles {
			return abi.Errorf(abi.TooLarge, "a trial can save %d files of %d GiB in all",
				maxSavedFiles, maxSavedBytes>>30)
		}
		if err := f.unlessFull(f.tryWrite(file.Path, file.Data)); err != nil {
			return err
		}
	}
	return nil
}

// unlessFull notes a full disk, which is no fault of the plugin's, and returns any other error.
func (f *files) unlessFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		f.note(err)
		return nil
	}
	return err
}
