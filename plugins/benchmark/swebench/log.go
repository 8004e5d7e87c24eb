package main

import (
	"slices"
	"strings"
)

// The marks in a log.
const (
	markStart  = ">>>>> Start Test Output"
	markEnd    = ">>>>> End Test Output"
	markStatus = ">>>>> Test Exit Code:"
)

var troubleMarks = []string{
	">>>>> Patch Apply Failed", ">>>>> Reset Failed", ">>>>> Tests Errored", ">>>>> Tests Timed Out",
}

// What a log may say of a test.
const (
	passed         = "PASSED"
	failed         = "FAILED"
	skipped        = "SKIPPED"
	errored        = "ERROR"
	expectedToFail = "XFAIL"
)

// outcomes holds the last that a log says of each test.
type outcomes map[string]string

// readLog returns no outcomes, and why, if the log is not that of a whole run of the tests.
func readLog(log string, parse parser) (found outcomes, flaw string) {
	log = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(log)
	_, tests, started := strings.Cut(log, markStart)
	isTroubled := slices.ContainsFunc(troubleMarks, func(mark string) bool { return strings.Contains(log, mark) })
	if !started || !strings.Contains(log, markEnd) || isTroubled {
		return nil, "a log in which the tests do not start and end"
	}
	tests, _, _ = strings.Cut(tests, markStart)
	tests, _, _ = strings.Cut(tests, markEnd)
	if found = parse(tests); len(found) == 0 {
		found = parse(log)
	}
	if len(found) == 0 {
		return nil, "a log with no test's outcome"
	}
	// The last is the script's own, whatever the code under test has printed.
	status := "0"
	if at := strings.LastIndex(log, markStatus); at >= 0 {
		status, _, _ = strings.Cut(strings.TrimLeft(log[at+len(markStatus):], " "), "\n")
	}
	for _, outcome := range found {
		if status == "0" || outcome == failed || outcome == errored {
			return found, ""
		}
	}
	return nil, "a log with no failure in it, from tests that exited with " + status
}

// tally is in the form of the official report.
type tally struct {
	Success []string `json:"success"`
	Failure []string `json:"failure"`
}

// sort parts some tests by whether each has one of the good outcomes. One that is missing has not.
func (o outcomes) sort(tests []string, good ...string) tally {
	t := tally{[]string{}, []string{}}
	for _, name := range tests {
		outcome, ok := o[name]
		if !ok && strings.Count(name, "[") > strings.Count(name, "]") {
			outcome = o.ofStart(name)
		}
		if slices.Contains(good, outcome) {
			t.Success = append(t.Success, name)
		} else {
			t.Failure = append(t.Failure, name)
		}
	}
	return t
}

// ofStart is for a name that the data set has cut short inside its parameters. All that it could be must agree.
func (o outcomes) ofStart(start string) (agreed string) {
	for name, outcome := range o {
		if outcome == expectedToFail {
			outcome = passed
		}
		switch {
		case !strings.HasPrefix(name, start):
		case agreed != "" && agreed != outcome:
			return ""
		default:
			agreed = outcome
		}
	}
	return agreed
}
