"""Episodes for training."""

import asyncio
import base64
import contextlib
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from paddock._http import Connection, Events, first
from paddock.errors import BadSettingsError, PaddockError
from paddock.results import Trial


@dataclass(frozen=True)
class Turn:
    """One step of a task."""

    prompt: str
    tools: list[dict[str, Any]]
    """Each has a `name`, a `description` and the JSON Schema of its `parameters`."""
    images: list[tuple[str, bytes]]
    """Each is a media type and a file."""
    step: int
    """From 0."""
    steps: int
    seconds: float
    """How long it may last, with the time that your model takes."""


@dataclass(frozen=True)
class Observation:
    """A tool's result, for the model."""

    text: str
    is_error: bool
    images: list[tuple[str, bytes]]
    done: bool
    """There is no result, since a limit or a lost sandbox has ended the turn."""


def _images(event: Mapping[str, Any]) -> list[tuple[str, bytes]]:
    return [(image["media_type"], base64.b64decode(image["data"])) for image in event.get("images", [])]


class AsyncEpisode:
    """A trial in which you take the agent's turns. Use it in a `with` block, whose start waits for room and a sandbox.

    One that is left before it is graded is recorded as an error, and its sandbox is destroyed.
    """

    def __init__(self, rollouts: "AsyncRollouts", task_id: str) -> None:
        self.turn: Turn | None = None
        """The step to work on. None once there is no more to do, which an error can make so from the start."""
        self._rollouts = rollouts
        self._events = rollouts._episodes(task_id, 1)
        self._path = ""
        self._trial: Trial | None = None

    async def _advance(self) -> None:
        event = await first(self._events)
        if turn := event.get("turn"):
            self._path = f"/turns/{turn['id']}"
            self.turn = Turn(turn["prompt"], turn["tools"], _images(turn), turn["step"], turn["steps"], turn["seconds"])
        else:
            self.turn, self._trial = None, self._rollouts._trial(event)
            await anext(self._events, None)  # to its end, so that the connection can be used again

    async def call(self, name: str, arguments: Mapping[str, Any] | str, *, text: str = "") -> Observation:
        """Carries out a tool call. Arguments may be JSON as the model wrote it, and text is what it said besides."""
        if self.turn is None:
            return Observation("", False, [], True)
        body = {"name": name, "arguments": arguments, "text": text}
        seen = await self._rollouts._connection.call("POST", self._path + "/calls", body)
        return Observation(seen["text"], seen["is_error"], _images(seen), seen["done"])

    async def answer(self, text: str = "") -> None:
        """Ends the turn and has it graded. `turn` is then the next step, if there is one."""
        if self.turn is not None:
            await self._rollouts._connection.call("POST", self._path + "/answer", {"answer": text})
            await self._advance()

    async def grade(self, answer: str = "") -> Trial:
        """Gives any last answer, and returns the trial. Steps that are still to come are graded with no work."""
        while self._trial is None:
            if self.turn is None:
                raise PaddockError("the episode is not under way: use it in a with block", "invalid")
            await self.answer(answer)
            answer = ""
        return self._trial

    async def __aenter__(self) -> Self:
        await self._advance()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.turn = None
        await self._events.aclose()


class AsyncRollouts:
    """A run that stays open, and makes trials as they are asked for. Those past its concurrency wait."""

    def __init__(self, connection: Connection, events: Events, opened: Mapping[str, Any], is_driven: bool) -> None:
        self.dir: str = opened["dir"]
        self.tasks: dict[str, dict[str, Any]] = {task["id"]: task["metadata"] or {} for task in opened["tasks"]}
        """Each task's metadata, by its id."""
        self._connection = connection
        self._path = f"/rollouts/{opened['id']}"
        self._is_driven = is_driven
        self._events = events
        self._summary: dict[str, Any] | None = None
        # More requests would only wait at the server, each with a connection.
        self._room = asyncio.Semaphore(opened["concurrency"])

    async def _episodes(self, task_id: str, attempts: int) -> Events:
        events = self._connection.events(self._path + "/episodes", {"task_id": task_id, "attempts": attempts})
        async with self._room, contextlib.aclosing(events):
            async for event in events:
                yield event

    def _trial(self, event: Mapping[str, Any]) -> Trial:
        return Trial(event["trial"], self.dir, event["trajectories"] or {})

    async def attempts(self, task_id: str, n: int = 1) -> AsyncGenerator[Trial, None]:
        """Has the Harness make n attempts, and gives each as it ends. Closing the generator ends the rest."""
        if self._is_driven:
            raise BadSettingsError("these rollouts have no harness: use episode()", "bad_settings")
        async with contextlib.aclosing(self._episodes(task_id, n)) as events:
            async for event in events:
                yield self._trial(event)

    async def group(self, task_id: str, n: int) -> list[Trial]:
        """Returns n attempts, once all have ended."""
        return [trial async for trial in self.attempts(task_id, n)]

    def episode(self, task_id: str) -> AsyncEpisode:
        """Returns one for you to drive."""
        if not self._is_driven:
            raise BadSettingsError("these rollouts have a harness: use attempts()", "bad_settings")
        return AsyncEpisode(self, task_id)

    async def close(self) -> dict[str, Any]:
        """Ends the episodes under way, and returns the run's summary."""
        if self._summary is None:
            async with contextlib.aclosing(self._events):
                self._summary = dict(await self._connection.call("DELETE", self._path))
        return self._summary

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
