package results

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
)

// The files at the top of a run directory.
const (
	FileRun     = "run.json"
	FileTasks   = "tasks.jsonl"
	FileTrials  = "trials.jsonl"
	FileSummary = "summary.json"
)

const maxLine = 16 << 20

// Records is a run directory, read without a lock. It holds a few words for each
// trial, and reads the records themselves as they are needed.
type Records struct {
	Path  string
	Run   Run
	Tasks []Task
	// Damaged counts the lines of trials.jsonl, but for a torn last one, that are
	// not records. Their trials count as not yet run.
	Damaged int

	tasks    map[string]int // position in Tasks
	standing map[trialKey]standing
	end      int64 // of the last whole line of trials.jsonl
}

type trialKey struct{ task, attempt int32 }

type standing struct {
	offset int64
	scored bool
}

// ReadRun reads run.json alone. The error matches fs.ErrNotExist if path is
// empty or not a run directory.
func ReadRun(path string) (run Run, err error) {
	err = fs.ErrNotExist
	if path != "" {
		err = disk.ReadJSON(filepath.Join(path, FileRun), Format, &run)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: %w", abi.Errorf(abi.BadSettings, "%s is not a run directory", path), err)
	}
	return run, err
}

// Read reads a run directory, which may be in use.
func Read(path string) (_ *Records, err error) {
	r := newRecords(path)
	if r.Run, err = ReadRun(path); err != nil {
		return nil, err
	}
	return r, r.readLines()
}

// readLines reads the plan, and finds the records that stand.
func (r *Records) readLines() error {
	_, err := r.lines(FileTasks, -1, func(line []byte, _ int64) error {
		var task Task
		if err := json.Unmarshal(line, &task); err != nil {
			return err
		}
		if i, again := r.tasks[task.ID]; again { // as AddAttempt writes
			r.Tasks[i].Attempts = max(r.Tasks[i].Attempts, task.Attempts)
			return nil
		}
		r.tasks[task.ID] = len(r.Tasks)
		r.Tasks = append(r.Tasks, task)
		return nil
	})
	if err != nil {
		return err
	}
	r.end, err = r.lines(FileTrials, -1, func(line []byte, offset int64) error {
		var head struct {
			Format, Attempt int
			TaskID          string `json:"task_id"`
			Status          string
		}
		err := json.Unmarshal(line, &head)
		if head.Format > Format {
			return disk.CheckFormat(head.Format, Format)
		}
		key, ok := r.key(head.TaskID, head.Attempt)
		if ok && err == nil && (head.Status == StatusScored || head.Status == StatusError) {
			r.standing[key] = standing{offset, head.Status == StatusScored}
		} else {
			r.Damaged++
		}
		return nil
	})
	return err
}

func newRecords(path string) *Records {
	return &Records{Path: path, tasks: map[string]int{}, standing: map[trialKey]standing{}}
}

func (r *Records) key(taskID string, attempt int) (trialKey, bool) {
	i, ok := r.tasks[taskID]
	return trialKey{int32(i), int32(attempt)}, ok && attempt >= 1 && attempt <= r.Tasks[i].Attempts
}

// lines calls f for each line in the first size bytes of a file, or in all if
// size is negative, and returns where the last ended. A last line with no line
// ending counts only if it is whole JSON.
func (r *Records) lines(name string, size int64, f func(line []byte, offset int64) error) (end int64, err error) {
	return r.linesFrom(name, 0, size, f)
}

func (r *Records) linesFrom(name string, end, size int64, f func(line []byte, offset int64) error) (int64, error) {
	name = filepath.Join(r.Path, name)
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	var source io.Reader = file
	if size >= 0 {
		source = io.NewSectionReader(file, end, size-end)
	}
	scanner := bufio.NewScanner(source)
	scanner.Buffer(make([]byte, 64<<10), maxLine)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexByte(data, '\n'); i >= 0 {
			return i + 1, data[:i+1], nil
		} else if atEOF && json.Valid(data) {
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	number := 1
	for ; scanner.Scan(); number++ {
		if line := scanner.Bytes(); len(bytes.TrimSpace(line)) > 0 {
			if err := f(line, end); err != nil {
				return end, fmt.Errorf("%s:%d: %w", name, number, err)
			}
		}
		end += int64(len(scanner.Bytes()))
	}
	if err := scanner.Err(); err != nil {
		return end, fmt.Errorf("%s:%d: %w", name, number, err)
	}
	return end, nil
}

// Each calls f for every record, in the order in which they were written. One
// that does not stand was replaced by a later one, but what it cost was spent.
func (r *Records) Each(f func(t *Trial, stands bool) error) error { return r.EachSince(0, f) }

// End returns how far the records had come when they were read.
func (r *Records) End() int64 { return r.end }

// EachSince is [Records.Each] for those that have been written since an earlier [Records.End].
func (r *Records) EachSince(start int64, f func(t *Trial, stands bool) error) error {
	_, err := r.linesFrom(FileTrials, min(max(start, 0), r.end), r.end, func(line []byte, offset int64) error {
		t := new(Trial)
		err := json.Unmarshal(line, t)
		key, planned := r.key(t.TaskID, t.Attempt)
		last, recorded := r.standing[key]
		switch stands := planned && recorded && last.offset == offset; {
		case stands && err == nil && t.Status == StatusScored && t.Score == nil:
			return errors.New("a scored trial has no score")
		case err == nil && planned:
			return f(t, stands)
		case stands:
			return err
		}
		return nil // counted in Damaged
	})
	return err
}

// Task returns one of the plan's.
func (r *Records) Task(id string) (task Task, ok bool) {
	i, ok := r.tasks[id]
	if ok {
		task = r.Tasks[i]
	}
	return task, ok
}

// Standing returns a trial's record, or nil if it has none.
func (r *Records) Standing(taskID string, attempt int) (*Trial, error) {
	key, planned := r.key(taskID, attempt)
	last, recorded := r.standing[key]
	if !planned || !recorded {
		return nil, nil
	}
	return r.recordAt(last.offset)
}

func (r *Records) recordAt(offset int64) (*Trial, error) {
	file, err := os.Open(r.join(FileTrials))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	t := new(Trial)
	return t, json.NewDecoder(io.NewSectionReader(file, offset, maxLine)).Decode(t)
}

// IsRecorded reports whether a trial has a record.
func (r *Records) IsRecorded(taskID string, attempt int) bool {
	key, planned := r.key(taskID, attempt)
	_, recorded := r.standing[key]
	return planned && recorded
}

// IsScored reports whether a trial has a score.
func (r *Records) IsScored(taskID string, attempt int) bool {
	key, ok := r.key(taskID, attempt)
	return ok && r.standing[key].scored
}

// Planned counts the trials of this shard.
func (r *Records) Planned() (trials int) {
	for _, task := range r.Tasks {
		for attempt := 1; attempt <= task.Attempts; attempt++ {
			if r.Run.Shard.Has(task.ID, attempt) {
				trials++
			}
		}
	}
	return trials
}
