cd -P "$1" && root=$PWD && { [ -e ".$2" ] || [ -L ".$2" ]; } || exit 71
cd -P ".$2" && [ "$PWD" = "$root$2" ] || { echo "$2 is a link, or cannot be entered" >&2; exit 1; }
exec tar -cf - .
