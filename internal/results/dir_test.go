package results

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type fataler interface{ Fatal(...any) }

func check(t fataler, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func scoredTrial(id string, attempt int) *Trial {
	return &Trial{TaskID: id, Attempt: attempt, Status: StatusScored, Score: new(1.0)}
}

// TestALogCutAnywhereResumes cuts trials.jsonl at a random byte, again and
// again, and expects exactly the whole records before each cut to stand.
func TestALogCutAnywhereResumes(t *testing.T) {
	tasks := []Task{{ID: "a", Digest: "1", Attempts: 3}, {ID: "b\n\"", Digest: "1", Attempts: 3}}
	rapid.Check(t, func(rt *rapid.T) {
		path := t.TempDir()
		log := filepath.Join(path, FileTrials)
		type written struct {
			*Trial
			end int64
		}
		var history []written
		for range 3 {
			d, err := Open(path, Run{}, tasks)
			check(rt, err)
			want := map[string]bool{}
			for _, w := range history {
				want[fmt.Sprint(w.TaskID, w.Attempt)] = w.Status == StatusScored
			}
			check(rt, d.Each(func(trial *Trial, stands bool) error {
				if key := fmt.Sprint(trial.TaskID, trial.Attempt); stands {
					if scored, ok := want[key]; !ok || scored != d.IsScored(trial.TaskID, trial.Attempt) {
						rt.Fatalf("%+v stands", trial)
					}
					delete(want, key)
				}
				return nil
			}))
			if len(want) > 0 || d.Damaged > 0 {
				rt.Fatalf("lost %v, with %d damaged lines", want, d.Damaged)
			}
			for range rapid.IntRange(0, 5).Draw(rt, "records") {
				trial := scoredTrial(rapid.SampledFrom(tasks).Draw(rt, "task").ID,
					rapid.IntRange(1, 3).Draw(rt, "attempt"))
				if rapid.Bool().Draw(rt, "errored") {
					trial.Status, trial.Score = StatusError, nil
				}
				check(rt, d.Append(trial))
				history = append(history, written{trial, d.end - 1})
			}
			cut := max(0, d.end-rapid.Int64Range(0, 200).Draw(rt, "cut"))
			_ = d.log.Close() // as a kill would
			d.lock.Release()
			check(rt, os.Truncate(log, cut))
			for len(history) > 0 && history[len(history)-1].end > cut {
				history = history[:len(history)-1]
			}
		}
	})
}

func TestOpenRefuses(t *testing.T) {
	path := t.TempDir()
	run := Run{Identity: map[string]json.RawMessage{"harness": []byte(`"a"`), "params": []byte(`{"x": 1, "y": 2}`)}}
	tasks := []Task{{ID: "t", Digest: "1", Attempts: 1}}
	d, err := Open(path, run, tasks)
	check(t, err)
	refuses := func(path string, run Run, tasks []Task, parts ...string) {
		t.Helper()
		_, err := Open(path, run, tasks)
		for _, part := range parts {
			if !strings.Contains(fmt.Sprint(err), part) {
				t.Errorf("error %v, want %q", err, part)
			}
		}
	}
	refuses(path, run, tasks, "another process is writing")
	check(t, d.Append(scoredTrial("t", 1)))
	check(t, d.Close(nil))

	other := Run{
		Shard: Shard{1, 2}, Identity: map[string]json.RawMessage{
			"harness": []byte(`"b"`), "model": []byte(`"m"`), "params": run.Identity["params"],
		},
	}
	refuses(path, other, []Task{{ID: "t", Digest: "2", Attempts: 1}},
		`harness was "a", and is now "b"`, `model was unset, and is now "m"`, "these tasks differs: t",
		"the shard was 0/1, and is now 1/2")

	foreign := t.TempDir()
	check(t, os.WriteFile(filepath.Join(foreign, FileTasks), []byte("mine"), 0o644))
	refuses(foreign, run, tasks, "not a run directory")

	run.Identity["params"] = []byte(`{"y":2,"x":1.0}`)
	d, err = Open(path, run, []Task{{ID: "u", Digest: "1", Attempts: 2}})
	check(t, err)
	if d.Planned() != 3 {
		t.Errorf("the extended plan is %v", d.Tasks)
	}
	check(t, d.Close(nil))

	check(t, os.WriteFile(filepath.Join(path, FileRun), []byte(`{"format": 99}`), 0o644))
	refuses(path, run, tasks, "format 99", "upgrade")
}

func TestARunWithNoRecordGivesWay(t *testing.T) {
	path := t.TempDir()
	var ids []string
	for _, name := range []string{"mistyped", "meant"} {
		d, err := Open(path, Run{Identity: map[string]json.RawMessage{"model": fmt.Appendf(nil, "%q", name)}},
			[]Task{{ID: name, Digest: "1", Attempts: 1}})
		check(t, err)
		ids = append(ids, d.Run.ID)
		check(t, d.Close(nil))
	}
	r, err := Read(path)
	check(t, err)
	if string(r.Run.Identity["model"]) != `"meant"` || len(r.Tasks) != 1 || r.Tasks[0].ID != "meant" ||
		ids[0] != ids[1] {
		t.Errorf("it holds %+v, with the tasks %v, and had the ids %v", r.Run, r.Tasks, ids)
	}
}

func TestEveryTrialIsInOneShard(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		id, attempt, count := rapid.String().Draw(rt, "id"), rapid.IntRange(1, 1000).Draw(rt, "attempt"),
			rapid.IntRange(1, 50).Draw(rt, "count")
		homes := 0
		for index := range count {
			if (Shard{index, count}).Has(id, attempt) {
				homes++
			}
		}
		if homes != 1 {
			rt.Fatalf("it is in %d shards", homes)
		}
	})
	// The SHA-256 of "abc" starts ba7816bf, which is 319 modulo 1000.
	if !(Shard{320, 1000}).Has("abc", 1) {
		t.Error("the assignment of trials to shards has changed")
	}
}

func TestSlugsAreSafeAndDistinct(t *testing.T) {
	label := regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,53}$`)
	ids := rapid.OneOf(rapid.String(), rapid.StringMatching(`[aA./_-]{0,4}`), rapid.StringMatching(`x{45}[a-c]`))
	rapid.Check(t, func(rt *rapid.T) {
		a, b := ids.Draw(rt, "a"), ids.Draw(rt, "b")
		if !label.MatchString(Slug(a)) || a != b && Slug(a) == Slug(b) {
			rt.Fatalf("the slugs are %q and %q", Slug(a), Slug(b))
		}
	})
}

// FuzzTrialLog holds that whatever a log has come to hold, a record that is
// appended after it stands, or else the directory is refused.
func FuzzTrialLog(f *testing.F) {
	whole := `{"format":1,"task_id":"a","attempt":1,"status":"error"}`
	for _, seed := range []string{
		whole, whole + "\n\x00\x00\x00\n" + whole[:20], `{"format":2}` + "\n", "1",
		`{"task_id":"a","attempt":4294967297,"status":"scored"}` + "\n",
	} {
		f.Add([]byte(seed))
	}
	tasks := []Task{{ID: "a", Digest: "1", Attempts: 1}}
	f.Fuzz(func(t *testing.T, content []byte) {
		path := t.TempDir()
		check(t, os.WriteFile(filepath.Join(path, FileRun), []byte(`{"format":1}`), 0o644))
		check(t, os.WriteFile(filepath.Join(path, FileTrials), content, 0o644))
		d, err := Open(path, Run{}, tasks)
		if err != nil {
			return
		}
		check(t, d.Append(scoredTrial("a", 1)))
		check(t, d.Close(nil))
		r, err := Read(path)
		check(t, err)
		standing := 0
		check(t, r.Each(func(trial *Trial, stands bool) error {
			if stands && *trial.Score == 1 {
				standing++
			}
			return nil
		}))
		if standing != 1 {
			t.Fatalf("%d records stand", standing)
		}
	})
}
