package results_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/resultstest"
)

// shardOf returns part of a run of twelve trials.
func shardOf(index, count int) (run resultstest.Run) {
	run.Shard, run.Files = results.Shard{Index: index, Count: count}, map[string]string{}
	for i := range 12 {
		trial := resultstest.Scored(fmt.Sprint("t", i/3), i%3+1, 1)
		run.Trials = append(run.Trials, trial)
		if run.Shard.Has(trial.TaskID, trial.Attempt) {
			run.Files[results.TrialDir(trial.TaskID, trial.Attempt)+"/verifier.log"] = fmt.Sprint("log ", i)
		}
	}
	return run
}

func TestMergeRefusesMisfits(t *testing.T) {
	first := shardOf(0, 3).Write(t)
	for want, change := range map[string]func(*resultstest.Run){
		"are both shard 0/3": func(r *resultstest.Run) { r.Shard.Index = 0 },
		"is shard 1/4":       func(r *resultstest.Run) { r.Shard.Count = 4 },
		"is shard 0/1":       func(r *resultstest.Run) { r.Shard = results.Shard{} },
		`model was unset, and is now "other"`: func(r *resultstest.Run) {
			r.Identity = map[string]json.RawMessage{"model": []byte(`"other"`)}
		},
		"the content of these tasks differs: t": func(r *resultstest.Run) {
			r.Tasks = []results.Task{{ID: "t1", Digest: "edited", Attempts: 3}}
		},
		"other numbers of attempts: t2": func(r *resultstest.Run) {
			r.Tasks = []results.Task{{ID: "t2", Attempts: 4}}
		},
		"other numbers of attempts: t0": func(r *resultstest.Run) { r.Trials = r.Trials[3:] },
	} {
		second := shardOf(1, 3)
		change(&second)
		_, err := results.ReadShards([]string{first, second.Write(t)})
		if !errors.Is(err, abi.BadSettings) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	open, err := results.Open(first, shardOf(0, 3).Run, nil)
	if err != nil {
		t.Fatal(err)
	}
	_, err = results.ReadShards([]string{first})
	if err := errors.Join(err, open.Close(nil)); err == nil ||
		!strings.Contains(err.Error(), "another process is writing") {
		t.Errorf("a shard in use: %v", err)
	}
}

func TestMergeCopiesRecordsAndFilesButFollowsNoLink(t *testing.T) {
	zero, two := shardOf(0, 3).Write(t), shardOf(2, 3).Write(t)
	// A record with no line ending, and a torn one.
	records, err := os.ReadFile(filepath.Join(zero, results.FileTrials))
	if err := errors.Join(err,
		os.WriteFile(filepath.Join(zero, results.FileTrials), records[:len(records)-1], 0o644)); err != nil {
		t.Fatal(err)
	}
	records, err = os.ReadFile(filepath.Join(two, results.FileTrials))
	if err := errors.Join(err, os.WriteFile(filepath.Join(two, results.FileTrials), records[:len(records)-9], 0o644),
		os.Symlink(t.TempDir(), filepath.Join(two, "trials", "link"))); err != nil {
		t.Fatal(err)
	}
	shards, err := results.ReadShards([]string{two, zero})
	if err != nil || shards.Missing() != "1/3" {
		t.Fatalf("%v; missing %q", err, shards.Missing())
	}
	out := t.TempDir()
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := shards.Merge(canceled, out); !errors.Is(err, context.Canceled) {
		t.Fatalf("a canceled merge: %v", err)
	}
	if err := shards.Merge(t.Context(), out); err != nil {
		t.Fatal(err)
	}
	if err := shards.Merge(t.Context(), out); !errors.Is(err, abi.BadSettings) {
		t.Errorf("a second merge into the directory: %v", err)
	}

	merged, err := results.Read(out)
	if err != nil {
		t.Fatal(err)
	}
	trials := 0
	err = merged.Each(func(*results.Trial, bool) error { trials++; return nil })
	if err != nil || trials != 7 || merged.Damaged != 0 || merged.Planned() != 12 {
		t.Errorf("%v; %d records, %d damaged, %d planned", err, trials, merged.Damaged, merged.Planned())
	}
	for _, shard := range []resultstest.Run{shardOf(0, 3), shardOf(2, 3)} {
		for name, want := range shard.Files {
			if got, err := os.ReadFile(filepath.Join(out, name)); string(got) != want {
				t.Errorf("%s = %q, %v", name, got, err)
			}
		}
	}
	if info, err := os.Lstat(filepath.Join(out, "trials", "link")); err != nil || info.Mode()&fs.ModeSymlink == 0 {
		t.Errorf("the link became %v, %v", info, err)
	}
}
