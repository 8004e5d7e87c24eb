"""Requests to one server."""

import contextlib
import json
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Any

import aiohttp
from yarl import URL

from paddock.errors import PaddockError, error_from

Events = AsyncGenerator[dict[str, Any], None]


def encode(value: object) -> str:
    """Writes JSON in which a path is its name."""
    return json.dumps(value, default=os.fspath, allow_nan=False)


class Connection:
    """Belongs to the event loop that first uses it."""

    def __init__(self, url: str, token: str) -> None:
        self._url = url.rstrip("/")
        self._token = token
        self._session: aiohttp.ClientSession | None = None

    def _client(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                headers={"Authorization": f"Bearer {self._token}"},
                # Held requests would use up any limit, and a command may take any time.
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(sock_connect=60),
                json_serialize=encode,
            )
        return self._session

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientError as error:
            raise PaddockError(f"the server at {self._url}: {error}", "unreachable") from error

    @contextlib.asynccontextmanager
    async def open(self, method: str, path: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        """Gives a response that is not a failure. The path is percent-encoded."""
        with self._translating():
            async with self._client().request(method, URL(self._url + path, encoded=True), **options) as response:
                if not response.ok and response.content_type == "application/json":
                    raise error_from((await response.json())["error"])
                response.raise_for_status()
                yield response

    async def call(self, method: str, path: str, body: object = None) -> Any:
        """Returns the answer's JSON, or None if it is empty."""
        async with self.open(method, path, json=body) as response:
            return json.loads(await response.read() or b"null")

    async def events(self, path: str, body: object = None) -> Events:
        """Gives the lines of a held request. Closing it hangs up."""
        async with self.open("POST", path, json=body) as response:
            async for event in lines(response):
                yield event

    async def socket(self, path: str) -> aiohttp.ClientWebSocketResponse:
        with self._translating():
            return await self._client().ws_connect(URL(self._url + path, encoded=True))

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()


async def lines(response: aiohttp.ClientResponse) -> Events:
    """Gives each line that says something, however long it is, and raises one that is an error."""
    pending = bytearray()
    async for chunk in response.content.iter_any():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            event = json.loads(pending + end)
            pending.clear()
            if "error" in event:
                raise error_from(event["error"])
            if event:
                yield event
        pending += rest


async def first(events: Events) -> dict[str, Any]:
    """Returns the next event, of which there must be one."""
    event = await anext(events, None)
    if event is None:
        raise PaddockError("the server has stopped", "canceled")
    return event
