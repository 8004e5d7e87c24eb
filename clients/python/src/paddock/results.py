"""Trials, and the run directories that hold them."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paddock.errors import BadSettingsError, NoRewardError

if TYPE_CHECKING:
    import pandas

_FORMAT = 1
_MAIN = "trajectory.json"


@dataclass(frozen=True)
class Tokens:
    """One reply of the model's, as its server gave it. What that did not give is None."""

    prompt_ids: list[int] | None
    completion_ids: list[int] | None
    logprobs: list[float] | None


@dataclass(frozen=True)
class Trial:
    """One attempt at a task."""

    record: dict[str, Any]
    """Its line of trials.jsonl."""
    run_dir: str
    trajectories: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """An episode's, in ATIF, by their files' names."""

    @property
    def task_id(self) -> str:
        return str(self.record["task_id"])

    @property
    def attempt(self) -> int:
        return int(self.record["attempt"])

    @property
    def flags(self) -> list[str]:
        return list(self.record["flags"])

    @property
    def error(self) -> str | None:
        """Why it could not be graded, if it could not."""
        return str(self.record["error"]["message"]) if "error" in self.record else None

    @property
    def reward(self) -> float:
        """Its score. Raises `NoRewardError` if it has an error instead."""
        if self.error is not None:
            raise NoRewardError(f"attempt {self.attempt} at {self.task_id}: {self.error}", self.record["error"]["code"])
        return float(self.record["score"])

    @property
    def trajectory(self) -> dict[str, Any] | None:
        """The agent's own."""
        return self.trajectories.get(_MAIN)

    @property
    def tokens(self) -> list[Tokens]:
        """Those of each reply: the agent's in order, and then its subagents'."""
        names = sorted(self.trajectories, key=lambda name: (len(name), name))
        steps = [step for name in names for step in self.trajectories[name]["steps"]]
        return [
            Tokens(m.get("prompt_token_ids"), m.get("completion_token_ids"), m.get("logprobs"))
            for step in steps
            if (m := step.get("metrics")) is not None
        ]


def _lines(file: Path) -> Iterator[dict[str, Any]]:
    """Passes over a line that is torn or damaged, as the command does."""
    if not file.exists():
        return
    with file.open("rb") as lines:
        for line in lines:
            try:
                value = json.loads(line)
            except ValueError:
                continue
            if isinstance(value, dict):
                yield value


def _rows(directory: Path, name: str, trajectories: bool) -> Iterator[dict[str, Any]]:
    run = json.loads((directory / "run.json").read_bytes())
    if run["format"] > _FORMAT:
        raise BadSettingsError(f"{directory} is from a later release; upgrade this package", "bad_settings")
    about = {"run": name, "model": run.get("models", {}).get("agent")}
    about |= {kind: run.get(kind, {}).get("id") for kind in ("benchmark", "harness", "environment")}
    about["benchmark"] = run.get("definition", {}).get("name", about["benchmark"])
    tasks = {task["id"]: task for task in _lines(directory / "tasks.jsonl")}
    standing = {
        (record["task_id"], record["attempt"]): record
        for record in _lines(directory / "trials.jsonl")
        if record.get("task_id") in tasks and record.get("status") in ("scored", "error")
    }
    order = {task_id: i for i, task_id in enumerate(tasks)}
    for (task_id, _), record in sorted(standing.items(), key=lambda item: (order[item[0][0]], item[0][1])):
        row = about | record | {"metadata": tasks[task_id].get("metadata", {})}
        if trajectories:
            file = (directory / record.get("dir", "") / _MAIN).resolve()
            is_there = file.is_relative_to(directory.resolve()) and file.is_file()
            row["trajectory"] = json.loads(file.read_bytes()) if is_there else None
        yield row


def load(path: str | os.PathLike[str], *, trajectories: bool = False) -> list[dict[str, Any]]:
    """Returns a row for each trial of a run directory, or of the runs in a directory. It needs no server.

    A row has the fields of the trial's last record, with `run`, `benchmark`, `harness`, `environment`, `model` and
    the task's `metadata`, and if asked for its `trajectory`. The `score` of an error is None.
    """
    top = Path(path)
    runs = [top] if (top / "run.json").exists() else sorted(file.parent for file in top.glob("*/run.json"))
    if not runs:
        raise BadSettingsError(f"{top} is not a run directory, and holds none", "bad_settings")
    return [row for run in runs for row in _rows(run, run.resolve().name, trajectories)]


def dataframe(path: str | os.PathLike[str], *, trajectories: bool = False) -> "pandas.DataFrame":
    """Is `load` with a column for each nested field, such as `metadata.difficulty`. An error's score is NaN."""
    import pandas

    rows = load(path, trajectories=trajectories)
    whole = [row.pop("trajectory", None) for row in rows]
    frame = pandas.json_normalize(rows)
    if trajectories:
        frame["trajectory"] = pandas.Series(whole, dtype=object)
    return frame.astype({"score": float}) if rows else frame
