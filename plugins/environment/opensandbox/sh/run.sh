# Runs one command, with its output spooled under $_dir, and reports on it.
#
#   _dir      a path that no other command has; whoever creates it first decides whether the command runs
#   _cwd      where to start
#   _line     the line that becomes the command, then
#   _stdin    its input in base64; without _line, both are in the file $_dir.in
#   _segment  the least size of a full segment of output
#   _leftovers   what earlier commands left
#   _detach   if set, return at once and leave the report to look.sh

# Signals are for the command. Execd even hands on its own SIGPIPE, whenever any client hangs up.
trap '' HUP QUIT PIPE TERM
# It may also have started this shell with INT ignored, which no trap can undo.
_heard='' _unignore=
trap _heard=1 INT
kill -INT $$
trap '' INT
set -- "$_line" "$_stdin" "$_cwd" "$_segment" "$_leftovers" "$_detach" "$_dir"
unset _line _stdin _cwd _segment _leftovers _detach _dir EXECD_ACCESS_TOKEN EXECD_API_GRACE_SHUTDOWN
_line=$1 _stdin=$2 _cwd=$3 _segment=$4 _leftovers=$5 _detach=$6 _dir=$7

mkdir -m 700 $_dir && mkfifo $_dir/out $_dir/err && echo $$ >$_dir/wrapper || exit 125
exec 2>/dev/null
[ -z "$_leftovers" ] || rm -rf $_leftovers &
cd "$_cwd" || { : >$_dir/nocwd; rm -f $_dir.in; _report; exit; }

# Copies a stream to numbered segments, of which it keeps the first and the last
# two. Dd neither buffers nor reads ahead, and stops after a bounded amount.
_relay() {
	_f=$_dir/$1 _n=0 _before=0
	while :; do
		LC_ALL=C dd bs=65536 count=256 <&3 >>$_f.$_n 2>$_f.dd &
		echo $! >$_f.pid
		wait $! || { : >$_f.failed; break; }
		while IFS='+ ' read -r _whole _partial _what && [ "$_what" != 'records in' ]; do :; done <$_f.dd
		[ $((_whole + _partial)) = 256 ] || { : >$_f.end; exit; }
		[ ! -e $_dir/status ] || break
		_size=$(($(wc -c <$_f.$_n)))
		[ $_size -ge $_segment ] || continue
		_n=$((_n + 1)) _before=$((_before + _size))
		echo $_n $_size $_before >$_f.new && mv $_f.new $_f.state
		[ $_n -lt 3 ] || rm -f $_f.$((_n - 2))
	done
	# A service that outlives the command must still be able to write.
	exec cat <&3
}

# Succeeds once a relay has all that the command wrote: it has seen the end or,
# if a child still holds the stream, it is asleep for want of more.
_drained() {
	[ -e $_dir/$1.end ] || [ -e $_dir/$1.failed ] || [ ! -d $_dir ] || {
		[ $_tries -gt 1 ] && read -r _pid <$_dir/$1.pid && read -r _ _name _state _ </proc/$_pid/stat && [ "$_name$_state" = '(dd)S' ]
	}
}

_feed() {
	if [ -z "$_line" ]; then
		# shellcheck disable=SC2094 # it is read once it is open
		{ rm -f $_dir.in; cat; } <$_dir.in
	else
		printf %s "$_line"
		[ -z "$_stdin" ] || printf %s "$_stdin" | base64 -d
	fi
}

_run() {
	for _stream in out err; do
		_relay $_stream 3<$_dir/$_stream >/dev/null &
	done
	# In a session of its own, the command is out of reach of execd's signals,
	# and this shell and the relays are out of reach of the command's.
	_setsid=$(command -v setsid) || echo $$ >$_dir/group
	[ -n "$_heard" ] || { env --default-signal=INT true && _unignore="$(command -v env) --default-signal=INT"; }
	(_feed &) | (
		exec >$_dir/out 2>$_dir/err
		trap - HUP INT QUIT PIPE TERM
		PATH=$_path
		# shellcheck disable=SC2016 # the inner shell expands them
		exec $_unignore $_setsid /bin/sh -c 'IFS= read -r _pn && echo $$ >$1/leader && [ ! -e $1/stop ] && eval "$_pn"' sh $_dir
	)
	_status=$? _tries=0
	until _drained out && _drained err || [ $_tries -ge 400 ]; do
		_tries=$((_tries + 1))
		sleep 0.00$((_tries < 9 ? _tries : 9)) || { sleep 1; _tries=$((_tries + 100)); }
	done
	echo $_status >$_dir/status
}

if [ -n "$_detach" ]; then
	# A background job would ignore INT and QUIT for good, in any shell but bash.
	# So this runs in the foreground, and is let go by killing the parent that waits.
	(
		(
			read -r _self _ _ _parent _ </proc/self/stat && echo $_self >$_dir/wrapper && kill -KILL $_parent
			_run
		) >/dev/null
		:
	)
	echo paddock running
else
	_run
	_report $_status
	# In case the command removed the report's way out, which is a file in /tmp.
	exit $_status
fi
