package serve

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/session"
)

type runRequest struct {
	settings
	// Launch is a launch file's path. The file then chooses the plugins and models.
	Launch   string `json:"launch"`
	Parallel int    `json:"parallel"`
}

// run carries out a run or a launch for as long as its request lasts.
func (s *server) run(w http.ResponseWriter, r *http.Request, _ *session.Session) error {
	var body runRequest
	if err := readJSON(r, &body); err != nil {
		return err
	}
	switch {
	case body.Launch != "" && !s.Offer.All:
		return denied("launch files")
	case body.Launch != "" && body.Benchmark+body.Harness+body.Model+body.Env+body.JudgeModel != "",
		body.Launch == "" && (body.Benchmark == "" || body.Harness == ""), body.Parallel < 0:
		return abi.Errorf(abi.BadSettings, "give either a benchmark and a harness, or a launch file that names them")
	}
	req, err := s.Offer.request(&body.settings)
	if err != nil {
		return err
	}
	return s.holding(w, r, func(ctx context.Context, e *events) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		id, forget := register(&s.runs, cancel)
		defer forget()
		if body.Launch != "" {
			return s.launch(ctx, e, id, &body, req)
		}
		p, err := s.Eval.Prepare(ctx, req)
		if err != nil {
			return err
		}
		defer p.Close()
		if err := s.Offer.checkModels(p); err != nil {
			return err
		}
		p.Started = func(int) { e.tell("started", map[string]string{"id": id, "dir": p.Out}) }
		p.Recorded = func(t *results.Trial) { _ = e.send(recorded{p.Out, t}) } // a hang-up ends ctx
		summary, err := p.Run(ctx)
		if summary != nil {
			e.tell("summary", summary)
		}
		return ending(ctx, e, err)
	})
}

// recorded is the event of a trial in a run directory.
type recorded struct {
	Dir   string         `json:"dir"`
	Trial *results.Trial `json:"trial"`
}

// ending tells a run that was canceled from one that failed.
func ending(ctx context.Context, e *events, err error) error {
	if err == nil || ctx.Err() != nil {
		e.tell("ended", map[string]bool{"canceled": ctx.Err() != nil})
		return nil
	}
	return err
}

func (s *server) launch(ctx context.Context, e *events, id string, body *runRequest, base eval.Request) error {
	launch, err := eval.ReadLaunch(body.Launch, base)
	if err != nil {
		return err
	}
	defer launch.Close()
	var dir string
	for _, l := range launch {
		l.Recorded = func(t *results.Trial) { _ = e.send(recorded{filepath.Join(dir, l.Name), t}) } // as above
	}
	if err := launch.Prepare(ctx, s.Eval); err != nil {
		return err
	}
	if dir, err = eval.LaunchDir(body.Launch, &base); err != nil {
		return err
	}
	e.tell("started", map[string]string{"id": id, "dir": dir})
	if err := launch.Run(ctx, dir, cmp.Or(body.Parallel, 8)); err != nil {
		return err
	}
	for _, l := range launch {
		if l.Summary != nil {
			e.tell("summary", l.Summary)
		}
	}
	return ending(ctx, e, launch.Err())
}

func (s *server) cancelRun(w http.ResponseWriter, r *http.Request, _ *session.Session) error {
	cancel, err := lookUp[context.CancelFunc](&s.runs, r, "run")
	if err == nil {
		cancel()
	}
	return finish(w, nil, err)
}
