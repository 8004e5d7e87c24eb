package report

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/web"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// View serves the page for the runs under some directories, as they come and grow. It only ever reads them.
type View struct {
	Dirs []string
	// Token is what every request for data must bear, and Hosts are as for [web.Guard].
	Token string
	Hosts []string

	mu      sync.Mutex
	watched map[string]*watched // by directory
}

// ServeHTTP implements [http.Handler].
func (v *View) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := map[string]func(*http.Request) (any, error){
		"/runs": v.runs, "/rows": v.rows, "/trial": v.trial, "/pair": v.pair,
	}[r.URL.Path]
	var data any
	err := web.Guard(w, r, v.Hosts)
	switch {
	case err != nil:
	case r.Method != http.MethodGet || answer == nil && r.URL.Path != "/":
		err = abi.Errorf(abi.NotFound, "there is no such page")
	case answer == nil:
		head, tail, policy := frame("'self'")
		w.Header().Set("Content-Security-Policy", policy+"; frame-ancestors 'none'")
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, head+tail) // a client that has gone cannot be told
		return
	default:
		if err = web.Authorize(w, r, v.Token); err == nil {
			data, err = answer(r)
		}
	}
	if err != nil {
		statuses := map[abi.Code]int{
			abi.Denied: http.StatusForbidden, web.NoToken: http.StatusUnauthorized, abi.NotFound: http.StatusNotFound,
		}
		http.Error(w, err.Error(), cmp.Or(statuses[abi.AsError(err).Code], http.StatusInternalServerError))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	out := io.Writer(w)
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") { // it is often read through a tunnel
		w.Header().Set("Content-Encoding", "gzip")
		zipper, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
		defer func() { _ = zipper.Close() }()
		out = zipper
	}
	_ = json.NewEncoder(out).Encode(data)
}

// list returns the runs that are there now.
func (v *View) list() (runs []*watched) {
	v.mu.Lock()
	defer v.mu.Unlock()
	found := map[string]*watched{}
	for _, dir := range v.Dirs {
		names, _ := results.Under(dir) // its first run may be yet to come
		for _, name := range names {
			if name = filepath.Join(dir, name); found[name] == nil {
				found[name] = cmp.Or(v.watched[name], &watched{dir: name})
				runs = append(runs, found[name])
			}
		}
	}
	v.watched = found
	return runs
}

// find returns the run that a parameter names, which must be one that was listed.
func (v *View) find(r *http.Request, param string) (*reading, error) {
	v.mu.Lock()
	run := v.watched[r.URL.Query().Get(param)]
	v.mu.Unlock()
	if run == nil {
		return nil, abi.Errorf(abi.NotFound, "there is no such run")
	}
	latest := run.latest()
	return latest, latest.err
}

func (v *View) runs(*http.Request) (any, error) {
	var shown []pageRun
	var problems []string
	for _, run := range v.list() {
		latest := run.latest()
		if latest.err != nil {
			problems = append(problems, latest.err.Error())
			continue
		}
		view := newPageRun(latest.Now(), latest.groups)
		view.Epoch = latest.epoch
		shown = append(shown, view)
	}
	all := newPageRuns(shown)
	all.Problems = append(all.Problems, problems...)
	return all, nil
}

// rows gives those that have come since the End of an earlier reply.
func (v *View) rows(r *http.Request) (any, error) {
	run, err := v.find(r, "run")
	if err != nil {
		return nil, err
	}
	start, _ := strconv.ParseInt(r.URL.Query().Get("from"), 10, 64) // with none, they all have
	rows := []pageRow{}
	err = run.Results.EachSince(start, func(t *results.Trial, stands bool) error {
		if stands {
			rows = append(rows, newPageRow(run.Run, t, run.groups))
		}
		return r.Context().Err()
	})
	return map[string]any{"rows": rows, "end": run.Results.End()}, err
}

func (v *View) trial(r *http.Request) (any, error) {
	run, err := v.find(r, "run")
	if err != nil {
		return nil, err
	}
	query := r.URL.Query()
	attempt, _ := strconv.Atoi(query.Get("attempt")) // no trial has attempt 0
	record, err := run.Results.Standing(query.Get("task"), attempt)
	if query.Get("running") != "" {
		record = nil
		for _, live := range run.Results.Running() {
			if live.TaskID == query.Get("task") && live.Attempt == attempt {
				record = recordSoFar(live)
			}
		}
	}
	if record == nil || err != nil { // it has just ended
		return nil, err
	}
	files, err := results.OpenFiles(run.Dir)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	detail := newPageTrial(run.Run, record)
	detail.read(files, served)
	return detail, nil
}

func (v *View) pair(r *http.Request) (any, error) {
	a, errA := v.find(r, "a")
	b, errB := v.find(r, "b")
	if err := errors.Join(errA, errB); err != nil {
		return nil, err
	}
	return newPageComparison(a.Run, b.Run), nil
}

// watched is a run's directory, and the last reading of it.
type watched struct {
	dir string

	mu      sync.Mutex
	last    *reading
	reading bool // another is being made
}

// reading is a run's figures at one time.
type reading struct {
	*stats.Run
	groups map[string][]stats.Group
	err    error
	// stamp changes with any of the run's files, and epoch with those but its records.
	stamp, epoch string
	// took is how long it took to make, which ended at made.
	took time.Duration
	made time.Time
}

// latest reads a run again if it has changed. A large one is read behind the request, and at most a quarter of
// the time, so that watching it neither lags nor slows it.
func (w *watched) latest() *reading {
	const quick = 50 * time.Millisecond
	w.mu.Lock()
	defer w.mu.Unlock()
	epoch := stamp(w.dir, results.FileRun, results.FileTasks, results.FileFindings)
	now := epoch + stamp(w.dir, results.FileTrials)
	switch {
	case w.last != nil && (w.last.stamp == now || w.reading):
	case w.last == nil || w.last.took < quick:
		w.last = readRun(w.dir, now, epoch)
	case time.Since(w.last.made) > 3*w.last.took:
		w.reading = true
		go func() {
			next := readRun(w.dir, now, epoch)
			w.mu.Lock()
			defer w.mu.Unlock()
			w.last, w.reading = next, false
		}()
	}
	return w.last
}

func stamp(dir string, names ...string) (stamp string) {
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			stamp += fmt.Sprintf("%x.%x ", info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}

func readRun(dir, stamp, epoch string) *reading {
	r, began := &reading{stamp: stamp, epoch: epoch}, time.Now()
	if r.Run, r.err = stats.Read(dir); r.err == nil {
		r.groups = groupsOf(r.Run)
	}
	r.made, r.took = time.Now(), time.Since(began)
	return r
}
