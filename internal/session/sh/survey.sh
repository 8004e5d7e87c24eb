# shellcheck disable=SC2046 # output is split into words on purpose
cd "$WORKSPACE" || exit 0; set -- "$1" $(du -sk .); echo "$2"
[ "$2" -gt "$1" ] || tar -cf - . | sha256sum || :
