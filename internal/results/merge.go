package results

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/text"
)

// Shards are the parts of one run, in order.
type Shards []*Records

// ReadShards reads run directories, and refuses any that are not distinct shards
// of one run, or that are being written.
func ReadShards(dirs []string) (shards Shards, err error) {
	var problems []string
	for _, dir := range dirs {
		if disk.IsLocked(filepath.Join(dir, fileLock)) {
			return nil, abi.Errorf(abi.BadSettings, "another process is writing to %s; wait for it", dir)
		}
		r, err := Read(dir)
		if err != nil {
			return nil, err
		}
		problems = append(problems, shards.misfits(r)...)
		shards = append(shards, r)
	}
	mixed, err := shards.mixedImages()
	if err != nil {
		return nil, err
	}
	if problems = append(problems, mixed...); problems != nil {
		return nil, abi.Errorf(abi.BadSettings, "these are not the shards of one run:\n  %s",
			strings.Join(problems, "\n  "))
	}
	slices.SortFunc(shards, func(a, b *Records) int { return a.Run.Shard.Index - b.Run.Shard.Index })
	return shards, nil
}

// misfits lists why r cannot join the shards.
func (s Shards) misfits(r *Records) (lines []string) {
	if len(s) == 0 {
		return nil
	}
	first := s[0]
	if r.Run.Shard.Count != first.Run.Shard.Count {
		return []string{
			fmt.Sprintf("%s is shard %s, but %s is shard %s", first.Path, first.Run.Shard, r.Path, r.Run.Shard),
		}
	}
	if i := slices.IndexFunc(s, func(other *Records) bool { return other.Run.Shard == r.Run.Shard }); i >= 0 {
		return []string{fmt.Sprintf("%s and %s are both shard %s", s[i].Path, r.Path, r.Run.Shard)}
	}
	differences := first.Differences(r.Run, r.Tasks)
	if unshared := slices.Concat(first.unshared(r), r.unshared(first)); unshared != nil {
		slices.Sort(unshared)
		differences = append(differences, "these tasks are missing from one plan, or have other numbers of attempts: "+
			text.Abridge(slices.Compact(unshared)))
	}
	for _, line := range differences {
		lines = append(lines, fmt.Sprintf("from %s to %s: %s", first.Path, r.Path, line))
	}
	return lines
}

// unshared lists the tasks that the other run does not plan as r does.
func (r *Records) unshared(other *Records) (ids []string) {
	for _, task := range r.Tasks {
		if i, ok := other.tasks[task.ID]; !ok || other.Tasks[i].Attempts != task.Attempts {
			ids = append(ids, task.ID)
		}
	}
	return ids
}

// Missing names the shards that are lacking, or is empty.
func (s Shards) Missing() string {
	const most = 20
	var names []string
	count := s[0].Run.Shard.Count
	for i := 0; i < count && len(names) < most; i++ {
		if !slices.ContainsFunc(s, func(r *Records) bool { return r.Run.Shard.Index == i }) {
			names = append(names, Shard{i, count}.String())
		}
	}
	if more := count - len(s) - len(names); more > 0 {
		names = append(names, strconv.Itoa(more)+" more")
	}
	return strings.Join(names, ", ")
}

// checkUnused refuses a directory that a merge would have to overwrite.
func checkUnused(out string) error {
	if _, err := os.Lstat(filepath.Join(out, FileRun)); err == nil {
		return abi.Errorf(abi.BadSettings, "%s already holds a run; remove it, or choose another --out", out)
	}
	return checkOurs(out)
}

// Merge writes the whole run into a new directory, and changes no shard. The
// trials of missing shards are left to be run. If it fails, it removes what it wrote.
func (s Shards) Merge(ctx context.Context, out string) (err error) {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return abi.Errorf(abi.BadSettings, "make the run directory: %v", err)
	}
	lock, err := disk.TryLock(filepath.Join(out, fileLock), disk.Exclusive)
	if err != nil {
		return fmt.Errorf("%s: %w", out, err)
	}
	defer lock.Release()
	if err := checkUnused(out); err != nil {
		return err
	}
	defer func() {
		for _, name := range []string{FileTasks, FileTrials, FileFindings, dirTrials, dirTries} {
			if err != nil {
				err = errors.Join(err, disk.RemoveAll(filepath.Join(out, name)))
			}
		}
	}()
	run := s[0].Run
	run.ID, run.Shard = strings.ToLower(rand.Text()[:16]), Shard{}
	for _, r := range s {
		if r.Run.Created.Before(run.Created) {
			run.Created = r.Run.Created
		}
		if err := copyTrialFiles(ctx, r.Path, out); err != nil {
			return fmt.Errorf("copy the trials' files from %s: %w", r.Path, err)
		}
	}
	dir := &Dir{Records: newRecords(out)}
	if err := errors.Join(dir.extend(s[0].Tasks), s.joinLines(out, FileTrials)); err != nil {
		return err
	}
	if slices.ContainsFunc(s, func(r *Records) bool { return r.has(FileFindings) }) {
		if err := s.joinLines(out, FileFindings); err != nil {
			return err
		}
	}
	merged := newRecords(out)
	if err := merged.readLines(); err != nil {
		return err
	}
	if err := merged.finishReplacements(); err != nil {
		return err
	}
	// Last, so that a merge that is killed never passes for a run.
	return merged.writeRun(run)
}

// joinLines copies those of each shard's file as they are, superseded ones too.
func (s Shards) joinLines(out, name string) error {
	file, err := os.Create(filepath.Join(out, name))
	if err != nil {
		return err
	}
	w := bufio.NewWriter(file)
	for _, r := range s {
		_, copyErr := r.lines(name, -1, func(line []byte, _ int64) error {
			_, _ = w.Write(bytes.TrimRight(line, "\r\n")) // the next write repeats the error
			return w.WriteByte('\n')
		})
		err = errors.Join(err, copyErr)
	}
	return errors.Join(err, w.Flush(), file.Sync(), file.Close())
}

// copyTrialFiles follows no link out of either directory.
func copyTrialFiles(ctx context.Context, fromDir, toDir string) error {
	from, err := os.OpenRoot(fromDir)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	to, err := os.OpenRoot(toDir)
	if err != nil {
		return err
	}
	defer func() { _ = to.Close() }()
	for _, name := range []string{dirTrials, dirTries} {
		if _, err := from.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := (copier{from: from, to: to}).copy(ctx, name, name); err != nil {
			return err
		}
	}
	return nil
}

// PlanMerge checks every shard, and returns them by the directory that they go to.
func PlanMerge(out string, dirs []string, partial bool) (map[string]Shards, error) {
	parts := map[string][]string{}
	for _, dir := range dirs {
		names, err := runsIn(dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			parts[name] = append(parts[name], filepath.Join(dir, name))
		}
	}
	if runs := parts["."]; runs != nil && len(parts) > 1 {
		return nil, abi.Errorf(abi.BadSettings,
			"%s is a run, and others here hold the runs of a launch; merge one kind or the other", runs[0])
	}
	runs := map[string]Shards{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		shards, err := ReadShards(parts[name])
		if err == nil && !partial && shards.Missing() != "" {
			err = abi.Errorf(abi.BadSettings,
				"missing shards: %s; name them too, or pass --partial to leave their trials to be run",
				shards.Missing())
			if name != "." {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
		dir := filepath.Join(out, name)
		runs[dir], errs = shards, append(errs, err, checkUnused(dir))
	}
	return runs, errors.Join(errs...)
}
