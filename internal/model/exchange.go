package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/network"
	"github.com/paddock-run/paddock/internal/base/stopwatch"
	"github.com/paddock-run/paddock/internal/base/wait"
)

const (
	maxError = 64 << 10

	maxRetryAfter = 10 * time.Minute
	// maxRefusals bounds the retries of a request that is rate-limited while others are served.
	maxRefusals = 50
	// maxCrossing is how soon a request fails that crossed with its connection's
	// closing. One that fails later may have been worked on, and paid for.
	maxCrossing = 2 * time.Second
)

// exchange sends a request until it is answered, or is not worth sending again.
// The draft has the usage of every attempt, even with an error.
func (c *Client) exchange(ctx context.Context, request body, now circumstances, clock *stopwatch.Watch) (draft, error) {
	c.seen.asking.Add(1)
	defer c.seen.asking.Add(-1)
	var spent draft
	for sent, failures, served := 1, 0, c.gate.replies(); ; sent++ {
		if err := c.gate.enter(ctx, clock); err != nil {
			return spent, err
		}
		began := time.Now()
		d, err := c.attempt(ctx, request, clock)
		f := c.judge(&d, err, now)
		c.outlet.note(err)
		d.account(request, err == nil, spent)
		if f == nil {
			clock.Heard()
			d.model = c.Answered(d.model)
			c.gate.succeeded()
			c.gate.leave()
			return d, nil
		}
		if ctx.Err() != nil || errors.Is(err, errRambles) {
			c.gate.leave()
			d.model = "" // it has not been made fit to store
			return d, cmp.Or(ctx.Err(), err)
		}
		spent = draft{usage: d.usage, estimated: d.estimated}
		if c.outlet.hasBegun() { // so only the program can try again
			c.gate.leave()
			clock.Pause(time.Since(began))()
			d.model = ""
			return d, c.explain(*f, sent)
		}

		if f.limited {
			c.gate.refused()
		}
		// A server that is serving others is not down, and this request's turn will come.
		before := served
		if served = c.gate.replies(); !f.limited || served == before || sent > maxRefusals || c.MaxRetries == 0 {
			failures++
		}
		// An address that has never answered is more likely a slip than an outage.
		absent := isDialError(err) && !c.proven.Load() && failures > min(c.MaxRetries, 2)
		if absent {
			c.seen.absent.Store(true)
			f.remedy = "start the server, or mend --model-base-url or base_url"
		}
		if f.code != abi.ModelUnavailable || absent || failures > c.MaxRetries || f.retryAfter > maxRetryAfter {
			c.gate.leave()
			return spent, c.explain(*f, sent)
		}
		resume := clock.Pause(time.Since(began))
		c.backOff(ctx, *f, failures)
		resume()
	}
}

// judge returns an attempt's failure, or nil if the model has had its turn. Some
// errors are that, and complete the draft.
func (c *Client) judge(d *draft, err error, now circumstances) *failure {
	if err == nil {
		return nil
	}
	if d.size() > 0 {
		now |= begun
	}
	f := c.classify(err, now)
	if f.amend == nil {
		return &f
	}
	f.amend(d, f.refusal)
	return nil
}

func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// backOff waits, and leaves the gate. A request that was rate-limited keeps its
// place meanwhile, or the next would only be refused in its stead.
func (c *Client) backOff(ctx context.Context, f failure, failures int) {
	if f.limited {
		defer c.gate.leave()
	} else {
		c.gate.leave()
	}
	pause := wait.Backoff{First: 500 * time.Millisecond, Max: time.Minute}.Pause(failures)
	if f.retryAfter > 0 {
		pause = f.retryAfter + rand.N(f.retryAfter/4+1)
	}
	const quiet = 30 // seconds
	if now, last := time.Now().Unix(), c.warned.Load(); now-last >= quiet && c.warned.CompareAndSwap(last, now) {
		c.options.Log.Warn().Msgf("the model %s: %s; trying again", c.Model, f.message)
	}
	wait.Sleep(ctx, pause)
}

// account fills in, at four bytes a token, the counts that the server did not
// give, and adds what earlier attempts have spent.
func (d *draft) account(request body, complete bool, spent draft) {
	size := d.size()
	d.counted, d.estimated = d.usage.InputTokens, spent.estimated
	if d.usage.InputTokens == 0 && (complete || size > 0) {
		d.usage.InputTokens, d.estimated = request.size()/4, true
	}
	if (d.usage.OutputTokens == 0 || !complete) && d.usage.OutputTokens < (size+3)/4 {
		d.usage.OutputTokens, d.estimated = (size+3)/4, true
	}
	d.length = d.usage.InputTokens + d.usage.OutputTokens
	d.usage = Add(d.usage, spent.usage)
}

// size counts the bytes that the model wrote.
func (d *draft) size() (size int64) {
	for _, p := range d.parts {
		size += int64(len(p.text))
	}
	return size
}

// attempt sends a request once. It follows no redirect, which could take the key elsewhere.
func (c *Client) attempt(ctx context.Context, request body, clock *stopwatch.Watch) (_ draft, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := wait.Seconds(c.IdleTimeoutSeconds)
	watchdog := network.Watch(limit, cancel)
	defer watchdog.Stop()
	defer func() {
		if err != nil && context.Cause(ctx) == network.ErrIdle {
			err = fmt.Errorf("the server was silent for %v", limit)
		}
	}()

	res, err := c.send(ctx, request)
	if err != nil {
		return draft{}, err
	}
	defer func() { _ = res.Body.Close() }()
	content := io.Reader(watchdog.Reader(res.Body))
	if res.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(content, maxError)) // the status says enough
		return draft{}, refusalOf(res, text)
	}
	pieces := 0
	added := func() error {
		clock.Heard()
		pieces++
		if pieces == c.maxPieces {
			return errRambles
		}
		return nil
	}
	streamed := strings.HasPrefix(res.Header.Get("Content-Type"), "text/event-stream")
	if c.outlet != nil {
		content = c.outlet.tap(content, streamed)
	}
	d, err := decode(pieceCounter{c.protocol.newDecoder(), added}, content, streamed)
	if err == nil {
		// A connection is used again only if it was read to its end.
		defer time.AfterFunc(100*time.Millisecond, func() { cancel(nil) }).Stop()
		_, _ = res.Body.Read(make([]byte, 16))
	}
	if err == nil && d.isVoid() {
		err = errVoid
	}
	return d, err
}

// send posts a request, and once more if it met a connection that the server was
// closing, which is no failure. llama.cpp closes one after each stream, unannounced.
func (c *Client) send(ctx context.Context, request body) (*http.Response, error) {
	var reused atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { reused.Store(info.Reused) }}
	began := time.Now()
	res, err := c.post(httptrace.WithClientTrace(ctx, trace), request)
	if err != nil && ctx.Err() == nil && reused.Load() && time.Since(began) < maxCrossing {
		return c.post(ctx, request)
	}
	return res, err
}

func (c *Client) post(ctx context.Context, request body) (*http.Response, error) {
	req := &http.Request{
		Method: http.MethodPost, URL: c.url, Header: c.header, ContentLength: request.size(), GetBody: request.open,
	}
	req.Body, _ = request.open() // it cannot fail
	return c.options.Transport.RoundTrip(req.WithContext(ctx))
}

// pieceCounter calls added for each event that adds to a reply.
type pieceCounter struct {
	decoder
	added func() error
}

func (p pieceCounter) event(data []byte) (last bool, err error) {
	before := p.produced()
	if last, err = p.decoder.event(data); err == nil && p.produced() > before {
		err = p.added()
	}
	return last, err
}
