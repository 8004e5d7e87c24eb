# Says what the sandbox is, and puts the daemon where it can run. The words are in paddockd/greeting.go.
#
#   $1  a name for the daemon's directory
#   $2  "shared" if the root is not the sandbox's own, or "users" if it has several
#
# Stdin has a line with the daemon's size and what to do with it, and then the daemon.
_name=$1 _kind=$2 _path=$PATH
# An image's PATH may start with a directory of the agent's.
PATH=/usr/bin:/bin:/usr/sbin:/sbin:$PATH
_say() { printf 'paddockd: %s\n' "$*"; }

_uid='' _gid='' _groups='' _caps=''
[ ! -r /proc/self/status ] || while read -r _key _value; do
	case $_key in
	Uid:) _uid=$_value ;;
	Gid:) _gid=$_value ;;
	Groups:) _groups=$_value ;;
	CapEff:) _caps=$_value ;;
	esac
done </proc/self/status
_say wants "$(uname -sm)|$_uid|$_gid|$_groups|$_caps|$HOME"
read -r _size _then && [ "$_size" -gt 0 ] || exit 0

# /dev is in no image or snapshot, and root can write there even if the rest is read-only.
if [ "$_kind" = shared ]; then set -- "$HOME" "$TMPDIR" /tmp; else set -- /dev /tmp /var/tmp /dev/shm "$TMPDIR" "$HOME"; fi
_dir=''
for _place; do
	[ -d "$_place" ] || continue
	# Root runs nothing from where another user could swap it.
	case $_kind:$_uid:$_place in
	users:0*:/dev) ;;
	users:0*) [ -O "$_place" ] && [ -k "$_place" ] || continue ;;
	esac
	_try=$_place/$_name
	[ ! -e "$_try" ] || rm -rf "$_try"
	mkdir -m 700 "$_try" || continue
	# An empty file runs, as a script, unless its file system lets nothing run.
	if true >"$_try/paddockd" && chmod 755 "$_try/paddockd" && "$_try/paddockd"; then
		_dir=$_try
		break
	fi
	rm -rf "$_try"
done 2>/dev/null
if [ -z "$_dir" ]; then
	_say nowhere "$@"
	head -c "$_size" >/dev/null
	exit 0
fi
head -c "$_size" >"$_dir/paddockd" || { rm -rf "$_dir"; exit 1; }

case $_then in
serve)
	PATH=$_path
	exec "$_dir/paddockd" serve "$_dir"
	;;
keep) _say at "$_dir" ;;
lend) # to another user, until the next line
	chmod 755 "$_dir" && _say at "$_dir" && read -r _
	rm -rf "$_dir"
	;;
esac
