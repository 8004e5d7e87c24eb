package mcp

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
)

// Start runs a server in a sandbox. Its messages are lines of its stdin and stdout.
func Start(ctx context.Context, box *sandbox.Box, argv []string) *Client {
	c := newClient(ctx)
	stdin, toServer := io.Pipe()
	fromServer, stdout := io.Pipe()
	// A queue, so that a server which reads nothing until it has been heard holds nobody up.
	queue := make(chan []byte, 64)
	c.send = func(ctx context.Context, text []byte) error {
		select {
		case queue <- append(text, '\n'):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	c.running.Go(func() {
		for {
			select {
			case text := <-queue:
				_, _ = toServer.Write(text) // the command's end says why
			case <-c.ctx.Done():
				return
			}
		}
	})
	heard := make(chan error, 1)
	c.running.Go(func() {
		lines := bufio.NewScanner(fromServer)
		for lines.Buffer(nil, maxMessage); lines.Scan(); {
			c.receive(lines.Bytes())
		}
		if heard <- lines.Err(); lines.Err() != nil {
			c.cancel(lines.Err())
		}
		_ = fromServer.Close() // a pipe's never fails
	})
	c.running.Go(func() {
		cmd := abi.Command{Argv: argv, MaxOutput: 4 << 10}
		res, err := box.Run(c.ctx, cmd, line.Options{Stdin: stdin, Stdout: stdout})
		_, _ = stdout.Close(), stdin.Close()
		ended := fmt.Errorf("it ended with the status %d: %s", res.ExitCode, text.Line(blob.Excerpt(res.Stderr)))
		c.cancel(cmp.Or(<-heard, err, ended))
	})
	return c
}
