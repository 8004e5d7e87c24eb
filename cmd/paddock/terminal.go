package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/base/text"
)

// terminal is stderr: logs, questions and the progress bar.
type terminal struct {
	file        *os.File
	interactive bool

	mu  sync.Mutex
	bar *progressbar.ProgressBar // nil unless one is showing
}

func newTerminal(file *os.File) *terminal {
	return &terminal{file: file, interactive: term.IsTerminal(int(file.Fd()))}
}

// println writes a line above the progress bar. There is nowhere to report a failure.
func (t *terminal) println(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bar != nil {
		_ = t.bar.Clear()
		defer func() { _ = t.bar.RenderBlank() }()
	}
	_, _ = t.file.WriteString(secret.Mask(line) + "\n")
}

func (t *terminal) logger(verbose, trace bool) zerolog.Logger {
	zerolog.SetGlobalLevel(zerolog.TraceLevel)
	log := zerolog.New(t).Level(zerolog.InfoLevel)
	switch {
	case trace:
		return log.Level(zerolog.TraceLevel)
	case verbose:
		return log.Level(zerolog.DebugLevel)
	}
	return log
}

// Write takes one of zerolog's events, and prints it for people.
func (t *terminal) Write(event []byte) (int, error) {
	var fields map[string]any
	if err := json.Unmarshal(event, &fields); err != nil {
		return 0, err
	}
	take := func(name string) string {
		text, _ := fields[name].(string)
		delete(fields, name)
		return text
	}
	line := map[string]string{"warn": "warning: ", "error": "error: ", "trace": time.Now().Format("15:04:05.000000 ")}[take("level")]
	if plugin := take("plugin"); plugin != "" {
		line += plugin + ": "
	}
	line += take("message")
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		text, isText := fields[name].(string)
		if !isText {
			encoded, _ := json.Marshal(fields[name]) // it came from JSON
			text = string(encoded)
		}
		line += ": " + text
	}
	t.println(text.Safe(secret.Mask(line)))
	return len(event), nil
}

// confirmer returns a way to ask the user, or nil if there is no user to ask. A
// question is put once, though each request of a launch may have it.
func (t *terminal) confirmer(ctx context.Context) func(string) bool {
	if !t.interactive || !term.IsTerminal(int(os.Stdin.Fd())) {
		return nil
	}
	answers := map[string]bool{}
	return func(question string) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		if _, asked := answers[question]; !asked && ctx.Err() == nil {
			answers[question] = t.ask(ctx, question)
		}
		return answers[question]
	}
}

func (t *terminal) ask(ctx context.Context, question string) bool {
	_, _ = fmt.Fprint(t.file, text.Safe(secret.Mask(question))+" [y/N] ")
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
		typed <- line
	}()
	select {
	case line := <-typed:
		return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line)))
	case <-ctx.Done():
		_, _ = fmt.Fprintln(t.file)
		return false
	}
}
