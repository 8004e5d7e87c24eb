// Package shell builds an Environment's exec, upload and download from any host
// program that can start a shell in a sandbox, such as "docker exec" or ssh.
//
// The sandbox needs a POSIX sh, the tools that busybox has, and a writable /tmp.
package shell

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Sandbox says how to reach one sandbox.
type Sandbox struct {
	// Client returns the host program that runs argv in the sandbox as user,
	// as the leader of a new process group, and relays its three streams.
	// Commands and their variables travel on stdin, so argv is always [Reader].
	Client func(user string, argv []string) abi.Process
	// Diagnose is called when the command, or the client, was killed. It returns
	// [abi.Gone] or [abi.Unreachable], or nil if the sandbox is well, in which
	// case the command is taken to have been killed from inside.
	Diagnose func(ctx context.Context, client abi.ExecResult) error
	// Refused, if set, reports whether a client's result proves that it never
	// reached a shell. Only then is a failed command safe to send again.
	Refused func(client abi.ExecResult) bool
}

// wrapper runs a command between two relays. They let a child that outlives the
// command go on writing after the client has gone. The mark that follows the
// command through each tells the host that it has all the output. The wrapper
// shares the command's process group, and so sits out the signals sent to it.
const wrapper = `_pm=%s; _pf=/tmp/.$_pm; exec 5>&2 2>/dev/null; ` +
	`_pe() { echo "$_pm$1"; echo "$_pm" >&4; }; ` +
	`_pr() { trap '' HUP INT QUIT TERM; _pg="$_pm -$$" cat || exec cat >/dev/null; }; ` +
	`cd %s || { _pe cwd 4>&5; exit; }; trap : HUP INT QUIT TERM; ` +
	`%s { { trap : HUP INT QUIT TERM; (%s; [ ! -e $_pf.stop ] || exit; exec 2>&4 4>&-; %s); _pe $?; rm -f $_pf; } ` +
	`4>&1 >&3 3>&- 5>&- | _pr >&5 3>&-; } 3>&1 | _pr`

// The wrapper notes what to signal: its group, or the command's own process.
const (
	noteGroup  = `echo -$$ >$_pf || :`
	noteLeader = `/bin/sh -c 'echo $PPID' >$_pf || :`
)

// A command's stdin is /dev/null or a pipe of its own. The client's may be a
// socket or a FIFO, which cannot be opened again as /dev/stdin.
const (
	noStdin   = `exec </dev/null;`
	pipeStdin = `_pr 5>&- |`
)

// stop sends TERM to what the wrapper noted, and prints that. A command that has
// yet to start will find the file that says not to. If there is no note, it takes
// what one of the two lines below gives.
const stop = `f=/tmp/.%s; true >$f.stop; read -r p <$f || %s; ` +
	`[ -z "$p" ] || { rm -f $f $f.stop; kill -s TERM -- $p; }; echo $p`

const (
	orNothing = `p=`
	// orGroup reads the group from the relays' variables.
	orGroup = `p=$(cat /proc/[0-9]*/environ | tr '\0' '\n' | sed -n "s/^_pg=${f#/tmp/.} //p" | head -n 1)`
)

// termGrace is how long a command has between TERM and KILL.
const termGrace = 2 * time.Second

type outcome struct {
	abi.ProcessResult
	err error
}

// Exec runs a command as [abi.Command] describes.
func (s Sandbox) Exec(ctx context.Context, cmd abi.Command) (abi.ExecResult, error) {
	mark, note := fmt.Sprintf("paddock-%016x%016x", rand.Uint64(), rand.Uint64()), noteGroup
	if cmd.LeaderOnly {
		note = noteLeader
	}
	stdin := noStdin
	if cmd.Stdin.Len() > 0 {
		stdin = pipeStdin
	}
	client := s.Client(cmd.User, Reader())
	client.Stdin = abi.Join(
		Line(fmt.Sprintf(wrapper, mark, abi.Quote(cmp.Or(cmd.Cwd, "/")), stdin, note, Become(&cmd))), cmd.Stdin)
	client.MaxOutput, client.Until = cmd.MaxOutput, mark

	// Ending the client would not end the command, so it outlasts ctx.
	cleanup := context.WithoutCancel(ctx)
	clientCtx, endClient := context.WithCancel(cleanup)
	defer endClient()
	done := make(chan outcome, 1)
	go func() {
		res, err := guest.Run(clientCtx, client)
		done <- outcome{res, err}
	}()
	limit, release := guest.WithTimeout(ctx, time.Duration(cmd.TimeoutMS)*time.Millisecond)
	defer release()

	select {
	case o := <-done:
		return s.interpret(cleanup, &cmd, o)
	case <-limit.Done():
	}
	canceled := ctx.Err() != nil
	// The note is missing if the command removed it, but also if that has just ended. So a
	// group that is to be spared is signalled only once the command is seen to go on.
	fallbacks := []string{orGroup}
	if cmd.LeaderOnly {
		fallbacks = []string{orNothing, orGroup}
	}
	var (
		target string
		err    error
		o      outcome
		ended  bool
	)
	for i := 0; i < len(fallbacks) && target == "" && err == nil && !ended; i++ {
		target, err = s.signal(cleanup, cmd.User, fmt.Sprintf(stop, mark, fallbacks[i]))
		o, ended = await(cleanup, done)
	}
	if _, bad := strconv.Atoi(target); bad == nil && (!ended || strings.HasPrefix(target, "-")) {
		_, err = s.signal(cleanup, cmd.User, "kill -s KILL -- "+target)
	}
	if !ended {
		if o, ended = await(cleanup, done); !ended {
			endClient()
			o = <-done
		}
	}
	o.TimedOut, o.Canceled = !canceled, canceled
	return o.ExecResult, started(cmp.Or(err, o.err))
}

func await(ctx context.Context, done <-chan outcome) (outcome, bool) {
	limit, release := guest.WithTimeout(ctx, termGrace)
	defer release()
	select {
	case o := <-done:
		return o, true
	case <-limit.Done():
		return outcome{}, false
	}
}

// signal runs a short script beside the command, and returns what it printed.
func (s Sandbox) signal(ctx context.Context, user, script string) (string, error) {
	const end = "paddock-end"
	client := s.Client(user, Reader())
	// Busybox's kill takes "--" for a bad process id, and goes on to the next.
	client.Stdin, client.TimeoutMS = Line(script+"; echo "+end+".; echo "+end+" >&2"), 20_000
	client.Until = end
	res, err := guest.Run(ctx, client)
	if err == nil && res.Trailer != "." {
		err = cmp.Or[error](s.Diagnose(ctx, res.ExecResult),
			abi.Errorf(abi.Unreachable, "could not stop the command: %s", guest.Excerpt(ctx, res.Stderr)))
	}
	printed, _ := res.Stdout.Inline()
	return strings.TrimSpace(printed), err
}

func (s Sandbox) interpret(ctx context.Context, cmd *abi.Command, o outcome) (abi.ExecResult, error) {
	if o.err != nil {
		return abi.ExecResult{}, o.err
	}
	if o.Trailer == "cwd" {
		return abi.ExecResult{}, abi.Errorf(abi.NotFound, "cannot start in %s: no such directory", cmd.Cwd)
	}
	code, err := strconv.Atoi(o.Trailer)
	if err != nil || code == 128+9 { // a sandbox that dies may take the command before its wrapper
		code, err = 128+9, s.Diagnose(ctx, o.ExecResult)
		if o.Trailer != "" || s.Refused == nil || !s.Refused(o.ExecResult) {
			err = started(err)
		}
	}
	o.ExitCode = code
	return o.ExecResult, err
}

func started(err error) error {
	if err == nil {
		return nil
	}
	wire := abi.AsError(err)
	wire.Started = true
	return wire
}
