"""An event loop in a thread of its own, on which the blocking API runs the other."""

import asyncio
import concurrent.futures
import contextlib
import functools
import os
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterator
from typing import TypeVar

T = TypeVar("T")

_starting = threading.Lock()


@functools.cache
def _loop(_pid: int) -> asyncio.AbstractEventLoop:
    """A fork has no threads but its own, so each process has one."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="paddock", daemon=True).start()
    return loop


def submit(work: Awaitable[T]) -> concurrent.futures.Future[T]:
    async def run() -> T:
        return await work

    with _starting:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(run(), loop)


def wait(work: Awaitable[T]) -> T:
    """Blocks until it is done. Ctrl-C cancels it."""
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()


def each(items: AsyncIterator[T]) -> Iterator[T]:
    try:
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield wait(anext(items))
    finally:
        if isinstance(items, AsyncGenerator):
            submit(items.aclose())
