package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// Limits on programs.
const (
	maxPrograms = 16  // that run at once in a sandbox
	maxWait     = 600 // seconds
	maxTyped    = 64  // texts that a program has yet to take
	// keptFor is how long the last output of a program that has ended waits to be read.
	keptFor = time.Hour
)

var (
	idParam    = param{name: "id", kind: integer, description: "The number that start_program gave."}
	waitParams = []param{
		{name: "wait", kind: integer, fallback: 2, description: "Seconds to wait for output, at most 600."},
		{name: "until", fallback: "", description: "Stop waiting once the new output has this text, such as a prompt."},
	}
)

var startTool = tool{
	name: "start_program",
	description: "Start a long or interactive command on a terminal, in the shell's current directory, and leave it " +
		"running. Returns its id and what it has printed.",
	params: append([]param{commandParam}, waitParams...),
	run:    startProgram,
}

var followTool = tool{
	name:        "read_program",
	description: "Return what a program has printed since it was last read, and whether it still runs.",
	params:      append([]param{idParam}, waitParams...),
	run:         withProgram(func(*program, arguments) error { return nil }),
}

var typeTool = tool{
	name:        "type_to_program",
	description: "Type to a program, and return what it has printed since it was last read.",
	params: append([]param{idParam, {
		name: "text", description: `The keys. End a line with \n. \u0003 is Ctrl-C, and \u0004 is Ctrl-D.`,
	}}, waitParams...),
	run: withProgram((*program).enter),
}

var stopTool = tool{
	name:        "stop_program",
	description: "End a program and its children, and return the rest of its output.",
	params:      []param{idParam},
	run: withProgram(func(p *program, args arguments) error {
		p.stop()
		args["wait"], args["until"] = maxWait, ""
		return nil
	}),
}

// program is a command that runs on between calls, for as long as its sandbox and this process do.
type program struct {
	id     int
	handle string
	stop   context.CancelFunc
	typed  chan string
	rest   string // of what was typed
	// ended is closed once the fields below it are set.
	ended chan struct{}
	res   abi.ExecResult
	note  string
	err   error

	mu     sync.Mutex
	unread *blob.Capped
	// recent is the end of unread, and grew has a token once that has changed.
	recent []byte
	grew   chan struct{}
}

// programs has those of each sandbox whose end has yet to be read, by handle.
var programs = struct {
	sync.Mutex
	of map[string]*family
}{of: map[string]*family{}}

type family struct {
	last    int
	members map[int]*program
}

func (p *program) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *program) register() error {
	programs.Lock()
	defer programs.Unlock()
	f := cmp.Or(programs.of[p.handle], &family{members: map[int]*program{}})
	if len(f.members) == maxPrograms {
		return mistakef("there are already %d programs; stop one of %v", maxPrograms,
			slices.Sorted(maps.Keys(f.members)))
	}
	f.last++
	p.id, f.members[f.last], programs.of[p.handle] = f.last, p, f
	return nil
}

func (p *program) forget() {
	programs.Lock()
	defer programs.Unlock()
	if f := programs.of[p.handle]; f != nil && f.members[p.id] == p {
		delete(f.members, p.id)
		if len(f.members) == 0 {
			delete(programs.of, p.handle)
		}
	}
}

func startProgram(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	text := args.text("command")
	switch {
	case strings.ContainsRune(text, 0):
		return reply{}, errNUL
	case len(text) > maxInlineCommand:
		return reply{}, mistakef("the command is longer than %d KiB; put it in a file", maxInlineCommand>>10)
	}
	running, stop := context.WithCancel(context.Background())
	p := &program{
		handle: box.Handle, stop: stop, typed: make(chan string, maxTyped), ended: make(chan struct{}),
		unread: blob.NewCapped(maxResult), grew: make(chan struct{}, 1),
	}
	if err := p.register(); err != nil {
		stop()
		return reply{}, err
	}
	cmd, o := box.InShell(sandbox.Unkept + text)
	cmd.Env = map[string]string{"TERM": "dumb"}
	o.Stdin, o.Stdout, o.Terminal = p, p, &paddockd.Size{Rows: 50, Columns: 200}
	go func() {
		defer stop()
		p.res, p.note, p.err = runAnywhere(running, box, cmd, o)
		close(p.ended)
		if errors.Is(p.err, abi.Gone) {
			p.forget()
		} else {
			time.AfterFunc(keptFor, p.forget)
		}
	}()
	return p.report(ctx, args)
}

// withProgram makes a tool that acts on a program, and then reports on it.
func withProgram(act func(*program, arguments) error) func(context.Context, *sandbox.Box, arguments) (reply, error) {
	return func(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
		programs.Lock()
		p := cmp.Or(programs.of[box.Handle], &family{}).members[args.number("id")]
		programs.Unlock()
		if p == nil {
			return reply{}, mistakef("there is no program %d; it may have ended", args.number("id"))
		}
		if err := act(p, args); err != nil {
			return reply{}, err
		}
		return p.report(ctx, args)
	}
}

func (p *program) enter(args arguments) error {
	select {
	case p.typed <- args.text("text"):
		return nil
	default:
		return mistake("the program has not taken what was typed before")
	}
}

// Read gives what is typed.
func (p *program) Read(to []byte) (int, error) {
	for p.rest == "" {
		select {
		case p.rest = <-p.typed:
		case <-p.ended:
			return 0, io.EOF
		}
	}
	n := copy(to, p.rest)
	p.rest = p.rest[n:]
	return n, nil
}

// Write takes what is printed.
func (p *program) Write(output []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recent = append(p.recent[max(len(p.recent)-maxResult, 0):], output...)
	select {
	case p.grew <- struct{}{}:
	default:
	}
	return p.unread.Write(output)
}

func (p *program) hasPrinted(text string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return text != "" && strings.Contains(withLF(string(p.recent)), text)
}

// report waits as the arguments say, and then takes the unread output.
func (p *program) report(ctx context.Context, args arguments) (reply, error) {
	waiting, cancel := context.WithTimeout(ctx, time.Duration(min(args.number("wait"), maxWait))*time.Second)
	defer cancel()
	for waiting.Err() == nil && !p.hasEnded() && !p.hasPrinted(args.text("until")) {
		select {
		case <-p.grew:
		case <-p.ended:
		case <-waiting.Done():
		}
	}
	if ctx.Err() != nil {
		return reply{}, ctx.Err()
	}
	state := fmt.Sprintf("\n[Program %d is running]", p.id)
	if p.hasEnded() {
		p.forget()
		switch {
		case errors.Is(p.err, abi.Invalid):
			return reply{}, mistake(p.err.Error())
		case p.res.Canceled || errors.Is(p.err, abi.Canceled):
			state = fmt.Sprintf("\n[Program %d was stopped]", p.id)
		case p.err != nil:
			return reply{}, p.err
		default:
			state = fmt.Sprintf("%s\n[Program %d ended with exit code %d]", p.note, p.id, p.res.ExitCode)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	output, err := withGap(p.unread)
	p.unread, p.recent = blob.NewCapped(maxResult), nil
	return reply{text: withLF(output) + state}, err
}
