package main

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
)

// The FIFOs' directory, on the host and inside.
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
	echo "This system does not let bwrap make namespaces. Allow unprivileged user namespaces (in a container, run it privileged), or use docker." >&2
	exit 1
}
bwrap --version`

// limits sets $limits to the statements that bound a command, given the number of
// processes and of a file's 512-byte blocks. Before Linux 5.14, the limit on
// processes counted all the user's and not the sandbox's. Shells differ in its option.
// When memory runs out, the kernel is to kill in a sandbox and spare the host.
const limits = `most=%d limits="ulimit -f %d"
own=$(ulimit -u 2>/dev/null || ulimit -p)
[ "$own" = unlimited ] || [ "$most" -le $((own / 4)) ] || most=$((own / 4))
IFS=.- read -r major minor _ </proc/sys/kernel/osrelease
[ $((major * 100 + minor)) -lt 514 ] || limits="$limits; ulimit -u $most || ulimit -p $most"
{ echo 500 >/proc/self/oom_score_adj; } 2>/dev/null
`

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
const launchBegin = needBwrap + `cd "$1" && mkfifo alive ` + controlDir + `/requests || exit
etc=$2 resolver=$3 supervisor=$4; shift 4
if [ -O "$etc" ]; then
	set -f; IFS='
'
	for name in $(cd "$etc" && find . ! -type l ! -perm -004 -prune -print); do
		if [ -d "$etc/$name" ]; then set -- "$@" --tmpfs "/etc/$name"; else set -- "$@" --ro-bind /dev/null "/etc/$name"; fi
	done
fi
if [ -O /dev/null ]; then
	set -- "$@" --remount-ro /proc
	if cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty . && true >null; then
		for name in null zero full random urandom tty; do set -- "$@" --dev-bind "$PWD/$name" /dev/$name; done
	fi 2>/dev/null
fi
if [ "$resolver" ] && [ -L /etc/resolv.conf ] && name=$(readlink -e /etc/resolv.conf); then set -- "$@" --ro-bind "$name" "$name"; fi
`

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
	serve := `trap : INT CHLD; trap 'exec /bin/sh -c "$0" "$0" "$1" "$id"' EXIT; id=$2
while :; do
	if [ "$id" ] || read -r id <&8; then
		setsid setsid /bin/sh -c ` + abi.Quote(request) + ` sh "` + controlMount + `/$id" "$1" 8<&- 9<&-
		[ $? = 1 ] || id=
	fi
	wait
done`
	return `command -v setsid >/dev/null || { echo "the sandbox has no setsid program"; exit 1; }
unset OLDPWD; exec 8<>` + controlMount + `/requests; echo ready; exec >/dev/null 2>&1
serve=` + abi.Quote(serve) + `
exec /bin/sh -c "$serve" "$serve" "$1"`
}

// How a client says that it sent nothing.
const (
	exitClientFailed = 70
	unanswered       = "the supervisor did not take the request"
)

// client relays its three streams to a new shell in the sandbox in directory $1,
// through FIFOs named after $2. It ends when they close or the supervisor dies.
// Whichever of the watchdog and the relay removes the first FIFO decides whether
// the command is sent.
const client = `cd "$1/` + controlDir + `" && mkfifo $2.0 $2.1 $2.2 || exit 70
exec 9<>../alive 8<../alive 9<&- 7<&0
{ read -r _ <&8; rm $2.0 2>/dev/null && echo ` + unanswered + ` >&2; rm -f $2.1 $2.2; kill -s KILL 0; } &
echo $2 1<>requests
exec 3>$2.0 4<$2.1 5<$2.2
{ rm $2.0 $2.1 $2.2 && exec cat; } <&7 >&3 2>/dev/null 4<&- 5<&- &
exec 3>&-
cat <&5 >&2 &
cat <&4; wait $!; kill -s KILL 0`

// host runs a script on the host. Any exit but 0 is an error.
func host(ctx context.Context, tag, script string, args ...string) (abi.ExecResult, error) {
	res, err := guest.Run(ctx, abi.Process{Argv: append([]string{"/bin/sh", "-c", script, "sh"}, args...), Tag: tag, TimeoutMS: 60_000})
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
