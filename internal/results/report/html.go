package report

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

//go:embed page/*.html page/*.css page/*.js
var assets embed.FS

const (
	// chunkSize is about how much JSON the page unpacks to show one trial.
	chunkSize = 512 << 10
	// maxEmbedded bounds the compressed trajectories and logs in a page, which a
	// browser has to hold whole. The runs share it equally.
	maxEmbedded = 128 << 20
)

// HTML writes one page that needs no network. Its data is compressed and in base64,
// so none of it is ever parsed as markup, and its policy lets only its own script run.
func HTML(w io.Writer, runs ...*stats.Run) error { return writePage(w, maxEmbedded, runs) }

func writePage(w io.Writer, budget int, runs []*stats.Run) error {
	style, script := asset("report.css"), asset("data.js")+asset("timeline.js")+asset("trial.js")+asset("report.js")
	head, tail, _ := strings.Cut(asset("report.html"), "<!--data-->")
	fill := strings.NewReplacer("/*style*/", style, "/*script*/", script, "STYLE_HASH", hash(style),
		"SCRIPT_HASH", hash(script))
	if _, err := fill.WriteString(w, head); err != nil {
		return err
	}
	p := &page{w: w, zip: gzip.NewWriter(nil)}
	var shown []pageRun
	for _, run := range runs {
		view := newPageRun(run, runs[0])
		if err := p.writeTrials(run, &view, budget/len(runs)); err != nil {
			return err
		}
		shown = append(shown, view)
	}
	text, err := json.Marshal(shown)
	if err != nil {
		return err
	}
	if _, err := p.writeChunk("runs", text); err != nil {
		return err
	}
	_, err = fill.WriteString(w, tail)
	return err
}

func asset(name string) string {
	text, err := assets.ReadFile("page/" + name)
	if err != nil {
		panic(err)
	}
	// A browser drops carriage returns before it hashes a script.
	return strings.ReplaceAll(string(text), "\r", "")
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

// pageRun is the type Run of page/data.js. Figures come in words, so that they read
// the same as in the terminal.
type pageRun struct {
	Summary    *stats.Summary  `json:"summary"`
	Title      string          `json:"title"`
	Score      string          `json:"score"`
	Interval   string          `json:"interval"`
	Cost       string          `json:"cost"`
	Facts      [][]string      `json:"facts"`
	Caveats    []string        `json:"caveats"`
	Settings   [][]string      `json:"settings"`
	Comparison *pageComparison `json:"comparison"`
	// RowChunks names the chunks that list its trials.
	RowChunks []string `json:"rowChunks"`
}

// pageComparison is against the first run.
type pageComparison struct {
	Title     string       `json:"title"`
	Facts     [][]string   `json:"facts"`
	Improved  []stats.Flip `json:"improved"`
	Regressed []stats.Flip `json:"regressed"`
}

func newPageRun(run, first *stats.Run) pageRun {
	view := pageRun{
		Summary: run.Summary, Title: run.Title(), Score: optional(run.Mean), Interval: span(run.Interval, number),
		Cost:  cost(run.Spent),
		Facts: figures(run.Summary).rows, Caveats: append([]string{}, run.Caveats()...),
		Settings: settings(&run.Results.Run).rows, RowChunks: []string{},
	}
	if run == first {
		return view
	}
	if c, err := stats.Compare(first, run); err == nil { // else they share no task
		words := comparison(c)[0]
		view.Comparison = &pageComparison{words.title, words.rows, c.Improved, c.Regressed}
	}
	return view
}

// page is the data of a page that is being written.
type page struct {
	w      io.Writer
	zip    *gzip.Writer
	packed bytes.Buffer
	chunks int
}

// writeChunk returns how many bytes of the page the chunk takes.
func (p *page) writeChunk(id string, text []byte) (int, error) {
	p.packed.Reset()
	p.zip.Reset(&p.packed)
	_, err := p.zip.Write(text)
	if err := errors.Join(err, p.zip.Close()); err != nil {
		return 0, err
	}
	return fmt.Fprintf(p.w, "<script type=\"text/plain\" id=\"chunk-%s\">%s</script>\n",
		id, base64.StdEncoding.EncodeToString(p.packed.Bytes()))
}

// list is a JSON list that goes into the page a chunk at a time.
type list struct {
	page *page
	ids  []string
	text []byte
	// items counts those in text, and size the bytes of the chunks before it.
	items, size int
}

// add returns the chunk that will hold an item, and its place there.
func (l *list) add(item any) (id string, place int, err error) {
	encoded, err := json.Marshal(item)
	if err != nil {
		return "", 0, err
	}
	separator := byte(',')
	if l.items == 0 {
		l.page.chunks++
		l.ids, separator = append(l.ids, fmt.Sprint(l.page.chunks)), '['
	}
	id, place = l.ids[len(l.ids)-1], l.items
	if l.text, l.items = append(append(l.text, separator), encoded...), l.items+1; len(l.text) >= chunkSize {
		err = l.flush()
	}
	return id, place, err
}

func (l *list) flush() error {
	if l.items == 0 {
		return nil
	}
	n, err := l.page.writeChunk(l.ids[len(l.ids)-1], append(l.text, ']'))
	l.text, l.items, l.size = l.text[:0], 0, l.size+n
	return err
}

// pageTrial is the type Detail of page/data.js.
type pageTrial struct {
	Record     *results.Trial `json:"record"`
	Trajectory []passage      `json:"trajectory,omitempty"`
	Judge      []passage      `json:"judge,omitempty"`
	Answer     string         `json:"answer,omitempty"`
	Verifier   string         `json:"verifier,omitempty"`
}

// pageRow is the type Row of page/data.js.
type pageRow struct {
	Task    string   `json:"task"`
	Attempt int      `json:"attempt"`
	Score   *float64 `json:"score"`
	Cause   string   `json:"cause"`
	Flags   string   `json:"flags"`
	Started int64    `json:"started"`
	Seconds float64  `json:"seconds"`
	Tokens  int64    `json:"tokens"`
	Chunk   string   `json:"chunk"`
	Place   int      `json:"place"`
}

func (p *page) writeTrials(run *stats.Run, view *pageRun, budget int) error {
	files, err := openFiles(run.Dir)
	if err != nil {
		return err
	}
	defer files.close()
	rows, details, leftOut := &list{page: p}, &list{page: p}, 0
	add := func(t *results.Trial) (err error) {
		detail := pageTrial{Record: t}
		if details.size < budget {
			detail.Trajectory = files.trajectory(t, results.FileTrajectory)
			detail.Judge = files.trajectory(t, fileJudge)
			detail.Answer = files.text(t, results.FileAnswer, maxLog)
			detail.Verifier = files.text(t, results.FileVerifier, maxLog)
		} else if t.Dir != "" {
			detail.Trajectory, leftOut = []passage{
				note("This trial's files were left out to keep the page small."),
			}, leftOut+1
		}
		row := newPageRow(t)
		if row.Chunk, row.Place, err = details.add(detail); err == nil {
			_, _, err = rows.add(row)
		}
		return err
	}
	// People read the trials that went wrong, so those have the first call on the budget.
	for _, passes := range []bool{false, true} {
		err := eachTrial(run, func(t *results.Trial) error {
			if passes != (t.Status == results.StatusScored && *t.Score >= 1) {
				return nil
			}
			return add(t)
		})
		if err != nil {
			return err
		}
	}
	if leftOut > 0 {
		view.Caveats = append(view.Caveats,
			"to keep the page small, it lacks the trajectories and logs of "+text.Count(leftOut, "trial"))
	}
	view.RowChunks = append(view.RowChunks, rows.ids...)
	return errors.Join(rows.flush(), details.flush())
}

func newPageRow(t *results.Trial) pageRow {
	spent := stats.SpentOn(t)
	row := pageRow{
		Task: t.TaskID, Attempt: t.Attempt, Score: t.Score, Flags: strings.Join(t.Flags, " "),
		Started: t.Started.UnixMilli(), Seconds: t.Seconds, Tokens: spent.InputTokens + spent.OutputTokens,
	}
	if t.Status == results.StatusError {
		row.Score, row.Cause = nil, string(t.Failure().Code)+" in "+t.Failure().Phase
	}
	return row
}
