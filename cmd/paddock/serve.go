package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/session"
	"github.com/paddock-run/paddock/internal/session/serve"
)

type serveFlags struct {
	listenFlags
	env     host.Choice
	session string
	stdio   bool
}

func (c *cli) serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Lend sessions to agents by MCP, with an HTTP API and a page of their files",
		Long: `Lend sessions to agents by MCP, with an HTTP API and a page of their files.

Over HTTP, a session's tools are at /sessions/ID/mcp, and the API is described at
/openapi.yaml. Requests need a bearer token: PADDOCK_SERVE_TOKEN, or else one that
is made and kept in the state directory. Sessions outlive the server.`,
		Example: `  paddock serve --env docker -E image=python:3.13-slim
  paddock serve --stdio --session chat-1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch given := cmd.Flags().Changed; {
			case f.stdio && (given("listen") || given("allow-host")):
				return usage("--stdio cannot go with --listen or --allow-host")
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
	return cmd
}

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

func (c *cli) serveHTTP(ctx context.Context, f *serveFlags) error {
	if err := f.check(); err != nil {
		return err
	}
	m, err := c.servedSessions(ctx, f)
	state, stateErr := c.app.Home.State()
	if err := errors.Join(err, stateErr); err != nil {
		return err
	}
	token, file, err := serve.Token(ctx, m.Settings.Token, state)
	if err != nil {
		return err
	}
	l, err := c.listen(ctx, &f.listenFlags)
	if err != nil {
		return err
	}
	if file != "" {
		c.log.Info().Msgf("the token is in %s", file)
	}
	defer m.Maintain()()
	c.log.Info().Msgf("listening on http://%s, with MCP at /sessions/ID/mcp", l.Addr())
	return serve.Serve(ctx, l,
		serve.Options{Sessions: m, Token: token, Hosts: f.hosts, Version: app.Version(), Log: c.log})
}
