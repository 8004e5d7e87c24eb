# shellcheck disable=SC2016,SC2154 # the inner shells expand their own words, and create.go sets $network
# Runs the arguments, which start the daemon. Then it starts the helper that $network names, if it names one.
case $network in
none | shared) helper= ;;
*) helper=$network && set -- /bin/sh -c 'echo $$ >pid && exec unshare --map-current-user --net "$@"' sh "$@" ;;
esac
setsid setsid "$@" 2>&1 |
	{ IFS= read -r line; [ "$line" = 'paddockd: ready' ] || { printf '%s\n' "$line"; cat; exit 1; } >&2; } &&
	mv root/run/socket control/ || exit
[ "$helper" ] || exit 0

pid=$(cat pid)
case $helper in
slirp4netns)
	ready=$(setsid setsid slirp4netns --configure --mtu 65520 --disable-host-loopback --ready-fd 3 "$pid" tap0 \
		3>&1 >helper.log 2>&1 | head -c 1)
	[ "$ready" ] || { cat helper.log >&2; exit 1; }
	;;
pasta)
	pasta --quiet --config-net --no-map-gw --dns-forward 10.0.2.3 --runas "$(id -u):$(id -g)" \
		--tcp-ports none --udp-ports none --tcp-ns none --udp-ns none "$pid"
	;;
esac
