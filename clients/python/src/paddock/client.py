"""The client, for asyncio."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack

from paddock._http import Connection, encode, first
from paddock._server import PrivateServer
from paddock.errors import BadSettingsError
from paddock.rollouts import AsyncRollouts
from paddock.runs import AsyncRun, RunSettings, Settings
from paddock.sessions import AsyncSession

Path = str | os.PathLike[str]


class AsyncClient:
    """Talks to `paddock serve` at `url`, with `token` or else `PADDOCK_SERVE_TOKEN`. Use it from one event loop.

    With no `url` it starts a private server, which ends when the client is closed or this process does. `env`,
    `env_params` and `config` are then that server's flags of those names. Its log goes to the logger "paddock".
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        env: str | None = None,
        env_params: Mapping[str, Any] | None = None,
        config: Sequence[Path] | Path = (),
    ) -> None:
        files = [config] if isinstance(config, str | os.PathLike) else config
        flags = [f"--config={os.fspath(file)}" for file in files]
        if env is not None:
            flags.append(f"--env={env}")
        if env_params:
            flags.append(f"--env-params={encode(env_params)}")
        self._server: PrivateServer | None = None
        if url is None:
            self._server = PrivateServer(flags)
            url, token = self._server.url, self._server.token
        elif flags:
            raise BadSettingsError("env, env_params and config are for a private server, with no url", "bad_settings")
        self._connection = Connection(url, token or os.environ.get("PADDOCK_SERVE_TOKEN", ""))
        self._runs: list[AsyncRun] = []  # a run that nobody refers to goes on

    def session(self, name: str) -> AsyncSession:
        """Returns the session of a name. Its sandbox is made on first use."""
        return AsyncSession(self._connection, name)

    async def sessions(self) -> list[dict[str, Any]]:
        """Lists them, as `paddock session list --json` does."""
        return list((await self._connection.call("GET", "/sessions"))["sessions"] or [])

    async def _start(self, body: Mapping[str, Any]) -> AsyncRun:
        events = self._connection.events("/runs", body)
        run = AsyncRun(self._connection, events, (await first(events))["started"])
        self._runs = [*(other for other in self._runs if not other._reader.done()), run]
        return run

    async def run(
        self, benchmark: str, harness: str, model: str | None = None, **settings: Unpack[RunSettings]
    ) -> AsyncRun:
        """Starts `paddock run`, and returns once it has passed every check."""
        return await self._start({"benchmark": benchmark, "harness": harness, "model": model, **settings})

    async def launch(self, file: Path, *, parallel: int | None = None, **settings: Unpack[RunSettings]) -> AsyncRun:
        """Starts `paddock launch`. The file chooses the plugins and models."""
        return await self._start({"launch": file, "parallel": parallel, **settings})

    async def rollouts(
        self, benchmark: str, harness: str | None = None, model: str | None = None, **settings: Unpack[Settings]
    ) -> AsyncRollouts:
        """Opens a run that makes trials on demand. With no harness, you take the agent's turns."""
        body = {"benchmark": benchmark, "harness": harness, "model": model, **settings}
        events = self._connection.events("/rollouts", body)
        return AsyncRollouts(self._connection, events, (await first(events))["opened"], harness is None)

    async def close(self) -> None:
        """Ends this client's runs and rollouts, and its private server."""
        await self._connection.close()
        if self._server is not None:
            await asyncio.to_thread(self._server.stop)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
