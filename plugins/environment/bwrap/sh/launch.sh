# shellcheck disable=SC2154 # create.go sets $network
cd "$1" || exit
etc=$2; shift 2
if [ -O "$etc" ]; then
	set -f; IFS='
'
	for name in $(cd "$etc" && find . ! -type l ! -perm -004 -prune -print); do
		if [ -d "$etc/$name" ]; then set -- "$@" --tmpfs "/etc/$name"; else set -- "$@" --ro-bind /dev/null "/etc/$name"; fi
	done
fi
if [ -O /dev/null ]; then
	set -- "$@" --remount-ro /proc
	if cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty . && true >null; then
		for name in null zero full random urandom tty; do set -- "$@" --dev-bind "$PWD/$name" /dev/$name; done
	fi 2>/dev/null
fi
resolver=/etc/resolv.conf
case $network in
none) resolver= ;;
shared) ;;
*) resolver=$PWD/resolv.conf && { echo nameserver 10.0.2.3; grep '^search' /etc/resolv.conf; } >resolv.conf 2>/dev/null ;;
esac
if [ "$resolver" ]; then
	set -- "$@" --share-net
	if [ "$etc" = /etc ]; then
		name=$(readlink -e /etc/resolv.conf) && set -- "$@" --ro-bind "$resolver" "$name"
	elif [ -f "$etc/resolv.conf" ] && [ ! -L "$etc/resolv.conf" ]; then
		set -- "$@" --ro-bind-try "$resolver" /etc/resolv.conf
	fi
fi
