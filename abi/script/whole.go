package script

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path"

	"github.com/paddock-run/paddock/abi"
)

// drafting starts each script that writes. What is written goes first to $new, a
// draft that is renamed once it is whole. A script removes its own, and $t, as it
// ends; sweep removes from a directory those of scripts that were killed outright.
const drafting = `new= t=; trap '[ -z "$new$t" ] || rm -rf ${new:+"$new"} $t 2>/dev/null || ` +
	`{ chmod -R u+rwx "$new"; rm -rf "$new"; }' EXIT; trap 'exit 1' HUP INT PIPE TERM
sweep() { for old in "$1"/.paddock-draft-*; do
	[ ! -e "$old" ] || find "$old" -prune -mmin +10 -exec rm -rf {} + 2>/dev/null
done; }
mode() { stat -c %a "$1" 2>/dev/null || stat -f %Lp "$1" 2>/dev/null; }
`

func draftScript() string {
	return fmt.Sprintf("%s%sdraft=.paddock-draft-%016x; ", refuse, drafting, rand.Uint64())
}

// putting defines "put PATH DIR MODE", which passes its arguments on to fill.
// Only a file that no rename can replace, because it is a mount or its directory
// is not the user's to change, is overwritten from the finished draft.
const putting = `put() { f=$1 hops=0
	[ ! -d "$f" ] || no 72 "$1" 'is a directory'; [ -d "$2" ] || mkdir -p "$2" || exit 73
	[ -f "$f" ] || [ ! -e "$f" ] || no 75 "$1" 'is not a regular file'
	[ -w "$f" ] || [ ! -e "$f" ] || no 73 "$1" 'permission denied'
	while [ -L "$f" ]; do
		[ $((hops += 1)) -le 40 ] || no 75 "$1" 'is a loop of links'
		to=$(readlink "$f" && echo .); to=${to%??}
		case $to in /*) f=$to;; *) f=${f%/*}/$to;; esac
	done
	sweep "${f%/*}"; new=${f%/*}/$draft rename='mv -f'
	if ! (umask 77; true >"$new") 2>/dev/null; then
		[ -e "$f" ] || { true >"$f" && rm -f "$f"; exit 73; }
		new=$(mktemp) rename=false; [ -n "$new" ] || exit
	fi
	fill "$@" || exit
	if [ -e "$f" ] && { [ ! -O "$f" ] || [ ! -G "$f" ]; }; then
		ls -dn "$f" | { read -r _ _ u g _; chown -h $u:$g "$new" || chgrp -h $g "$new"; } 2>/dev/null
	fi
	m=$3; [ $m != 0 ] || m=$(mode "$f") || m==rw
	chmod $m "$new" || exit 73
	$rename "$new" "$f" 2>/dev/null || {
		[ -e "$f" ] || no 73 "$1" 'cannot be given that name'
		(trap '' HUP INT PIPE TERM; cat "$new" >"$f") && rm -f "$new" || exit 73
		[ $3 = 0 ] || [ $3 = "$(mode "$f")" ] || chmod $3 "$f" || exit 73
	}
	new=
}
`

func putScript() string { return draftScript() + putting }

func put(name string, mode uint32) string {
	return fmt.Sprintf("put %s %o", abi.Quote(name, path.Dir(name)), mode)
}

// Replace writes one file as [abi.Upload] describes, from a source inside the
// sandbox. Fill is a shell line that writes the content to the file "$new". That
// takes the old file's place, and its owner, only if fill succeeds. A mode of 0
// is the old file's too, or else what the umask gives.
func Replace(ctx context.Context, run Runner, name string, mode uint32, fill string) error {
	_, err := checked(ctx, run, abi.Command{Shell: putScript() + "fill() { " + fill + "\n}; " + put(name, mode)})
	return err
}

// merging defines "fits FROM TO", which finds what would stop a merge half-way,
// and "merge FROM TO". Both descend only where each side has a real directory.
const merging = `depth=0; real() { [ -d "$1" ] && [ ! -L "$1" ]; }
fits() { for e in "$1"/* "$1"/.[!.]* "$1"/..?*; do
	to=$2/${e##*/}
	if [ ! -e "$e" ] && [ ! -L "$e" ]; then continue
	elif real "$e" && real "$to"; then fits "$e" "$to"
	elif [ ! -w "$2/" ] && [ ! -O "$2/" ]; then no 73 "$to" 'permission denied'
	elif real "$to"; then rmdir "$to" 2>/dev/null || no 72 "$to" 'is a directory'
	fi
done; }
merge() { for e in "$1"/* "$1"/.[!.]* "$1"/..?*; do
	real "$e" || continue; to=$2/${e##*/}
	if real "$to"; then
		set -- "$1" "$2" "$e" "$to" "$(mode "$e")"; chmod u+rwx "$3" "$4" 2>/dev/null
		touch -r "$3" "$new/$draft$((depth += 1))"; merge "$3" "$4"; rmdir "$3" || exit
		{ chmod "$5" "$4"; touch -r "$new/$draft$depth" "$4"; } 2>/dev/null; rm -f "$new/$draft$depth"
		depth=$((depth - 1)); continue
	fi
	[ ! -e "$to" ] && [ ! -L "$to" ] || rm -f "$to" || exit
	[ -w "$e" ] || { chmod u+w "$e" && mv "$e" "$to" && chmod u-w "$to"; } || exit
done
find "$1" -mindepth 1 -maxdepth 1 -exec /bin/sh -c 'exec mv -f "$@" "$0"' "$2/" {} + || exit; }
`

// Merge writes a tree into the directory dir, which it makes. Fill is a shell
// line that builds the tree in its working directory, from stdin or from a source
// inside the sandbox. Only if it succeeds is the tree moved into dir, where each
// entry takes the place of any file or link of its name.
func Merge(ctx context.Context, run Runner, dir, fill string, stdin abi.Data) error {
	const script = `dir=%s made=; [ -d "$dir" ] || { mkdir -p "$dir" && made=1; } || exit 73
sweep "$dir"; new=$dir/$draft; mkdir "$new" 2>/dev/null || new=$(mktemp -d) || exit
(cd "$new" && { %s
}) || { status=$?; [ -z "$made" ] || { rm -rf "$new"; rmdir "$dir"; } 2>/dev/null; exit $status; }
[ -z "$made" ] || chmod "$(mode "$new")" "$dir" 2>/dev/null
fits "$new" "${dir%%/}"; trap '' HUP INT PIPE TERM; merge "$new" "${dir%%/}"`
	line := draftScript() + merging + fmt.Sprintf(script, abi.Quote(dir), fill)
	_, err := checked(ctx, run, abi.Command{Shell: line, Stdin: stdin})
	return err
}
