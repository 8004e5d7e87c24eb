package capability

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin/process"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

func (s *Server) handleExec(m wire.Mux) {
	wire.Handle(m, abi.RequestExecRun, func(ctx context.Context, p abi.Process) (abi.ProcessResult, error) {
		env, err := s.admit(&p)
		if err != nil {
			return abi.ProcessResult{}, err
		}
		leave, err := s.host.programs.enter(ctx)
		if err != nil {
			return abi.ProcessResult{}, err
		}
		defer leave()
		return s.host.runner.Run(ctx, &p, env)
	})
	wire.Handle(m, abi.RequestExecAttach, s.attach)
	wire.Do(m, abi.RequestExecServe, s.serve)
	wire.Do(m, abi.RequestExecSpawn, func(_ context.Context, p abi.Process) error {
		env, err := s.admit(&p)
		if err != nil {
			return err
		}
		return s.host.runner.Spawn(&p, env)
	})
	wire.Handle(m, abi.RequestExecSignal, func(ctx context.Context, req abi.Signal) (abi.Signaled, error) {
		if len(s.Grant.programs) == 0 || req.Tag == "" {
			return abi.Signaled{}, s.deny("signals to processes that it did not tag")
		}
		count, err := s.host.runner.Signal(ctx, s.ownTag(req.Tag), req.Name)
		return abi.Signaled{Count: count}, err
	})
}

// admit checks a process against the grant, makes its tag the plugin's own, and
// returns its variables.
func (s *Server) admit(p *abi.Process) ([]string, error) {
	if len(p.Argv) == 0 {
		return nil, abi.Errorf(abi.Invalid, "there is no program to run")
	}
	if !slices.Contains(s.Grant.programs, p.Argv[0]) && !slices.Contains(s.Grant.programs, "*") {
		return nil, s.deny("the program %.80q", p.Argv[0])
	}
	secrets, err := s.Reveal(p.SecretEnv)
	if err != nil {
		return nil, err
	}
	variables := map[string]string{}
	for _, name := range s.Grant.inherited {
		if value, ok := s.host.getenv(name); ok {
			variables[name] = value
		}
	}
	maps.Copy(variables, p.Env)
	maps.Copy(variables, secrets)
	env := make([]string, 0, len(variables)+1)
	for name, value := range variables {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return nil, abi.Errorf(abi.Invalid, "the variable %.60q cannot be given to a program", name)
		}
		env = append(env, name+"="+value)
	}
	if p.Tag != "" {
		p.Tag = s.ownTag(p.Tag)
	}
	return env, nil
}

func (s *Server) ownTag(tag string) string { return s.Name + "/" + tag }

// TagVariable returns the variable, as NAME=VALUE, that marks the processes which
// the plugin has given a tag. It is empty if the tag is.
func (s *Server) TagVariable(tag string) string {
	if tag == "" {
		return ""
	}
	return process.TagVariable(s.ownTag(tag))
}

// CountTagged counts the processes that the plugin has given a tag, and their descendants.
func (s *Server) CountTagged(ctx context.Context, tag string) (int, error) {
	if tag == "" {
		return 0, nil
	}
	return s.host.runner.Signal(ctx, s.ownTag(tag), "")
}

// gate bounds the programs that run at once. A call that is already through may
// bring a second, since that is how it stops the first.
type gate struct {
	places chan struct{}
	inside *sync.Map // *wire.Scope to a channel that holds its second place
}

func newGate(size int) gate { return gate{make(chan struct{}, size), new(sync.Map)} }

func (g gate) enter(ctx context.Context) (leave func(), err error) {
	call := wire.ScopeOf(ctx)
	var second chan struct{}
	if held, ok := g.inside.Load(call); ok {
		second = held.(chan struct{})
	}
	select {
	case second <- struct{}{}:
		return func() { <-second }, nil
	case g.places <- struct{}{}:
		if second == nil {
			g.inside.Store(call, make(chan struct{}, 1))
		}
		return func() {
			<-g.places
			if second == nil {
				g.inside.Delete(call)
			}
		}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// admit is enter for a command that belongs to no call.
func (g gate) admit(ctx context.Context) (leave func(), err error) {
	select {
	case g.places <- struct{}{}:
		return func() { <-g.places }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
