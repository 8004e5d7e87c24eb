package line

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// poller carries packets by plain commands. Each takes the daemon all that it has not acknowledged, and waits
// there for frames to bring back. So any can be repeated.
type poller struct {
	*line
	greeting *greeting

	installing sync.Mutex
	dir        string
}

// start leaves a daemon running.
func (p *poller) start() error {
	if err := p.reinstall(); err != nil {
		return err
	}
	cmd := p.command("detach")
	cmd.Argv, cmd.Stdin = append(cmd.Argv, p.dir), blob.Opaque(encode(p.setup))
	_, _, err := p.ask(cmd, paddockd.SaysServing)
	return err
}

func (p *poller) reinstall() error {
	p.installing.Lock()
	defer p.installing.Unlock()
	dir, err := p.install(p.greeting, "keep", paddockd.SaysAt)
	if err == nil {
		p.dir = dir
	}
	return err
}

func (p *poller) command(args ...string) abi.Command {
	p.installing.Lock()
	defer p.installing.Unlock()
	return abi.Command{Argv: append([]string{p.dir + "/paddockd"}, args...), User: p.greeting.user, Cwd: "/"}
}

// outcome is how a poll ended.
type outcome struct {
	// reached is the last frame that may have got to the daemon by it.
	reached uint64
	err     error
}

// keep polls for as long as there is a call, or a frame to send. A second poll takes what comes up while
// the first waits.
func (p *poller) keep() error {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	// Small is the backlog past which a poll comes straight back, so that no second one need repeat it.
	const small = 128 << 10
	var offered, reached uint64
	var failure error
	ended, flying, bulky := make(chan outcome, 2), 0, false
	heard, spoke := time.Now(), time.Now()
	for {
		changed, closed := p.link.Changed(), p.conn.Err()
		now := p.link.Progress()
		switch {
		case failure != nil && flying == 0:
			return p.explain(failure, reached, heard)
		case closed != nil && offered >= now.Queued && flying == 0:
			return closed
		case failure == nil && (flying == 0 && (now.Backlog > 0 || p.conn.IsBusy()) ||
			flying == 1 && !bulky && now.Queued > offered):
			if now.Queued > offered {
				spoke = time.Now()
			}
			// Few polls are spent on a long command, and the host's death is soon noticed in a short one.
			patience := min(max(time.Since(spoke)/4, 2*time.Second), time.Minute)
			if bulky = now.Backlog > small; bulky || !p.conn.IsBusy() {
				patience = 0
			}
			offered, flying = now.Queued, flying+1
			p.running.Go(func() { ended <- p.poll(ctx, patience) })
			continue
		}
		select {
		case <-changed:
			// What goes with a frame follows it closely.
			wait.Sleep(ctx, time.Millisecond)
		case o := <-ended:
			flying, reached, failure = flying-1, max(reached, o.reached), cmp.Or(failure, o.err)
			if o.err == nil {
				heard = time.Now()
			}
		case <-ctx.Done():
			return context.Cause(p.ctx)
		}
	}
}

// explain first fails the calls that the daemon is known never to have heard of.
func (p *poller) explain(err error, reached uint64, heard time.Time) error {
	if errors.Is(err, errLost) {
		if err = broken("the daemon in the sandbox is gone"); time.Since(heard) < paddockd.Polls.Linger() {
			err = errKilled
		}
	}
	p.forget()
	p.link.Recall(reached, unsent(err))
	if err == errKilled {
		return err
	}
	return started(err)
}

// poll rides out a provider's trouble, and an agent's removing or replacing the daemon's file.
func (p *poller) poll(ctx context.Context, patience time.Duration) (o outcome) {
	const maxReinstalls = 3
	pauses := wait.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}
	var failing time.Time
	for tries, reinstalls := 1, 0; ; tries++ {
		last, err := p.exchange(ctx, patience)
		if err == nil || abi.AsError(err).Started {
			o.reached = last
		}
		if o.err = err; err == nil || p.conn.Err() != nil {
			return o
		}
		if tries == 1 {
			failing = time.Now()
		}
		if errors.Is(err, abi.StartFailed) && reinstalls < maxReinstalls {
			reinstalls++
			if o.err = p.reinstall(); o.err == nil {
				continue
			}
		}
		if !abi.AsError(o.err).Retry || time.Since(failing) > resumeLimit || !pauses.Sleep(ctx, tries) {
			return o
		}
	}
}

// exchange makes one poll, and returns the number of the last frame in it. The error is [abi.StartFailed] if
// what ran was not the daemon's program.
func (p *poller) exchange(ctx context.Context, patience time.Duration) (last uint64, err error) {
	var batch blob.Writer
	if _, err := batch.Write([]byte{byte(patience / time.Second)}); err != nil {
		return 0, err
	}
	if last, err = p.link.Emit(&batch, 0); err != nil {
		return 0, err
	}
	cmd := p.command("join", paddockd.Socket(p.setup.Address))
	cmd.Stdin, cmd.MaxOutput = batch.Data(), int64(2*p.setup.Window)
	res, err := p.exec(ctx, cmd, patience+time.Minute)
	switch {
	case err != nil:
		return last, err
	case res.ExitCode == paddockd.ExitNoDaemon:
		return last, errLost
	}
	r := bufio.NewReader(blob.Open(res.Stdout.Slice(0, cmd.MaxOutput)))
	packets := -1
	for ; err == nil; packets++ {
		err = p.link.Take(r)
	}
	if packets > 0 && err == io.EOF {
		return last, nil
	}
	failure := abi.Errorf(abi.StartFailed, "the daemon in the sandbox gave no answer (status %d): %s",
		res.ExitCode, text.Line(cmp.Or(blob.Excerpt(res.Stderr), err.Error())))
	failure.Started = res.ExitCode != 126 && res.ExitCode != 127
	return last, failure
}
