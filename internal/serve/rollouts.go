package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/session"
)

// maxAttempts bounds those of one request.
const maxAttempts = 10_000

// openRollouts keeps them open for as long as its request lasts.
func (s *server) openRollouts(w http.ResponseWriter, r *http.Request, _ *session.Session) error {
	var body settings
	if err := readJSON(r, &body); err != nil {
		return err
	}
	req, err := s.Offer.request(&body)
	if err != nil {
		return err
	}
	return s.holding(w, r, func(ctx context.Context, e *events) error {
		p, err := s.Eval.PrepareRollouts(ctx, req)
		if err != nil {
			return err
		}
		if err := s.Offer.checkModels(p); err != nil {
			p.Close()
			return err
		}
		open, err := p.Open(ctx)
		if err != nil {
			return err
		}
		id, forget := register(&s.rollouts, open)
		defer forget()
		tasks := make([]map[string]any, len(open.Tasks))
		for i, task := range open.Tasks {
			tasks[i] = map[string]any{"id": task.ID, "metadata": task.Metadata}
		}
		e.tell("opened", map[string]any{"id": id, "dir": open.Dir, "concurrency": open.Concurrency, "tasks": tasks})
		open.Wait()
		summary, err := open.Close()
		if summary != nil {
			e.tell("summary", summary)
		}
		return err
	})
}

func (s *server) closeRollouts(w http.ResponseWriter, r *http.Request, _ *session.Session) error {
	open, err := lookUp[*eval.Rollouts](&s.rollouts, r, "rollouts")
	if err != nil {
		return err
	}
	summary, err := open.Close()
	return finish(w, summary, err)
}

// attempt makes episodes for as long as its request lasts.
func (s *server) attempt(w http.ResponseWriter, r *http.Request, _ *session.Session) error {
	body := struct {
		TaskID   string `json:"task_id"`
		Attempts int    `json:"attempts"`
	}{Attempts: 1}
	open, err := lookUp[*eval.Rollouts](&s.rollouts, r, "rollouts")
	if err = cmp.Or(err, readJSON(r, &body)); err != nil {
		return err
	}
	if body.Attempts < 1 || body.Attempts > maxAttempts {
		return abi.Errorf(abi.Invalid, "attempts must be from 1 to %d", maxAttempts)
	}
	return s.holding(w, r, func(ctx context.Context, e *events) error {
		var agent runner.Agent
		if open.IsDriven {
			agent = func(ctx context.Context, t *runner.Turn) (string, error) { return s.lend(ctx, e, t) }
		}
		var group errgroup.Group
		for range body.Attempts {
			group.Go(func() error {
				episode, err := open.Attempt(ctx, body.TaskID, agent)
				if err != nil {
					return err
				}
				return e.send(episode)
			})
		}
		return group.Wait()
	})
}

// turn is one that a client is taking.
type turn struct {
	*runner.Turn
	ID     string `json:"id"`
	answer chan string
}

// lend gives a client a turn, and waits for its answer.
func (s *server) lend(ctx context.Context, e *events, given *runner.Turn) (string, error) {
	t := &turn{Turn: given, answer: make(chan string, 1)}
	id, forget := register(&s.turns, t)
	defer forget()
	t.ID = id
	e.tell("turn", t)
	select {
	case answer := <-t.answer:
		return answer, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// callInTurn answers alike for a turn that is ending and one that has ended.
func (s *server) callInTurn(w http.ResponseWriter, r *http.Request, _ *session.Session) error {
	var body struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
		Text      string          `json:"text"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	t, over := lookUp[*turn](&s.turns, r, "turn")
	if over != nil {
		return finish(w, runner.Observation{Done: true}, nil)
	}
	arguments := string(body.Arguments)
	_ = json.Unmarshal(body.Arguments, &arguments) // a string holds them as a model wrote them, and an object stays
	return finish(w, t.Call(body.Name, arguments, body.Text), nil)
}

func (s *server) answerTurn(w http.ResponseWriter, r *http.Request, _ *session.Session) error {
	var body struct {
		Answer string `json:"answer"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	if t, isOpen := s.turns.LoadAndDelete(r.PathValue("turn")); isOpen {
		t.(*turn).answer <- body.Answer
	}
	return finish(w, nil, nil)
}
