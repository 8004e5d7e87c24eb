# Converts the image $2, for the processor $3, into the directory $1, once for all who share that.
# Prints the path of the result, and then the config of the Docker image that it came from, if it came from one.
store=$1 source=$2 arch=$3

config() {
	id=$("$0" sif list "$1" 2>/dev/null | awk '/JSON.Generic/ { id = $1 } END { print id }')
	[ -z "$id" ] || "$0" sif dump "$id" "$1" | grep '"Env"' || :
}

case $source in
*://* | docker-daemon:*) ;;
*-archive:* | oci:*) stamp=$(stat -Lc '%s %Y' -- "${source#*:}") || exit ;;
*)
	stamp=$(stat -Lc '%s %Y' -- "$source") && source=$(realpath -- "$source") || exit
	if [ -d "$source" ] || [ -w /dev/fuse ]; then
		printf '%s\n' "$source"
		config "$source"
		exit
	fi
	;;
esac
result=$store/$(printf '%s\n' "$source" "$arch" "$stamp" | sha256sum | cut -c1-32)
# Without FUSE, Apptainer would unpack a SIF file for each sandbox.
[ -w /dev/fuse ] || result=$result.unpacked

# The lock is a directory, since not every shared file system has flock. Its holder touches it, and one that has
# lain for two minutes is a dead process's. The result is renamed into place, so two holders would only waste work.
lock=$result.lock
mkdir -p "$store" || exit
until [ -d "$result" ]; do
	if ! mkdir "$lock" 2>/dev/null; then
		[ -w "$store" ] || { echo "$store cannot be written" >&2; exit 1; }
		[ -z "$(find "$lock" -maxdepth 0 -mmin +2 2>/dev/null)" ] || rm -rf "$lock"
		sleep 1
		continue
	fi
	trap 'rm -rf "$lock"' EXIT
	trap 'exit 1' INT TERM
	[ ! -d "$result" ] || break
	while sleep 10 && kill -0 $$ && touch -c "$lock" && [ -d "$lock" ]; do :; done </dev/null >/dev/null 2>&1 &
	draft=$(mktemp -d "$lock/XXXXXX") && chmod 755 "$draft" || exit
	"$0" --silent build ${arch:+--arch "$arch"} "$draft/image" "$source" </dev/null >&2 || exit
	config "$draft/image" >"$draft/config.json" # which only a SIF file keeps
	if [ ! -w /dev/fuse ]; then
		rm "$draft/image"
		"$0" --silent build ${arch:+--arch "$arch"} --sandbox --fix-perms "$draft/image" "$source" </dev/null >&2 || exit
	fi
	mv -T "$draft" "$result" || [ -d "$result" ] || exit
	kill $!
done
printf '%s\n' "$result/image"
cat "$result/config.json"
