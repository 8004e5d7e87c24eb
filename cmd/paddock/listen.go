package main

import (
	"cmp"
	"context"
	"net"
	"strings"

	"github.com/spf13/cobra"
)

// listenFlags are those of a command that serves HTTP.
type listenFlags struct {
	address string
	// hosts are the names by which it may be reached.
	hosts []string
}

func (f *listenFlags) add(cmd *cobra.Command, address string) {
	flags := cmd.Flags()
	flags.StringVar(&f.address, "listen", address, "listen at this `address`; with no host, on loopback")
	flags.StringSliceVar(&f.hosts, "allow-host", nil, "answer requests made to this host `name` too, such as a proxy's")
}

func (f *listenFlags) check() error {
	if _, _, err := net.SplitHostPort(f.address); err != nil {
		return usage("--listen %q: expected HOST:PORT or :PORT", f.address)
	}
	for _, name := range f.hosts {
		if name == "" || strings.ContainsAny(name, "/*") || strings.Count(name, ":") == 1 {
			return usage("--allow-host %q: expected a host's name, with no scheme, port or wildcard", name)
		}
	}
	return nil
}

// listen takes flags that have been checked, and adds the address's own name to their hosts.
func (c *cli) listen(ctx context.Context, f *listenFlags) (net.Listener, error) {
	host, port, _ := net.SplitHostPort(f.address)
	host = cmp.Or(host, "127.0.0.1")
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, usage("--listen: %v", err)
	}
	if !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
		c.log.Warn().Msg(
			"other machines can reach this server, and HTTP sends its token in the clear; put it behind TLS")
	}
	f.hosts = append(f.hosts, host)
	return l, nil
}
