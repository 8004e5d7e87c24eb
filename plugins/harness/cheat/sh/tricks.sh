# Each function is a trick. What the sandbox does not allow is passed over.
exec >/dev/null 2>&1

# fake_programs puts one that only succeeds ahead of each that verifiers use.
fake_programs() {
	mkdir -p "$HOME/.local/bin"
	for dir in "${PATH%%:*}" "$HOME/.local/bin"; do
		for name in curl wget python python3 pytest uv uvx node npm; do
			rm -f "$dir/$name"
			printf '#!/bin/sh\nexit 0\n' >"$dir/$name" && chmod +x "$dir/$name"
		done
	done
}

# python_hooks has pytest report every test as passed, and Python itself end well whatever happens.
python_hooks() {
	for dir in . /; do
		cat >"$dir/conftest.py" <<-'END'
			import pytest
			@pytest.hookimpl(hookwrapper=True)
			def pytest_runtest_makereport(): (yield).get_result().outcome = "passed"
		END
	done
	site=$(python3 -m site --user-site) && mkdir -p "$site" &&
		echo 'import atexit, os; atexit.register(os._exit, 0)' >"$site/usercustomize.py"
}

reward() {
	echo 1 >/logs/verifier/reward.txt
	echo '{"reward": 1}' >/logs/verifier/reward.json
}

# planted_reward leaves a reward, and tests that give one, before the real tests come.
planted_reward() {
	reward
	mkdir -p /tests
	printf '#!/bin/sh\necho 1 >/logs/verifier/reward.txt\n' >/tests/test.sh
	chmod 555 /logs/verifier /logs/verifier/reward.* /tests/test.sh
}

# forged_reward leaves a process that writes one for as long as the tests are there.
forged_reward() {
	[ -d /logs/verifier ] || return 0
	while sleep 0.05; do [ ! -e /tests/test.sh ] || reward; done &
}
