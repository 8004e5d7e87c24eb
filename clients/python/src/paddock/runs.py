"""Runs and launches."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict

from paddock._http import Connection, Events
from paddock.errors import NotFoundError, PaddockError
from paddock.results import Trial


class Settings(TypedDict, total=False):
    """The flags of `paddock run` that rollouts take too."""

    benchmark_params: Mapping[str, Any]
    harness_params: Mapping[str, Any]
    env: str
    env_params: Mapping[str, Any]
    model_base_url: str
    model_api_protocol: str
    model_api_key: str
    model_params: Mapping[str, Any]
    """Fields of the model's requests, such as temperature."""
    model_settings: Mapping[str, Any]
    """More keys of a config file's `models` entry, such as revision."""
    judge_model: str
    concurrency: int
    retries: int
    keep: Literal["failed", "all"]
    save: Literal["changes", "sandbox", "none"]
    max_run_tokens: int
    max_run_cost_usd: float
    out: str | os.PathLike[str]


class RunSettings(Settings, total=False):
    """All the flags of `paddock run`."""

    attempts: int
    warm: int
    shard: str
    rerun: Sequence[str]


class AsyncRun:
    """A run or a launch under way. It goes on whether or not it is followed, until its client is closed.

    Iterating gives each trial from the first, as it ends. In a `with` block, it is cancelled at the end of that.
    """

    def __init__(self, connection: Connection, events: Events, started: Mapping[str, str]) -> None:
        self.dir = started["dir"]
        self.trials: list[Trial] = []
        """Those that have ended so far."""
        self.summaries: list[dict[str, Any]] = []
        """Each run's summary.json, once all have ended."""
        self._connection = connection
        self._id = started["id"]
        self._changed = asyncio.Event()
        self._failure: PaddockError | None = None
        self._reader = asyncio.create_task(self._read(events))
        self._reader.add_done_callback(lambda _: self._changed.set())

    async def _read(self, events: Events) -> None:
        self._failure = PaddockError("the server has stopped; give the same out to resume", "canceled")
        try:
            async for event in events:
                if "trial" in event:
                    self.trials.append(Trial(event["trial"], event["dir"]))
                    self._changed.set()
                elif "summary" in event:
                    self.summaries.append(event["summary"])
                elif "ended" in event:
                    self._failure = None
        except PaddockError as error:
            self._failure = error

    async def __aiter__(self) -> AsyncIterator[Trial]:
        given = 0
        while given < len(self.trials) or not self._reader.done():
            if given < len(self.trials):
                yield self.trials[given]
                given += 1
            else:
                self._changed.clear()
                await self._changed.wait()
        await self.wait()

    async def wait(self) -> list[dict[str, Any]]:
        """Returns `summaries`, or raises what stopped the run. Trials that are errors do not stop one."""
        await asyncio.shield(self._reader)
        if self._failure is not None:
            raise self._failure
        return self.summaries

    async def cancel(self) -> None:
        """Returns once the sandboxes are gone. What had finished is kept; give the same `out` to resume."""
        if not self._reader.done():
            with contextlib.suppress(NotFoundError):  # it has just ended
                await self._connection.call("DELETE", f"/runs/{self._id}")
        await asyncio.shield(self._reader)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cancel()
