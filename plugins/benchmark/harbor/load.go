package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

// loader makes a task of one directory. Its methods note mistakes and carry on.
type loader struct {
	*harbor
	*settings
	ctx    context.Context
	dir    string
	listed map[string][]abi.FileInfo
	// selections are by directory. Followed are files whose content a link may keep elsewhere.
	selections map[string]upload
	followed   []string
	metadata   map[string]string
	task       abi.Task
	problems   []string
	refusals   []string
}

func (l *loader) path(name string) string { return path.Join(l.dir, name) }

func (l *loader) check(err error) bool {
	if err != nil {
		l.problems = append(l.problems, err.Error())
	}
	return err == nil
}

func (l *loader) problemf(name, format string, args ...any) {
	l.problems = append(l.problems, l.path(name)+": "+fmt.Sprintf(format, args...))
}

// entries lists a directory of the task's, which need not exist.
func (l *loader) entries(dir string) []abi.FileInfo {
	entries, ok := l.listed[dir]
	if ok || dir != "." && !l.has(dir) {
		return entries
	}
	entries, err := guest.ReadDir(l.ctx, l.path(dir))
	l.check(err)
	l.listed[dir] = entries
	return entries
}

func (l *loader) has(name string) bool { return has(l.entries(path.Dir(name)), path.Base(name)) }

func (l *loader) scale(ms int64) int64 { return int64(float64(ms)*l.TimeoutMultiplier + 0.999) }

func (l *loader) load() abi.Task {
	l.listed, l.selections = map[string][]abi.FileInfo{}, map[string]upload{}
	file := l.path("task.toml")
	l.readSettings(file)
	if l.problems != nil {
		return abi.Task{}
	}
	relative := strings.TrimPrefix(strings.TrimPrefix(l.dir, l.Dataset), "/")
	l.task = abi.Task{ID: cmp.Or(l.name, relative, path.Base(l.dir)), Where: file, Fields: map[string]abi.Data{}}
	l.task.Metadata, l.task.Start = l.metadata, &abi.Start{Files: map[string]string{}}
	if l.unsupported == nil {
		var first start
		l.task.Sandbox, first.Upload = l.sandbox(&l.environment, l.environment.image, "environment")
		if first.Upload.Source != "" {
			l.nameLinks("environment", "environment")
			l.task.Start.Files["environment"] = first.Upload.Source
		}
		first.Health = l.environment.health
		l.addSteps(first)
	}
	if l.unsupported != nil {
		l.task.Unsupported = "it needs " + strings.Join(l.unsupported, " and ") + ", which Paddock does not support"
		return l.task
	}
	l.task.Unsupported = strings.Join(l.refusals, "; ")
	l.digest()
	return l.task
}

// topKeys are those of task.toml that bear on a trial.
var topKeys = []string{
	"task", "environment", "agent", "verifier", "solution", "steps", "artifacts", "multi_step_reward_strategy",
	"agents", "regrade_from_seat_record",
}

func (l *loader) readSettings(file string) {
	page, err := guest.Records(l.ctx, abi.RecordQuery{
		Path: file, Whole: true, Keys: true, Values: topKeys, Texts: []string{dataset.MetadataField},
	})
	if !l.check(err) {
		return
	}
	values := map[string]any{}
	for _, record := range page.Records { // one, or none if the file is empty
		l.metadata = dataset.Metadata(&record)
		for _, key := range record.Keys {
			var v value
			if raw := record.Values[key]; raw != nil {
				l.check(v.UnmarshalJSON(raw))
			}
			values[key] = v.any
		}
	}
	var f settingsFile
	l.settings = readSettings(f.table("", values))
	for _, problem := range f.problems {
		l.problems = append(l.problems, file+": "+problem)
	}
	for _, note := range f.slips() {
		guest.Warnf(l.ctx, "%s: %s", file, note)
	}
}

// digest covers the directory, and what the links that the loader followed lead to.
func (l *loader) digest() {
	names := []string{"."}
	for _, dir := range slices.Sorted(maps.Keys(l.listed)) {
		for _, entry := range l.listed[dir] {
			name := path.Join(dir, entry.Name)
			_, entered := l.listed[name]
			if entry.Type == abi.TypeSymlink && (entered || entry.Name == "instruction.md" || name == "task.toml") {
				names = append(names, name)
			}
		}
	}
	for _, name := range append(names, l.followed...) {
		if digest, err := guest.DigestFile(l.ctx, l.path(name)); l.check(err) {
			l.task.Digest += digest[:32]
		}
	}
}

// sandbox returns one with the settings of e, and that image or the one that dir
// defines. If dir has no Dockerfile, files is what the workspace starts with.
func (l *loader) sandbox(e *environment, image, dir string) (box abi.TaskSandbox, files upload) {
	box = abi.TaskSandbox{
		Image: image, DefaultImage: grade.Image, Workdir: e.workdir, ImageWorkdir: true,
		Dirs: []string{"/logs", testsDir, solutionDir}, Resources: e.resources, Network: e.network,
	}
	hasDockerfile, isComposed := l.has(dir+"/Dockerfile"), l.has(dir+"/"+composeFile)
	if !hasDockerfile && !isComposed {
		files = l.whole(dir)
	} else if hasDockerfile && (image == "" || l.ForceBuild) {
		box.Image, box.BuildDir, box.BuildTimeoutMS = "", l.path(dir), l.scale(e.buildMS)
	}
	vars := l.variables(e.env)
	l.refuse(vars.Refusals)
	box.Env, box.SecretEnv = vars.Plain, vars.Secret
	if isComposed {
		l.compose(dir, &box)
	}
	return box, files
}

func (l *loader) refuse(reasons []string) {
	for _, reason := range reasons {
		if !slices.Contains(l.refusals, reason) {
			l.refusals = append(l.refusals, reason)
		}
	}
}
