"""A server that lives no longer than this process."""

import contextlib
import json
import logging
import os
import secrets
import shutil
import subprocess
import sysconfig
import threading
import weakref
from collections.abc import Sequence

from paddock.errors import BadSettingsError, PaddockError

_log = logging.getLogger("paddock")
_LEVELS = {"error": logging.ERROR, "warn": logging.WARNING, "info": logging.INFO}
_EXIT_USAGE = 2


def _binary() -> str:
    # A release's wheel puts it among the environment's scripts, which need not be on the PATH.
    places = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    named = os.environ.get("PADDOCK_BIN")
    found = shutil.which(named or "paddock", path=places)
    if found is None:
        raise BadSettingsError(
            f"there is no program {named or 'paddock'}: put it on the PATH, or name it in PADDOCK_BIN", "bad_settings"
        )
    return found


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        process.terminate()
        process.wait()
        assert process.stdin
        process.stdin.close()


def _relay_log(process: subprocess.Popen[bytes], errors: list[str]) -> None:
    assert process.stderr
    with process.stderr:
        for line in process.stderr:
            entry = {"level": "error", "message": line.decode(errors="replace").strip()}
            with contextlib.suppress(ValueError):
                entry = json.loads(line)
            if entry["level"] == "error":
                errors[:] = [*errors[-9:], entry["message"]]
            _log.log(_LEVELS.get(entry["level"], logging.DEBUG), "%s", entry.get("message"))


class PrivateServer:
    """Runs `paddock serve --private`, which ends when its stdin does, and so even if this process is killed."""

    def __init__(self, flags: Sequence[str]) -> None:
        self.token = secrets.token_hex(24)
        process = subprocess.Popen(
            [_binary(), "serve", "--private", "--log-format=json", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "PADDOCK_SERVE_TOKEN": self.token},
            start_new_session=True,  # Ctrl-C is for this process to act on
        )
        self.pid = process.pid
        self.stop = weakref.finalize(self, _stop, process, os.getpid())
        errors: list[str] = []
        relay = threading.Thread(target=_relay_log, args=(process, errors), daemon=True)
        relay.start()
        assert process.stdout
        with process.stdout:
            self.url = process.stdout.readline().decode().strip()
        if not self.url:
            relay.join()
            said = "\n".join(errors) or "paddock serve ended as it started"
            if process.wait() == _EXIT_USAGE:
                raise BadSettingsError(said, "bad_settings")
            raise PaddockError(said)
