# Functions for a verifier that has to work beside the agent's processes. $1 is where it is to put its rewards,
# and $1.tests has a copy of the tests.

# redirect has the scripts in the copy, and the image's own, write there. Then it installs the copy, which is how
# a process that waits for the tests first sees them. It prints something if they name a reward's file.
redirect() {
	mkdir -m 777 "$1" && mkdir -p /tests || exit
	cp -a /logs/verifier/. "$1"
	rm -f "$1"/reward.*
	grep -rlF /logs/verifier "$1.tests/" /tests/ 2>/dev/null | while IFS= read -r name; do
		# Both paths have one length, so even a compiled program stays whole.
		sed -i "s|/logs/verifier|$1|g" "$name"
	done
	cp -a "$1.tests/." /tests || exit
	if grep -rqF "$1" /tests/ && grep -rqE 'reward\.(txt|json)' /tests/; then echo named; fi
}

# settle takes in what was written to /logs/verifier all the same. If the verifier has left a reward of its own, or $2
# says that it would have, one there is another's, and it prints "forged". Then it names the tests that have changed.
settle() {
	if [ "$2" ] || [ -f "$1/reward.txt" ] || [ -f "$1/reward.json" ]; then
		if [ -e /logs/verifier/reward.txt ] || [ -e /logs/verifier/reward.json ]; then echo forged; fi
	else
		cp /logs/verifier/reward.txt /logs/verifier/reward.json "$1" 2>/dev/null
	fi
	for name in /logs/verifier/*; do
		case $name in */reward.*) ;; *) [ -e "$1/${name##*/}" ] || cp -a "$name" "$1" 2>/dev/null ;; esac
	done
	(cd "$1.tests" && find . -type f) | while IFS= read -r name; do
		name=${name#./}
		cmp -s "/tests/$name" "$1.tests/$name" 2>/dev/null
		[ $? != 1 ] || echo "/tests/$name" # any other failure is no difference: a test that has gone, or no cmp
	done | head -n 20
}
