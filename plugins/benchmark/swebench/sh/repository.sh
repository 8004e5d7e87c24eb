# Functions on the repository, which is the current directory.

# The image may have been built by another user. No setting of the machine's or the agent's may change a diff.
export GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0='*'

# notes is a repository of Paddock's own, so that the agent may commit, stash or reset as it likes.
notes=/tmp/.paddock-start

# forget_future removes all history that HEAD does not have, since the fix is in that.
forget_future() {
	git rev-parse --verify --quiet HEAD >/dev/null || { echo "$PWD is not a Git repository with a commit" >&2; return 1; }
	for remote in $(git remote); do git remote remove "$remote" || return; done
	git for-each-ref --no-merged HEAD --format='delete %(refname)' | git update-ref --no-deref --stdin || return
	git reflog expire --expire=now --all || return
	rm -f .git/FETCH_HEAD .git/ORIG_HEAD
	# Packing again is slow, so it is done only if something is stored that nothing now leads to.
	stored=$(git cat-file --batch-all-objects --batch-check='%(objectname)' | wc -l)
	[ "$stored" -le "$(git rev-list --objects --all HEAD | wc -l)" ] && return
	rm -rf .git/objects/pack/*.keep .git/objects/info/commit-graph*
	git repack -a -d -q --window=0 && git prune --expire=now
}

# noted runs Git on the workspace, with those notes in place of its own repository.
noted() { GIT_DIR=$notes GIT_WORK_TREE=$PWD git -c core.bare=false -c core.quotePath=false "$@"; }

# snapshot prints the id of a tree of the workspace. It passes over what cannot be added, such as a new repository.
snapshot() {
	noted add --all --ignore-errors >/dev/null 2>&1
	noted write-tree
}

# note_start remembers the workspace as it is, with whatever the image's makers left uncommitted.
note_start() {
	rm -rf "$notes"
	git init --quiet --bare "$notes" && mkdir -p "$notes/info" || return
	echo "$PWD/.git/objects" >"$notes/objects/info/alternates"
	cp -p .git/index "$notes/index" || return
	cp .git/info/exclude "$notes/info/" 2>/dev/null
	printf '%s\n' __pycache__/ '*.pyc' .pytest_cache/ >>"$notes/info/exclude"
	snapshot >"$notes/start"
}

# take_diff prints what has changed since then.
take_diff() {
	read -r start <"$notes/start" && now=$(snapshot) || return
	noted diff-tree -r -p --binary --no-renames --ignore-submodules=all "$start" "$now"
}

# apply_patch tries the patch on stdin in each way that the official harness does.
apply_patch() {
	patch=/tmp/.paddock-patch
	cat >"$patch" || exit 2
	git apply --verbose "$patch" && return
	for way in 'git apply --verbose --3way' 'git apply --verbose --reject' 'patch --batch --forward --fuzz=5 -p1 -i'; do
		command -v "${way%% *}" >/dev/null || continue
		git checkout -- .
		git clean -fd
		$way "$patch" && return
	done
	git apply --check --reverse "$patch" || return 1
}

