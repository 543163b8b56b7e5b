"""Many requests in flight on streams, with their results in order."""

import collections
import itertools
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from ._connection import Connection, is_worth_retrying
from ._errors import (
    Busy,
    DeadlineExceeded,
    Error,
    Unauthenticated,
    Unavailable,
    UnknownPipeline,
    error_of_message,
    no_answer_in_time,
)
from ._request import Request
from ._result import Item, Result
from ._sources import AsyncSources, PlainSources, SourceReader, ThreadSources
from ._stream import Answer, Stream
from ._waiting import AsyncioWaiter
from ._window import Window

S = TypeVar("S")

# These would be the fate of every later item too.
_FATAL = (Unavailable, Unauthenticated, UnknownPipeline)


@dataclass
class _Sent:
    request: Request
    stream: Stream
    answer: Future[Answer]
    id: str
    awaited_since: float | None = None

    def time_left(self, timeout: float | None) -> float | None:
        """Counted from the first call, however many waits it is spread over."""
        now = time.monotonic()
        if self.awaited_since is None:
            self.awaited_since = now
        return None if timeout is None else max(0, self.awaited_since + timeout - now)


class Mapper(Generic[S]):
    """`prepare` makes the request for a source and its index."""

    def __init__(
        self,
        connection: Connection,
        prepare: Callable[[S, int], Request],
        window: int,
        timeout: float | None,
        reuses_memory: bool,
    ) -> None:
        self._connection = connection
        self._waiter = connection.waiter
        self._prepare = prepare
        self._window = Window(window)
        self._reuses_memory = reuses_memory
        self._timeout = connection.timeout if timeout is None else timeout
        # A request that was given up on may still write to its output, which is another's by then.
        self._fatal = (*_FATAL, DeadlineExceeded) if reuses_memory else _FATAL
        self._stream: Stream | None = None
        self._pending: collections.deque[tuple[S, _Sent | Error | OSError]] = collections.deque()
        self._bytes = 0

    async def run(
        self, sources: Iterable[S] | AsyncIterable[S], read_in_thread: bool
    ) -> AsyncGenerator[Item[S], None]:
        reader: SourceReader[S]
        if isinstance(sources, AsyncIterable) and isinstance(self._waiter, AsyncioWaiter):
            reader = AsyncSources(sources)
        elif read_in_thread:
            reader = ThreadSources(cast(Iterable[S], sources), self._waiter)
        else:
            reader = PlainSources(cast(Iterable[S], sources), self._waiter)
        fault: Exception | None = None
        try:
            for index in itertools.count():
                try:
                    source = await reader.take()
                    self._pending.append((source, await self._send(source, index)))
                except StopAsyncIteration:
                    break
                except Exception as error:
                    fault = error
                    break
                while self._pending and (self._is_full() or await self._item_is_first(reader)):
                    yield await self._next_item()
            if self._stream:
                self._stream.end()
            while self._pending:
                yield await self._next_item()
            if fault:
                raise fault
        finally:
            if self._stream:
                self._stream.end()
            for _, sent in self._pending:
                if isinstance(sent, _Sent):
                    sent.stream.cancel()
            await reader.close()

    def _is_full(self) -> bool:
        return self._window.is_full(len(self._pending), self._bytes)

    async def _item_is_first(self, reader: SourceReader[S]) -> bool:
        """Whether the oldest item is due before the next source, which may be waiting for it."""
        _, sent = self._pending[0]
        if not isinstance(sent, _Sent) or sent.answer.done():
            return True
        return not await reader.comes_before(sent.answer, sent.time_left(self._timeout))

    async def _send(self, source: S, index: int) -> _Sent | Error | OSError:
        try:
            request = await self._waiter.work(self._prepare, source, index)
        except (Error, OSError) as error:
            return error
        channel = await self._connection.channel(request.route)
        self._bytes += len(request.serialized)
        if self._stream and self._stream.channel is not channel:
            self._stream.end()
        while not (self._stream and (answer := self._stream.send(request.serialized))):
            self._stream = Stream(channel, self._connection.metadata)
        return _Sent(request, self._stream, answer, self._stream.last_id)

    async def _next_item(self) -> Item[S]:
        source, sent = self._pending[0]
        outcome: Result | Error | OSError
        if isinstance(sent, _Sent):
            try:
                with sent.request.naming_files():
                    outcome = await self._result(sent)
                inline = list(outcome.arrays.values())[1 if self._reuses_memory else 0 :]
                self._window.note_result(sum(array.nbytes for array in inline))
            except self._fatal:
                raise
            except Error as error:
                outcome = error.with_traceback(None)  # Its frames hold the request's bytes.
            self._bytes -= len(sent.request.serialized)
        else:
            outcome = sent
        self._pending.popleft()
        return Item(source, outcome)

    async def _result(self, sent: _Sent) -> Result:
        await self._waiter.wait(sent.answer, sent.time_left(self._timeout))
        if not sent.answer.done():
            sent.stream.cancel()
            late = no_answer_in_time(str(self._connection.addresses))
            late.request_id = sent.id
            raise late
        response, arrival = sent.answer.result()
        if response is not None:
            self._connection.mark_answered()
            if not response.HasField("error"):
                return sent.request.read(response, sent.stream.channel)
            error = error_of_message(response.error)
            error.request_id = sent.id
            if not is_worth_retrying(error):
                raise error
            if isinstance(error, Busy):
                self._window.note_refusal(len(self._pending))
            await self._waiter.sleep(max(0, arrival + (error.retry_after or 0) - time.monotonic()))
        others = [other.answer for _, other in self._pending if isinstance(other, _Sent)]
        running = [answer for answer in others if not answer.done()]
        try:
            return await self._result_alone(sent)
        except Busy as error:
            if not running or not is_worth_retrying(error):
                raise
        # Our own later requests may be what fills the daemon, for longer than retries last.
        for answer in running:
            await self._waiter.wait(answer, sent.time_left(self._timeout))
        return await self._result_alone(sent)

    async def _result_alone(self, sent: _Sent) -> Result:
        """So that a request which breaks its stream takes no other with it."""
        request = sent.request
        answer = await self._connection.call(
            request.route, "run", request.serialized, self._timeout, sent.id
        )
        return request.read(*answer)
