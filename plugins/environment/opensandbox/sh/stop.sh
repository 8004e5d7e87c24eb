# Ends the command in $_dir, or sees that it never starts, and returns once its
# processes are gone. With $_leader_only, the rest of its group lives on.
exec 2>/dev/null
trap '' PIPE
true >$_dir
[ ! -s $_dir/status ] || [ -e $_dir/stop ] || { echo paddock ended; exit; }

# Waits up to two seconds for the target to go.
_gone() {
	_tries=0
	while kill -0 $_target; do
		[ $_tries -lt 40 ] || return
		_tries=$((_tries + 1))
		sleep 0.05 || { sleep 1; _tries=$((_tries + 19)); }
	done
}

# Finds a command that has removed its directory: its parent was started with the
# same $_dir as this script, in another process group.
_search() {
	_shells=$(grep -l "_dir=$_dir" /proc/[0-9]*/environ)
	for _process in /proc/[0-9]*; do
		read -r _stat <$_process/stat || continue
		set -- ${_stat##*) } # state, parent, group, session
		case $_shells in */proc/$2/*) ;; *) continue ;; esac
		[ $_process != /proc/$4 ] || { _leader=$4 _group=; return; }
		[ $3 = $$ ] || _group=$3
	done
}

# The command notes its leader and then looks for this file, so one sees the other.
true >$_dir/stop
_leader='' _group=
read -r _leader <$_dir/leader
read -r _group <$_dir/group
[ -e $_dir/wrapper ] || _search
_target=${_group:-$_leader}
if [ "$_target" -gt 1 ]; then
	_target=-$_target
	[ -z "$_leader_only" ] || _target=${_leader:-$_target}
	kill -TERM $_target
	_gone || { kill -KILL $_target; _gone; }
fi
echo paddock stopped
