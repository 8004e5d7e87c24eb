package main

import (
	"context"
	_ "embed"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// daemonMount is the daemon's file inside. The scripts have this name too.
const daemonMount = "/.paddockd"

// confine are the options of bwrap that isolate.
const confine = `--unshare-all --cap-drop ALL --as-pid-1 --hostname sandbox`

const needBwrap = `command -v bwrap >/dev/null ||
	{ echo "bwrap is not installed: on Linux, install the package bubblewrap; elsewhere, use docker" >&2; exit 127; }
`

// probe binds only the directories that it is given. Binding "/" fails whenever
// something is unmounted meanwhile.
var probe = needBwrap + `for dir; do shift; set -- "$@" --ro-bind-try "/$dir" "/$dir"; done
PATH=$PATH:/usr/bin:/bin bwrap ` + confine + ` "$@" --proc /proc --dev /dev setsid true && exec bwrap --version
` + explain

// explain says why bwrap can make no namespaces, and fails.
//
//go:embed sh/explain.sh
var explain string

// limits bounds a file to $blocks of 512 bytes, and sets $bound to a line that runs a command with $most
// processes, so that the daemon can still end them. It is empty for root, whom that would not bind, and
// before Linux 5.14, when the limit counted all the user's. Shells differ in its option.
// When memory runs out, the kernel is to kill in a sandbox and spare the host.
//
//go:embed sh/limits.sh
var limits string

// launchBegin and launchEnd start the daemon in the sandbox in directory $1, with the arguments after
// $2 for bwrap, and end when that is ready and its socket is out of any command's reach. $network is a [network].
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

// launchEnd gives a helper a namespace that is made outside bwrap, since it could not join one of bwrap's own.
var launchEnd = `set -- bwrap ` + confine + ` "$@" /.paddockd init /run/socket ${bound:+/bin/sh -c "$bound" sh}` +
	"\n" + startScript

//go:embed sh/start.sh
var startScript string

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
