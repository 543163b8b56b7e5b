"""The two ways that map() reads its sources."""

import asyncio
import math
import time
from collections.abc import AsyncIterable, Iterable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from ._blocking import Blocking
from ._waiting import AsyncioWaiter, Waiter

S = TypeVar("S")

_QUEUE_POLL_SECONDS = 0.002


class PlainSources(Generic[S]):
    """Read on the caller's thread, to which they may be bound, as a database cursor is."""

    def __init__(self, sources: Iterable[S], waiter: Waiter) -> None:
        self._sources = iter(sources)
        self._waiter = waiter
        self._blocking = Blocking(self._sources)

    async def comes_before(self, answer: Future[Any], timeout: float | None) -> bool:
        """Whether the next source can be taken without blocking, before the answer or timeout."""
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        while self._blocking.is_likely():
            if self._blocking.always or answer.done() or time.monotonic() >= end:
                return False
            await self._waiter.sleep(_QUEUE_POLL_SECONDS)
        return True

    async def take(self) -> S:
        for source in self._sources:
            return source
        raise StopAsyncIteration

    async def close(self) -> None:
        pass


class AsyncSources(Generic[S]):
    """Read on demand by one task, since a generator's timeouts and context belong to its task."""

    def __init__(self, sources: AsyncIterable[S]) -> None:
        self._next: asyncio.Future[S] = asyncio.Future()
        self._wanted = asyncio.Event()
        self._closed = False
        self._reader = asyncio.create_task(self._read(sources))

    async def comes_before(self, answer: Future[Any], timeout: float | None) -> bool:
        """Waits for the next source or their end, the answer or the timeout; True for the first."""
        answered = asyncio.create_task(AsyncioWaiter().wait(answer, timeout))
        try:
            await self._wait(answered)
        finally:
            answered.cancel()
        return self._next.done() or self._reader.done()

    async def take(self) -> S:
        await self._wait()
        if not self._next.done():
            self._reader.result()  # Raises what the sources raised.
            raise StopAsyncIteration
        source, self._next = self._next.result(), asyncio.Future()
        return source

    async def close(self) -> None:
        self._closed = True
        if self._reader.cancel():
            await asyncio.wait([self._reader])

    async def _wait(self, *others: asyncio.Future[Any]) -> None:
        if not self._next.done():
            self._wanted.set()
            events: list[asyncio.Future[Any]] = [self._next, self._reader, *others]
            await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)

    async def _read(self, sources: AsyncIterable[S]) -> None:
        async for source in sources:
            if self._closed:  # The sources swallowed the cancellation.
                return
            self._wanted.clear()
            self._next.set_result(source)
            await self._wanted.wait()
