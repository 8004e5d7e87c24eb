// Package host is Paddock as a Go library: it evaluates agents, and lends agents
// sandboxes of their own. It shares its config files, plugins and sessions with
// the paddock command, whose run, launch and session are built on it.
//
// Errors match the codes of package abi by [errors.Is], and their text has no
// secret. Later releases add fields to the structs, so name those that you set.
package host

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/plugins"
)

// Options set a [Host] up. The zero Options will do.
type Options struct {
	// ConfigFile is read instead of a paddock.yaml in the current directory. So are
	// Overlays, each laid over the last.
	ConfigFile string
	Overlays   []string
	// Log, if not nil, gets progress and warnings as lines of JSON, with secrets masked. LogLevel
	// is "error", "warn", "info", "debug" or "trace", and "info" by default.
	Log      io.Writer
	LogLevel string
	// Confirm asks the user whether to grant a plugin or approve a file. If it is nil, the answer is no.
	Confirm func(question string) bool
	// DefaultEnvironments returns the ids to try, in order, where none is named: for the trials
	// of a Harness or, given "", for a session. If it is nil, there are none.
	DefaultEnvironments func(harness string) []string
}

// Host runs plugins. It is safe for concurrent use.
type Host struct {
	app *app.App

	// closed is done once Close is called, which then waits for the work in progress.
	closed context.Context
	close  context.CancelFunc
	mu     sync.Mutex // orders additions to work and the wait for it
	work   sync.WaitGroup
	// visited holds, by Environment, the sessions that no [Sessions] looks after.
	visited sync.Map
}

// Open reads the config files. Plugins are loaded as they are needed.
func Open(o Options) (*Host, error) {
	level, err := zerolog.ParseLevel(cmp.Or(o.LogLevel, "info"))
	if err != nil {
		return nil, abi.Errorf(abi.BadSettings, "there is no LogLevel %q", o.LogLevel)
	}
	options := app.Options{
		Builtins: plugins.Builtin, Confirm: o.Confirm, Defaults: o.DefaultEnvironments, Log: zerolog.Nop(),
	}
	if o.Log != nil {
		options.Log = zerolog.New(zerolog.SyncWriter(secret.Writer(o.Log))).Level(level).With().Timestamp().Logger()
	}
	if o.ConfigFile != "" {
		options.ConfigFiles = []string{o.ConfigFile}
	}
	options.ConfigFiles = append(options.ConfigFiles, o.Overlays...)
	h := &Host{app: app.New(options)}
	if _, err := h.app.Config(); err != nil {
		return nil, public(err)
	}
	h.closed, h.close = context.WithCancel(context.Background())
	return h, nil
}

// Close cancels the calls in progress and waits for them, destroys the warm
// sandboxes that no session took, and frees the plugins. Sessions' sandboxes live
// on. Any later call fails.
func (h *Host) Close() error {
	h.mu.Lock()
	h.close()
	h.mu.Unlock()
	h.work.Wait()
	h.leave()
	return public(h.app.Close())
}

// do carries out a call of the API, which Close cancels and waits for.
func (h *Host) do(ctx context.Context, call func(context.Context) error) error {
	h.mu.Lock()
	if h.closed.Err() != nil {
		h.mu.Unlock()
		return abi.Errorf(abi.Canceled, "the host is closed")
	}
	h.work.Add(1)
	h.mu.Unlock()
	defer h.work.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.closed, cancel)()
	return public(call(ctx))
}

// Choice names a plugin or a model, with parameters that override the config files'.
type Choice struct {
	// Name is a plugin's id, the path of a .wasm file, or a model's name.
	Name   string
	Params map[string]any
	// Overrides are laid over Params in turn.
	Overrides []Override
}

// Override is a parameter as a person typed it, such as the command's -B limit=2.
//
// Its Key is a path with dots, and its Value is text whose type the schema decides. The values of
// one Key add up to a list, if it takes one. IsMap says that Value is instead a map in JSON, or
// @FILE, and Key may then be empty. Source says in messages where it was typed.
type Override = config.Override

func (c Choice) resolve(field string) (config.Choice, error) {
	choice, err := config.Choose(c.Name, c.Overrides...)
	if c.Params == nil {
		return choice, err
	}
	params, paramsErr := config.Values(field+".Params", c.Params)
	choice.Layers = slices.Insert(choice.Layers, 0, params)
	return choice, errors.Join(paramsErr, err)
}
