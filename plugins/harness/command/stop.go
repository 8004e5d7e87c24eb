package main

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// announce starts the program's shell line. With the first line of stopScript,
// it ensures that a program is either found or never started.
const announce = `echo $$ >"$AGENT_STATE/pid"; [ ! -e "$AGENT_STATE/stop" ] || exit; `

// stopScript ends the agent, and succeeds only once it has gone.
//
// Ending the first process is not enough, since that is often a shell or a
// launcher whose child would work on during grading. Ending its whole group
// would take the services that are to be graded. So the agent is taken to be the
// first process and those of its group that still descend from it. They are
// frozen while they are listed, lest one fork and die in between.
//
// A shell's background jobs, known by their ignoring SIGINT, are services too,
// unless that would leave only shells: those are waiting for the real agent.
//
// It prints the time by the sandbox's clock, which is the one in the program's events.
const stopScript = `
date +%s
cd "$1" && true >stop; read -r agent <pid || exit 0
services=
exec 3>&2 2>/dev/null
table() {
	if [ -e /proc/self/stat ]; then cat /proc/[0-9]*/stat | sed 's/ (.*) / /' | cut -d ' ' -f 1-4
	else ps -A -o pid= -o state= -o ppid= -o pgid=; fi
}
is_shell() { tr '\0' '\n' </proc/$1/cmdline | head -n 1 | grep -Eq '(^|/)([bd]?a)?sh$'; }
in_background() { grep -q '^SigIgn:.*[2367abef]$' /proc/$1/status; }
follow() {
	agent=$(table | grep " $group\$" | while read -r pid state parent _; do
		case $state in Z* | X*) continue; esac
		case " $agent " in
		*" $pid "*) printf '%s ' "$pid" ;;
		*" $parent "*) case " $services " in *" $pid "*) ;; *) printf '%s ' "$pid"; esac
		esac
	done)
	[ -n "$agent" ] || exit 0
}
freeze() {
	known= i=0
	while [ "$known" != "$agent" ] && [ $((i += 1)) -le 50 ]; do known=$agent; follow; kill -s STOP $agent; done
}
end() {
	freeze
	# A group that loses its leader while a member is stopped gets SIGHUP.
	rest=$(for pid in $frozen $agent; do [ $pid = $leader ] || echo $pid; done)
	kill -s $1 $(for pid in $agent; do [ $pid = $leader ] || echo $pid; done); kill -s CONT $rest
	case " $agent " in *" $leader "*) kill -s $1 $leader; kill -s CONT $leader; esac
	i=0
	while [ $((i += 1)) -le 20 ]; do follow; sleep 0.1; done
}

group=$(table | grep "^ *$agent " | sed 's/.* //')
[ -n "$group" ] || ! kill -0 "$agent" || { echo "the sandbox's processes cannot be listed" >&3; exit 1; }
[ -n "$group" ] || exit 0
leader=$agent; freeze; frozen=$agent
trap 'kill -s CONT $frozen' EXIT
services=$(table | grep " $group\$" | while read -r pid _ parent _; do
	in_background $pid && ! in_background $parent && is_shell $parent && printf '%s ' "$pid"
done)
agent=$leader; freeze
only_shells=true
for pid in $agent; do is_shell $pid || only_shells=false; done
! $only_shells || services=
end TERM; end KILL; end KILL
echo "these processes would not end: $agent" >&3; exit 1`

// supervise runs the program until it exits or, once ctx is done, has been stopped.
func (s *step) supervise(ctx context.Context, cmd abi.Command, secrets map[string]abi.Secret) (abi.ExecResult, error) {
	if err := ctx.Err(); err != nil {
		return abi.ExecResult{}, err
	}
	cleanup := context.WithoutCancel(ctx)
	running, endLeader := context.WithCancel(cleanup)
	defer endLeader()
	var res abi.ExecResult
	done := make(chan error, 1)
	go func() {
		var err error
		res, err = guest.Main.ExecSecret(running, cmd, secrets)
		done <- err
	}()
	select {
	case err := <-done:
		return res, err
	case <-ctx.Done():
	}

	stop, stopErr := guest.Main.Exec(cleanup,
		abi.Command{Argv: []string{"/bin/sh", "-c", stopScript, "sh", s.state}, Cwd: "/", MaxOutput: 4096})
	if stopErr == nil && stop.ExitCode != 0 {
		stopErr = abi.Errorf(abi.Internal,
			"could not confirm that the agent has stopped, so its work was not graded: %s",
			guest.Excerpt(ctx, stop.Stderr))
	}
	if seconds, err := strconv.ParseInt(guest.Excerpt(cleanup, stop.Stdout), 10, 64); err == nil {
		s.stopped = time.Unix(seconds, 0)
	}
	// This is all that stops an agent which has removed its state directory.
	endLeader()
	err := <-done
	res.Canceled = true
	return res, cmp.Or(stopErr, err)
}
