package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/model"
)

// relay is where a try's agent program calls its model. Its address and its token last as long as the try, but
// it serves only while the Harness is at work on a step.
type relay struct {
	transcript     *transcript
	address, token string
	key            abi.Secret
	revoke         func()
}

// openRelay returns the try's relay, which listens in the agent's sandbox.
func (t *transcript) openRelay(ctx context.Context) (*relay, error) {
	way, err := t.try.way("")
	if err != nil {
		return nil, err
	}
	r := &relay{transcript: t}
	if r.address, err = way.door.Open(ctx); err != nil {
		return nil, t.try.watch(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if earlier := t.relay.Load(); earlier != nil {
		r.token, r.key, r.revoke = earlier.token, earlier.key, earlier.revoke
	} else {
		r.token = "paddock-" + rand.Text()
		r.key, r.revoke = t.try.job.Harness.Server.Lend(r.token)
	}
	t.relay.Store(r)
	return r, nil
}

// describe fills in an endpoint's address and key.
func (r *relay) describe(e *abi.ModelEndpoint) {
	e.BaseURL = "http://" + r.address
	if r.transcript.try.job.Harness.Server.Grant.Has(abi.CapReveal) {
		e.Key = r.key
	} else {
		e.BaseURL += "/" + r.token
	}
	if e.Protocol != abi.ProtocolAnthropic {
		e.BaseURL += "/v1"
	}
}

var errNoTurn = errors.New("the relay refused a request: it serves only an agent program, during its turn")

// serve is for a nil relay too.
func (r *relay) serve(w http.ResponseWriter, req *http.Request) {
	turn := r.enter()
	if turn == nil {
		if r != nil {
			r.transcript.try.refused(errNoTurn)
		}
		model.WriteError(w, http.StatusUnauthorized, errNoTurn)
		return
	}
	defer turn.requests.Done()
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	// A program that neither sends nor reads must not hold up the end of its turn.
	defer context.AfterFunc(turn.ctx, func() {
		cancel()
		expire(w)
	})()
	turn.server.ServeHTTP(w, req.WithContext(ctx))
}

func expire(w http.ResponseWriter) {
	control := http.NewResponseController(w)
	_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now()) // it may be closed already
}

// enter counts a request in the turn that is under way, or returns nil.
func (r *relay) enter() *relayed {
	if r == nil {
		return nil
	}
	r.transcript.mu.Lock()
	defer r.transcript.mu.Unlock()
	c := r.transcript.turn
	if c == nil || c.ctx.Err() != nil {
		return nil
	}
	if c.relayed == nil {
		models := c.try.job.Models
		c.relayed = &relayed{modelCall: c, asides: map[int]*trajectory{}}
		c.relayed.server = &model.Relay{
			Clients: slices.Concat([]*model.Client{models.Agent}, models.Others), Token: r.token,
			Protocol:  models.protocol(),
			WebSearch: models.Program.WebSearch, Turn: c.relayed.pass, Refused: c.relayed.turnedAway,
		}
	}
	c.relayed.requests.Add(1)
	return c.relayed
}

// takeTurn has the Harness work on a step, with the relay open, and returns how the agent ended.
func (c *modelCall) takeTurn(ctx context.Context, answer *abi.Answer, run func(context.Context) error) error {
	t := c.transcript
	c.ctx, c.stop = context.WithCancelCause(ctx)
	t.record(func(*trajectory) { t.turn = c })
	err := run(c.ctx)
	c.stop(nil)
	t.record(func(*trajectory) { t.turn = nil })
	if c.relayed == nil {
		return err
	}
	c.relayed.requests.Wait()
	return c.relayed.conclude(answer, err)
}
