# shellcheck disable=SC2016 # the inner shells expand their own words
# Stdin has lines for enter.sh.
box=$1
shift
cat >"$box/run/settings" || exit

# Commands are root in a user namespace, which maps that to the user and has no other id. So the user can remove
# whatever they write. Real root has an owner's rights even there, so what the host's kernel heeds is made read-only.
if [ "$(id -u)" = 0 ]; then
	for name in /proc/sys /proc/sysrq-trigger /proc/irq /proc/bus /proc/fs; do
		[ ! -e "$name" ] || set -- "--bind=$name:$name:ro" "$@"
	done
	set -- unshare --mount /bin/sh -c 'mount -o remount,bind,ro /dev && exec "$@"' sh "$0" --silent exec --userns "$@"
else
	set -- "$0" --silent exec --fakeroot --ignore-fakeroot-command --ignore-subuid "$@"
fi
# Apptainer lets these in whatever it is told, and they may hold a password.
unset HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy
{ echo 500 >/proc/self/oom_score_adj; } 2>/dev/null

# Only the sandbox's first process has the mark by which the host ends it. Apptainer must outlive that, to end its
# own helpers. "setsid setsid" leaves a program running; after "&", commands would ignore SIGINT.
export APPTAINERENV_PADDOCK_TAG="$PADDOCK_TAG"
unset PADDOCK_TAG
setsid setsid /bin/sh -c '"$@"; mkdir "$0"' "$box/control/ended" "$@" </dev/null >"$box/log" 2>&1
until grep -q 'paddockd: ready' "$box/log"; do
	if [ -e "$box/control/ended" ] || [ ! -d "$box" ]; then
		cat "$box/log"
		echo "It ended as it started. If its image has an ENTRYPOINT that does not run its arguments, set keep_entrypoint to false."
		exit 1
	fi >&2
	sleep 0.02
done
mv "$box/run/socket" "$box/control/"
