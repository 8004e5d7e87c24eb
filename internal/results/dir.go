package results

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/secret"
)

const (
	fileLock = ".lock"
	// fileReserve holds disk space, which is given up when the disk fills so
	// that the trials under way can still be recorded.
	fileReserve = ".reserve"
	reserveSize = 1 << 20
	// syncEvery bounds what a power cut can lose. A killed process loses nothing.
	syncEvery = 250 * time.Millisecond
)

// Dir is a run directory that this process alone may write. While trials are
// being appended, only its own methods and FindWork may be called.
type Dir struct {
	*Records
	// Resumed says that the directory already held the run.
	Resumed bool

	lock   disk.Lock
	mu     sync.Mutex
	log    *os.File
	syncer *time.Timer // pending if there are records to sync
	err    error
	// announced is what the list of running trials has.
	announced []byte
	// plan is nil until an attempt is added.
	plan *os.File
}

// Open starts a run in a directory, or resumes it with tasks added to its plan.
// It gives the run its Format, and a new run its ID.
func Open(name string, run Run, tasks []Task) (_ *Dir, err error) {
	if err := os.MkdirAll(name, 0o755); err != nil {
		return nil, abi.Errorf(abi.BadSettings, "make the run directory: %v", err)
	}
	if err := checkOurs(name); err != nil {
		return nil, err
	}
	d := &Dir{}
	// A reader holds the lock for a moment, to see whether anyone else does.
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	d.lock, err = disk.WaitLock(ctx, filepath.Join(name, fileLock), disk.Exclusive)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, abi.Errorf(abi.BadSettings,
			"another process is writing to %s; wait for it, or choose another --out", name)
	} else if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			d.lock.Release()
		}
	}()
	_ = os.Remove(filepath.Join(name, fileRunning)) // a killed process leaves one
	switch d.Records, err = Read(name); {
	case errors.Is(err, fs.ErrNotExist):
		run.Format, run.ID, run.Created = Format, strings.ToLower(rand.Text()[:16]), time.Now().UTC()
		d.Records = newRecords(name)
		err = d.writeRun(run)
	case err == nil && d.isBlank() && d.changes(run, tasks) != nil:
		d.Resumed, err = true, d.replace(run)
	case err == nil:
		d.Resumed, err = true, d.CheckResume(run, tasks)
	}
	if err == nil {
		err = d.finishReplacements()
	}
	if err == nil {
		err = d.extend(tasks)
	}
	if err == nil {
		err = d.openLog()
	}
	return d, err
}

// replace puts a run in the place of a blank one. It keeps the ID, which labels
// any sandbox that the other left.
func (d *Dir) replace(run Run) error {
	for _, file := range []string{FileSummary, FileTasks} {
		if err := os.Remove(filepath.Join(d.Path, file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	run.Format, run.ID, run.Created = Format, d.Run.ID, time.Now().UTC()
	d.Records = newRecords(d.Path)
	return d.writeRun(run)
}

func (r *Records) writeRun(run Run) error {
	r.Run = run.masked().sealed()
	return disk.WriteJSON(r.join(FileRun), r.Run, 0o644)
}

// checkOurs refuses a directory in which a new run would overwrite something.
func checkOurs(name string) error {
	if _, err := os.Stat(filepath.Join(name, FileRun)); err == nil {
		return nil
	}
	for _, file := range []string{FileTasks, FileTrials, FileSummary, dirTrials, dirTries} {
		if _, err := os.Lstat(filepath.Join(name, file)); err == nil {
			return abi.Errorf(abi.BadSettings,
				"%s has a %s but no %s, so it is not a run directory; choose another --out", name, file, FileRun)
		}
	}
	return nil
}

// openLog opens trials.jsonl, and mends its end.
func (d *Dir) openLog() (err error) {
	if d.log, err = os.OpenFile(filepath.Join(d.Path, FileTrials), os.O_RDWR|os.O_CREATE, 0o644); err != nil {
		return err
	}
	last := []byte{'\n'}
	if err = d.log.Truncate(d.end); err == nil && d.end > 0 {
		_, err = d.log.ReadAt(last, d.end-1)
	}
	if err == nil && last[0] != '\n' {
		err = d.write([]byte{'\n'})
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(d.Path, fileReserve), make([]byte, reserveSize), 0o644)
	}
	if err != nil {
		_ = os.Remove(filepath.Join(d.Path, fileReserve))
		_ = d.log.Close()
	}
	return err
}

func (d *Dir) write(line []byte) error {
	if _, err := d.log.WriteAt(line, d.end); err != nil {
		return errors.Join(err, d.log.Truncate(d.end))
	}
	d.end += int64(len(line))
	return nil
}

// Append records a trial. Once it has returned, no kill can lose the record.
func (d *Dir) Append(t *Trial) error {
	next, replaces := d.replacementBy(t)
	if !replaces {
		return d.append(t)
	}
	// The record is true without the copy, so a failure to make that only stops the run.
	d.Fail(next.stage())
	if err := d.append(t); err != nil {
		return err
	}
	d.Fail(next.finish())
	return nil
}

func (d *Dir) append(t *Trial) error {
	t.Format = Format
	line, err := json.Marshal(t.masked())
	if err != nil {
		return err
	}
	line = append(line, '\n')
	d.mu.Lock()
	defer d.mu.Unlock()
	key, planned := d.key(t.TaskID, t.Attempt)
	if !planned {
		return fmt.Errorf("attempt %d at the task %q is not in the plan", t.Attempt, t.TaskID)
	}
	offset := d.end
	if err = d.write(line); err != nil {
		d.failLocked(err)
		if err = d.write(line); err != nil {
			return err
		}
	}
	d.standing[key] = standing{offset, t.Status == StatusScored}
	if d.syncer == nil {
		d.syncer = time.AfterFunc(syncEvery, d.sync)
	}
	return nil
}

func (d *Dir) sync() {
	d.mu.Lock()
	d.syncer = nil
	plan := d.plan
	d.mu.Unlock()
	for _, file := range []*os.File{plan, d.log} {
		if err := file.Sync(); file != nil && err != nil && !errors.Is(err, os.ErrClosed) {
			d.Fail(err)
		}
	}
}

// IsScored reports whether a trial has a score.
func (d *Dir) IsScored(taskID string, attempt int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.Records.IsScored(taskID, attempt)
}

// Standing returns a trial's record, or nil if it has none.
func (d *Dir) Standing(taskID string, attempt int) (*Trial, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.Records.Standing(taskID, attempt)
}

// Fail notes that a write to the directory failed, unless err is nil.
func (d *Dir) Fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failLocked(err)
}

// Err returns the first failure of a write. After one, no more trials should be started.
func (d *Dir) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}

func (d *Dir) failLocked(err error) {
	if d.err == nil && err != nil {
		d.err = err
		_ = os.Remove(filepath.Join(d.Path, fileReserve)) // if this fails, so will the next write
	}
}

// Close writes the summary, unless it is nil, and unlocks the directory.
func (d *Dir) Close(summary any) error {
	defer d.lock.Release()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.syncer != nil {
		d.syncer.Stop()
	}
	_ = os.Remove(filepath.Join(d.Path, fileReserve)) // it may have been spent
	_ = os.Remove(d.join(fileRunning))                // it may never have been written
	_ = os.Remove(d.join(dirStaged))                  // unless it holds work for the next process
	err := errors.Join(d.log.Sync(), d.log.Close())
	if d.plan != nil {
		err = errors.Join(err, d.plan.Close(), d.writePlan())
	}
	if summary != nil {
		err = errors.Join(err, disk.WriteJSON(filepath.Join(d.Path, FileSummary), secret.MaskValue(summary), 0o644))
	}
	return err
}
