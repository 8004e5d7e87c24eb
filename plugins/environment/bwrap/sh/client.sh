# shellcheck disable=SC2086,SC2094 # $2 is hexadecimal, and alive is a FIFO
cd "$1/control" && mkfifo $2.0 $2.1 $2.2 || exit 70
exec 9<>../alive 8<../alive 9<&- 7<&0
{ read -r _ <&8; rm $2.0 2>/dev/null && echo the supervisor did not take the request >&2; rm -f $2.1 $2.2; kill -s KILL 0; } &
echo $2 1<>requests
exec 3>$2.0 4<$2.1 5<$2.2
{ rm $2.0 $2.1 $2.2 && exec cat; } <&7 >&3 2>/dev/null 4<&- 5<&- &
exec 3>&-
cat <&5 >&2 &
cat <&4; wait $!; kill -s KILL 0
