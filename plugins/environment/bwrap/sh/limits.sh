# shellcheck disable=SC2154 # scripts.go sets them
limits="ulimit -f $blocks"
own=$(ulimit -u 2>/dev/null || ulimit -p)
[ "$own" = unlimited ] || [ "$most" -le $((own / 4)) ] || most=$((own / 4))
IFS=.- read -r major minor _ </proc/sys/kernel/osrelease
[ $((major * 100 + minor)) -lt 514 ] || limits="$limits; ulimit -u $most || ulimit -p $most"
{ echo 500 >/proc/self/oom_score_adj; } 2>/dev/null
