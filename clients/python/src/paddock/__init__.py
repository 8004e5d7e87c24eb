"""Sandboxes, evaluations and rollouts, through `paddock serve`.

`Client` blocks, and `AsyncClient` is for asyncio. With no address, each starts a server of its own.
"""

from paddock.blocking import Client, Episode, Rollouts, Run, Session
from paddock.client import AsyncClient
from paddock.errors import BadSettingsError, NoRewardError, NotFoundError, PaddockError
from paddock.results import Tokens, Trial, dataframe, load
from paddock.rollouts import AsyncEpisode, AsyncRollouts, Observation, Turn
from paddock.runs import AsyncRun, RunSettings, Settings
from paddock.sessions import AsyncSession, Command, Result

__all__ = [
    "AsyncClient",
    "AsyncEpisode",
    "AsyncRollouts",
    "AsyncRun",
    "AsyncSession",
    "BadSettingsError",
    "Client",
    "Command",
    "Episode",
    "NoRewardError",
    "NotFoundError",
    "Observation",
    "PaddockError",
    "Result",
    "Rollouts",
    "Run",
    "RunSettings",
    "Session",
    "Settings",
    "Tokens",
    "Trial",
    "Turn",
    "dataframe",
    "load",
]
