package host

import (
	"cmp"
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/eval"
)

// Launch describes the runs that a launch file lists.
type Launch struct {
	File string
	// Each applies to every run, but for its choices, which the file makes. Its Out holds the runs'
	// directories, its budget is one for them all, and its Attempts and Concurrency override the file's.
	Each Evaluation
	// Parallel is how many runs are under way at once. Zero is 8.
	Parallel int
	// DryRun makes every check, and runs nothing.
	DryRun bool
}

// Launched is what became of one run of a launch.
type Launched struct {
	Name    string
	Preview Preview
	Summary Summary
	Err     error
}

// Launch checks all the runs, and then carries them out, each in dir/NAME. One that fails does
// not stop the rest, and the error is then that of all that did. No runs are returned if none began.
func (h *Host) Launch(ctx context.Context, l Launch) (dir string, runs []Launched, err error) {
	err = h.do(ctx, func(ctx context.Context) error {
		base, baseErr := l.Each.request()
		launch, err := eval.ReadLaunch(l.File, base)
		if err := errors.Join(err, baseErr); err != nil {
			return err
		}
		defer launch.Close()
		if err := launch.Prepare(ctx, h.app.Eval); err != nil {
			return err
		}
		dir = base.Out
		if !l.DryRun {
			if dir, err = eval.LaunchDir(l.File, &base); err != nil {
				return err
			}
			if err := launch.Run(ctx, dir, cmp.Or(l.Parallel, 8)); err != nil {
				return err
			}
		}
		for _, r := range launch {
			runs = append(runs, Launched{r.Name, r.Preview, summarize(r.Summary), public(r.Err)})
		}
		return cmp.Or(launch.Err(), ctx.Err())
	})
	return dir, runs, err
}
