# Waits for the end of stdin, which only the host holds open. Then it ends the
# process groups that are listed in the file that is its stdout.
exec 3<&1
read -r _
while read -r group; do [ -z "$group" ] || set -- "$@" "-$group"; done <&3
[ $# = 0 ] || { kill -s TERM -- "$@"; sleep 2; kill -s KILL -- "$@"; }
