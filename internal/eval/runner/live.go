package runner

import (
	"context"
	"io"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox/line"
)

// maxLive bounds the commands that one call starts without waiting for them.
const maxLive = 64

// liveCommands are those that a plugin talks to as they run.
type liveCommands struct {
	mu  sync.Mutex
	all []*liveCommand
}

type liveCommand struct {
	stdin *io.PipeWriter
	// output takes stdout until ctx is done.
	output chan []byte
	ctx    context.Context
	cancel context.CancelFunc
	// ended is closed once the fields below it are set.
	ended chan struct{}
	res   abi.ExecResult
	err   error
}

func (l *liveCommand) Write(p []byte) (int, error) {
	select {
	case l.output <- append([]byte(nil), p...):
	case <-l.ctx.Done():
	}
	return len(p), nil
}

func (c *caller) start(_ context.Context, req abi.SandboxExec) (abi.Running, error) {
	c.live.mu.Lock()
	defer c.live.mu.Unlock()
	if len(c.live.all) == maxLive {
		return abi.Running{}, abi.Errorf(abi.TooLarge, "one call can start %d commands", maxLive)
	}
	input, stdin := io.Pipe()
	l := &liveCommand{stdin: stdin, output: make(chan []byte), ended: make(chan struct{})}
	l.ctx, l.cancel = context.WithCancel(c.try.ctx)
	c.live.all = append(c.live.all, l)
	req.Command.Stdin = abi.Data{}
	go func() {
		l.res, l.err = c.run(l.ctx, req, line.Options{Stdin: input, Stdout: l})
		_ = input.Close() // it cannot fail
		close(l.ended)
	}()
	return abi.Running{ID: len(c.live.all)}, nil
}

func (c *liveCommands) find(id int) (*liveCommand, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id < 1 || id > len(c.all) {
		return nil, abi.Errorf(abi.Invalid, "this call has started no command %d", id)
	}
	return c.all[id-1], nil
}

func (c *liveCommands) feed(ctx context.Context, req abi.Feed) error {
	l, err := c.find(req.ID)
	if err != nil {
		return err
	}
	// A part of what it was to be given could mislead it.
	defer context.AfterFunc(ctx, l.cancel)()
	_, _ = blob.Copy(l.stdin, blob.Open(req.Data)) // following it shows that it has ended
	return ctx.Err()
}

func (c *liveCommands) follow(ctx context.Context, req abi.Running) (abi.Data, error) {
	l, err := c.find(req.ID)
	if err != nil {
		return abi.Data{}, err
	}
	select {
	case output := <-l.output:
		return blob.FromBytes(output), nil
	case <-l.ended:
		return abi.Data{}, l.err
	case <-ctx.Done():
		return abi.Data{}, ctx.Err()
	}
}

func (c *liveCommands) stop(_ context.Context, req abi.Running) (abi.ExecResult, error) {
	l, err := c.find(req.ID)
	if err != nil {
		return abi.ExecResult{}, err
	}
	l.cancel()
	<-l.ended
	return l.res, l.err
}

// stopAll is for when the call is over, and can start no more.
func (c *liveCommands) stopAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.all {
		l.cancel()
		<-l.ended
	}
}
