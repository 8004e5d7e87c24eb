package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"unicode/utf8"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// filePatch is where a Benchmark saves the diff that it grades.
const filePatch = "patch.diff"

// Predictions writes one run's diffs as SWE-bench's harness takes them: a line for the first attempt at each task.
// An error in which no diff was taken has none.
func Predictions(w io.Writer, runs ...*stats.Run) error {
	if len(runs) != 1 {
		return abi.Errorf(abi.BadSettings, "--format swebench is of one run, since it has one patch for each task")
	}
	run := runs[0]
	files, err := results.OpenFiles(run.Dir)
	if err != nil {
		return err
	}
	defer files.Close()
	out, found := json.NewEncoder(w), false
	out.SetEscapeHTML(false)
	err = eachTrial(run, func(t *results.Trial) error {
		if t.Attempt != 1 {
			return nil
		}
		patch, err := readPatch(files, t)
		switch isMissing := errors.Is(err, fs.ErrNotExist); {
		case isMissing && t.Status == results.StatusError:
			return nil
		case isMissing && !t.Passed():
		case err != nil:
			return abi.Errorf(abi.BadSettings, "task %s has no diff: %v", t.TaskID, err)
		case !utf8.Valid(patch):
			return abi.Errorf(abi.BadSettings, "the diff of task %s is not UTF-8, so JSON cannot hold it", t.TaskID)
		default:
			found = true
		}
		return out.Encode(map[string]string{
			"instance_id": t.TaskID, "model_name_or_path": cmp.Or(run.Models[abi.RoleAgent], run.Harness),
			"model_patch": string(patch),
		})
	})
	if err == nil && !found {
		return abi.Errorf(abi.BadSettings, "no trial of %s has a %s", run.Dir, filePatch)
	}
	return err
}

func readPatch(files results.Files, t *results.Trial) ([]byte, error) {
	file, _, err := files.Open(t.Dir, filePatch)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(file)
}
