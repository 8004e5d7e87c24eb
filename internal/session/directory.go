package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Directory finds the sessions of one user, on any Environment.
type Directory struct{ Providers *sandbox.Providers }

// Request says whose sessions are wanted.
type Request struct {
	// If Environment has no Ref, it is the one that the session Name is on, with the settings
	// that it was made with. Failing that, and unless MustExist, it is the first default that works.
	Environment config.Choice
	Name        string
	MustExist   bool
	// Settings override the config files'.
	Settings []config.Layer
}

// Open starts an Environment and returns its sessions.
func (d *Directory) Open(ctx context.Context, req Request) (*Manager, error) {
	var settings Settings
	c, err := d.Providers.Plugins.Config()
	if err == nil {
		err = c.Decode(config.Sessions, &settings, req.Settings...)
	}
	if err != nil {
		return nil, err
	}
	provider, err := d.provider(ctx, req, &settings)
	if err != nil {
		return nil, err
	}
	return d.manager(provider, settings)
}

func (d *Directory) manager(provider *sandbox.Provider, settings Settings) (*Manager, error) {
	state, stateErr := d.Providers.Home.State()
	installation, err := d.Providers.Home.Installation()
	if err := cmp.Or(stateErr, err); err != nil {
		return nil, err
	}
	return NewManager(provider, settings, state, installation.ID(), d.Providers.Log)
}

// provider also changes settings to those of a session that it finds by name.
func (d *Directory) provider(ctx context.Context, req Request, settings *Settings) (*sandbox.Provider, error) {
	if req.Environment.Ref != "" {
		return d.Providers.Open(ctx, req.Environment)
	}
	if req.Name != "" {
		state, err := d.Providers.Home.State()
		if err != nil {
			return nil, err
		}
		switch found := Find(state, req.Name); {
		case len(found) == 1:
			settings.Policy = found[0].Policy
			settings.PersistentWorkspace = found[0].PersistentWorkspace
			settings.Warm = 0
			return d.providerAt(ctx, found[0].Place, req.Environment.Layers)
		case len(found) > 1:
			return nil, abi.Errorf(abi.BadSettings, "there is a session %.80q on both %s and %s; choose with --env",
				req.Name, found[0].Environment, found[1].Environment)
		case req.MustExist:
			return nil, abi.Errorf(abi.NotFound, "there is no session %.80q", req.Name)
		}
	}
	var reasons strings.Builder
	for _, id := range d.Providers.Defaults("") {
		env, err := d.Providers.Open(ctx, config.Choice{Ref: id, Layers: req.Environment.Layers})
		if err == nil {
			_, err = env.Probe(ctx)
		}
		if err == nil {
			d.Providers.Log.Info().Msgf("using the %s", env)
			return env, nil
		}
		reason, _, _ := strings.Cut(err.Error(), "\n")
		fmt.Fprintf(&reasons, "\n  not %s: %s", id, reason)
	}
	return nil, abi.Errorf(abi.BadSettings, "sessions need an Environment; choose one of %s%s",
		strings.Join(d.Providers.Plugins.Catalog.IDs(abi.Environment), ", "), reasons.String())
}

func (d *Directory) providerAt(ctx context.Context, place Place, overrides []config.Layer) (*sandbox.Provider, error) {
	env := config.Choice{Ref: place.Environment, Layers: overrides}
	return d.Providers.Reopen(ctx, "the settings that the session was made with", []byte(place.Params), env)
}

// everywhere visits the sessions of each provider that has any, as they were
// made. One that fails does not hide the others.
func (d *Directory) everywhere(ctx context.Context, visit func(*Manager) error) error {
	state, err := d.Providers.Home.State()
	if err != nil {
		return err
	}
	var errs []error
	for _, place := range Places(state) {
		var m *Manager
		provider, err := d.providerAt(ctx, place, nil)
		if err == nil {
			m, err = d.manager(provider, Settings{})
		}
		if err == nil {
			err = visit(m)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("the sessions on %s: %w", place.Environment, err))
		}
	}
	return errors.Join(errs...)
}

// Reap ends the idle sessions and dead pools of every Environment.
func (d *Directory) Reap(ctx context.Context) (removed []sandbox.Removed, err error) {
	err = d.everywhere(ctx, func(m *Manager) error {
		reaped, err := m.Reap(ctx)
		removed = append(removed, reaped...)
		return err
	})
	return removed, err
}

// List reaps and then lists the sessions of every Environment.
func (d *Directory) List(ctx context.Context) ([]Info, error) {
	all := []Info{}
	err := d.everywhere(ctx, func(m *Manager) error {
		_, reapErr := m.Reap(ctx)
		infos, err := m.List(ctx)
		for _, info := range infos {
			// Each is seen with its own settings, and so is never outdated.
			info.Outdated = false
			if info.State != StateUnknown {
				all = append(all, info)
			}
		}
		return errors.Join(reapErr, err)
	})
	order := func(a, b Info) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Environment, b.Environment))
	}
	slices.SortStableFunc(all, order)
	return slices.CompactFunc(all, func(a, b Info) bool { return order(a, b) == 0 }), err
}
