package eval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// chooseEnvironment plans on each candidate in turn. A run that is resumed stays
// on the one that it began on.
func (p *Prepared) chooseEnvironment(ctx context.Context) error {
	candidates := p.evaluator.Providers.Defaults(p.Harness.Ref)
	began, err := results.ReadRun(p.Out)
	if err == nil && began.Environment != nil && slices.Contains(candidates, began.Environment.ID) {
		candidates = []string{began.Environment.ID}
	}
	var reasons strings.Builder
	for _, id := range candidates {
		// Settings given with the run may be meant for another candidate, but a
		// mistake in a config file must not move the run elsewhere.
		_, err := p.evaluator.Plugins.Configure(abi.Environment, config.Choice{Ref: id})
		if err != nil && p.Environment.Layers == nil {
			return err
		}
		env, err := p.tryCandidate(ctx, id, candidates)
		if err == nil {
			p.job.Provider = env
			if p.Plan, err = p.job.Plan(ctx); !errors.Is(err, runner.ErrCannotServe) {
				p.announceChoice(id)
				return err
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		reason, _, _ := strings.Cut(err.Error(), "\n")
		fmt.Fprintf(&reasons, "\n  not %s: %s", id, reason)
	}
	return abi.Errorf(abi.BadSettings,
		"the run needs an Environment; choose one with --env, or as environment in a launch file: %s%s",
		strings.Join(p.evaluator.Plugins.Catalog.IDs(abi.Environment), ", "), reasons.String())
}

// tryCandidate starts an Environment that the user did not name, if it is fit to be taken unasked.
func (p *Prepared) tryCandidate(ctx context.Context, id string, others []string) (*sandbox.Provider, error) {
	choice := config.Choice{Ref: id, Layers: p.Environment.Layers}
	configured, err := p.evaluator.Plugins.Configure(abi.Environment, choice)
	if err != nil {
		return nil, err
	}
	if !configured.Has(abi.FeatureIsolated) && (!isSelfContained(p.job.Benchmark) || !isSelfContained(p.job.Harness)) {
		return nil, errors.New("it isolates nothing, and these tasks are not Paddock's own; name it if you trust them")
	}
	if err := p.evaluator.checkPolicies(choice, others); err != nil {
		return nil, err
	}
	env, err := p.evaluator.Providers.Start(ctx, configured)
	if err == nil {
		_, err = env.Probe(ctx)
	}
	return env, err
}

// checkPolicies refuses a candidate that lacks a network policy which the config files give another.
func (e *Evaluator) checkPolicies(candidate config.Choice, others []string) error {
	own := append(e.filesFor(candidate.Ref), candidate.Layers...)
	for _, other := range others {
		if name, where := config.DroppedPolicy(e.filesFor(other), own); name != "" {
			return fmt.Errorf("it lacks the %s that %s gives %s", name, where, other)
		}
	}
	return nil
}

// isSelfContained reports whether a plugin is built in and, as it is configured, can take
// nothing from a file, a server or a program. All that it runs is then Paddock's own.
func isSelfContained(p *plugin.Running) bool {
	return p.IsBuiltin() && !p.Server.Grant.ReachesHost()
}

// filesFor returns what the config files, which have been read, say of an Environment.
func (e *Evaluator) filesFor(id string) []config.Layer {
	c, _ := e.Plugins.Config()
	return c.Layers(config.KindOf(abi.Environment).Section, id)
}

// announceChoice also points out settings that look as if they were meant to choose another.
func (p *Prepared) announceChoice(id string) {
	p.job.Log.Info().Msgf("using the %s", p.job.Provider)
	if len(p.evaluator.filesFor(id)) > 0 {
		return
	}
	for _, other := range p.evaluator.Plugins.Catalog.IDs(abi.Environment) {
		if layers := p.evaluator.filesFor(other); len(layers) > 0 {
			l := layers[len(layers)-1]
			p.job.Log.Info().Msgf("the settings at %s are for %s, which --env %[2]s would choose",
				l.Where(l.Node), other)
		}
	}
}
