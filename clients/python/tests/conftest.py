"""Each test has a home of its own. PADDOCK_BIN names the binary, and PADDOCK_TEST_IMAGE adds Docker."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ENVIRONMENTS = {"bwrap": {}}
if image := os.environ.get("PADDOCK_TEST_IMAGE"):
    ENVIRONMENTS["docker"] = {"image": image}


@pytest.fixture(autouse=True, scope="session")
def directories(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CONFIG", "DATA", "STATE"):
            patch.setenv(f"XDG_{name}_HOME", str(tmp_path_factory.mktemp(name.lower())))
        for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "LANGSMITH_"))]:
            patch.delenv(name)
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path


def command(*args):
    return subprocess.run([os.environ["PADDOCK_BIN"], *args], capture_output=True, text=True, check=False)


def sandboxes(home):
    return list(home.glob("state/paddock/scratch/environment-*/box-*.json"))


def kill_sandboxes(home):
    """Ends the processes of this home's sandboxes from outside, as a reboot would."""
    mark = f"PADDOCK_TAG=environment-bwrap/{home}/".encode()
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark in environ.read_bytes():
                os.kill(int(environ.parent.name), signal.SIGKILL)
                eventually(lambda environ=environ: mark not in environ.read_bytes())


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def write_tasks(*tasks):
    with open("tasks.jsonl", "w") as file:
        file.writelines(json.dumps({"prompt": "Make a file named done.", **task}) + "\n" for task in tasks)
    return {"dataset": "tasks.jsonl"}


class Model(BaseHTTPRequestHandler):
    """Touches a file, and then says so. Like vLLM, it gives token ids only when asked."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        length = len(body["messages"])
        message = {"role": "assistant", "content": "Done."}
        if body.get("tools") and body["messages"][-1]["role"] != "tool":
            call = {"name": "execute", "arguments": '{"command": "touch done"}'}
            message = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": call}]}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        reply = {"choices": [choice], "usage": {"prompt_tokens": len(str(body)) // 4, "completion_tokens": 2}}
        if body.get("return_token_ids"):
            reply["prompt_token_ids"], choice["token_ids"] = [length], [7, 8]
        if body.get("logprobs"):
            choice["logprobs"] = {"content": [{"token": "a", "logprob": -0.5}, {"token": "b", "logprob": -1}]}
        self.send_response(503 if self.server.is_down else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.is_down, server.url = False, f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()
