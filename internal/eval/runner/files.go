package runner

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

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
	// inTurn says that what is written now is the agent's. ofAgent has the top names of those, and whether each
	// was adopted from another try.
	inTurn  atomic.Bool
	ofAgent sync.Map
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

// create makes or empties a file, and may be called for several at once. The caller masks secrets in what it writes.
func (f *files) create(name string) (*os.File, error) {
	f.claim(name)
	f.used.Store(true)
	if file, err := os.Create(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := os.MkdirAll(filepath.Dir(f.path(name)), 0o755); err != nil {
		return nil, err
	}
	return os.Create(f.path(name))
}

func (f *files) write(name string, content abi.Data) { f.note(f.tryWrite(name, content)) }

func (f *files) tryWrite(name string, content abi.Data) error {
	return f.put(name, secret.Reader(blob.Open(content)))
}

// put writes what has been masked.
func (f *files) put(name string, content io.Reader) error {
	defer disk.Queue()()
	file, err := f.create(name)
	if err != nil {
		return err
	}
	_, err = blob.Copy(file, content)
	return errors.Join(err, file.Close())
}

// replace is put for a file that no kill may leave in part.
func (f *files) replace(name string, content []byte) error {
	if err := f.put(name+".new", bytes.NewReader(content)); err != nil {
		return errors.Join(err, os.RemoveAll(f.path(name+".new")))
	}
	return os.Rename(f.path(name+".new"), f.path(name))
}

// open follows no link out of the run, since an adopted file may have come from anyone.
func (f *files) open(name string) (*os.File, error) {
	run, err := results.OpenFiles(f.run.Path)
	if err != nil {
		return nil, err
	}
	defer run.Close()
	file, _, err := run.Open(f.dir, name)
	return file, err
}

// claim notes a file that is about to be written.
func (f *files) claim(name string) {
	top, _, _ := strings.Cut(filepath.Clean(name), "/")
	if f.inTurn.Load() && !strings.HasPrefix(top, results.PrefixWork) {
		f.ofAgent.LoadOrStore(top, false)
	}
}

// agents returns the top names of the agent's files, but for its saved work.
func (f *files) agents() (names []string) {
	for name := range f.ofAgent.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names
}

// adopt copies an agent's files from a trial's directory in a run, in order.
func (f *files) adopt(ctx context.Context, run, dir string, names []string) error {
	source, err := results.OpenFiles(run)
	if err != nil {
		return err
	}
	defer source.Close()
	defer disk.Queue()()
	for _, name := range names {
		if name == "" || name != filepath.Base(name) || !filepath.IsLocal(name) || dir == "" {
			continue
		}
		f.used.Store(true)
		if err := f.unlessFull(source.Copy(ctx, dir, name, f.path(""), name)); err != nil {
			return abi.Errorf(NotRegradable, "its files cannot be copied: %v", err)
		}
		if !strings.HasPrefix(name, results.PrefixWork) {
			f.ofAgent.Store(name, true)
		}
	}
	return nil
}

// dirEarlier holds the files of an agent's earlier steps, once it has gone on from saved work in a new try.
const dirEarlier = "earlier"

// makeWay moves what was adopted aside, for an agent that is to take the steps after the saved ones.
func (f *files) makeWay() {
	aside := filepath.Join(dirEarlier, time.Now().UTC().Format("20060102-150405.000"))
	for name, isAdopted := range f.ofAgent.Range {
		if name := name.(string); isAdopted.(bool) && name != dirEarlier {
			f.note(os.MkdirAll(f.path(aside), 0o755))
			_ = os.Rename(f.path(name), f.path(filepath.Join(aside, name))) // the source may have lacked it
			f.ofAgent.Delete(name)
			f.ofAgent.Store(dirEarlier, false)
		}
	}
}

// checkName refuses a name of a plugin's choosing that is not its to write.
func checkName(name string) error {
	if !filepath.IsLocal(name) || strings.HasPrefix(filepath.Clean(name), results.PrefixWork) ||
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
