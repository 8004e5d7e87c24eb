"""Named sandboxes."""

import asyncio
import base64
import contextlib
import io
import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypedDict, Unpack
from urllib.parse import quote

import aiohttp

from paddock._http import Connection, Events, first, lines
from paddock.errors import PaddockError

_log = logging.getLogger("paddock")


class Command(TypedDict, total=False):
    """How to run a command."""

    cwd: str
    """The workspace by default."""
    env: Mapping[str, str]
    stdin: str | bytes
    timeout: float | None
    """In seconds."""
    merge: bool
    """Give stdout both streams, in their order."""
    on_stdout: Callable[[str], object]
    """Is given the output as it comes, and the `Result` then has none of it."""
    on_stderr: Callable[[str], object]


@dataclass(frozen=True)
class Result:
    """How a command ended. A non-zero exit and a timeout are not errors."""

    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool
    """A stream was over 10 MiB, and has only its start and end."""
    lost: str | None
    """What was lost, if the command ran in a new sandbox since the last was gone. Tell your agent."""


class AsyncSession:
    """A sandbox that is made on first use, and again if it is lost. Relative paths start at its workspace.

    It outlives this process, unless it is used in a `with` block: it is then closed at the end of that, or if the
    process dies.
    """

    def __init__(self, connection: Connection, name: str) -> None:
        self.name = name
        self._connection = connection
        self._path = "/sessions/" + quote(name, safe="")
        self._hold: Events | None = None

    async def exec(self, command: str | Sequence[str], **how: Unpack[Command]) -> Result:
        """Runs a line for `sh -c`, or a list of arguments. Cancelling the call ends the command."""
        if unknown := how.keys() - Command.__annotations__.keys():
            raise TypeError(f"exec() takes no {min(unknown)!r}")
        stdin = how.get("stdin", b"")
        watchers = {"stdout": how.get("on_stdout"), "stderr": how.get("on_stderr")}
        body = {
            "command" if isinstance(command, str) else "argv": command,
            "cwd": how.get("cwd"),
            "env": dict(how.get("env", {})),
            "stdin_base64": base64.b64encode(stdin.encode() if isinstance(stdin, str) else stdin).decode(),
            "timeout_seconds": how.get("timeout"),
            "merge": how.get("merge"),
            "stream": any(watchers.values()),
        }
        async with self._connection.open("POST", self._path + "/exec", json=body) as response:
            end = await (_follow(response, watchers) if body["stream"] else response.json())
            return Result(
                exit_code=end["exit_code"],
                stdout=end["stdout"],
                stderr=end["stderr"],
                timed_out=end["timed_out"],
                truncated=bool(end.get("stdout_omitted") or end.get("stderr_omitted")),
                lost=response.headers.get("Paddock-State-Lost"),
            )

    def _files(self, route: str, path: str) -> str:
        return f"{self._path}/files{route}?path={quote(os.fsencode(path), safe='')}"

    async def write(self, path: str, content: str | bytes) -> None:
        """Writes a file, whole or not at all, and makes its directory."""
        data = io.BytesIO(content.encode() if isinstance(content, str) else content)
        async with self._connection.open("PUT", self._files("/content", path), data=data):
            pass

    async def read(self, path: str) -> bytes:
        async with self._connection.open("GET", self._files("/content", path)) as response:
            return await response.read()

    async def ls(self, path: str = ".") -> list[dict[str, Any]]:
        """Returns each entry's `name`, `kind`, `size` and `modified`."""
        listing = await self._connection.call("GET", self._files("", path))
        if listing["truncated"]:
            raise PaddockError(f"{path} has too many entries to list; use exec", "too_large")
        return list(listing["entries"])

    async def remove(self, path: str, *, recursive: bool = False) -> None:
        await self._connection.call("DELETE", self._files("", path) + ("&recursive=true" if recursive else ""))

    @contextlib.asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[str]:
        """Gives a local `HOST:PORT` that leads to a port on the sandbox's loopback, under any network policy."""
        joined: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.create_task(self._join(port, reader, writer))
            joined.add(task)
            task.add_done_callback(joined.discard)

        listener = await asyncio.start_server(accept, "127.0.0.1", 0)
        try:
            yield f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        finally:
            listener.close()
            for task in joined:
                task.cancel()
            await asyncio.gather(*joined, return_exceptions=True)

    async def _join(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            async with await self._connection.socket(f"{self._path}/ports/{port}") as socket:
                sending = asyncio.create_task(_send(reader, socket))
                try:
                    async for message in socket:
                        if message.type != aiohttp.WSMsgType.BINARY:
                            _log.warning("a connection to port %d: %s", port, message.data)
                            break
                        writer.write(message.data)
                        await writer.drain()
                finally:
                    sending.cancel()

    async def pause(self) -> None:
        """Suspends the sandbox until its next use."""
        await self._connection.call("POST", self._path + "/pause")

    async def close(self, *, delete_workspace: bool = False) -> None:
        """Destroys the sandbox and its files. A persistent workspace stays, unless it is to be deleted."""
        await self._connection.call("DELETE", self._path + ("?delete_workspace=true" if delete_workspace else ""))

    async def __aenter__(self) -> Self:
        self._hold = self._connection.events(self._path + "/hold")
        await first(self._hold)
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._hold
        async with contextlib.aclosing(self._hold):
            await self.close()


async def _follow(
    response: aiohttp.ClientResponse, watchers: Mapping[str, Callable[[str], object] | None]
) -> dict[str, Any]:
    kept: dict[str, list[str]] = {name: [] for name in watchers}
    async for event in lines(response):
        if "exit_code" in event:
            return event | {name: "".join(pieces) for name, pieces in kept.items()}
        for name in watchers.keys() & event.keys():
            (watchers[name] or kept[name].append)(event[name])
    raise PaddockError("the server has stopped", "canceled")


async def _send(reader: asyncio.StreamReader, socket: aiohttp.ClientWebSocketResponse) -> None:
    with contextlib.suppress(ConnectionError):
        while chunk := await reader.read(1 << 16):
            await socket.send_bytes(chunk)
        await socket.send_str("")  # which ends this side
