// Package app wires the layers together, and does nothing else. Package host and the command
// both start here. It may import every other layer.
package app

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/home"
	"github.com/paddock-run/paddock/internal/base/network"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/plugin/wasm"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/ledger"
	"github.com/paddock-run/paddock/internal/session"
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
	// ConfigFiles are read in turn, instead of a project file in the current directory.
	ConfigFiles []string
	// LookupEnv is os.LookupEnv by default.
	LookupEnv func(string) (string, bool)
	// Code, if set, is shared with other Apps, and is the caller's to close.
	Code *wasm.Code
	// Log must mask secrets.
	Log zerolog.Logger
	// Confirm asks the user a question. If it is nil, the answer is no.
	Confirm func(question string) bool
	// Defaults is as for [sandbox.Providers]. If it is nil, there are none.
	Defaults func(harness string) []string
}

// App is one user's Paddock. It is safe for concurrent use.
type App struct {
	Home      *home.Home
	Log       zerolog.Logger
	Catalog   *plugin.Catalog
	Plugins   *plugin.Loader
	Providers *sandbox.Providers
	Eval      *eval.Evaluator
	Sessions  *session.Directory
	// Config reads the config files on first use. Transport has their proxy and certificates.
	Config    func() (*config.Config, error)
	Transport func() (*http.Transport, error)

	code      wasm.Code
	transport atomic.Pointer[http.Transport]
	host      atomic.Pointer[capability.Host]
}

// New returns an App. It reads nothing yet.
func New(o Options) *App {
	if o.LookupEnv == nil {
		o.LookupEnv = os.LookupEnv
	}
	if o.Defaults == nil {
		o.Defaults = func(string) []string { return nil }
	}
	getenv := func(name string) string {
		value, _ := o.LookupEnv(name)
		return value
	}
	a := &App{Home: home.Find(getenv), Log: o.Log}
	a.Catalog = &plugin.Catalog{Builtins: o.Builtins, Home: a.Home, Log: o.Log, Confirm: o.Confirm}
	a.Catalog.Dirs = slices.Concat(
		[]string{filepath.Join(".paddock", "plugins")}, filepath.SplitList(getenv("PADDOCK_PLUGIN_PATH")),
		[]string{a.Catalog.Dir()})
	a.Config = sync.OnceValues(func() (*config.Config, error) {
		c, err := config.Load(config.Options{
			UserDir: a.Home.Config, Files: o.ConfigFiles, Getenv: getenv, Confirm: o.Confirm,
		})
		for _, kind := range config.Kinds {
			if c.Layers(kind.Section) != nil { // most commands need not read the definitions
				err = errors.Join(err, c.CheckNames(kind.Kind, a.Catalog.Names(kind.Kind, c)))
			}
		}
		return c, err
	})
	a.Transport = sync.OnceValues(a.newTransport)
	a.Plugins = &plugin.Loader{Catalog: a.Catalog, Code: cmp.Or(o.Code, &a.code), Config: a.Config}
	a.Plugins.Limits = sync.OnceValues(func() (plugin.Limits, error) {
		return section[plugin.Limits](a, config.Limits)
	})
	a.Plugins.Host = sync.OnceValues(func() (*capability.Host, error) {
		transport, err := a.Transport()
		a.host.Store(capability.NewHost(a.Home, o.LookupEnv, transport))
		return a.host.Load(), err
	})
	a.Providers = &sandbox.Providers{
		Transport: a.Transport,
		Plugins:   a.Plugins, Daemons: &sandbox.Daemons{Catalog: a.Catalog}, Home: a.Home, Log: o.Log,
		Defaults: o.Defaults,
		NewOwner: func(p *sandbox.Provider, purpose string) (sandbox.Owner, error) {
			state, err := a.Home.State()
			return ledger.NewOwner(state, p, purpose), err
		},
	}
	models := &model.Clients{Config: a.Config, Transport: a.Transport, Getenv: getenv, Log: o.Log}
	a.Eval = &eval.Evaluator{
		Plugins: a.Plugins, Providers: a.Providers, Models: models, Transport: a.Transport, Getenv: getenv,
		Version: Version(), Log: o.Log,
	}
	a.Sessions = &session.Directory{Providers: a.Providers}
	return a
}

func section[T any](a *App, section config.HostSection) (settings T, err error) {
	c, err := a.Config()
	if err == nil {
		err = c.Decode(section, &settings)
	}
	return settings, err
}

func (a *App) newTransport() (*http.Transport, error) {
	settings, err := section[network.Settings](a, config.HTTP)
	if err != nil {
		return nil, err
	}
	transport, err := network.NewTransport(settings)
	if err != nil {
		return nil, abi.Errorf(abi.BadSettings, "%v", err)
	}
	a.transport.Store(transport)
	return transport, nil
}

// Close frees every plugin and connection. It destroys no sandbox of the user's.
func (a *App) Close() error {
	if transport := a.transport.Load(); transport != nil {
		defer transport.CloseIdleConnections()
	}
	if host := a.host.Load(); host != nil {
		defer host.Close()
	}
	a.Providers.Close()
	a.Plugins.Close()
	return a.code.Close()
}
