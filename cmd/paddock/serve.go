package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/serve"
	"github.com/paddock-run/paddock/internal/session"
)

type serveFlags struct {
	listenFlags
	env     host.Choice
	session string
	stdio   bool
	offer   serve.Offer
}

func (c *cli) serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve sessions, runs and rollouts over HTTP and MCP",
		Long: `Lend sessions to agents by MCP, with an HTTP API and a page of their files.

Over HTTP, a session's tools are at /sessions/ID/mcp, and the API is described at
/openapi.yaml. Requests need a bearer token: PADDOCK_SERVE_TOKEN, or else one that
is made and kept in the state directory. Sessions outlive the server.

Clients can also start runs and rollouts, on the server's Environment, with only
the Benchmarks, Harnesses and model addresses that the --allow flags name.`,
		Example: `  paddock serve --env docker -E image=python:3.13-slim
  paddock serve --stdio --session chat-1
  paddock serve --env docker --allow-benchmark gsm8k --allow-harness react --allow-model-url http://gpu-1:8000/v1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch given := cmd.Flags().Changed; {
			case f.stdio && slices.ContainsFunc(httpFlags, given):
				return usage("--stdio cannot go with --%s", httpFlags[slices.IndexFunc(httpFlags, given)])
			case f.offer.All && slices.ContainsFunc(httpFlags[1:], given):
				return usage("--private listens on a free port of loopback and allows everything, so it takes no " +
					"--listen or --allow flag")
			case f.stdio != given("session"):
				return usage("--stdio and --session ID go together; over HTTP the session is named in the URL")
			case f.stdio:
				return c.serveStdio(cmd.Context(), &f)
			}
			return c.serveHTTP(cmd.Context(), &f)
		},
	}
	addEnv(cmd, &f.env)
	flags := cmd.Flags()
	f.add(cmd, "127.0.0.1:7878")
	flags.BoolVar(&f.stdio, "stdio", false, "speak MCP on stdin and stdout instead")
	flags.StringVar(&f.session, "session", "", "the session's `name`, for --stdio")
	flags.StringArrayVar(&f.offer.Benchmarks, "allow-benchmark", nil, "let clients run the benchmark of this `name`")
	flags.StringArrayVar(&f.offer.Harnesses, "allow-harness", nil, "let clients run the harness of this `id`")
	flags.StringArrayVar(&f.offer.Models, "allow-model-url", nil, "let clients call the models at this base `URL`")
	flags.BoolVar(&f.offer.All, "private", false,
		"serve the program that started it: print the address, allow everything, and end when stdin does")
	return cmd
}

var httpFlags = []string{"private", "listen", "allow-host", "allow-benchmark", "allow-harness", "allow-model-url"}

// servedSessions refuses at the start what every first tool call would fail on.
func (c *cli) servedSessions(ctx context.Context, f *serveFlags) (*session.Manager, error) {
	env, err := resolve(f.env)
	if err != nil {
		return nil, err
	}
	m, err := c.app.Sessions.Open(ctx, session.Request{Environment: env, Name: f.session})
	if err != nil {
		return nil, err
	}
	if !m.Provider.Has(abi.FeatureIsolated) {
		c.log.Warn().Msgf("the %s isolates nothing: agents' commands run on this machine, as you", m.Provider)
	}
	return m, m.Provider.CheckImage(new(m.Provider.DefaultSpec()))
}

func (c *cli) serveStdio(ctx context.Context, f *serveFlags) error {
	if err := session.CheckName(f.session); err != nil {
		return usage("--session: %v", err)
	}
	m, err := c.servedSessions(ctx, f)
	if err != nil {
		return err
	}
	s, err := m.Open(f.session)
	if err != nil {
		return err
	}
	m.Settings.Warm = 0 // a pool is for many sessions, though this one may take from another's
	defer m.Maintain()()
	if err := serve.Stdio(ctx, s, app.Version(), os.Stdin, os.Stdout); ctx.Err() == nil {
		return err
	}
	return nil
}

func (c *cli) serveHTTP(ctx context.Context, f *serveFlags) (err error) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // whoever reads the log may go first
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var maintained atomic.Pointer[func()]
	sessions := sync.OnceValues(func() (*session.Manager, error) {
		m, err := c.servedSessions(ctx, f)
		if err == nil {
			maintained.Store(new(m.Maintain()))
		}
		return m, err
	})
	defer func() {
		if leave := maintained.Load(); leave != nil {
			(*leave)()
		}
	}()
	if f.offer.Environment, err = resolve(f.env); err != nil {
		return err
	}
	if f.offer.All {
		f.address = "127.0.0.1:0"
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // it ends in any case
			stop()
		}()
	}
	if err := f.check(); err != nil {
		return err
	}
	// A server that is only to lend sandboxes has no use without them.
	if !f.offer.All && f.offer.Benchmarks == nil {
		if _, err := sessions(); err != nil {
			return err
		}
	}
	token, err := c.serveToken(ctx)
	if err != nil {
		return err
	}
	l, err := c.listen(ctx, &f.listenFlags)
	if err != nil {
		return err
	}
	c.log.Info().Msgf("listening on http://%s, with MCP at /sessions/ID/mcp", l.Addr())
	if f.offer.All {
		if err := c.printf("http://%s\n", l.Addr()); err != nil {
			return err
		}
	}
	return serve.Serve(ctx, l, serve.Options{
		Sessions: sessions, Eval: c.app.Eval, Offer: f.offer, Token: token, Hosts: f.hosts, Version: app.Version(),
		Log: c.log,
	})
}

func (c *cli) serveToken(ctx context.Context) (string, error) {
	var settings session.Settings
	files, err := c.app.Config()
	if err == nil {
		err = files.Decode(config.Sessions, &settings)
	}
	state, stateErr := c.app.Home.State()
	if err := errors.Join(err, stateErr); err != nil {
		return "", err
	}
	token, file, err := serve.Token(ctx, settings.Token, state)
	if file != "" {
		c.log.Info().Msgf("the token is in %s", file)
	}
	return token, err
}
