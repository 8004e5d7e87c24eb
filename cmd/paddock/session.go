package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
)

// sessionCLI is what the session commands share.
type sessionCLI struct {
	*cli
	env host.Choice
}

func (c *cli) sessionCommand() *cobra.Command {
	s := &sessionCLI{cli: c}
	commands := []*cobra.Command{
		s.execCommand(), s.cpCommand(), s.forwardCommand(), s.listCommand(), s.inspectCommand(), s.pauseCommand(),
		s.closeCommand(),
	}
	for _, cmd := range commands {
		addEnv(cmd, &s.env)
	}
	cmd := group("session", "Use a sandbox that is kept under a name", commands...)
	cmd.Long = `Use a sandbox that is kept under a name. The first use makes it.

Without --env, a session that exists is reached with the settings that it was
made with, and a new one is made on the first of bwrap and docker that works.`
	return cmd
}

func (c *sessionCLI) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pause ID",
		Short: "Suspend a session's sandbox, once nothing is running in it, until its next use",
		Args:  cobra.ExactArgs(1),
		RunE: c.hosted(func(cmd *cobra.Command, h *host.Host, args []string) error {
			s, err := h.FindSession(cmd.Context(), args[0], c.env)
			if err == nil {
				err = s.Pause(cmd.Context())
			}
			if errors.Is(err, abi.Unsupported) {
				return usage("%v", err)
			}
			return err
		}),
	}
}

func (c *sessionCLI) closeCommand() *cobra.Command {
	var deleteWorkspace bool
	cmd := &cobra.Command{
		Use:   "close ID...",
		Short: "Destroy sessions' sandboxes, and the files in them",
		Args:  cobra.MinimumNArgs(1),
		RunE: c.hosted(func(cmd *cobra.Command, h *host.Host, names []string) error {
			var errs []error
			for _, name := range names {
				s, err := h.FindSession(cmd.Context(), name, c.env)
				if err == nil && deleteWorkspace {
					err = s.Delete(cmd.Context())
				} else if err == nil {
					err = s.Close(cmd.Context())
				}
				// Closing twice is harmless, but a slip in a name should be noticed.
				if errors.Is(err, abi.NotFound) {
					c.log.Warn().Msgf("there is no session %.80q", name)
					continue
				}
				errs = append(errs, err)
			}
			return errors.Join(errs...)
		}),
	}
	cmd.Flags().BoolVar(&deleteWorkspace, "delete-workspace", false, "delete a persistent workspace too")
	return cmd
}
