package report

import (
	"encoding/csv"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
	"github.com/paddock-run/paddock/internal/testing/resultstest"
)

const hostile = "=1+1 | </script><img src=x onerror=\"window.attacked=1\"><style>*{}</style> [a](x) ]]> &amp; " +
	"\x1b]0;title\a\x00\u202e\uffff\r\nend"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// hostileRun has that text wherever a task, a model or a sandbox could put it.
func hostileRun() resultstest.Run {
	failed := resultstest.Scored(hostile, 1, 0.5)
	failed.Dir, failed.Answer, failed.Image, failed.Flags = results.TrialDir(hostile, 1), "@"+
		hostile, hostile, []string{hostile}
	failed.Rewards, failed.Phases = map[string]float64{hostile: -1}, map[string]float64{hostile: 1}
	return resultstest.Run{
		Run:    results.Run{Models: map[string]string{abi.RoleAgent: hostile}},
		Tasks:  []results.Task{{ID: hostile, Attempts: 3}},
		Trials: []*results.Trial{failed, resultstest.Errored(hostile, 2, hostile, hostile, hostile)},
		Files: map[string]string{
			failed.Dir + "/verifier.log": hostile, failed.Dir + "/trajectory.json": trajectoryOf(hostile),
		},
	}
}

func read(t *testing.T, run resultstest.Run) *stats.Run {
	t.Helper()
	analyzed, err := stats.Read(run.Write(t))
	must(t, err)
	return analyzed
}

func written(t *testing.T, format func(io.Writer, ...*stats.Run) error, runs ...*stats.Run) string {
	t.Helper()
	var text strings.Builder
	must(t, format(&text, runs...))
	return text.String()
}

func table(w io.Writer, runs ...*stats.Run) error { return Table(w, stats.Summaries(runs)...) }

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

func TestTable(t *testing.T) {
	trials := []*results.Trial{
		resultstest.Scored("a", 1, 1), resultstest.Scored("a", 2, 0), resultstest.Scored("b", 1, 1),
		resultstest.Errored("b", 2, abi.Gone, "agent", "the sandbox expired\nat noon"),
	}
	trials[0].Phases, trials[1].Flags = map[string]float64{"verify": 0.25, "agent": 0.75}, []string{"agent_timeout"}
	trials[0].Usage = map[string]results.Usage{
		"agent":  {Calls: 2, InputTokens: 12_345, OutputTokens: 67, CostUSD: new(0.00123)},
		"verify": {Calls: 1, InputTokens: 5},
	}
	run := read(t, resultstest.Run{
		Run: results.Run{UsedSolution: true}, Tasks: []results.Task{{ID: "c", Attempts: 2}}, Trials: trials,
	})
	run.Dir = "runs/one"
	const want = `runs/one: tasks react
  score        0.750  (95%: 0.257 to 0.953) over 2 of 3 tasks
  errors as 0  0.500  (95%: 0.171 to 0.829)
  trials       6 planned, 3 scored, 1 errored, 2 passed, 2 not run
  pass@1       0.750
  pass@2       1.000 over the 1 task with 2 scores
  pass^2       0.000 over the 1 task with 2 scores
  flags        agent_timeout 1
  tokens       agent: 12.3k in (0 cached), 67 out, 2 calls, cost $0.0012
               verify: 5 in (0 cached), 0 out, 1 call, cost unknown
               in all: cost at least $0.0012
  time         4.0s summed: agent 750ms, verify 250ms
  errors       1 gone in agent, such as task b: the sandbox expired...
  note         the Harness had the reference solutions, so this is no agent's score
               partial: 2 of 6 trials have not been run
`
	if got := written(t, table, run); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestRoundingNeverShowsAFalseZeroOrOne(t *testing.T) {
	for x, want := range map[float64]string{
		0.99996: "0.99996", 0.9999: "0.9999", 0.00004: "4e-05", -1e-17: "0.000", 1: "1.000", 1e100: "1e+100",
	} {
		if got := number(x); strings.TrimRight(got, "0") != strings.TrimRight(want, "0") {
			t.Errorf("number(%v) = %s, want %s", x, got, want)
		}
	}
}

func TestNoFormatCanActOnATerminal(t *testing.T) {
	run := read(t, hostileRun())
	for _, format := range []func(io.Writer, ...*stats.Run) error{table, Markdown, CSV, JUnit, HTML} {
		text := written(t, format, run, run)
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) || r == '\u202e' }) {
			t.Errorf("a control character in %q", text)
		}
	}
}

func TestMarkdownKeepsItsTables(t *testing.T) {
	run := read(t, hostileRun())
	text := written(t, Markdown, run, run)
	contains(t, text, `=1+1 \| \</script\>\<img`, `\[a\](x)`, "| difference | 0.000")
	if bare := strings.NewReplacer(`\\`, "", `\<`, "", `\[`, "").Replace(text); strings.ContainsAny(bare, "<[") {
		t.Errorf("markup in:\n%s", bare)
	}
}

func TestCSVCellsAreNotFormulas(t *testing.T) {
	rows, err := csv.NewReader(strings.NewReader(written(t, CSV, read(t, hostileRun())))).ReadAll()
	must(t, err)
	if len(rows) != 3 {
		t.Fatalf("rows: %q", rows)
	}
	for _, row := range rows {
		for _, text := range row {
			if strings.IndexAny(text, "=@") == 0 {
				t.Errorf("a formula: %q", text)
			}
		}
	}
	score, reward, none := rows[1][4], rows[1][len(csvColumns)], rows[2][4]
	if score != "0.5" || reward != "-1" || none != "" {
		t.Errorf("numbers should stay numbers: %q, %q, %q", score, reward, none)
	}
	for text, want := range map[string]string{
		" =1": "' =1", "\t1": "'\t1", "-a": "'-a", "＋1": "'＋1", "a=1": "a=1", "": "",
	} {
		if got := cell(text); got != want {
			t.Errorf("cell(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestJUnitIsWellFormedWithAnyBytes(t *testing.T) {
	run := hostileRun()
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	run.Files[run.Trials[0].Dir+"/verifier.log"] = string(every) + hostile
	run.Trials = append(run.Trials, resultstest.Scored("passes", 1, 0), resultstest.Scored("passes", 1, 1))
	var got struct {
		Suite struct {
			Counts []xml.Attr  `xml:",any,attr"`
			Cases  []junitCase `xml:"testcase"`
		} `xml:"testsuite"`
	}
	must(t, xml.Unmarshal([]byte(written(t, JUnit, read(t, run))), &got))
	contains(t, fmt.Sprint(got.Suite.Counts), "tests} 4}", "failures} 1}", "errors} 1}", "skipped} 1}")
	c := got.Suite.Cases
	if len(c) != 4 || c[0].Failure == nil || c[1].Error == nil || c[2].Failure != nil || c[3].Skipped == nil {
		t.Fatalf("cases: %+v", c)
	}
	contains(t, c[0].Failure.Text, "</script>", "]]> &amp;")
}

func TestFilesOutsideTheRunAreNotRead(t *testing.T) {
	base := t.TempDir()
	dir := resultstest.Run{
		Files: map[string]string{
			"../verifier.log": "private", "long/verifier.log": "start" + strings.Repeat(".", 100) + "end",
		},
	}.WriteIn(t, filepath.Join(base, "run"))
	must(t, os.Symlink(base, filepath.Join(dir, "link")))
	must(t, syscall.Mkfifo(filepath.Join(dir, results.FileVerifier), 0o600))
	f, err := results.OpenFiles(dir)
	must(t, err)
	defer f.Close()
	for _, trialDir := range []string{"..", base, "link", "."} {
		contains(t, f.Text(trialDir, results.FileVerifier, 100), "[verifier.log cannot be read")
	}
	contains(t, f.Text("long", results.FileVerifier, 10), "start\n[98 bytes left out]\n..end")
}

// passagesIn returns what a report's file shows of a trajectory.
func passagesIn(t *testing.T, text string) []passage {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, results.FileTrajectory), []byte(text), 0o644))
	files, err := results.OpenFiles(dir)
	must(t, err)
	defer files.Close()
	return readTrajectory(files, ".", results.FileTrajectory, inFile)
}

func TestTrajectories(t *testing.T) {
	whole := trajectoryOf("x")
	want := []passage{
		{"user", "", "x", 1, false}, {"reasoning", "", "x", 2, false}, {"agent", "12 in, 3 out", "x", 2, false},
		{"call", "shell", "x", 2, false}, {"result", "", "x", 2, false},
	}
	if got := passagesIn(t, whole); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	if got := passagesIn(t, whole[:len(whole)-20]); len(got) != 2 || got[0] != want[0] || got[1].Kind != "note" {
		t.Errorf("a file cut short: %+v", got)
	}
	step := `{"source": "agent", "message": "` + strings.Repeat("y", 2*int(inFile.passage)) + `"},`
	got := passagesIn(t, `{"steps": [`+strings.Repeat(step, 200)+`{}]}`)
	contains(t, got[0].Text, "[16384 bytes left out]")
	contains(t, got[len(got)-1].Text, "The rest is only in the trial's files")
	if got := arguments([]byte(`{"path": "a.py", "n": [1], "content": "x\ny"}`)); got !=
		"path: a.py\nn: [1]\ncontent:\nx\ny" {
		t.Errorf("arguments: %q", got)
	}
}

func FuzzTrajectory(f *testing.F) {
	for _, seed := range []string{
		trajectoryOf(hostile), "", "[]", `{"steps": {"steps": 1}}`, `{"steps": [null, {"message": null}, 3]}`, `{"a`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, p := range passagesIn(t, text) {
			if !slices.Contains([]string{"system", "user", "agent", "reasoning", "call", "result", "note"}, p.Kind) {
				t.Fatalf("the kind %q would become a class on the page", p.Kind)
			}
		}
	})
}
