# shellcheck disable=SC2034,SC2154 # scripts.go sets and uses them
ulimit -f "$blocks" 2>/dev/null
own=$(ulimit -u 2>/dev/null || ulimit -p)
[ "$own" = unlimited ] || [ "$most" -le $((own / 4)) ] || most=$((own / 4))
IFS=.- read -r major minor _ </proc/sys/kernel/osrelease
bound="{ ulimit -u $most || ulimit -p $most; } 2>/dev/null; exec \"\$@\""
[ $((major * 100 + minor)) -ge 514 ] && [ ! -O /dev/null ] || bound=
{ echo 500 >/proc/self/oom_score_adj; } 2>/dev/null
