# shellcheck disable=SC2005,SC2046,SC2086 # output is split into words on purpose
exec 2>/dev/null; c=/sys/fs/cgroup
say() { printf '%s %s\n' "$1" "$2"; }
say system "$(sed -n 's/^PRETTY_NAME=//p' /etc/os-release | tr -d '"')"
say kernel "$(uname -sr)"; say architecture "$(uname -m)"; say user "$(id -un || :)"; say uid "$(id -u)"
say cpus "$(nproc || getconf _NPROCESSORS_ONLN)"
say quota "$(cat $c/cpu.max || echo $(cat $c/cpu/cpu.cfs_quota_us $c/cpu/cpu.cfs_period_us))"
say memory "$(cat $c/memory.max || cat $c/memory/memory.limit_in_bytes)"
say memory_kib "$(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo)"
say processes "$(cat $c/pids.max || cat $c/pids/pids.max)"
set -- $(df -Pk "$WORKSPACE" | tail -n 1); say disk_kib "$4"
for t in bash git curl python3 pip node npm go gcc make java cargo; do
	command -v $t >/dev/null || continue
	[ $t = go ] && flag=version || flag=--version
	say tool.$t "$($t $flag 2>&1 | head -n 1)" &
done; wait
