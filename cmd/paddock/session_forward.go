package main

import (
	"errors"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/host"
)

func (c *sessionCLI) forwardCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "forward ID PORT",
		Short: "Give a local address for a server in a session",
		Long: `Print a local address that leads to a TCP port on the sandbox's loopback, and
pass connections on until interrupted. It works under every network policy.

Anyone who can reach the address can reach the server.`,
		Example: `  paddock session forward chat-1 8000
  paddock session forward chat-1 8000 --listen 127.0.0.1:9000`,
		Args: cobra.ExactArgs(2),
		RunE: c.hosted(func(cmd *cobra.Command, h *host.Host, args []string) error {
			port, err := strconv.ParseUint(args[1], 10, 16)
			if err != nil || port == 0 {
				return usage("the port must be a number from 1 to 65535, not %.20q", args[1])
			}
			s, err := h.FindSession(cmd.Context(), args[0], c.env)
			if err != nil {
				return err
			}
			l, err := net.Listen("tcp", address)
			if err != nil {
				return usage("--listen: %v", err)
			}
			if err := c.printf("%s\n", l.Addr()); err != nil {
				return errors.Join(err, l.Close())
			}
			return s.Forward(cmd.Context(), l, uint16(port))
		}),
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:0", "listen on this `address`; the port 0 is any free one")
	return cmd
}
