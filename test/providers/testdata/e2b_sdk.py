"""Takes E2B's own SDK through every route that Paddock's adapter uses."""

from datetime import UTC, datetime, timedelta

import e2b
from e2b import Sandbox, SandboxQuery, SandboxState


def listed(**metadata):
    pages, found = Sandbox.list(SandboxQuery(metadata=metadata)), []
    while pages.has_next:
        found += pages.next_items()
    return found


def fails(kind, action):
    try:
        action()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


one = Sandbox.create(metadata={"set": "a", "n": "1"}, timeout=120, network={"allow_public_traffic": False})
two = Sandbox.create(metadata={"set": "a", "n": "2"}, allow_internet_access=False)
assert len(listed(set="a")) == 2
assert [s.sandbox_id for s in listed(set="a", n="2")] == [two.sandbox_id]
assert one.get_info().network["allow_public_traffic"] is False
assert two.commands.run("grep -c : /proc/net/dev").stdout == "1\n"

result = one.commands.run("echo $A; pwd; echo e >&2", envs={"A": "é"}, cwd="/", user="root")
assert (result.stdout, result.stderr) == ("é\n/\n", "e\n")
assert fails(e2b.CommandExitException, lambda: one.commands.run("exit 3")).exit_code == 3
assert fails(e2b.CommandExitException, lambda: one.commands.run("kill -9 $$")).exit_code == -1
fails(e2b.AuthenticationException, lambda: one.commands.run("true", user="nobody-at-all"))
reader = one.commands.run("head -c 6", background=True, stdin=True)
one.commands.stream_input(reader.pid, [b"one", b"two"])
assert reader.wait().stdout == "onetwo"

one.set_timeout(3600)
assert abs(one.get_info().end_at - datetime.now(UTC) - timedelta(hours=1)) < timedelta(minutes=5)
assert one.pause() and not one.pause()
assert listed(n="1")[0].state == SandboxState.PAUSED
assert Sandbox.connect(one.sandbox_id).commands.run("echo back").stdout == "back\n"

fails(e2b.AuthenticationException, lambda: Sandbox.create(api_key="e2b_" + "0" * 40))
fails(e2b.SandboxException, lambda: Sandbox.create("absent"))
assert one.kill() and two.kill() and not one.kill()
fails(e2b.NotFoundException, one.get_info)
print("agreed")
