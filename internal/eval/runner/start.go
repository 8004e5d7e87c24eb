package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"maps"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// digests returns those of all that a task's agent is told, and of what its sandbox begins with.
// Saved work depends on how they are worked out, so that must never change.
func (e *Execution) digests(ctx context.Context, task *abi.Task) (prompts, start string, err error) {
	told, given := fingerprint{Hash: sha256.New()}, fingerprint{Hash: sha256.New()}
	file := func(f *fingerprint, name, path string) {
		if path != "" && f.err == nil {
			var digest string
			digest, f.err = e.digestFile(ctx, path)
			f.add(name, abi.Text(digest))
		}
	}
	prepares := false
	for _, step := range task.Steps {
		told.add("prompt", step.Prompt)
		for _, image := range step.Images {
			told.add("image", image.Data)
		}
		for _, server := range step.MCPServers {
			told.add("server", abi.Text(fmt.Sprint(server)))
		}
		told.add("skills", abi.Text(step.SkillsDir))
		file(&told, "history", step.HistoryFile)
		given.add("user", abi.Text(step.User))
		prepares = prepares || step.Prepare
	}
	wished := task.Sandbox
	place, _ := json.Marshal([]any{wished.Image, wished.Platform, wished.Workdir}) // they are texts
	given.add("place", abi.Text(string(place)))
	for _, name := range slices.Sorted(maps.Keys(wished.Env)) {
		given.add("variable "+name, abi.Text(wished.Env[name]))
	}
	if wished.Image == "" {
		file(&given, "build", wished.BuildDir)
	}
	switch {
	case task.Start != nil:
		for _, name := range task.Start.Fields {
			given.add("field "+name, task.Fields[name])
		}
		for _, name := range slices.Sorted(maps.Keys(task.Start.Files)) {
			file(&given, "file "+name, task.Start.Files[name])
		}
	case prepares:
		given.add("task", abi.Text(task.Digest))
	}
	if told.err != nil || given.err != nil {
		return "", "", cmp.Or(told.err, given.err)
	}
	return fmt.Sprintf("%.16x", told.Sum(nil)), fmt.Sprintf("%.16x", given.Sum(nil)), nil
}

// digestFile reads a file or a directory of the Benchmark's once in a run.
func (e *Execution) digestFile(ctx context.Context, path string) (string, error) {
	if known, ok := e.fileDigests.Load(path); ok {
		return known.(string), nil
	}
	digest, err := e.Job.Benchmark.Server.Digest(ctx, abi.Path{Path: path})
	if err == nil {
		e.fileDigests.Store(path, digest.Hex)
	}
	return digest.Hex, err
}

type fingerprint struct {
	hash.Hash
	err error
}

// add passes over an empty value, which is the same as none.
func (f *fingerprint) add(name string, value abi.Data) {
	if value.Len() > 0 && f.err == nil {
		_, _ = fmt.Fprintf(f, "%q %d\n", name, value.Len()) // a hash never fails
		_, f.err = blob.Copy(f, blob.Open(value))
	}
}
