package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// rerunnable is a finished run in "out", of a model that never gives an answer twice.
type rerunnable struct {
	*pt.Home
	t     *testing.T
	ids   []string
	model *modeltest.Server
}

func newRerunnable(t *testing.T, tasks int) *rerunnable {
	r := &rerunnable{Home: pt.NewHome(t), t: t}
	var lines strings.Builder
	for i := range tasks {
		r.ids = append(r.ids, fmt.Sprint("t", i))
		lines.WriteString(pt.JSON(pt.Params{"id": r.ids[i], "prompt": "p", "target": "x"}) + "\n")
	}
	r.Write("tasks.jsonl", lines.String())
	var answers atomic.Int64
	r.model = modeltest.Start(t, modeltest.Options{Script: func(*modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: fmt.Sprintf("answer %d.", answers.Add(1))}
	}})
	r.Exec(0, r.args(r.model)...)
	return r
}

func (r *rerunnable) args(model *modeltest.Server) []string {
	return []string{
		"run", "tasks", "chat", "m", "--benchmark-params", `{"dataset":"tasks.jsonl"}`, "--out", "out",
		"--model-base-url", model.BaseURL(abi.ProtocolOpenAI),
	}
}

func (r *rerunnable) rerunArgs(model *modeltest.Server) []string {
	return append(r.args(model), "--rerun", strings.Join(r.ids, ","))
}

// wantFilesOf checks that a directory holds the whole trajectory that gave a record.
func (r *rerunnable) wantFilesOf(record *results.Trial, dir string) {
	r.t.Helper()
	text, err := os.ReadFile(filepath.Join(r.Dir, "out", dir, results.FileTrajectory))
	if err != nil || !json.Valid(text) || record.Answer == "" || !bytes.Contains(text, []byte(record.Answer)) {
		r.t.Fatalf("the record of %s has %q, and %s has: %s, %v", record.TaskID, record.Answer, dir, text, err)
	}
}

// wantEveryTryKept is for a run that no kill has cut short since it was last opened.
func (r *rerunnable) wantEveryTryKept() {
	r.t.Helper()
	records, err := results.Read(filepath.Join(r.Dir, "out"))
	pt.Must(r.t, err)
	pt.Must(r.t, records.Each(func(record *results.Trial, stands bool) error {
		current := results.TrialDir(record.TaskID, record.Attempt)
		switch {
		case stands:
			r.wantFilesOf(record, record.Dir)
			r.wantFilesOf(record, current)
		case record.Dir == current:
			r.wantFilesOf(record, filepath.Join("tries", filepath.Base(current), "first"))
		default:
			r.wantFilesOf(record, record.Dir)
		}
		return nil
	}))
}

func TestARerunThatEndsEarlyReplacesNothing(t *testing.T) {
	t.Parallel()
	r := newRerunnable(t, 3)
	before := wholeRecords(r.Home)

	r.Exec(2, r.rerunArgs(modeltest.Start(t, modeltest.Options{APIKey: "another-key"}))...)
	r.wantEveryTryKept()

	stuck := modeltest.Start(t,
		modeltest.Options{Script: modeltest.Turns(modeltest.Reply{Text: "half of a reply", Fault: modeltest.Hang})})
	run := r.Command(r.rerunArgs(stuck)...)
	pt.Must(t, run.Start())
	eventually(t, "a request", func() bool { return stuck.Stats().InFlight > 0 })
	pt.Must(t, run.Process.Signal(os.Interrupt))
	_ = run.Wait() // it was interrupted
	r.wantEveryTryKept()
	if after := wholeRecords(r.Home); !bytes.Equal(after, before) {
		t.Errorf("the records became:\n%s", after)
	}

	r.Exec(0, r.rerunArgs(r.model)...)
	r.wantEveryTryKept()
	if got := countLines(wholeRecords(r.Home)); got != 6 {
		t.Errorf("%d records, want 6", got)
	}
}

func TestAKilledRerunLeavesTheOldOrTheNew(t *testing.T) {
	t.Parallel()
	for _, kills := range []int{4, 60} {
		t.Run(fmt.Sprint(kills), func(t *testing.T) {
			if kills > 4 {
				pt.Long(t)
			}
			const tasks = 40
			r, random := newRerunnable(t, tasks), rand.New(rand.NewPCG(2026, uint64(kills)))
			for range kills {
				goal := countLines(wholeRecords(r.Home)) + 1 + random.IntN(tasks/2)
				run := r.Command(r.rerunArgs(r.model)...)
				pt.Must(t, run.Start())
				eventually(t, "trials", func() bool { return countLines(wholeRecords(r.Home)) >= goal })
				time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
				pt.Must(t, run.Process.Kill())
				_ = run.Wait() // it was killed
				standing := pt.Trials(t, filepath.Join(r.Dir, "out"))
				if len(standing) != tasks {
					t.Fatalf("%d trials have a record, want %d", len(standing), tasks)
				}
				for _, record := range standing {
					r.wantFilesOf(record, record.Dir)
				}
			}
			pt.Contains(t, r.Exec(0, r.args(r.model)...).Stderr, "nothing left to do")
			r.wantEveryTryKept()
		})
	}
}
