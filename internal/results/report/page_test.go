package report

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
	"github.com/paddock-run/paddock/internal/testing/browsertest"
	"github.com/paddock-run/paddock/internal/testing/resultstest"
)

const (
	bracketed = "checking\n[main] expected 10\n[metadata]\n[0m is no colour"
	python    = "def f(x):\n    return x"
	toolSteps = `{"steps": [{"step_id": 1, "source": "agent", "message": "", "tool_calls": [
		{"tool_call_id": "a", "function_name": "execute", "arguments": {"command": "make"}},
		{"tool_call_id": "b", "function_name": "execute", "arguments": {"command": "fetch"}}],
		"observation": {"results": [{"source_call_id": "a", "content": "no rule", "extra": {"is_error": true}},
		{"source_call_id": "b", "content": "10%\r50%\r100%\n\u001b[32mdone\u001b[0m"}]}}]}`
)

// stable has a run's scores by task. Every task that is not named has the same 0 in each run.
func stable(scores map[string][]float64, errors map[string]string) resultstest.Run {
	run := resultstest.Run{Files: map[string]string{}}
	all := map[string][]float64{}
	for i := range 120 {
		all[fmt.Sprintf("same-%03d", i)] = []float64{0}
	}
	for task, some := range scores {
		all[task] = some
	}
	long := "read: exit status 1\n" + strings.Repeat("Installing a package\n", 300) +
		"E   assert 9 == 10\n" + strings.Repeat("Cleaning up\n", 300)
	for task, some := range all {
		level := results.Values{map[bool]string{true: "easy", false: "hard"}[strings.HasPrefix(task, "same")]}
		run.Tasks = append(run.Tasks, results.Task{ID: task, Attempts: 1, Metadata: results.Metadata{"level": level}})
		for i, score := range some {
			trial := resultstest.Scored(task, i+1, score)
			trial.Dir = results.TrialDir(task, i+1)
			run.Trials = append(run.Trials, trial)
			switch task {
			case "same-000":
				trial.Answer, run.Files[trial.Dir+"/verifier.log"] = bracketed, bracketed
			case "same-001":
				run.Files[trial.Dir+"/verifier.log"] = long
			case "same-002":
				trial.Answer, run.Files[trial.Dir+"/trajectory.json"] = python, toolSteps
			case "same-070":
				step := `{"source": "agent", "message": "One more thing to try."},`
				run.Files[trial.Dir+"/trajectory.json"] = `{"steps": [` + strings.Repeat(step, 200) + `{}]}`
			}
		}
	}
	for task, message := range errors {
		run.Trials = append(run.Trials, resultstest.Errored(task, 1, abi.StartFailed, "create", message))
	}
	return run
}

// eachPage runs a test on a report's file of three runs, and on the same runs as "paddock view" serves them.
func eachPage(t *testing.T, test func(t *testing.T, b *browsertest.Browser, at func(place string) string)) {
	base := filepath.Join(t.TempDir(), strings.Repeat("a-long-name-", 9))
	type scores = map[string][]float64
	var runs []*stats.Run
	for i, run := range []resultstest.Run{
		stable(scores{"flaky": {0, 1, 1, 1}, "lost": {1}, "won": {0}, "gone": {1}, "broken": {1}}, nil),
		stable(scores{"flaky": {1, 0, 0, 0}, "lost": {0}, "won": {1}, "new": {1}}, map[string]string{
			"broken":     "no space left on device",
			"unpulled-1": "pull stall:17: denied", "unpulled-2": "pull stall:28: denied",
		}),
		stable(scores{"flaky": {1, 0, 0, 0}, "lost": {0}, "won": {0}}, nil),
	} {
		read, err := stats.Read(run.WriteIn(t, filepath.Join(base, fmt.Sprint("run", i+1))))
		must(t, err)
		runs = append(runs, read)
	}
	server := httptest.NewServer(&View{Dirs: []string{base}, Token: "secret"})
	defer server.Close()
	b := browsertest.Start(t)
	for _, start := range []string{"file://" + pageOf(t, maxEmbedded, runs...) + "#", server.URL + "/#token=secret"} {
		full := strings.NewReplacer("=run", "="+base+"/run")
		test(t, b, func(place string) string { return start + "&" + full.Replace(place) })
		b.WentWell()
	}
}

const (
	isOpen = `document.querySelector("dialog").open`
	texts  = `[...document.querySelectorAll(%q)].map((e) => e.textContent).join()`
)

func TestATrialIsShownAsItWasRecorded(t *testing.T) {
	eachPage(t, func(t *testing.T, b *browsertest.Browser, at func(string) string) {
		b.Open(at("run=run1&vs=-&task=same-000"))
		for _, selector := range []string{".output pre", ".answer pre"} {
			if got := b.Eval(`document.querySelector(%q).innerText`, selector); got != bracketed {
				t.Errorf("%s shows %q", selector, got)
			}
		}

		b.Open(at("run=run1&vs=-&task=same-001"))
		b.Holds("it is in sight", `document.querySelector("mark").getBoundingClientRect().bottom < innerHeight`)
		b.Shows("mark", "assert 9 == 10")
		b.Holds("the log is whole", `document.querySelector(".output pre").textContent.split("\n").length === 603`)
		b.Photograph("long-log")
		b.Click(".unfold")
		b.Holds("it unfolds", `document.querySelector(".output pre").innerText.split("Installing").length === 301`)

		b.Open(at("run=run1&vs=-&task=same-002"))
		b.Shows(".is-error", "error", "no rule")
		if got := b.Text(".result:not(.is-error) pre"); got != "100%\ndone" {
			t.Errorf("progress is shown as %q", got)
		}
		b.Holds("code", `getComputedStyle(document.querySelector(".answer pre")).fontFamily.includes("monospace")`)
	})
}

func TestThePlaceIsKept(t *testing.T) {
	eachPage(t, func(t *testing.T, b *browsertest.Browser, at func(string) string) {
		b.Open(at("run=run1&vs=-"))
		b.Set("#outcome", "failed")
		b.Set("#search", "same")
		b.Shows("#range", "1 to 50 of 120")
		b.Click("#next-page")
		b.Shows("#range", "51 to 100 of 120")
		b.Click("#list tbody tr:nth-child(20) button")
		b.Shows("#trial-title", "same-069")
		address := b.Eval("location.href")
		isThere := func() {
			t.Helper()
			b.Shows("#trial-title", "same-069")
			b.Shows("#range", "51 to 100 of 120")
			b.Holds("the filters", isOpen+` && outcome.value + search.value === "failedsame" && scrollY > 200`)
		}
		b.Reload()
		isThere()
		b.Eval("history.back()")
		b.Await("!" + isOpen)
		b.Shows("#range", "51 to 100 of 120")
		b.Await("scrollY > 200")
		b.Open(address)
		isThere()

		b.Press("ArrowRight")
		b.Shows("#trial-title", "same-070")
		b.Press("PageDown")
		b.Await(`document.querySelector("article").scrollTop > 300`)
		b.Open(at("run=run1&vs=-&show=failed&q=same&task=same-049&attempt=1"))
		b.Press("ArrowRight")
		b.Shows("#trial-title", "same-050")
		b.Press("Escape")
		b.Await(`document.activeElement.textContent === "same-050" && !` + isOpen)
		b.Shows("#range", "51 to 100 of 120")
	})
}

func TestRunsAreCompared(t *testing.T) {
	eachPage(t, func(t *testing.T, b *browsertest.Browser, at func(string) string) {
		listed := func(want string) {
			t.Helper()
			b.Await(fmt.Sprintf(texts+" === %q", "#list td.task", want))
		}
		b.Open(at("run=run2&vs=run1"))
		b.Photograph("compared")
		b.Holds("long paths fit",
			`[...document.querySelectorAll("html, .scroll")].every((e) => e.scrollWidth <= e.clientWidth)`)
		b.Click("#flips button")
		b.Shows("#trial-title", "lost")
		b.Press("ArrowRight")
		b.Shows("#trial-title", "flaky, attempt 2")
		b.Shows("#sides article:first-child header", "passedA: ")
		b.Shows("#sides article:last-child header", "failedB: ")
		b.Holds("it is the last regression", `document.querySelector("#next-trial").disabled`)
		b.Press("Escape")
		listed("lost,flaky")
		b.Set("#outcome", "improved")
		listed("won")
		b.Set("#outcome", "differs")
		listed("lost,flaky,won,gone,new")

		b.Set("#outcome", "")
		b.Set("#search", "DENIED pull")
		listed("unpulled-1,unpulled-2")
		b.Holds("unlike errors are apart", fmt.Sprintf(texts+` === "2,1"`, ".cause b"))
		b.Click(".cause:nth-child(2) button")
		listed("broken")
		b.Click("#groups tr:nth-child(2) button")
		listed("flaky,flaky,flaky,flaky,lost,new,won")

		b.Open(at("run=run2&vs=run1&task=same-070"))
		b.Eval(`for (const side of document.querySelectorAll("article")) side.scrollTop = 3000`)
		b.Holds("the labels stay", `[...document.querySelectorAll("article")].every((side) =>
			side.firstChild.getBoundingClientRect().top === side.getBoundingClientRect().top &&
			side.getBoundingClientRect().right <= innerWidth && side.scrollWidth <= side.clientWidth)`)

		b.Open(at("run=run1&vs=-"))
		b.Click("#scores tbody tr:nth-child(2) button")
		b.Shows("#run-title", "run2")
		b.Set("#beside", b.Eval(`[...beside.options].at(-1).value`))
		b.Shows("#comparison dl", "run2: ", "run3: ", "0 improved, 1 regressed")
	})
}

func TestThePageOnAPhone(t *testing.T) {
	eachPage(t, func(t *testing.T, b *browsertest.Browser, at func(string) string) {
		b.Resize(390, 800)
		b.Open(at("run=run2&vs=run1&show=failed"))
		b.Photograph("phone")
		b.Holds("only its own outcomes", `!document.querySelector("#list").innerText.includes("passed") &&
			document.querySelector("#list .own .failed").getBoundingClientRect().right <= 390`)
		b.Holds("it fits", `document.documentElement.scrollWidth <= 390`)
		b.Open(at("run=run2&vs=run1&show=failed&task=same-002&attempt=1"))
		b.Photograph("phone-trial")
		b.Holds("the text has room", `document.querySelector(".front .answer pre").clientWidth > 300`)
		b.Shows(".front header", "B: ")
		b.Click("#other-side")
		b.Shows(".front header", "A: ")
	})
}

func TestViewKeepsOthersOut(t *testing.T) {
	base := t.TempDir()
	dir := hostileRun().WriteIn(t, filepath.Join(base, "shown", "run"))
	hidden := hostileRun().WriteIn(t, filepath.Join(base, "hidden"))
	view := &View{Dirs: []string{filepath.Dir(dir)}, Token: "secret"}
	for _, c := range []struct {
		method, target, header, value string
		want                          int
	}{
		{"GET", "/runs", "", "", http.StatusOK},
		{"GET", "/rows?run=" + dir, "", "", http.StatusOK},
		{"GET", "/rows?run=" + hidden, "", "", http.StatusNotFound},
		{"GET", "/rows?run=" + dir + "/../../hidden", "", "", http.StatusNotFound},
		{"GET", "/runs", "Authorization", "Bearer other", http.StatusUnauthorized},
		{"GET", "/runs", "Origin", "http://elsewhere.example", http.StatusForbidden},
		{"GET", "http://rebound.example/", "", "", http.StatusForbidden},
		{"POST", "/runs", "", "", http.StatusNotFound},
	} {
		if c.target[0] == '/' {
			c.target = "http://localhost" + c.target
		}
		req, reply := httptest.NewRequest(c.method, c.target, nil), httptest.NewRecorder()
		req.Header.Set("Authorization", "Bearer secret")
		if c.header != "" {
			req.Header.Set(c.header, c.value)
		}
		if view.ServeHTTP(reply, req); reply.Code != c.want {
			t.Errorf("%+v: got %d: %s", c, reply.Code, reply.Body)
		}
	}
}
