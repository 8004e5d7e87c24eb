package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/session"
)

// sessionCLI is what the session commands share.
type sessionCLI struct {
	*cli
	env envFlags
	// used are the Environments whose sessions the command has reached.
	used map[string]*session.Manager
}

func (c *cli) sessionCommand() *cobra.Command {
	s := &sessionCLI{cli: c, used: map[string]*session.Manager{}}
	commands := []*cobra.Command{s.execCommand(), s.cpCommand(), s.listCommand(), s.inspectCommand(), s.pauseCommand(), s.closeCommand()}
	for _, cmd := range commands {
		s.env.add(cmd)
		run := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			defer s.leave(cmd.Context())
			return run(cmd, args)
		}
	}
	cmd := group("session", "Use a sandbox that is kept under a name", commands...)
	cmd.Long = `Use a sandbox that is kept under a name. The first use makes it.

Without --env, a session that exists is reached with the settings that it was
made with, and a new one is made on the first of bwrap and docker that works.`
	return cmd
}

// leave deals with idle sessions, as there may be no server to do that.
func (c *sessionCLI) leave(ctx context.Context) {
	for _, m := range c.used {
		m.Leave(ctx)
	}
}

// manager starts the Environment.
func (c *sessionCLI) manager(ctx context.Context, name string, candidates []string) (*session.Manager, error) {
	env, err := c.env.choose()
	if err != nil {
		return nil, err
	}
	m, err := c.app.Sessions(ctx, app.SessionRequest{Environment: env, Name: name, Candidates: candidates})
	if err != nil {
		return nil, err
	}
	c.used[m.Provider.Ref()] = m
	return m, nil
}

// open returns a session. Unless mayCreate, it chooses no Environment for one that does not exist.
func (c *sessionCLI) open(ctx context.Context, name string, mayCreate bool) (*session.Session, error) {
	if err := session.CheckName(name); err != nil {
		return nil, usage("%v", err)
	}
	var candidates []string
	if mayCreate {
		candidates = defaultEnvironments("")
	}
	m, err := c.manager(ctx, name, candidates)
	if err != nil {
		return nil, err
	}
	return m.Open(name)
}

func (c *sessionCLI) tell(loss session.Loss) {
	if loss != "" {
		c.app.Log.Warn().Msg(string(loss))
	}
}

func (c *sessionCLI) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pause ID",
		Short: "Suspend a session's sandbox, once nothing is running in it, until its next use",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := c.open(cmd.Context(), args[0], false)
			if err == nil {
				err = s.Pause(cmd.Context())
			}
			if errors.Is(err, abi.Unsupported) {
				return usage("%v", err)
			}
			return err
		},
	}
}

func (c *sessionCLI) closeCommand() *cobra.Command {
	var deleteWorkspace bool
	cmd := &cobra.Command{
		Use:   "close ID...",
		Short: "Destroy sessions' sandboxes, and the files in them",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			var errs []error
			for _, name := range names {
				existed := false
				s, err := c.open(cmd.Context(), name, false)
				if err == nil {
					existed, err = s.Close(cmd.Context(), deleteWorkspace)
				}
				// Closing twice is harmless, but a slip in a name should be noticed.
				if !existed && (err == nil || errors.Is(err, abi.NotFound)) {
					c.app.Log.Warn().Msgf("there is no session %.80q", name)
					continue
				}
				errs = append(errs, err)
			}
			return errors.Join(errs...)
		},
	}
	cmd.Flags().BoolVar(&deleteWorkspace, "delete-workspace", false, "delete a persistent workspace too")
	return cmd
}
