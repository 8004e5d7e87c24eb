// Session uploads a file to a conversation's sandbox, sorts it there, and downloads it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/paddock-run/paddock/host"
)

func main() {
	env := flag.String("env", "bwrap", "the Environment")
	flag.Parse()
	if err := converse(context.Background(), *env); err != nil {
		log.Fatal(err)
	}
}

func converse(ctx context.Context, env string) error {
	h, err := host.Open(host.Options{Log: os.Stderr})
	if err != nil {
		return err
	}
	defer func() { _ = h.Close() }()
	sessions, err := h.Sessions(ctx, host.Choice{Name: env}, map[string]any{"idle_seconds": 600})
	if err != nil {
		return err
	}
	s, err := sessions.Open("example:thread-1")
	if err != nil {
		return err
	}

	if _, err := s.Upload(ctx, "fruit.txt", strings.NewReader("pear\napple\n")); err != nil {
		return err
	}
	result, err := s.Exec(ctx,
		host.Command{Argv: []string{"sort", "-o", "sorted.txt", "fruit.txt"}, Timeout: time.Minute})
	if err != nil {
		return err
	}
	if result.Lost {
		fmt.Println("the sandbox was replaced, and its files are gone")
	}
	if result.ExitCode != 0 {
		return fmt.Errorf("sort exited %d: %s", result.ExitCode, result.Stderr)
	}
	if _, err := s.Download(ctx, "sorted.txt", os.Stdout); err != nil {
		return err
	}
	// Without this, the sandbox would wait for the conversation's next turn.
	return s.Close(ctx)
}
