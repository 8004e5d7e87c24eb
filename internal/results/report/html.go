package report

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

const (
	// chunkSize is about how much JSON the page unpacks to show one trial.
	chunkSize = 512 << 10
	// maxEmbedded bounds the compressed trajectories and logs in a page, which a
	// browser has to hold whole. The runs share it equally.
	maxEmbedded = 128 << 20
	// maxPaired is how many runs a file can compare in every pair. The rest it compares with the first.
	maxPaired = 24
)

// HTML writes one page that needs no network. Its data is compressed and in base64,
// so none of it is ever parsed as markup, and its policy lets only its own script run.
func HTML(w io.Writer, runs ...*stats.Run) error { return writePage(w, maxEmbedded, runs) }

func writePage(w io.Writer, budget int, runs []*stats.Run) error {
	head, tail, _ := frame("'none'")
	if _, err := io.WriteString(w, head); err != nil {
		return err
	}
	p := &page{w: w, zip: gzip.NewWriter(nil)}
	var shown []pageRun
	for b, run := range runs {
		view := newPageRun(run, groupsOf(run))
		if err := p.writeTrials(run, &view, budget/len(runs)); err != nil {
			return err
		}
		shown = append(shown, view)
		for a := 0; a < b && (a == 0 || b < maxPaired); a++ {
			if err := p.writeValue(fmt.Sprintf("pair-%d-%d", a, b), newPageComparison(runs[a], run)); err != nil {
				return err
			}
		}
	}
	if err := p.writeValue("runs", newPageRuns(shown)); err != nil {
		return err
	}
	_, err := io.WriteString(w, tail)
	return err
}

// page is the data of a page that is being written.
type page struct {
	w      io.Writer
	zip    *gzip.Writer
	packed bytes.Buffer
	chunks int
}

func (p *page) writeValue(id string, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = p.writeChunk(id, text)
	}
	return err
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

func (p *page) writeTrials(run *stats.Run, view *pageRun, budget int) error {
	files, err := results.OpenFiles(run.Dir)
	if err != nil {
		return err
	}
	defer files.Close()
	rows, details, leftOut := &list{page: p}, &list{page: p}, 0
	describe := func(t *results.Trial, row *pageRow) (err error) {
		detail := newPageTrial(run, t)
		if details.size < budget {
			detail.read(files, inFile)
		} else if t.Dir != "" {
			detail.Trajectory = []passage{note("This trial's files were left out to keep the page small.")}
			leftOut++
		}
		row.Chunk, row.Place, err = details.add(detail)
		return err
	}
	add := func(t *results.Trial) error {
		row := newPageRow(run, t, view.Groups)
		err := describe(t, &row)
		if err == nil {
			_, _, err = rows.add(row)
		}
		return err
	}
	for i := range view.Running {
		if err := describe(recordSoFar(run.Live[i]), &view.Running[i]); err != nil {
			return err
		}
	}
	// People read the trials that went wrong, so those have the first call on the budget.
	for _, passes := range []bool{false, true} {
		err := eachTrial(run, func(t *results.Trial) error {
			if passes != t.Passed() {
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
