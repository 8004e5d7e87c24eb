cd "$1" || exit
etc=$2 resolver=$3; shift 3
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
if [ "$resolver" ] && [ -L /etc/resolv.conf ] && name=$(readlink -e /etc/resolv.conf); then set -- "$@" --ro-bind "$name" "$name"; fi
