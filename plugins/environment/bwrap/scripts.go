package main

import (
	"context"
	_ "embed"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

// The FIFOs' directory, on the host and inside. The scripts have these names too.
const (
	controlDir   = "control"
	controlMount = "/.paddock"
)

// confine are the options of bwrap that isolate.
const confine = `--unshare-all --cap-drop ALL --as-pid-1 --hostname sandbox`

const needBwrap = `command -v bwrap >/dev/null ||
	{ echo "bwrap is not installed: on Linux, install the package bubblewrap; elsewhere, use docker" >&2; exit 127; }
`

// probe binds only the directories that it is given. Binding "/" fails whenever
// something is unmounted meanwhile.
const probe = needBwrap + `for dir; do shift; set -- "$@" --ro-bind-try "/$dir" "/$dir"; done
PATH=$PATH:/usr/bin:/bin bwrap ` + confine + ` "$@" --proc /proc --dev /dev setsid true || {
	echo "This system does not let bwrap make namespaces. Allow unprivileged user namespaces" \
		"(in a container, run it privileged), or use docker." >&2
	exit 1
}
bwrap --version`

// limits sets $limits to the statements that bound a command, given $most
// processes and $blocks of 512 bytes for a file. Before Linux 5.14, the limit on
// processes counted all the user's and not the sandbox's. Shells differ in its option.
// When memory runs out, the kernel is to kill in a sandbox and spare the host.
//
//go:embed sh/limits.sh
var limits string

// launchBegin and launchEnd start the supervisor $4 in the sandbox in directory $1, with the
// remaining arguments for bwrap, and end when that is ready. If $3 is set, the
// file that a linked resolv.conf leads to is brought in.
//
// Even with no capabilities, root has an owner's rights. So all that others cannot
// read in $2, the sandbox's /etc, is covered, and the modes of the host's devices
// and of /proc are put out of reach.
//
// "setsid setsid" leaves a program running in a session of its own. With "&"
// instead, it and every command after it would ignore SIGINT and SIGQUIT.
//
//go:embed sh/launch.sh
var launchBegin string

const launchEnd = `setsid setsid bwrap ` + confine + ` "$@" /bin/sh -c "$supervisor" sh "$limits" 9<>alive 2>&1 |
	{ IFS= read -r line; [ "$line" = ready ] || { printf '%s\n' "$line"; cat; exit 1; } >&2; }`

// supervisor is the sandbox's first process, which nothing inside can signal to
// death. For each request, it starts a shell on the three FIFOs of that name, under
// the limits in $1. Those do not bind the supervisor itself.
//
// The trap on CHLD wakes it to reap orphans. A fork that fails ends a shell, so
// it then starts itself anew, with the request that is pending as $2. It keeps its
// tag throughout, since that is how it is found and destroyed.
func supervisor() string {
	request := `exec <"$1.0" >"$1.1" 2>"$1.2"; eval "$2" 2>/dev/null; shift 2; unset PADDOCK_TAG; ` + shell.Reader()[2]
	return "serve=" + abi.Quote("request="+abi.Quote(request)+"\n"+serve) + "\n" + supervise
}

var (
	//go:embed sh/serve.sh
	serve string
	//go:embed sh/supervise.sh
	supervise string
)

// How a client says that it sent nothing.
const (
	exitClientFailed = 70
	unanswered       = "the supervisor did not take the request"
)

// client relays its three streams to a new shell in the sandbox in directory $1,
// through FIFOs named after $2. It ends when they close or the supervisor dies.
// Whichever of the watchdog and the relay removes the first FIFO decides whether
// the command is sent.
//
//go:embed sh/client.sh
var client string

// host runs a script on the host. Any exit but 0 is an error.
func host(ctx context.Context, tag, script string, args ...string) (abi.ExecResult, error) {
	res, err := guest.Run(ctx,
		abi.Process{Argv: append([]string{"/bin/sh", "-c", script, "sh"}, args...), Tag: tag, TimeoutMS: 60_000})
	switch {
	case err != nil:
	case res.Canceled:
		err = context.Canceled
	case res.TimedOut:
		err = abi.Errorf(abi.Unreachable, "bwrap did not start within a minute")
	case res.ExitCode == 127:
		err = abi.Errorf(abi.BadSettings, "%s", guest.Excerpt(ctx, res.Stderr))
	case res.ExitCode != 0:
		err = abi.Errorf(abi.StartFailed, "%s", guest.Excerpt(ctx, res.Stderr))
	}
	return res.ExecResult, err
}
