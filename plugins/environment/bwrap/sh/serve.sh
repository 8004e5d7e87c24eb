# shellcheck disable=SC2154 # scripts.go sets them
trap : INT CHLD; trap 'exec /bin/sh -c "$0" "$0" "$1" "$id"' EXIT; id=$2
while :; do
	if [ "$id" ] || read -r id <&8; then
		setsid setsid /bin/sh -c "$request" sh "/.paddock/$id" "$1" 8<&- 9<&-
		[ $? = 1 ] || id=
	fi
	wait
done
