# shellcheck disable=SC1090,SC2034,SC2154,SC3044 # it is evaluated, in any shell, before the line in $4
# Brings back what the last line left, from the file $3 in the directory $2, and sees that this line's is saved.
# Only what differs from the start is saved, so that no variable of the host's is written down.
_pk_file=${2:-$HOME}/$3 _pk_line=$4

# Sets $_pk_names to the variables that are not the shell's own.
_pk_list() {
	_pk_names='' IFS='
'
	set -f
	for _pk_n in $(set); do
		_pk_n=${_pk_n%%=*}
		case $_pk_n in
		'' | [0-9]* | *[!A-Za-z0-9_]* | _ | _pk_* | BASH_[!E]* | BASH_EX* | BASHPID | *OPTS | EPOCH* | *RANDOM) ;;
		DIRSTACK | FUNCNAME | GROUPS | HISTCMD | IFS | LINENO | OPTIND | PIPESTATUS | PWD | SECONDS) ;;
		*) eval "_pk_names=\$_pk_names\${$_pk_n+ $_pk_n}" ;;
		esac
	done
	set +f
	IFS=' 	
'
}

_pk_quote() {
	while case $1 in *\'*) ;; *) false ;; esac do
		printf "'%s'\\\\'" "${1%%\'*}"
		set -- "${1#*\'}"
	done
	printf "'%s'\n" "$1"
}

_pk_print() {
	_pk_list
	[ "$BASH_VERSION" ] || _pk_exported=$(export -p)
	for _pk_n in $_pk_first; do eval "[ \"\${$_pk_n+x}\" ]" || echo "unset $_pk_n"; done
	printf 'cd '; _pk_quote "$PWD"
	for _pk_n in $_pk_names; do
		eval "_pk_v=\$$_pk_n; [ \"\${_pk_was_$_pk_n+x}\$_pk_was_$_pk_n\" != \"x\$_pk_v\" ]" || continue
		[ -z "$BASH_VERSION" ] || { declare -p "$_pk_n"; continue; }
		case $_pk_exported in *"export $_pk_n="*) printf 'export ' ;; esac
		printf %s= "$_pk_n"; _pk_quote "$_pk_v"
	done
	[ -z "$BASH_VERSION" ] || { unset -f _pk_list _pk_quote _pk_print _pk_end; declare -f; }
}

_pk_end() {
	{ _pk_status=$?; set +aeux; } 2>/dev/null
	[ "$_pk_saved" ] || (
		umask 077
		set -C
		_pk_print >"$_pk_file.$$" && PATH=/usr/bin:/bin:$PATH exec mv -f "$_pk_file.$$" "$_pk_file"
	) 2>/dev/null || echo 'paddock: the directory and the variables could not be kept' >&2
	_pk_saved=1
	exit "$_pk_status"
}

_pk_list
_pk_first=$_pk_names
for _pk_n in $_pk_first; do eval "_pk_was_$_pk_n=\$$_pk_n"; done
if [ -O "$_pk_file" ] && [ ! -L "$_pk_file" ]; then . "$_pk_file"; fi
trap _pk_end EXIT
