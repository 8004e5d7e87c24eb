package report

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"

	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

type junitCase struct {
	XMLName xml.Name      `xml:"testcase"`
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
	// Output has any tampering, and any findings.
	Output string `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Type    string `xml:"type,attr,omitempty"`
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// maxJUnitLog bounds the verifier's output in a failure.
const maxJUnitLog = 4 << 10

// JUnit writes a suite for each run and a case for each planned trial. A score
// below 1 is a failure, and a trial that has not been run is skipped.
func JUnit(w io.Writer, runs ...*stats.Run) error {
	if _, err := io.WriteString(w, xml.Header); err != nil {
		return err
	}
	// The encoder replaces every character that XML does not allow.
	out := xml.NewEncoder(w)
	out.Indent("", "  ")
	all := junitElement("testsuites", "paddock", runs...)
	err := out.EncodeToken(all)
	for i := 0; i < len(runs) && err == nil; i++ {
		err = junitSuite(out, runs[i])
	}
	if err != nil {
		return err
	}
	return errors.Join(out.EncodeToken(all.End()), out.EncodeToken(xml.CharData("\n")), out.Close())
}

func junitElement(tag, name string, runs ...*stats.Run) xml.StartElement {
	var tests, failures, errored, skipped int
	var seconds float64
	for _, run := range runs {
		tests, failures, errored, skipped = tests+run.Planned, failures+run.Scored-run.Passed, errored+
			run.Errored, skipped+run.Pending
		seconds += run.Spent.Seconds
	}
	attr := func(name string, value any) xml.Attr {
		return xml.Attr{Name: xml.Name{Local: name}, Value: fmt.Sprint(value)}
	}
	return xml.StartElement{Name: xml.Name{Local: tag}, Attr: []xml.Attr{
		attr("name", text.Line(name)), attr("tests", tests), attr("failures", failures), attr("errors", errored),
		attr("skipped", skipped), attr("time", junitTime(seconds)),
	}}
}

func junitTime(seconds float64) string { return strconv.FormatFloat(seconds, 'f', 3, 64) }

func junitSuite(out *xml.Encoder, run *stats.Run) error {
	files, err := results.OpenFiles(run.Dir)
	if err != nil {
		return err
	}
	defer files.Close()
	suite := junitElement("testsuite", run.Dir+": "+run.Title(), run)
	if err := out.EncodeToken(suite); err != nil {
		return err
	}
	if err := junitProperties(out, run); err != nil {
		return err
	}
	type key struct {
		task    string
		attempt int
	}
	newCase := func(k key, seconds float64) junitCase {
		c := junitCase{Class: text.Line(run.Title()), Name: text.Line(k.task), Time: junitTime(seconds)}
		if k.attempt > 1 {
			c.Name += fmt.Sprintf(" (attempt %d)", k.attempt)
		}
		return c
	}
	errored := map[key]bool{}
	err = eachTrial(run, func(t *results.Trial) error {
		c := newCase(key{t.TaskID, t.Attempt}, t.Seconds)
		if t.Status == results.StatusError {
			errored[key{t.TaskID, t.Attempt}] = true
			failure := t.Failure()
			c.Error = &junitProblem{
				text.Line(string(failure.Code)), text.Line("in " + failure.Phase + ": " + firstLine(failure.Message)),
				text.Safe(failure.Message),
			}
		} else if *t.Score < 1 {
			c.Failure = &junitProblem{
				Type: "score", Message: "scored " + exact(t.Score),
				Text: text.Safe(files.Text(t.Dir, results.FileVerifier, maxJUnitLog)),
			}
			if len(t.Flags) > 0 {
				c.Failure.Message += text.Line(" (" + text.Abridge(t.Flags) + ")")
			}
		}
		if problem := cmp.Or(c.Error, c.Failure); problem != nil && t.Dir != "" {
			problem.Text += "\nFiles: " + text.Line(filepath.Join(run.Dir, t.Dir))
		}
		for _, line := range t.Tampered {
			c.Output += text.Line("tampered: "+line) + "\n"
		}
		for _, name := range findingNames(run, t) {
			c.Output += text.Line("finding: "+labelled(run.Summary, name)) + "\n"
		}
		return out.Encode(c)
	})
	waiting := map[key]string{}
	for _, live := range run.Live {
		waiting[key{live.TaskID, live.Attempt}] = "running"
	}
	for _, task := range run.Results.Tasks {
		for attempt := 1; attempt <= task.Attempts && run.Pending > 0 && err == nil; attempt++ {
			k := (key{task.ID, attempt})
			if run.Shard.Has(task.ID, attempt) && !run.Results.IsScored(task.ID, attempt) && !errored[k] {
				c := newCase(k, 0)
				c.Skipped = &junitProblem{Message: cmp.Or(waiting[k], "not run")}
				err = out.Encode(c)
			}
		}
	}
	if err != nil {
		return err
	}
	return out.EncodeToken(suite.End())
}

// junitProperties gives the score beside that without tampering, if there was any.
func junitProperties(out *xml.Encoder, run *stats.Run) error {
	if run.MeanUntampered == nil {
		return nil
	}
	type property struct {
		Name  string `xml:"name,attr"`
		Value string `xml:"value,attr"`
	}
	return out.Encode(struct {
		XMLName xml.Name   `xml:"properties"`
		All     []property `xml:"property"`
	}{All: []property{{"score", exact(run.Mean)}, {"score_untampered", exact(run.MeanUntampered)}}})
}
