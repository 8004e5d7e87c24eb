# Functions that manage Harbor's directories.

# afresh makes the directory $1, of mode $2, and fails unless it is empty. It is
# a new one unless it is a mount point, so that a process which holds the old
# one open cannot reach it.
afresh() {
	rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1"; mv "$1" "$1.old$$"; rm -rf "$1" "$1.old$$"; } 2>/dev/null
	mkdir -p "$1" && chmod "$2" "$1" || exit
	[ -z "$(ls -A "$1")" ] || { echo "cannot empty $1" >&2; exit 1; }
}

is_dir() { [ -d "$1" ] && [ ! -L "$1" ]; }

# drop_rewards makes /logs/verifier afresh, with all that it held but rewards and links.
drop_rewards() {
	old=/logs/verifier.kept$$
	if is_dir /logs/verifier; then
		chmod u+rwx /logs/verifier
		mkdir "$old" || exit
		find /logs/verifier -mindepth 1 -maxdepth 1 ! -type l ! -name reward.txt ! -name reward.json \
			! -name test-stdout.txt -exec mv {} "$old" \; 2>/dev/null
	fi
	afresh /logs/verifier 777
	if [ -d "$old" ]; then
		find "$old" -mindepth 1 -maxdepth 1 -exec mv {} /logs/verifier \;
		rm -rf "$old"
	fi
}

# survey describes what /tests holds: a line for each name, and one for each content.
survey() {
	if is_dir /tests; then
		find /tests -mindepth 1 | sort
		find /tests -type f -exec "$(command -v cksum || command -v md5sum)" {} + | sort
	elif [ -L /tests ] || [ -e /tests ]; then
		echo "not a directory: $(readlink /tests)"
	fi 2>/dev/null
}

# prune_tests removes what was added to /tests since the survey in /logs/.given,
# except the paths that it is given.
prune_tests() {
	if ! is_dir /tests || { [ $# = 0 ] && [ ! -s /logs/.given ]; }; then
		afresh /tests 755
		return
	fi
	chmod -R u+rwX /tests
	{ cat /logs/.given 2>/dev/null; echo /tests; } >/logs/.known
	find /tests | grep -vxFf /logs/.known | while IFS= read -r added; do
		for asked; do
			case $added/ in "$asked"/*) continue 2 ;; esac
			case $asked in "$added"/*) is_dir "$added" && continue 2 ;; esac
		done
		rm -rf "$added"
	done
	rm -f /logs/.known
}
