for f in memory.events memory/memory.oom_control; do
	[ -r /sys/fs/cgroup/$f ] && while read -r key n; do [ "$key" != oom_kill ] || echo "$n"; done </sys/fs/cgroup/$f
done; true
