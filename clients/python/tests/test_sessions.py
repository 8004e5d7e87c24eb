import asyncio
import os
import subprocess
import sys
import urllib.request

import pytest
from conftest import eventually, sandboxes

import paddock


def test_commands_files_and_ports(home):
    with paddock.Client(env="bwrap", env_params={"network_policy": "no-network"}) as client:
        with client.session("a/b ?é") as s:
            s.write("in/a b&c", bytes(range(256)))
            assert s.read("/workspace/in/a b&c") == bytes(range(256))
            assert [(entry["name"], entry["size"]) for entry in s.ls("in")] == [("a b&c", 256)]
            result = s.exec(["sh", "-c", 'cat; echo "$V" >&2; exit 3'], stdin="é", env={"V": "$v"})
            assert (result.exit_code, result.stdout, result.stderr) == (3, "é", "$v\n")
            assert s.exec("sleep 60", timeout=0.1).timed_out

            s.exec("python3 -m http.server 8080 >/dev/null 2>&1 & until grep -q :1F90 /proc/net/tcp*; do :; done")
            s.write("big", big := os.urandom(3_000_000))
            with s.forward(8080) as address:
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                assert direct.open(f"http://{address}/big").read() == big

            s.remove("in", recursive=True)
            with pytest.raises(paddock.NotFoundError):
                s.read("in/a b&c")
            with pytest.raises(TypeError, match="timout"):
                s.exec("true", timout=1)
            assert [info["name"] for info in client.sessions()] == ["a/b ?é"]
        assert sandboxes(home) == []


async def test_output_is_live_and_a_cancel_ends_the_command():
    async with paddock.AsyncClient(env="bwrap") as client, client.session("s") as s:
        heard = asyncio.Queue()
        running = asyncio.create_task(s.exec("echo $$; exec sleep 600", on_stdout=heard.put_nowait))
        pid = int(await heard.get())
        running.cancel()
        result = await s.exec(f"while kill -0 {pid}; do sleep 0.05; done; echo e >&2", timeout=60, on_stdout=print)
        assert not result.timed_out and result.stderr.endswith("e\n")


def test_a_session_outlives_its_client_unless_it_is_held(home):
    with paddock.Client(env="bwrap") as client:
        client.session("kept").write("file", "mine")
    program = """
import os, paddock
client = paddock.Client(env="bwrap")
with client.session("held") as s:
    s.exec("true")
    print(client._inner._server.pid, flush=True)
    os.kill(os.getpid(), 9)
"""
    server = int(subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=False).stdout)
    eventually(lambda: len(sandboxes(home)) == 1 and not os.path.exists(f"/proc/{server}/exe"))
    with paddock.Client(env="bwrap").session("kept") as s:
        assert s.read("file") == b"mine"


def test_mistakes_have_their_causes(monkeypatch):
    with pytest.raises(paddock.BadSettingsError, match=r"absent\.yaml"):
        paddock.Client(config="absent.yaml")
    with pytest.raises(paddock.BadSettingsError, match='did you mean "bwrap"'):
        paddock.Client(env="bwarp").session("s").exec("true")
    monkeypatch.setenv("PADDOCK_BIN", "/absent")
    with pytest.raises(paddock.BadSettingsError, match="PADDOCK_BIN"):
        paddock.Client()
