package results

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/secret"
)

// FileFindings has a line for each [Analysis].
const FileFindings = "findings.jsonl"

// Analysis is one Analyzer's reading of one trial. The last with the same Analyzer and Settings stands.
type Analysis struct {
	Format  int    `json:"format"`
	TaskID  string `json:"task_id"`
	Attempt int    `json:"attempt"`
	// Started is the trial's, so that the findings do not pass to one that replaces it.
	Started time.Time `json:"started"`
	// Analyzer is its id, and Settings a digest of all that affects what it finds.
	Analyzer string `json:"analyzer"`
	Settings string `json:"settings"`
	// Model is the one that labelled the findings, if one did.
	Model    string        `json:"model,omitempty"`
	Usage    Usage         `json:"usage,omitzero"`
	Findings []abi.Finding `json:"findings"`
}

// Analyses are a run's, by trial.
type Analyses map[analyzed][]Analysis

type analyzed struct {
	taskID  string
	attempt int
	started int64
}

// Of returns those that stand for a record.
func (a Analyses) Of(t *Trial) []Analysis {
	return a[analyzed{t.TaskID, t.Attempt, t.Started.UnixMilli()}]
}

// Analyses passes over a line that is damaged, since that reading can be made again.
func (r *Records) Analyses() (Analyses, error) {
	all := Analyses{}
	_, err := r.lines(FileFindings, -1, func(line []byte, _ int64) error {
		var a Analysis
		if json.Unmarshal(line, &a) != nil || a.Format < 1 {
			return nil
		}
		key := analyzed{a.TaskID, a.Attempt, a.Started.UnixMilli()}
		all[key] = append(slices.DeleteFunc(all[key], func(old Analysis) bool {
			return old.Analyzer == a.Analyzer && old.Settings == a.Settings
		}), a)
		return disk.CheckFormat(a.Format, Format)
	})
	return all, err
}

// FindingsLog adds to a run's findings, even while that is under way. It is safe for concurrent use.
type FindingsLog struct {
	mu   sync.Mutex
	file *os.File
}

// OpenFindings opens it.
func (r *Records) OpenFindings() (*FindingsLog, error) {
	root, err := os.OpenRoot(r.Path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	file, err := root.OpenFile(FileFindings, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	last := []byte{'\n'}
	if info, err := file.Stat(); err == nil {
		_, _ = file.ReadAt(last, info.Size()-1) // an empty file has no torn line
	}
	if last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	return &FindingsLog{file: file}, err
}

// Append adds a line.
func (l *FindingsLog) Append(a Analysis) error {
	a.Format, a.Findings = Format, append([]abi.Finding{}, secret.MaskValue(a.Findings)...)
	line, err := json.Marshal(a)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err = l.file.Write(append(line, '\n'))
	return err
}

// Close syncs the file.
func (l *FindingsLog) Close() error { return errors.Join(l.file.Sync(), l.file.Close()) }
