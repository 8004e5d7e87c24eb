package paddockd

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd/mux"
)

var errAbandoned = &abi.Error{
	Code: abi.Unreachable, Retry: true, Started: true,
	Message: "the line to the sandbox was down for so long that the command was ended",
}

// carrier is a way to the host.
type carrier struct {
	r      io.Reader
	w      io.WriteCloser
	closer io.Closer // of r
}

func (c carrier) close() { _, _ = c.w.Close(), c.closer.Close() }

// service is a daemon's side of one line.
type service struct {
	*Setup
	link *mux.Link
	// ctx lasts as long as the line.
	ctx context.Context
	// present counts the carriers that show the host to be there, even if it is silent.
	present atomic.Int32

	mu        sync.Mutex
	supersede context.CancelFunc // ends the newest carrier's turn
}

// serve answers one host until that says goodbye or has gone, and its calls have ended.
func serve(setup *Setup, s *Server, first carrier) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var calls sync.RWMutex
	link, err := mux.NewLink(setup.Key, setup.Window, func(op string, call *mux.Call) {
		if calls.TryRLock() {
			defer calls.RUnlock()
			s.Accept(op, call)
		}
	})
	if err != nil {
		return err
	}
	v := &service{Setup: setup, link: link, ctx: ctx, supersede: func() {}}
	// Without the socket, a stream works but cannot be resumed.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketPrefix + setup.Address})
	if err == nil {
		defer func() { _ = listener.Close() }()
		go accept(ctx, listener, v.admit)
	} else if setup.Carrier == Polls {
		return err
	}
	say(first.w, SaysServing)
	if setup.Carrier == Polls {
		first.close()
	} else {
		go v.carry(first)
	}

	v.watch()
	link.Fail(mux.ErrBye)
	ended := make(chan struct{})
	go func() {
		calls.Lock()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(20 * time.Second): // one is stuck in the kernel
	}
	return nil
}

// watch returns once the host has said goodbye, or has been away for too long. It counts ticks and not
// the clock, so that a sandbox which was paused does not take that for the host's absence.
func (v *service) watch() {
	const tick = 500 * time.Millisecond
	var away time.Duration
	var heard uint64
	for away < v.Carrier.Patience()+v.Carrier.Linger() {
		select {
		case <-v.link.Done():
			return
		case <-time.After(tick):
		}
		away += tick
		if now := v.link.Progress().Heard; now != heard || v.present.Load() > 0 {
			heard, away = now, 0
		}
		if away >= v.Carrier.Patience() {
			for _, call := range v.link.Calls() {
				call.Abandon(errAbandoned)
			}
		}
	}
}

// takeTurn makes a carrier the newest.
func (v *service) takeTurn() (context.Context, context.CancelFunc) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.supersede()
	ctx, cancel := context.WithCancel(v.ctx)
	v.supersede = cancel
	return ctx, cancel
}

func (v *service) carry(c carrier) {
	ctx, cancel := v.takeTurn()
	defer cancel()
	defer c.close()
	if v.Carrier == Pipes {
		v.present.Add(1)
		defer v.present.Add(-1)
	}
	_ = v.link.Carry(ctx, c.r, c.w) // the host finds out for itself
}

// admit gives a connection nothing until it has shown a packet of the host's. Anyone in the sandbox can connect.
func (v *service) admit(conn *net.UnixConn) {
	_ = conn.SetReadDeadline(time.Now().Add(v.Carrier.Linger()))
	r := bufio.NewReader(conn)
	var seconds byte
	if v.Carrier == Polls {
		seconds, _ = r.ReadByte() // the next read fails too
	}
	if v.link.Take(r) != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	if v.Carrier == Polls {
		v.answer(r, conn, time.Duration(seconds)*time.Second)
	} else {
		v.carry(carrier{r, conn, conn})
	}
}

// answer takes the rest of a poll, and replies once there is something to say, or another poll has come.
func (v *service) answer(r io.Reader, w io.Writer, patience time.Duration) {
	turn, cancel := v.takeTurn()
	defer cancel()
	v.present.Add(1)
	defer v.present.Add(-1)
	for v.link.Take(r) == nil {
	}
	hasNews := func(p mux.Progress) bool { return p.Backlog > 0 }
	// A poll is costly, so what is about to follow is waited for.
	hasAll := func(p mux.Progress) bool { return !v.link.IsBusy() || p.Backlog > v.Window/2 }
	await := func(limit time.Duration, holds func(mux.Progress) bool) {
		ctx, cancel := context.WithTimeout(turn, limit)
		defer cancel()
		_ = v.link.Await(ctx, holds)
	}
	await(patience, hasNews)
	await(20*time.Millisecond, hasAll)
	var after uint64
	if turn.Err() != nil { // the newer poll takes the frames
		after = v.link.Progress().Queued
	}
	_, _ = v.link.Emit(w, after) // what is lost is sent again
}

// accept handles each connection in a goroutine of its own, and then closes it.
func accept(ctx context.Context, l *net.UnixListener, handle func(*net.UnixConn)) {
	for {
		conn, err := l.AcceptUnix()
		switch {
		case err == nil:
			go func() {
				handle(conn)
				_ = conn.Close()
			}()
		case errors.Is(err, net.ErrClosed) || !wait.Sleep(ctx, 100*time.Millisecond): // it is out of descriptors
			return
		}
	}
}

func isRefusal(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT)
}
