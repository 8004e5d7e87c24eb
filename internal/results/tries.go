package results

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/base/disk"
)

// A trial with no record is written in trials/TASK.ATTEMPT. One that has a record
// is written in tries/TASK.ATTEMPT/N, where its files stay, so appending the record
// that names them is the one step that replaces the trial. trials/TASK.ATTEMPT then
// becomes a copy of them, made of hard links.
const (
	dirTrials = "trials"
	dirTries  = "tries"
	// dirStaged holds each copy until it is in place. What a kill left there is
	// what the next process has to finish.
	dirStaged = dirTries + "/.staged"
	// firstTry is the name, among a trial's tries, of what its first record named.
	firstTry = "first"
)

// Slug returns a task's id as a file name, or a label, that no other id has,
// even where letter case is ignored.
func Slug(taskID string) string {
	const maxKept = 40
	kept := strings.Trim(strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '-'
	}, strings.ToLower(taskID[:min(len(taskID), maxKept)])), "-")
	if kept == taskID && kept != "" {
		return kept
	}
	sum := sha256.Sum256([]byte(taskID))
	return cmp.Or(kept, "task") + "_" + hex.EncodeToString(sum[:6])
}

// TrialDir returns where a trial's files are, relative to the run directory.
func TrialDir(taskID string, attempt int) string {
	return path.Join(dirTrials, trialName(taskID, attempt))
}

func trialName(taskID string, attempt int) string { return Slug(taskID) + "." + strconv.Itoa(attempt) }

// BeginTry returns where a new try at a trial is to put its files, relative to the
// run directory, and keeps those of earlier tries. If the try replaces a record, the
// directory has been made and the new record must name it. Even with an error, it is
// one that no record names.
func (d *Dir) BeginTry(taskID string, attempt int) (dir string, replaces bool, err error) {
	d.mu.Lock()
	key, _ := d.key(taskID, attempt)
	_, replaces = d.standing[key]
	d.mu.Unlock()

	name := trialName(taskID, attempt)
	if replaces {
		dir = d.unusedTry(name)
		return dir, true, os.MkdirAll(d.join(dir), 0o755)
	}
	dir = path.Join(dirTrials, name)
	if d.has(dir) {
		err = d.move(dir, d.unusedTry(name))
	}
	return dir, false, err
}

func (r *Records) unusedTry(trial string) string {
	return path.Join(dirTries, trial, strconv.Itoa(len(r.triesOf(trial))+1))
}

// replacement is a record whose files are to take the place of another's.
type replacement struct {
	*Records
	// trial and try are the last two names in the record's directory.
	trial, try string
}

// replacementBy reports whether a record names a directory that [Dir.BeginTry] made.
func (r *Records) replacementBy(t *Trial) (replacement, bool) {
	parent, try := path.Split(t.Dir)
	if !strings.HasPrefix(parent, dirTries) {
		return replacement{}, false
	}
	trial := trialName(t.TaskID, t.Attempt)
	return replacement{r, trial, try}, parent == dirTries+"/"+trial+"/"
}

func (r replacement) staged() string { return path.Join(dirStaged, r.trial+"."+r.try) }

// stage comes before the record is appended. If it fails, it leaves no copy.
func (r replacement) stage() error {
	defer disk.Queue()()
	root, err := os.OpenRoot(r.Path)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	tree := copier{from: root, to: root}
	if err := tree.copy(context.Background(), path.Join(dirTries, r.trial, r.try), r.staged()); err != nil {
		return errors.Join(err, disk.RemoveAll(r.join(r.staged())))
	}
	return nil
}

// finish comes after the record is appended. It may be repeated if it was cut short.
func (r replacement) finish() error {
	defer disk.Queue()()
	var (
		current = path.Join(dirTrials, r.trial)
		first   = path.Join(dirTries, r.trial, firstTry)
		spare   = r.staged() + ".old"
	)
	// Once first exists, current is never more than a copy.
	var err error
	switch {
	case !r.has(current):
		err = os.MkdirAll(r.join(first), 0o755)
	case !r.has(first):
		err = r.move(current, first)
	default:
		err = r.move(current, spare)
	}
	if err != nil {
		return err
	}
	if err := r.move(r.staged(), current); err != nil {
		return err
	}
	return disk.RemoveAll(r.join(spare))
}

// finishReplacements completes those that a killed process had recorded, and
// discards the copies made for the others.
func (r *Records) finishReplacements() error {
	if left, _ := os.ReadDir(r.join(dirStaged)); len(left) > 0 {
		err := r.Each(func(t *Trial, stands bool) error {
			if next, ok := r.replacementBy(t); ok && stands && r.has(next.staged()) {
				return next.finish()
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return r.removeStaged()
}

// removeStaged follows no link, since a run directory may have come from anyone.
func (r *Records) removeStaged() error {
	if info, err := os.Lstat(r.join(dirTries)); err != nil || info.Mode().Type() != fs.ModeDir {
		return nil
	}
	return disk.RemoveAll(r.join(dirStaged))
}

func (r *Records) join(name string) string { return filepath.Join(r.Path, name) }

func (r *Records) has(name string) bool {
	_, err := os.Lstat(r.join(name))
	return err == nil
}

func (r *Records) move(from, to string) error {
	if err := os.MkdirAll(r.join(path.Dir(to)), 0o755); err != nil {
		return err
	}
	return os.Rename(r.join(from), r.join(to))
}
