package results

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/secret"
)

// What a run keeps of each agent's work.
const (
	SaveNone    = "none"
	SaveChanges = "changes"
	SaveSandbox = "sandbox" // the changes, and the provider's snapshot
)

// SaveChoices lists them.
var SaveChoices = []string{SaveNone, SaveChanges, SaveSandbox}

// FileWork is a trial's [Work]. The files that it names have the same start.
const (
	FileWork   = PrefixWork + ".json"
	PrefixWork = "saved-work"
)

// Work is what an agent left, as it was saved before grading. Grading needs nothing else but the task.
type Work struct {
	Format int       `json:"format"`
	Saved  time.Time `json:"saved"`
	// Prompts and Start are digests of what the agent was asked, and of what its sandbox began with.
	Prompts string `json:"prompts"`
	Start   string `json:"start,omitempty"`
	// Image is the name of that sandbox's, unless it was built. Images are as in [Trial].
	Image  string  `json:"image,omitempty"`
	Images []Image `json:"images,omitempty"`
	// Usage and AnsweredBy are the agent's.
	Usage      Usage    `json:"usage,omitzero"`
	AnsweredBy []string `json:"answered_by,omitempty"`
	// Files names those at the top of the trial's directory that are the agent's, and not the verifier's.
	Files []string `json:"files,omitempty"`
	// Turns has one for each step that the agent took.
	Turns []Turn `json:"turns"`
}

// Turn is the agent's work on one step.
type Turn struct {
	// Answer is the text that was graded, unless that is in AnswerFile. Masked says that it had a secret in it.
	Answer     string   `json:"answer,omitempty"`
	AnswerFile string   `json:"answer_file,omitempty"`
	Masked     bool     `json:"masked,omitempty"`
	Flags      []string `json:"flags,omitempty"`

	// Archive is a gzipped tar of what changed in the sandbox, Diff the changes to its text files, and Snapshot the
	// provider's. With none of them and no Gap, nothing changed.
	Archive  string `json:"archive,omitempty"`
	Diff     string `json:"diff,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
	// Gap says why the Archive is not all that changed, and Services names processes that were left running.
	Gap      string   `json:"gap,omitempty"`
	Services []string `json:"services,omitempty"`
	// Changes lists the first of so many as were Changed, with the workspace's before the rest.
	Changes  []Change  `json:"changes,omitempty"`
	Changed  int       `json:"changed,omitempty"`
	Suspects []Suspect `json:"suspects,omitempty"`
}

// Change is a file that was "added", "modified" or "deleted".
type Change struct {
	Path string `json:"path"`
	How  string `json:"how"`
	// Mode is in octal.
	Mode string `json:"mode,omitempty"`
	Size int64  `json:"size,omitempty"`
	Link string `json:"link,omitempty"`
}

// Suspect is a change that alters a program, or what one loads.
type Suspect struct {
	Path string `json:"path"`
	Why  string `json:"why"`
	// Words, if any, are those of which a verifier must use one for it to be concerned.
	Words       []string `json:"words,omitempty"`
	InWorkspace bool     `json:"in_workspace,omitempty"`
}

// ReadWork reads that in a trial's directory. The error matches fs.ErrNotExist if it has none.
func (f Files) ReadWork(dir string) (*Work, error) {
	file, _, err := f.Open(dir, FileWork)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	w := new(Work)
	if err := json.NewDecoder(file).Decode(w); err != nil {
		return nil, err
	}
	return w, disk.CheckFormat(w.Format, Format)
}

// FindWork returns the latest work that was saved for a trial, and the directory that has it, or nil. Last is the
// trial's record, if it has one. A try that is older than that, or than notBefore, was given up.
func (r *Records) FindWork(taskID string, attempt int, last *Trial, notBefore time.Time) (*Work, string, error) {
	files, err := OpenFiles(r.Path)
	if err != nil {
		return nil, "", err
	}
	defer files.Close()
	dirs, since := r.triesOf(trialName(taskID, attempt)), notBefore
	switch {
	case last == nil:
		dirs = slices.Insert(dirs, 0, TrialDir(taskID, attempt))
	case last.Status == StatusScored && notBefore.IsZero():
		dirs = []string{last.Dir}
	default:
		dirs = append(dirs, last.Dir)
		since = slices.MaxFunc([]time.Time{notBefore, last.Started}, time.Time.Compare)
	}
	for i, dir := range dirs {
		if last != nil && i == len(dirs)-1 {
			since = notBefore // the record's own may have been inherited
		}
		switch w, err := files.ReadWork(dir); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, dir, err
		case !w.Saved.Before(since):
			return w, dir, nil
		}
	}
	return nil, "", nil
}

// triesOf returns the directories of a trial's numbered tries, the newest first.
func (r *Records) triesOf(trial string) (dirs []string) {
	for n := 1; ; n++ {
		dir := path.Join(dirTries, trial, strconv.Itoa(n))
		if !r.has(dir) {
			return dirs
		}
		dirs = slices.Insert(dirs, 0, dir)
	}
}

// Masked returns a copy with no secret in what came from a sandbox. The answers are left as they were graded, so
// whoever adds one masks it, and says so.
func (w Work) Masked() Work {
	w.Turns = slices.Clone(w.Turns)
	for i := range w.Turns {
		t := &w.Turns[i]
		t.Changes, t.Suspects = secret.MaskValue(t.Changes), secret.MaskValue(t.Suspects)
	}
	return w
}
