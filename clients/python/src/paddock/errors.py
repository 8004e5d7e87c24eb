"""What can go wrong. Messages are the command's own."""

from collections.abc import Mapping
from typing import Any


class PaddockError(Exception):
    """A failure of Paddock's. `code` is one of the ABI's, such as "gone" or "denied"."""

    def __init__(self, message: str, code: str = "internal") -> None:
        super().__init__(message, code)  # both, so that it can be pickled
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return self.message


class BadSettingsError(PaddockError, ValueError):
    """The settings or a data set are wrong. The command exits 2 for these."""


class NotFoundError(PaddockError, LookupError):
    """There is no such file, task or session."""


class NoRewardError(PaddockError):
    """A trial could not be graded. That says nothing of the agent, so it is not a reward of 0."""


def error_from(body: Mapping[str, Any]) -> PaddockError:
    """Returns the exception for an error as the server writes it."""
    kinds = {"bad_settings": BadSettingsError, "not_found": NotFoundError}
    return kinds.get(body["code"], PaddockError)(body["message"], body["code"])
