// Package app puts the host together. The command and package host are both thin
// layers over it.
package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/home"
	"github.com/paddock-run/paddock/internal/base/network"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// version is set by the linker in a release.
var version string

// Version returns the release, or else the commit, that this is.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == plugin.ModulePath && module.Version != "" {
				return module.Version
			}
		}
	}
	return cmp.Or(version, "(devel)")
}

// Options set an App up.
type Options struct {
	// Builtins holds the built-in plugins.
	Builtins fs.FS
	// ConfigFile is read instead of a project file in the current directory, and each of
	// Overlays is laid over it in turn.
	ConfigFile string
	Overlays   []string
	// LookupEnv is os.LookupEnv by default.
	LookupEnv func(string) (string, bool)
	// Log must mask secrets.
	Log zerolog.Logger
	// Confirm asks the user a question. If it is nil, the answer is no.
	Confirm func(question string) bool
}

// App is one user's plugins and settings. It is safe for concurrent use.
type App struct {
	Home    *home.Home
	Catalog *plugin.Catalog
	Log     zerolog.Logger
	Getenv  func(string) string
	// Config reads the config files on first use.
	Config func() (*config.Config, error)

	services  func() (*services, error)
	mu        sync.Mutex
	started   []*plugin.Running
	providers map[string]func() (*sandbox.Provider, error)
	limiters  sandbox.Limiters
	transport *http.Transport
	models    modelClients
}

// services are what running plugins share.
type services struct {
	host      *capability.Host
	transport *http.Transport
	limits    plugin.Limits
}

// New returns an App. It reads nothing yet.
func New(o Options) *App {
	if o.LookupEnv == nil {
		o.LookupEnv = os.LookupEnv
	}
	a := &App{Log: o.Log, providers: map[string]func() (*sandbox.Provider, error){}}
	a.Getenv = func(name string) string {
		value, _ := o.LookupEnv(name)
		return value
	}
	a.Home = home.Find(a.Getenv)
	a.Catalog = &plugin.Catalog{Builtins: o.Builtins, Home: a.Home, Log: o.Log, Confirm: o.Confirm, Dirs: slices.Concat(
		[]string{filepath.Join(".paddock", "plugins")}, filepath.SplitList(a.Getenv("PADDOCK_PLUGIN_PATH")), []string{a.PluginDir()},
	)}
	a.Config = sync.OnceValues(func() (*config.Config, error) {
		files := o.Overlays
		if o.ConfigFile != "" {
			files = append([]string{o.ConfigFile}, files...)
		}
		c, err := config.Load(config.Options{UserDir: a.Home.Config, Files: files, Getenv: a.Getenv, Confirm: o.Confirm})
		for _, kind := range plugin.Kinds {
			err = errors.Join(err, c.CheckNames(kind, a.Catalog.IDs(kind)))
		}
		return c, err
	})
	a.services = sync.OnceValues(func() (*services, error) {
		s := &services{}
		var settings network.Settings
		err := errors.Join(a.section("http", &settings), a.section("limits", &s.limits))
		if err != nil {
			return nil, err
		}
		if s.transport, err = network.NewTransport(settings); err != nil {
			return nil, abi.Errorf(abi.BadSettings, "%v", err)
		}
		s.host = capability.NewHost(a.Home, o.LookupEnv, s.transport)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.transport = s.transport
		return s, nil
	})
	return a
}

// PluginDir is where the user's plugins are installed.
func (a *App) PluginDir() string { return filepath.Join(a.Home.Data, "plugins") }

func (a *App) section(name string, v any) error {
	c, err := a.Config()
	if err != nil {
		return err
	}
	settings, err := c.Section(name)
	if err != nil {
		return err
	}
	return settings.Decode(v)
}

// Transport returns the HTTP transport with the operator's proxy and certificates.
func (a *App) Transport() (http.RoundTripper, error) {
	s, err := a.services()
	if err != nil {
		return nil, err
	}
	return s.transport, nil
}

// Choice names a plugin, and settings that override the config files', weakest first.
type Choice struct {
	// Ref is an id, or the path of a .wasm file.
	Ref    string
	Layers []config.Layer
}

// Configure finds a plugin, validates its settings and sees that it has a grant.
// It runs none of its code.
func (a *App) Configure(kind abi.Kind, choice Choice) (p plugin.Configured, err error) {
	c, err := a.Config()
	if err != nil {
		return p, err
	}
	if p.Plugin, err = a.Catalog.Find(kind, choice.Ref); err != nil {
		return p, err
	}
	if p.Settings, err = c.Plugin(&p.Manifest, choice.Layers...); err != nil {
		return p, err
	}
	return p, a.Catalog.Authorize(p.Plugin)
}

// Start loads a plugin, which then lasts until it is stopped or the App is closed.
func (a *App) Start(ctx context.Context, p plugin.Configured) (*plugin.Running, error) {
	s, err := a.services()
	if err != nil {
		return nil, err
	}
	r, err := a.Catalog.Start(ctx, p, s.host, s.limits)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.started = append(a.started, r)
	return r, nil
}

// Stop frees plugins that Start returned. A nil one is passed over.
func (a *App) Stop(plugins ...*plugin.Running) (err error) {
	for _, r := range plugins {
		a.mu.Lock()
		i := slices.Index(a.started, r)
		if i >= 0 {
			a.started = slices.Delete(a.started, i, i+1)
		}
		a.mu.Unlock()
		if i >= 0 {
			err = errors.Join(err, r.Close())
		}
	}
	return err
}

// Environment configures and starts an Environment.
func (a *App) Environment(ctx context.Context, choice Choice) (*sandbox.Provider, error) {
	p, err := a.Configure(abi.Environment, choice)
	if err != nil {
		return nil, err
	}
	return a.Provider(ctx, p)
}

// Provider starts an Environment. Callers with the same settings share one, and
// callers with the same Environment share its limits.
func (a *App) Provider(ctx context.Context, p plugin.Configured) (*sandbox.Provider, error) {
	var values json.RawMessage // with the credentials, in which alone two may differ
	if err := p.Settings.Decode(&values); err != nil {
		return nil, err
	}
	key := fmt.Sprint(p.Ref(), string(p.Settings.Stored()), string(values))
	a.mu.Lock()
	if a.providers[key] == nil {
		a.providers[key] = sync.OnceValues(func() (*sandbox.Provider, error) {
			provider, err := a.startProvider(ctx, p)
			if err != nil {
				a.mu.Lock()
				defer a.mu.Unlock()
				delete(a.providers, key)
			}
			return provider, err
		})
	}
	start := a.providers[key]
	a.mu.Unlock()
	return start()
}

func (a *App) startProvider(ctx context.Context, p plugin.Configured) (*sandbox.Provider, error) {
	installation, err := a.Home.Installation()
	if err != nil {
		return nil, err
	}
	env, err := a.Start(ctx, p)
	if err != nil {
		return nil, err
	}
	provider, err := sandbox.NewProvider(env, installation.ID(), &a.limiters, a.Log)
	if err != nil {
		return nil, errors.Join(err, a.Stop(env))
	}
	provider.Hidden = sandbox.RealPaths(a.hidden()...)
	return provider, nil
}

// Close frees every plugin. It destroys no sandbox.
func (a *App) Close() error {
	a.mu.Lock()
	started, transport := slices.Clone(a.started), a.transport
	a.mu.Unlock()
	if transport != nil {
		defer transport.CloseIdleConnections()
	}
	return a.Stop(started...)
}
