# Says whether a process was killed for the sandbox's own limit on memory, as its
# control group has counted: it was at that limit, and something in it was killed.
exec 2>/dev/null
cd /sys/fs/cgroup || exit
_hits='' _kills=
read -r _hits <memory/memory.failcnt
# With swap accounted for, it is this limit that is hit.
[ "$_hits" != 0 ] || read -r _hits <memory/memory.memsw.failcnt
for _f in memory.events memory/memory.oom_control; do
	[ -r $_f ] || continue
	while read -r _name _count; do
		case $_name in
		oom) _hits=$_count ;;
		oom_kill) _kills=$_count ;;
		esac
	done <$_f
done
if [ "${_hits:-0}" != 0 ] && [ "${_kills:-0}" != 0 ]; then
	echo paddock exceeded
elif [ -n "$_kills" ]; then
	echo paddock within
fi
