package line

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/plugin/capability"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd/mux"
)

//go:embed sh/install.sh
var installScript string

// startLimit bounds each exchange with a daemon that is starting.
const startLimit = 2 * time.Minute

// open starts a daemon. Keep then carries its packets, and returns why it can no longer.
func (l *line) open() (keep func() error, err error) {
	l.setup.Address = rand.Text()
	g, err := l.launch()
	if err != nil {
		return nil, err
	}
	if g.here != nil {
		here := g.here
		server := &paddockd.Server{Env: here.Env, Anchor: here.Anchor, Admit: here.Admit, Track: here.Track}
		l.conn = mux.Pair(server.Accept)
		return nil, nil
	}
	l.setup.Key = make([]byte, mux.KeySize)
	_, _ = rand.Read(l.setup.Key) // it never fails
	l.setup.Default, l.setup.Carrier, l.setup.Window = g.serves, g.carrier(), 1<<20
	if g.stream == nil {
		l.setup.Window = 4 << 20 // a poll is costly, so it carries more
	}
	if l.link, err = mux.NewLink(l.setup.Key, l.setup.Window, nil); err != nil {
		g.dismiss()
		return nil, err
	}
	l.conn = l.link.Conn
	if g.stream == nil {
		p := &poller{line: l, greeting: g}
		return p.keep, p.start()
	}
	return func() error { return l.keep(g.stream) }, g.stream.begin(l.setup)
}

// greeting is the first that is heard from a sandbox: from the script, or from a daemon that is there already.
type greeting struct {
	// stream is nil if the Environment gave none, or gave here.
	stream *stream
	here   *capability.Here
	user   string
	// wants says that it is from the script. Text is what ParseIdentity read.
	wants bool
	text  string
	paddockd.Identity
	// serves is the default user, if that is not who the daemon runs as.
	serves *paddockd.Account
}

func (g *greeting) carrier() paddockd.Carrier {
	switch {
	case g.stream == nil:
		return paddockd.Polls
	case g.stream.pipe.Relayed:
		return paddockd.Relayed
	}
	return paddockd.Pipes
}

// dismiss has the script, or the daemon, exit.
func (g *greeting) dismiss() {
	if g.stream != nil {
		g.stream.dismiss()
	}
}

// launch returns a daemon that waits for its Setup or, for polls, the greeting of the user to run it as.
//
// Where it can, the daemon runs as root and acts as each user, since then no other can end it or stand in for it.
func (l *line) launch() (*greeting, error) {
	own, _ := paddockd.ParseIdentity(l.identity) // one that is not known is taken for root's
	if l.user == "" && own.UID == 0 || !l.Has(abi.FeatureUsers) {
		g, err := l.greet(l.user, nil)
		if err != nil || g.here != nil {
			return g, err
		}
		if l.identity == "" {
			l.identity, own = g.text, g.Identity
		}
		if own.UID == 0 || !l.Has(abi.FeatureUsers) {
			return g, l.serve(g)
		}
		g.dismiss()
	}

	var lent []string
	switch root, err := l.greet("0", nil); {
	case errors.Is(err, abi.Permission), errors.Is(err, abi.Invalid):
	case err != nil:
		return nil, err
	case l.user == "" && root.CanSwitch:
		root.serves = &own.Account
		return root, l.serve(root)
	case root.wants && root.stream != nil: // root may still have somewhere to put it, where the user has not
		defer root.dismiss()
		if dir, err := l.install(root, "lend", paddockd.SaysAt); err == nil {
			lent = []string{dir + "/paddockd", "serve"}
		}
	default:
		root.dismiss()
	}
	g, err := l.greet(l.user, lent)
	if err != nil {
		return nil, err
	}
	return g, l.serve(g)
}

// script returns the command that installs the daemon.
func (l *line) script() []string {
	kind := "own"
	if !l.Has(abi.FeaturePrivateRoot) {
		kind = "shared"
	} else if l.Has(abi.FeatureUsers) {
		kind = "users"
	}
	return []string{"/bin/sh", "-c", installScript, "sh", ".paddockd-" + l.setup.Address, kind}
}

// greet starts the script as a user, or else the daemon by argv.
func (l *line) greet(user string, argv []string) (g *greeting, err error) {
	if argv == nil {
		argv = l.script()
	}
	g = &greeting{user: user}
	cmd := abi.Command{Argv: argv, User: user, Cwd: "/"}
	var word string
	err = errors.ErrUnsupported
	if l.Has(abi.FeatureStream) {
		g.stream, err = l.dial(cmd)
	}
	switch {
	case err != nil:
	case g.stream.pipe.Here != nil:
		return &greeting{here: g.stream.pipe.Here}, g.stream.end(startLimit)
	default:
		word, g.text, err = g.stream.converse(nil, paddockd.SaysWants, paddockd.SaysReady)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		g.stream = nil
		word, g.text, err = l.ask(cmd, paddockd.SaysWants)
	}
	if err != nil {
		return nil, err
	}
	if g.Identity, err = paddockd.ParseIdentity(g.text); err != nil {
		g.dismiss()
		return nil, notStarted("%v", err)
	}
	g.wants = word == paddockd.SaysWants
	return g, nil
}

// serve turns a stream's script into the daemon.
func (l *line) serve(g *greeting) (err error) {
	if g.wants && g.stream != nil {
		_, err = l.install(g, "serve", paddockd.SaysReady)
	}
	return err
}

// install gives the script the daemon, and what to do then. It returns what follows the awaited word.
func (l *line) install(g *greeting, then, awaited string) (rest string, err error) {
	program, err := l.Program(l.ctx, g.Platform)
	if err != nil {
		g.dismiss()
		return "", err
	}
	input := abi.Join(abi.Text(fmt.Sprintln(len(program), then)), blob.FromBytes(program))
	var word string
	if g.stream != nil {
		word, rest, err = g.stream.converse(blob.Open(input), awaited, paddockd.SaysNowhere)
	} else {
		cmd := abi.Command{Argv: l.script(), User: g.user, Cwd: "/", Stdin: input}
		word, rest, err = l.ask(cmd, awaited, paddockd.SaysNowhere)
	}
	if word == paddockd.SaysNowhere {
		g.dismiss()
		err = notStarted("it can be written to and run from none of %s. Give the sandbox a writable /tmp that is not "+
			"mounted noexec, and mkdir, chmod, head, rm and uname", text.Line(strings.Join(strings.Fields(rest), ", ")))
	}
	return rest, err
}

func notStarted(format string, args ...any) error {
	return abi.Errorf(abi.StartFailed, "Paddock's daemon cannot start in the sandbox: "+format, args...)
}

// ask runs a command by exec, and hears one of some words from it.
func (l *line) ask(cmd abi.Command, words ...string) (word, rest string, err error) {
	cmd.MaxOutput = 2 * maxBanner
	res, err := l.exec(l.ctx, cmd, startLimit)
	if errors.Is(err, abi.Unsupported) {
		err = abi.Errorf(abi.BadSettings, "the Environment gave neither a stream nor an exec: %v", err)
	}
	if err != nil {
		return "", "", err
	}
	if word, rest, err = hear(bufio.NewReader(blob.Open(res.Stdout)), words); err != nil {
		err = explainExit(res)
	}
	return word, rest, err
}

// exec makes an [abi.CallExec], and gives up on one that outlasts its timeout.
func (l *line) exec(ctx context.Context, cmd abi.Command, limit time.Duration) (res abi.ExecResult, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer after(limit+byeLimit, cancel)()
	cmd.TimeoutMS = limit.Milliseconds()
	err = l.Call(ctx, abi.CallExec, abi.Exec{Handle: l.handle, Command: cmd}, &res)
	if res.TimedOut || ctx.Err() != nil {
		err = broken("the sandbox did not answer in %v", limit)
	}
	return res, err
}

func explainExit(res abi.ExecResult) error {
	return notStarted("it ended with the status %d: %s", res.ExitCode,
		text.Line(cmp.Or(blob.Excerpt(res.Stderr), "it said nothing")))
}

// maxBanner bounds what comes before a word that is awaited.
const maxBanner = 64 << 10

// hear reads up to a line that has one of some words.
func hear(r *bufio.Reader, words []string) (word, rest string, err error) {
	for size := 0; size < maxBanner; {
		line, err := r.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", "", err
		}
		size += len(line)
		_, said, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(paddockd.Mark))
		if word, rest, _ = strings.Cut(string(said), " "); slices.Contains(words, word) {
			return word, rest, nil
		}
	}
	return "", "", notStarted("over %d KiB came in place of its greeting", maxBanner>>10)
}

func encode(setup paddockd.Setup) string {
	line, _ := json.Marshal(setup) // it is plain data
	return string(line) + "\n"
}

// after calls f unless it is stopped first. It does not count the time that the machine loses.
func after(d time.Duration, f func()) (stop func()) {
	due, free := machine.After(d)
	stopped := make(chan struct{})
	go func() {
		select {
		case <-due:
			f()
		case <-stopped:
		}
	}()
	return func() {
		free()
		close(stopped)
	}
}
