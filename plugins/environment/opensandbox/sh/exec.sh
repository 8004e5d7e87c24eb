# Runs a command, and answers with its status, the size of its stdout, the end of its stderr and, if
# that is short, its stdout.
#
#   _dir    a path for its output
#   _stdin  in base64, the line that becomes the command, and then its input
#   _in     or else the file that has those
_path=$PATH
PATH=/usr/bin:/bin:$PATH
# Execd hands on its own SIGPIPE, whenever any client hangs up.
trap '' PIPE
set -- "$_dir" "$_stdin" "$_in"
unset _dir _stdin _in
mkdir -m 700 "$1" || exit 125
if [ "$3" ]; then cat "$3"; else printf %s "$2" | base64 -d; fi |
	PATH=$_path /bin/sh -c 'IFS= read -r _pn && eval "$_pn"' >"$1/out" 2>"$1/err"
_status=$? _size=$(wc -c <"$1/out") _out=
[ "$_size" -gt 8192 ] || _out=$(base64 <"$1/out")
# shellcheck disable=SC2046,SC2086 # splitting puts the lines of base64 on one
echo paddock $_status,$_size,$(tail -c 600 "$1/err" | base64),$_out
