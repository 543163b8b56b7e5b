"""The three ways that map() reads its sources."""

import asyncio
import contextlib
import contextvars
import math
import queue
import threading
import time
import warnings
from collections.abc import AsyncIterable, Collection, Iterable
from concurrent.futures import Future, InvalidStateError
from typing import Any, Generic, Protocol, TypeVar

from ._blocking import Blocking
from ._waiting import AsyncioWaiter, Waiter

S = TypeVar("S")
S_co = TypeVar("S_co", covariant=True)

_QUEUE_POLL_SECONDS = 0.002
_WARN_AFTER_SECONDS = 5.0


class SourceReader(Protocol[S_co]):
    async def comes_before(self, answer: Future[Any], timeout: float | None) -> bool:
        """Whether to take the next source before the oldest item, which this answer finishes."""

    async def take(self) -> S_co:
        """Raises StopAsyncIteration at the end."""

    async def close(self) -> None: ...


class PlainSources(Generic[S]):
    """Read on the caller's thread, to which they may be bound, as a database cursor is."""

    def __init__(self, sources: Iterable[S], waiter: Waiter) -> None:
        self._sources = iter(sources)
        self._waiter = waiter
        self._blocking = Blocking(self._sources)
        # While a source is taken ahead of an item: that item's answer, and since when.
        self._holding_back: tuple[Future[Any], float] | None = None
        self._closed = threading.Event()
        if not isinstance(sources, Collection):
            threading.Thread(target=self._warn_if_stuck, name="pixmill", daemon=True).start()

    async def comes_before(self, answer: Future[Any], timeout: float | None) -> bool:
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        while self._blocking.is_likely():
            if self._blocking.always or answer.done() or time.monotonic() >= end:
                return False
            await self._waiter.sleep(_QUEUE_POLL_SECONDS)
        self._holding_back = answer, time.monotonic()
        return True

    async def take(self) -> S:
        try:
            return next(self._sources)
        except StopIteration:
            raise StopAsyncIteration from None
        finally:
            self._holding_back = None

    async def close(self) -> None:
        self._closed.set()

    def _warn_if_stuck(self) -> None:
        """A slow source cannot be told from one that waits for the item, so this only warns."""
        while not self._closed.wait(_WARN_AFTER_SECONDS / 4):
            held = self._holding_back
            if held and held[0].done() and time.monotonic() - held[1] > _WARN_AFTER_SECONDS:
                warnings.warn(
                    "map() cannot yield a finished item while its sources block. If they wait for"
                    " that item, this never ends: pass read_in_thread=True or window=1",
                    RuntimeWarning,
                    stacklevel=1,
                )
                return


class ThreadSources(Generic[S]):
    """Read on demand by one thread of their own, so that however they wait, no item does."""

    def __init__(self, sources: Iterable[S], waiter: Waiter) -> None:
        self._waiter = waiter
        self._next: Future[S] | None = None
        self._wanted: queue.SimpleQueue[Future[S] | None] = queue.SimpleQueue()
        run = contextvars.copy_context().run
        threading.Thread(
            target=run, args=[self._read, sources], name="pixmill", daemon=True
        ).start()

    async def comes_before(self, answer: Future[Any], timeout: float | None) -> bool:
        source, either = self._ask(), Future[None]()

        def wake(_: object) -> None:
            with contextlib.suppress(InvalidStateError):  # The other was first.
                either.set_result(None)

        source.add_done_callback(wake)
        answer.add_done_callback(wake)
        await self._waiter.wait(either, timeout)
        return source.done()

    async def take(self) -> S:
        source = self._ask()
        await self._waiter.wait(source, None)
        self._next = None
        return source.result()

    async def close(self) -> None:
        """Does not wait for the thread, which may be blocked for ever."""
        self._wanted.put(None)

    def _ask(self) -> Future[S]:
        if self._next is None:
            self._next = Future()
            self._wanted.put(self._next)
        return self._next

    def _read(self, sources: Iterable[S]) -> None:
        iterator = None
        while wanted := self._wanted.get():
            try:
                iterator = iter(sources) if iterator is None else iterator
                wanted.set_result(next(iterator))
            except StopIteration:
                wanted.set_exception(StopAsyncIteration())
            except BaseException as error:
                wanted.set_exception(error)


class AsyncSources(Generic[S]):
    """Read on demand by one task, since a generator's timeouts and context belong to its task."""

    def __init__(self, sources: AsyncIterable[S]) -> None:
        self._next: asyncio.Future[S] = asyncio.Future()
        self._wanted = asyncio.Event()
        self._closed = False
        self._reader = asyncio.create_task(self._read(sources))

    async def comes_before(self, answer: Future[Any], timeout: float | None) -> bool:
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
