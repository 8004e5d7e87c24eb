"""The client, for code that blocks. Each class is its `Async` namesake, which says what the methods do.

A client can be used from any number of threads, and inside a running event loop, as in a notebook.
"""

import asyncio
import contextlib
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, Unpack

from paddock._loop import each, submit, wait
from paddock.client import AsyncClient, Path
from paddock.results import Trial
from paddock.rollouts import AsyncEpisode, AsyncRollouts, Observation, Turn
from paddock.runs import AsyncRun, RunSettings, Settings
from paddock.sessions import AsyncSession, Command, Result


class Session:
    """See `AsyncSession`. A command's `on_stdout` and `on_stderr` are called in another thread, and must not block."""

    def __init__(self, inner: AsyncSession, client: "Client") -> None:
        self.name = inner.name
        self._inner = inner
        self._client = client  # whose server ends once nothing refers to it

    def exec(self, command: str | Sequence[str], **how: Unpack[Command]) -> Result:
        return wait(self._inner.exec(command, **how))

    def write(self, path: str, content: str | bytes) -> None:
        wait(self._inner.write(path, content))

    def read(self, path: str) -> bytes:
        return wait(self._inner.read(path))

    def ls(self, path: str = ".") -> list[dict[str, Any]]:
        return wait(self._inner.ls(path))

    def remove(self, path: str, *, recursive: bool = False) -> None:
        wait(self._inner.remove(path, recursive=recursive))

    @contextlib.contextmanager
    def forward(self, port: int) -> Iterator[str]:
        forwarding = self._inner.forward(port)
        address = wait(forwarding.__aenter__())
        try:
            yield address
        finally:
            wait(forwarding.__aexit__(None, None, None))

    def pause(self) -> None:
        wait(self._inner.pause())

    def close(self, *, delete_workspace: bool = False) -> None:
        wait(self._inner.close(delete_workspace=delete_workspace))

    def __enter__(self) -> Self:
        wait(self._inner.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        wait(self._inner.__aexit__())


class Run:
    """See `AsyncRun`."""

    def __init__(self, inner: AsyncRun, client: "Client") -> None:
        self.dir = inner.dir
        self.trials = inner.trials
        self.summaries = inner.summaries
        self._inner = inner
        self._client = client

    def __iter__(self) -> Iterator[Trial]:
        yield from each(aiter(self._inner))

    def wait(self) -> list[dict[str, Any]]:
        return wait(self._inner.wait())

    def cancel(self) -> None:
        wait(self._inner.cancel())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


class Episode:
    """See `AsyncEpisode`."""

    def __init__(self, inner: AsyncEpisode) -> None:
        self._inner = inner

    @property
    def turn(self) -> Turn | None:
        return self._inner.turn

    def call(self, name: str, arguments: Mapping[str, Any] | str, *, text: str = "") -> Observation:
        return wait(self._inner.call(name, arguments, text=text))

    def answer(self, text: str = "") -> None:
        wait(self._inner.answer(text))

    def grade(self, answer: str = "") -> Trial:
        return wait(self._inner.grade(answer))

    def __enter__(self) -> Self:
        wait(self._inner.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        wait(self._inner.__aexit__())


class Rollouts:
    """See `AsyncRollouts`."""

    def __init__(self, inner: AsyncRollouts, client: "Client") -> None:
        self.dir = inner.dir
        self.tasks = inner.tasks
        self._inner = inner
        self._client = client

    def attempts(self, task_id: str, n: int = 1) -> Iterator[Trial]:
        yield from each(self._inner.attempts(task_id, n))

    def group(self, task_id: str, n: int) -> list[Trial]:
        return wait(self._inner.group(task_id, n))

    def episode(self, task_id: str) -> Episode:
        return Episode(self._inner.episode(task_id))

    def close(self) -> dict[str, Any]:
        return wait(self._inner.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _close(inner: AsyncClient, owner: int) -> None:
    if os.getpid() != owner:
        return
    hung_up = submit(inner._connection.close())
    try:
        asyncio.get_running_loop()  # it may be ours, if the collector ran there
    except RuntimeError:
        hung_up.result()
    if inner._server is not None:
        inner._server.stop()


class Client:
    """See `AsyncClient`."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        env: str | None = None,
        env_params: Mapping[str, Any] | None = None,
        config: Sequence[Path] | Path = (),
    ) -> None:
        self._inner = AsyncClient(url, token=token, env=env, env_params=env_params, config=config)
        self._close = weakref.finalize(self, _close, self._inner, os.getpid())

    def session(self, name: str) -> Session:
        return Session(self._inner.session(name), self)

    def sessions(self) -> list[dict[str, Any]]:
        return wait(self._inner.sessions())

    def run(self, benchmark: str, harness: str, model: str | None = None, **settings: Unpack[RunSettings]) -> Run:
        return Run(wait(self._inner.run(benchmark, harness, model, **settings)), self)

    def launch(self, file: Path, *, parallel: int | None = None, **settings: Unpack[RunSettings]) -> Run:
        return Run(wait(self._inner.launch(file, parallel=parallel, **settings)), self)

    def rollouts(
        self, benchmark: str, harness: str | None = None, model: str | None = None, **settings: Unpack[Settings]
    ) -> Rollouts:
        return Rollouts(wait(self._inner.rollouts(benchmark, harness, model, **settings)), self)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
