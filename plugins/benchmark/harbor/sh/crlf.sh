# shellcheck disable=SC2016 # the dollars are for sed
# Functions that let scripts which were saved with CRLF run, and leave data alone.
LC_ALL=C
export LC_ALL
cr=$(printf '\r')

is_script() {
	case $1 in *.sh | *.bash) return 0 ;; esac
	head -c 5 "$1" | grep -q '^[^ -~]*#!'
}

# to_lf rewrites a script, or fails. A carriage return may be meant in a file with
# a binary part, and in a here-document of a script that starts and ends with LF.
to_lf() {
	grep -q "$cr\$" "$1" || return
	[ "$(tr -d '\000' <"$1" | wc -c)" = "$(wc -c <"$1")" ] || return
	! grep -q '<<' "$1" || sed -n '1p;$p' "$1" | grep -q "$cr\$" || return
	sed -e "1s/^$(printf '\357\273\277')//" -e "s/$cr*\$//" "$1" >"$1.lf$$" && chmod u+w "$1" && cat "$1.lf$$" >"$1"
	rm -f "$1.lf$$"
}

# commands prints the scripts that are named on its input, with no quotes, no
# continued lines, no $(...) at the start of a path, and a semicolon where a subshell starts.
commands() {
	while IFS= read -r script; do cat "$script"; echo; done | tr -d "$cr\"'\\000" |
		sed -e :a -e '/\\$/{$!N;s/\\\n/ /;ta' -e '}' -e 's|\$(.*)/|/|' -e 's/[ $](/;/g' -e 's/^(/;/'
}

# files_after prints the base name of each path on its input that follows the pattern $1.
files_after() { grep -oE "$1[^][[:space:];&|()<>\`,]+" | sed 's|.*[][/[:space:];&|({`,]||'; }

# mend gives LF to the script $1 and to the files, under the other paths, that
# scripts there run or source. If $1 had CRLF the task was saved so as a whole,
# and every script gets LF.
mend() {
	entry=$1 whole=
	shift
	! to_lf "$entry" || whole=yes
	saved=$(find "$@" -type f -size -32768 -exec grep -l "$cr\$" {} + 2>/dev/null)
	[ -n "$saved" ] || return 0

	shell=$({
		echo "$entry"
		find "$@" -type f -size -32768 \( -name '*.sh' -o -name '*.bash' -o ! -name '*.*' -exec grep -q '^#!.*sh' {} \; \) -print
	} | commands)
	python=$(find "$@" -type f -size -32768 -name '*.py' | commands)
	start='(^|[;&|`])[[:space:]]*'
	start=$start'((if|then|elif|else|while|until|do|!|[{]|exec|time|env|sudo|timeout +[^ ]+|[[:alnum:]_]+=[^ ]*) +)*'
	sourced=$(printf '%s\n' "$shell" | files_after "$start"'(source|\.|bash|sh) +')
	run=$(
		printf '%s\n' "$shell" | files_after "$start"
		printf '%s\n' "$shell" "$python" | files_after '(^|[^[:alnum:]_.-])(bash|sh)([ ,]+-[a-z]+)*[ ,]+'
		printf '%s\n' "$python" | files_after '(run|call|check_output|Popen)\(\[?'
	)
	printf '%s\n' "$saved" | while IFS= read -r file; do
		if lists "$sourced" "$file" || { { [ -n "$whole" ] || lists "$run" "$file"; } && is_script "$file"; }; then
			to_lf "$file"
		fi
	done
	return 0
}

# lists says whether the base name of $2 is a line of $1.
lists() {
	case "
$1
" in *"
${2##*/}
"*) return 0 ;; esac
	return 1
}
