"""The two ways to wait.

The client is written once, as coroutines that wait only through a Waiter. BlockingWaiter never
suspends them, so finish() runs them to their end on the caller's thread, with no event loop.
"""

import asyncio
import concurrent.futures
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from ._contract import Message

T = TypeVar("T")

_STEP_SECONDS = 0.1


def wait_for(future: concurrent.futures.Future[Any], timeout: float | None = None) -> None:
    """In steps, since a Ctrl-C that comes just as a wait begins does not end that wait."""
    end = time.monotonic() + (math.inf if timeout is None else timeout)
    while not future.done() and (left := end - time.monotonic()) > 0:
        concurrent.futures.wait([future], min(left, _STEP_SECONDS))


class Waiter(Protocol):
    async def call(self, method: Any, request: Any, **options: Any) -> Message:
        """The one response of a gRPC method."""

    async def work(self, function: Callable[..., T], *arguments: Any) -> T:
        """The result of a function that may block."""

    async def wait(self, future: concurrent.futures.Future[Any], timeout: float | None) -> None:
        """Until the future is done, or the seconds have passed."""

    async def sleep(self, seconds: float) -> None: ...


class BlockingWaiter:
    async def call(self, method: Any, request: Any, **options: Any) -> Message:
        return method(request, **options)

    async def work(self, function: Callable[..., T], *arguments: Any) -> T:
        return function(*arguments)

    async def wait(self, future: concurrent.futures.Future[Any], timeout: float | None) -> None:
        wait_for(future, timeout)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class AsyncioWaiter:
    """Over gRPC's futures, not grpc.aio, whose channels belong to one event loop."""

    async def call(self, method: Any, request: Any, **options: Any) -> Message:
        call = method.future(request, **options)
        try:
            await self.wait(call, None)
        finally:
            call.cancel()
        return call.result()

    async def work(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.to_thread(function, *arguments)

    async def wait(self, future: concurrent.futures.Future[Any], timeout: float | None) -> None:
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(done.set)

        future.add_done_callback(wake)
        timer = None if timeout is None else loop.call_later(timeout, done.set)
        try:
            await done.wait()
        finally:
            if timer:
                timer.cancel()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


def finish(awaitable: Awaitable[T]) -> T:
    """The result of a coroutine that waits through a BlockingWaiter."""
    try:
        awaitable.__await__().send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a blocking client cannot wait for asyncio; use AsyncClient")
