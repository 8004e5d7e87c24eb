package stats

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/testing/resultstest"
)

var scored, errored = resultstest.Scored, resultstest.Errored

func analyze(t *testing.T, run resultstest.Run) *Run {
	t.Helper()
	analyzed, err := Read(run.Write(t))
	if err != nil {
		t.Fatal(err)
	}
	return analyzed
}

// scores makes a run with one attempt at each of the tasks "0", "1" and so on.
func scores(values ...float64) (run resultstest.Run) {
	for i, value := range values {
		run.Trials = append(run.Trials, scored(fmt.Sprint(i), 1, value))
	}
	return run
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func TestEveryTaskWeighsTheSame(t *testing.T) {
	timedOut := scored("b", 1, 0)
	timedOut.Flags = []string{"agent_timeout"}
	s := analyze(t, resultstest.Run{
		Tasks: []results.Task{{ID: "a", Attempts: 3}, {ID: "b", Attempts: 3}, {ID: "c", Attempts: 3}},
		Trials: []*results.Trial{
			errored("c", 1, abi.Gone, "agent", "later in the plan"), scored("a", 1, 1), scored("a", 2, 1),
			scored("a", 3, 1),
			timedOut, errored("b", 2, abi.Gone, "agent", "first in the plan"),
			errored("b", 3, abi.VerifierFailed, "verify", "no reward"),
		},
	})
	equal(t, "counts", []int{s.Planned, s.Scored, s.Errored, s.Pending, s.Passed, s.Tasks, s.ScoredTasks},
		[]int{9, 4, 3, 2, 3, 3, 2})
	equal(t, "mean", *s.Mean, 0.5)
	equal(t, "mean with errors as zero", *s.MeanErrorsAsZero, 1.0/3)
	equal(t, "rewards", s.Rewards, map[string]float64{"reward": 0.5})
	equal(t, "flags", s.Flags, map[string]int{"agent_timeout": 1})
	equal(t, "pass", s.Pass, []Pass{{1, 0.5, 0.5, 2}, {2, 1, 1, 1}, {3, 1, 1, 1}})
	equal(t, "errors", s.Errors, []Cause{
		{abi.Gone, "agent", 2, "b", 2, "first in the plan"}, {abi.VerifierFailed, "verify", 1, "b", 3, "no reward"},
	})
	equal(t, "caveats", s.Caveats(), []string{"partial: 2 of 9 trials have not been run"})
}

func TestForfeitIsZeroInEveryReward(t *testing.T) {
	run := scores(1, 1, 0, 0)
	run.Trials[0].Rewards = map[string]float64{"tests": 1, "style": 0.6}
	run.Trials[1].Rewards = map[string]float64{"tests": 1}
	run.Trials[2].Forfeit = true
	run.Trials[3].Forfeit, run.Trials[3].Rewards = true, map[string]float64{}
	equal(t, "rewards", analyze(t, run).Rewards, map[string]float64{"tests": 0.5, "style": 0.2})
}

func TestRepeatingAttemptsDoesNotNarrowTheInterval(t *testing.T) {
	once, often := scores(1, 0, 1, 1), resultstest.Run{}
	for attempt := 1; attempt <= 20; attempt++ {
		for _, trial := range once.Trials {
			often.Trials = append(often.Trials, scored(trial.TaskID, attempt, *trial.Score))
		}
	}
	equal(t, "interval", analyze(t, often).Interval, analyze(t, once).Interval)
}

func TestSpendingCountsWhatWasReplaced(t *testing.T) {
	first, second := errored("a", 1, abi.Gone, "agent", ""), scored("a", 1, 1)
	first.Retries, first.Phases, second.Phases = 2, map[string]float64{"agent": 0.5}, map[string]float64{"agent": 0.25}
	first.Usage = map[string]results.Usage{"agent": {Calls: 1, InputTokens: 10, OutputTokens: 1, CostUSD: new(0.1)}}
	second.Usage = map[string]results.Usage{
		"agent": {Calls: 2, InputTokens: 20, CachedTokens: 5, OutputTokens: 2, CostUSD: new(0.2)}, "verify": {Calls: 1},
	}
	s := analyze(t, resultstest.Run{Trials: []*results.Trial{first, second}})
	equal(t, "counts", []int{s.Scored, s.Errored, s.Superseded, s.Retries}, []int{1, 0, 1, 2})
	equal(t, "agent", s.Phases["agent"], Spent{
		Seconds: 0.75, Calls: 3, InputTokens: 30, CachedTokens: 5, OutputTokens: 3, CostUSD: new(0.3), PricedUSD: 0.3,
	})
	equal(t, "all, with the judge unpriced", s.Spent,
		Spent{Seconds: 2, Calls: 4, InputTokens: 30, CachedTokens: 5, OutputTokens: 3, PricedUSD: 0.3})
}

func TestNothingScored(t *testing.T) {
	causeless := errored("a", 1, "", "", "")
	causeless.Error = nil
	s := analyze(t, resultstest.Run{Trials: []*results.Trial{causeless}})
	if s.Mean != nil || s.Interval != nil || *s.MeanErrorsAsZero != 0 || len(s.Pass) != 0 ||
		s.Errors[0].Code != abi.Internal {
		t.Errorf("summary = %+v", s.Summary)
	}
}

func TestOrderOfRecordsChangesNoDigit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var run resultstest.Run
	for i := range 300 {
		run.Tasks = append(run.Tasks, results.Task{ID: fmt.Sprint(i / 6), Attempts: 6})
		run.Trials = append(run.Trials, scored(fmt.Sprint(i/6), i%6+1, random.Float64()))
	}
	inOrder := analyze(t, run).Summary
	slices.Reverse(run.Trials)
	reversed := analyze(t, run).Summary
	reversed.Dir = inOrder.Dir
	equal(t, "summary", reversed, inOrder)
}

func TestManyNamesAndHugeScores(t *testing.T) {
	run := scores(1e100, -1e100)
	for i := range maxNames + 1 {
		run.Trials[0].Rewards[fmt.Sprint(i)] = 1
	}
	s := analyze(t, run)
	_, err := json.Marshal(s.Summary)
	if err != nil || !s.Abridged || len(s.Rewards) != maxNames || s.Interval.Method != Student {
		t.Errorf("%v; abridged %v, %d rewards, interval %v", err, s.Abridged, len(s.Rewards), s.Interval)
	}
}

func compare(t *testing.T, a, b resultstest.Run) *Comparison {
	t.Helper()
	c, err := Compare(analyze(t, a), analyze(t, b))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Student's sleep data (1908), with the interval that R's paired t.test prints.
func TestPairedDifferenceOfStudentsSleepData(t *testing.T) {
	c := compare(t, scores(0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0, 2),
		scores(1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4))
	near(t, "difference", c.Difference, 1.58, 1e-12)
	near(t, "low", c.Interval.Low, 0.7001142, 1e-7)
	near(t, "high", c.Interval.High, 2.4598858, 1e-7)
	equal(t, "the largest gain", c.Improved[0], Flip{"8", 0, 4.6})
	equal(t, "verdict", c.Verdict(), "B is better: the interval is above 0")
}

func TestPairingSeesWhatSeparateIntervalsCannot(t *testing.T) {
	passes := func(n int) resultstest.Run {
		return scores(append(slices.Repeat([]float64{1}, n), make([]float64, 100-n)...)...)
	}
	c := compare(t, passes(60), passes(50))
	if c.B.Interval.High < c.A.Interval.Low || c.Interval.High >= 0 || len(c.Regressed) != 10 {
		t.Errorf("A %v, B %v, difference %v", c.A.Interval, c.B.Interval, c.Interval)
	}
	// With no task flipped, either end is Wilson's bound for 0 in 100.
	same := compare(t, passes(60), passes(60))
	near(t, "high", same.Interval.High, 0.0370, 5e-5)
	near(t, "low", same.Interval.Low, -0.0370, 5e-5)
}

func TestCompareSaysWhatItLeftOut(t *testing.T) {
	a, b := scores(1, 1, 0), scores(0, 1, 0, 1)
	b.Trials[1], b.Tasks = errored("1", 1, abi.Gone, "agent", ""),
		[]results.Task{{ID: "2", Digest: "edited", Attempts: 1}}
	c := compare(t, a, b)
	equal(t, "figures", []float64{float64(c.Paired), c.MeanA, c.MeanB, c.Difference}, []float64{2, 0.5, 0, -0.5})
	equal(t, "caveats", strings.Join(c.Caveats(), "\n"),
		"compared, though their content differs: 2\nleft out, with a score only in A: 1\n"+
			"left out, with a score only in B: 3")
	_, err := Compare(analyze(t, a), analyze(t, resultstest.Run{Trials: b.Trials[3:]}))
	if !errors.Is(err, abi.BadSettings) {
		t.Errorf("runs that share no task: %v", err)
	}
}
