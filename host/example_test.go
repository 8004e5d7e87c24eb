package host_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/paddock-run/paddock/host"
)

func ExampleHost_Run() {
	h, err := host.Open(host.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = h.Close() }()

	summary, err := h.Run(context.Background(), host.Evaluation{
		Benchmark:   host.Choice{Name: "tasks", Params: map[string]any{"limit": 2}},
		Harness:     host.Choice{Name: "oracle"},
		Environment: host.Choice{Name: "local"},
		Concurrency: 1,
		Recorded:    func(t *host.Trial) { fmt.Println("a trial is", t.Status) },
	})
	fmt.Println(summary.Passed, "of", summary.Planned, "passed;", err)
	// Output:
	// a trial is scored
	// a trial is scored
	// 2 of 2 passed; <nil>
}

func ExampleHost_Launch() {
	const file = `
defaults: {benchmark: {id: tasks, limit: 1}, environment: local}
requests: [{harness: oracle}, {harness: nop}]`
	if err := os.WriteFile("launch.yaml", []byte(file), 0o644); err != nil {
		log.Fatal(err)
	}
	h, err := host.Open(host.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = h.Close() }()

	_, runs, err := h.Launch(context.Background(), host.Launch{File: "launch.yaml", Each: host.Evaluation{Attempts: 2}})
	for _, run := range runs {
		fmt.Println(run.Name, run.Summary.Scored, run.Summary.Mean)
	}
	fmt.Println(err)
	// Output:
	// tasks-oracle 2 1
	// tasks-nop 2 0
	// <nil>
}

func ExampleHost_OpenSession() {
	ctx := context.Background()
	h, err := host.Open(host.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = h.Close() }()

	s, err := h.OpenSession(ctx, "chat-1", host.Choice{Name: "local"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = s.Close(ctx) }()
	result, err := s.Exec(ctx, host.Command{Argv: []string{"tr", "a-z", "A-Z"}, Stdin: strings.NewReader("hello")})
	fmt.Println(string(result.Stdout), err)
	// Output: HELLO <nil>
}
