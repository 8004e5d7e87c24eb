package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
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
	file                  *os.File
	interactive, showsBar bool

	mu  sync.Mutex
	bar *progressbar.ProgressBar // nil unless one is showing
}

func newTerminal(file *os.File) *terminal {
	interactive := term.IsTerminal(int(file.Fd()))
	return &terminal{file: file, interactive: interactive, showsBar: interactive}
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

// Write prints a line of the log. Its text cannot act on the terminal.
func (t *terminal) Write(line []byte) (int, error) {
	t.println(text.Safe(secret.Mask(strings.TrimSuffix(string(line), "\n"))))
	return len(line), nil
}

// console returns a writer of the log for people.
func (t *terminal) console() io.Writer {
	reword := func(event map[string]any) error {
		traced := time.Now().Format("15:04:05.000000 ")
		line := map[any]string{"warn": "warning: ", "error": "error: ", "trace": traced}[event["level"]]
		if plugin, ok := event["plugin"]; ok {
			line += fmt.Sprint(plugin, ": ")
		}
		line += fmt.Sprint(cmp.Or(event["message"], ""))
		if message, ok := event["abi"]; ok {
			line += fmt.Sprint(": ", message)
		}
		event["message"] = line
		return nil
	}
	return zerolog.ConsoleWriter{
		Out: t, NoColor: true, FormatPrepare: reword, PartsOrder: []string{"message"},
		FieldsOrder: []string{"request", "task", "attempt", "phase"}, FieldsExclude: []string{"plugin", "abi", "run"},
	}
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
