package runner

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/model"
)

// Models are a run's models. The zero Models has none.
type Models struct {
	Agent, Judge *model.Client
	// Others are those that an agent program may call besides Agent.
	Others []*model.Client
	// ForProgram says that the Harness may have a program in the sandbox call a model.
	ForProgram bool
	// Program is what the Harness says of that, with the one protocol that it is to speak.
	Program abi.Program
	// Limits are the agent's in one trial.
	Limits Limits
	// Budget is nil if the run has none.
	Budget *Budget
}

// protocol returns the one that an agent program is told to speak.
func (m Models) protocol() string {
	if len(m.Program.Protocols) > 0 {
		return m.Program.Protocols[0]
	}
	return m.Agent.ProgramProtocol
}

// Limits bound the use of a model. Zero is no limit.
type Limits struct {
	Turns   int     `json:"max_turns"`
	Tokens  int64   `json:"max_tokens"`
	CostUSD float64 `json:"max_cost_usd"`
}

// spent is measured against Limits.
type spent Limits

func (s *spent) add(turns int, u abi.Usage, costUSD *float64) {
	s.Turns, s.Tokens, s.CostUSD = s.Turns+turns, s.Tokens+u.InputTokens+u.OutputTokens, s.CostUSD+
		*cmp.Or(costUSD, new(0.0))
}

// reached names the first limit that s has reached, if any.
func (s spent) reached(l Limits) string {
	switch {
	case l.Turns > 0 && s.Turns >= l.Turns:
		return fmt.Sprintf("%d turns", l.Turns)
	case l.Tokens > 0 && s.Tokens >= l.Tokens:
		return fmt.Sprintf("%d tokens", l.Tokens)
	case l.CostUSD > 0 && s.CostUSD >= l.CostUSD:
		return fmt.Sprintf("$%g", l.CostUSD)
	}
	return ""
}

// Budget is what all of a run's trials may spend, on both models.
type Budget struct {
	Limits Limits

	mu    sync.Mutex
	spent spent
	// hasCut says that a trial was left unfinished.
	hasCut bool
}

func (b *Budget) add(u abi.Usage, costUSD *float64) {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.spent.add(0, u, costUSD)
	}
}

// exhausted says why no more trials may start, if the run's budget is spent.
func (m Models) exhausted() error {
	if m.Budget == nil {
		return nil
	}
	m.Budget.mu.Lock()
	defer m.Budget.mu.Unlock()
	if limit := m.Budget.spent.reached(m.Budget.Limits); limit != "" {
		return abi.Errorf(abi.LimitReached, "the run's budget of %s is spent", limit)
	}
	return nil
}

// cut reports whether the budget is spent, for a trial that must then go no further.
func (m Models) cut() bool {
	if m.exhausted() == nil {
		return false
	}
	m.Budget.mu.Lock()
	defer m.Budget.mu.Unlock()
	m.Budget.hasCut = true
	return true
}

// cutShort says why, if the budget has left a trial unfinished.
func (m Models) cutShort() error {
	err := m.exhausted()
	if err == nil {
		return nil
	}
	m.Budget.mu.Lock()
	defer m.Budget.mu.Unlock()
	if !m.Budget.hasCut {
		return nil
	}
	return err
}

// check refuses a task that needs a model that the run lacks.
func (m Models) check(task *abi.Task) error {
	if task.Judged && m.Judge == nil {
		return abi.Errorf(abi.BadSettings,
			"the task %s is graded by a model; name one with --judge-model, or as judge in a launch file", task.ID)
	}
	return nil
}
