package blame

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

// evidence is a Trial that notes the costly questions that it is asked.
type evidence struct {
	lacked     string
	own        bool
	damage     Damage
	control    Control
	controlErr error
	repeat     Outcome
	asked      []string
}

func (e *evidence) Shortage() (string, bool)            { return e.lacked, e.own }
func (e *evidence) Damage(context.Context, bool) Damage { return e.damage }

func (e *evidence) Control(context.Context) (Control, error) {
	e.asked = append(e.asked, "+control")
	return e.control, e.controlErr
}

func (e *evidence) Repeat(context.Context) Outcome {
	e.asked = append(e.asked, "+repeat")
	return e.repeat
}

func TestJudge(t *testing.T) {
	failure := func(kind Kind, code abi.Code) Outcome { return Outcome{Kind: kind, Err: abi.Errorf(code, "no")} }
	zero := func(s Signs) Outcome { return Outcome{Kind: Verify, Signs: s} }
	solved := func(o Outcome) Control { return Control{Outcome: o, Solved: true} }
	untouched := func(o Outcome) Control { return Control{Outcome: o} }
	var (
		pass      = Outcome{Kind: Verify, Passed: true, Score: 1}
		wrong     = zero(Signs{TestsRan: true})
		offline   = zero(Signs{Download: "could not resolve host", Missing: "uvx: command not found"})
		lookalike = zero(Signs{Download: "could not resolve host", TestsRan: true})
		toolless  = zero(Signs{Missing: "gcc: not found"})
		loop      = zero(Signs{TimedOut: true, TestsRan: true})
		silence   = zero(Signs{TimedOut: true})
		noReward  = failure(Verify, abi.VerifierFailed)
		unready   = failure(Prepare, abi.PrepareFailed)
		lost      = failure(Other, abi.Gone)
		wreck     = Damage{Wrecked: "it can run nothing"}
	)
	for name, c := range map[string]struct {
		outcome Outcome
		evidence
		// want is an error's code, "forfeit" or "stands"; then the flags, and what was asked.
		want string
	}{
		"a pass is never doubted":      {pass, evidence{lacked: "memory", damage: wreck}, "stands"},
		"a wrong answer costs nothing": {wrong, evidence{}, "stands"},
		"a bad key":                    {failure(Other, abi.Unauthorized), evidence{damage: wreck}, "unauthorized"},
		"the model is down": {
			failure(Other, abi.ModelUnavailable), evidence{damage: wreck}, "model_unavailable",
		},
		"a wreck before the agent": {failure(BeforeAgent, abi.Gone), evidence{damage: wreck}, "gone"},
		"a hoard before the agent": {
			failure(BeforeAgent, abi.PrepareFailed), evidence{lacked: "disk space", own: true}, "machine_exhausted",
		},
		"stopped from outside":         {lost, evidence{}, "gone"},
		"stopped under the verifier":   {failure(Verify, abi.Gone), evidence{}, "gone"},
		"wrecked from inside":          {lost, evidence{damage: wreck}, "forfeit broke_sandbox"},
		"a wreck that stops the tests": {noReward, evidence{damage: wreck}, "forfeit broke_sandbox"},
		"killed for its own memory":    {wrong, evidence{damage: Damage{OutOfMemory: true}}, "stands out_of_memory"},
		"it filled the disk": {
			noReward, evidence{lacked: "disk space", own: true}, "forfeit exhausted_machine",
		},
		"its neighbour filled the disk": {wrong, evidence{lacked: "disk space"}, "machine_exhausted"},

		"an outage": {
			offline, evidence{control: solved(offline), repeat: offline}, "verifier_failed +control +repeat",
		},
		"an outage that passes": {
			offline, evidence{control: solved(offline), repeat: pass}, "stands +control +repeat",
		},
		"an outage, then a wrong answer": {
			offline, evidence{control: solved(offline), repeat: wrong}, "stands +control +repeat",
		},
		"an outage with no reference": {
			offline, evidence{control: untouched(offline), repeat: offline}, "verifier_failed +control +repeat",
		},
		"it broke the resolver": {
			offline, evidence{control: solved(pass), repeat: offline}, "stands tests_not_started +control +repeat",
		},
		"the same with no reference": {
			offline, evidence{control: untouched(wrong), repeat: offline}, "stands tests_not_started +control +repeat",
		},
		"tests that print an outage":    {lookalike, evidence{control: solved(pass)}, "stands +control"},
		"the same for an idle agent":    {lookalike, evidence{control: untouched(lookalike)}, "stands +control"},
		"tests that need the network":   {lookalike, evidence{control: solved(lookalike)}, "verifier_failed +control"},
		"a tool that it had to install": {toolless, evidence{control: untouched(toolless)}, "stands +control"},
		"a tool that the image lacks":   {toolless, evidence{control: solved(toolless)}, "verifier_failed +control"},

		"a loop under test": {loop, evidence{control: solved(pass)}, "stands +control"},
		"a reference worth a half": {
			loop, evidence{control: solved(Outcome{Score: 0.5, Signs: lookalike.Signs})}, "stands +control",
		},
		"a hang before any test": {
			silence, evidence{control: solved(pass), repeat: silence}, "stands +control +repeat",
		},
		"a limit that nobody meets": {silence, evidence{control: solved(silence)}, "verifier_failed +control"},
		"a reference that loops": {
			loop, evidence{control: Control{Outcome: wrong, Withheld: true}}, "stands +control",
		},
		"a hang with or without it": {
			silence, evidence{control: Control{Outcome: silence, Withheld: true}}, "verifier_failed +control",
		},
		"a timeout with no reference": {silence, evidence{control: untouched(silence)}, "stands +control"},

		"it kept the tests from a reward": {
			noReward, evidence{control: solved(pass), repeat: noReward}, "forfeit tests_not_started +control +repeat",
		},
		"a broken verifier": {noReward, evidence{control: solved(noReward)}, "verifier_failed +control"},
		"it spoiled the next step": {
			unready, evidence{control: solved(pass), repeat: unready}, "forfeit stopped_early +control +repeat",
		},
		"a broken step": {unready, evidence{control: solved(unready)}, "prepare_failed +control"},
		"no control can be had": {
			loop, evidence{controlErr: abi.Errorf(abi.StartFailed, "no")}, "start_failed +control",
		},
		"lost during the second go": {
			offline, evidence{control: solved(pass), repeat: failure(Verify, abi.Gone)}, "gone +control +repeat",
		},
	} {
		r := Judge(t.Context(), &c.evidence, c.outcome)
		got := "stands"
		if r.Err != nil {
			got = fmt.Sprint(abi.AsError(r.Err).Code)
		} else if r.Forfeit {
			got = "forfeit"
		}
		if got = strings.Join(append(append([]string{got}, r.Flags...), c.asked...), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if isUnexplained := r.Flags != nil && r.Evidence == nil; isUnexplained {
			t.Errorf("%s: there is no evidence for %s", name, r.Flags)
		}
	}
}

func TestAnOutageIsNamedInItsError(t *testing.T) {
	offline := Outcome{Kind: Verify, Signs: Signs{Download: "Could not resolve host: example.com"}}
	r := Judge(t.Context(), &evidence{control: Control{Outcome: offline, Solved: true}, repeat: offline}, offline)
	if !errors.Is(r.Err, abi.VerifierFailed) || !strings.Contains(r.Err.Error(), offline.Download) {
		t.Errorf("got %v", r.Err)
	}
}

func TestSigns(t *testing.T) {
	for output, want := range map[string]string{
		"curl: (6) Could not resolve host: example.com\n" +
			"/tests/test.sh: line 19: uvx: command not found\n": "download missing",
		"E: Failed to fetch http://example.com/a.deb  503 Service Unavailable": "download",
		"ERROR: No matching distribution found for pytest\n" +
			"/usr/bin/python3: No module named pytest": "download missing",
		"curl: (7) Failed to connect to localhost port 8080: Connection refused": "",
		"curl: (7) Failed to connect to proxy 127.0.0.1":                         "download",
		"sh: 1: ./solution: not found":                                           "",
		"\x1b[1mcollected 3 items\x1b[0m\r\n" +
			"E  Temporary failure in name resolution": "download tests",
		"Error: getaddrinfo ENOTFOUND example.com":                              "download",
		"E  FileNotFoundError: [Errno 2] No such file or directory: '/app/out'": "",
		"Ran 1 test in 0.001s":                                                  "tests",
		"--- FAIL: TestA (0s)":                                                  "tests",
		"expected 3, but got 4":                                                 "",
	} {
		var s Signs
		s.Read(output)
		var got []string
		for i, shown := range []bool{s.Download != "", s.Missing != "", s.TestsRan} {
			if shown {
				got = append(got, []string{"download", "missing", "tests"}[i])
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %+v, want %s", output, s, want)
		}
	}
}
