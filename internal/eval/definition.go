package eval

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval/source"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/results"
)

// named is a Benchmark's choice, which may be of a definition whose data has yet to be fetched.
type named struct {
	choice config.Choice
	// sources are those that no setting stands in for, by parameter.
	sources map[string]config.Source
}

// name looks a request's Benchmark up. A regrading has all that it needs in its first run's parameters.
func (e *Evaluator) name(req Request, was *results.Definition) (n named, err error) {
	n.choice = req.Benchmark
	if was != nil {
		n.choice.Name = was.Name
		return n, nil
	}
	d, err := e.Plugins.Definition(req.Benchmark.Ref)
	if d == nil || err != nil {
		return n, err
	}
	c, _ := e.Plugins.Config() // it has been read
	var unset []string
	n.choice, unset, err = c.Apply(d, req.Benchmark)
	n.sources = map[string]config.Source{}
	for _, param := range unset {
		n.sources[param] = d.Sources[param]
	}
	return n, err
}

// configure gives each parameter that is to be fetched a path.
func (e *Evaluator) configure(n named, paths map[string]string) (plugin.Configured, error) {
	layer, err := config.Values("its source", paths)
	if err != nil {
		return plugin.Configured{}, err
	}
	layer.Literal = true
	n.choice.Layers = append(slices.Clip(n.choice.Layers), layer)
	return e.Plugins.Configure(abi.Benchmark, n.choice)
}

// outline checks the settings before anything is fetched.
func (e *Evaluator) outline(n named) (plugin.Configured, error) {
	paths := map[string]string{}
	for param := range n.sources {
		paths[param] = "/"
	}
	return e.configure(n, paths)
}

// fetch returns the Benchmark with its data, and what run.json is to say of that.
func (e *Evaluator) fetch(ctx context.Context, n named) (plugin.Configured, *results.Definition, error) {
	dir, dirErr := e.Plugins.Catalog.Home.Cache()
	transport, err := e.Transport()
	if err := errors.Join(dirErr, err); err != nil {
		return plugin.Configured{}, nil, err
	}
	cache := source.Cache{Dir: filepath.Join(dir, "sources"), Transport: transport, Getenv: e.Getenv, Log: e.Log}
	paths, pins := map[string]string{}, map[string]config.Source{}
	for param, s := range n.sources {
		if paths[param], pins[param], err = cache.Fetch(ctx, s); err != nil {
			err = fmt.Errorf("benchmark %s: %w; or name a copy with -B %s=PATH", n.choice.Name, err, param)
			if ctx.Err() == nil {
				err = abi.Errorf(abi.BadSettings, "%v", err)
			}
			return plugin.Configured{}, nil, err
		}
	}
	benchmark, err := e.configure(n, paths)
	return benchmark, &results.Definition{Name: n.choice.Name, Sources: secret.MaskValue(pins)}, err
}
