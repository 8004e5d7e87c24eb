package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/results"
)

// onlookers are whoever reads the run's directory meanwhile.
type onlookers struct {
	// mu is held while a try is looked at, so that none is once it has left.
	mu    sync.Mutex
	tries map[*try]bool
}

// follow shows them a try, until leave is called.
func (o *onlookers) follow(y *try) (leave func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.tries == nil {
		o.tries = map[*try]bool{}
	}
	o.tries[y] = true
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.tries, y)
	}
}

// inform keeps the directory's list of running trials up to date, and their trajectories, until stop is called.
// It does so less often the more there are.
func (o *onlookers) inform(dir *results.Dir) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var informer sync.WaitGroup
	informer.Go(func() {
		for pause := 100 * time.Millisecond; wait.Sleep(ctx, pause); {
			running := o.look()
			dir.Announce(running)
			pause = 250*time.Millisecond + time.Duration(len(running))*2*time.Millisecond
		}
	})
	return func() {
		cancel()
		informer.Wait()
		dir.Announce(nil) // or the run's last summary would count those that it has stopped
	}
}

func (o *onlookers) look() (running []results.Running) {
	o.mu.Lock()
	tries := slices.Collect(maps.Keys(o.tries))
	o.mu.Unlock()
	for _, y := range tries {
		o.mu.Lock()
		if o.tries[y] {
			running = append(running, y.show())
		}
		o.mu.Unlock()
	}
	slices.SortFunc(running, func(a, b results.Running) int {
		return cmp.Or(strings.Compare(a.TaskID, b.TaskID), a.Attempt-b.Attempt)
	})
	return running
}

func (y *try) show() results.Running {
	phase, _ := y.phase.Load().(string)
	r := results.Running{
		TaskID: y.task.ID, Attempt: y.trial.attempt, Phase: cmp.Or(phase, results.PhaseCreate),
		Started: y.record.Started.UTC(), Dir: y.files.dir,
	}
	y.transcript.record(func(j *trajectory) {
		r.Usage = maps.Clone(y.record.Usage)
		if j.IsBehind() {
			y.files.note(j.Flush())
		}
	})
	return r
}
