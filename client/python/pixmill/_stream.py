"""One RunStream call, with a future for each request."""

import collections
import contextlib
import queue
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

import grpc

from ._channel import Channel
from ._contract import Message
from ._request_ids import HEADER, request_id_for

# A stream stays with one replica, so short ones are what spreads the work, and lets a replica
# that is stopping finish.
_MAX_REQUESTS = 16
_MAX_IDLE_SECONDS = 1.0


class Answer(NamedTuple):
    response: Message | None
    """None if the stream ended first."""
    time: float


class Stream:
    """The call starts with the first request."""

    def __init__(self, channel: Channel, metadata: list[tuple[str, str]]) -> None:
        self.channel = channel
        self._id = request_id_for()
        self._metadata = [*metadata, (HEADER, self._id)]
        self._sent = 0
        self._lock = threading.Lock()
        self._room = _MAX_REQUESTS
        self._unsent: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._unanswered: collections.deque[Future[Answer]] = collections.deque()
        self._call: Any = None

    @property
    def last_id(self) -> str:
        """What the daemon calls the request that was sent last."""
        return f"{self._id}.{self._sent - 1}"

    def send(self, request: bytes) -> Future[Answer] | None:
        """None if it takes no more."""
        with self._lock:
            if self._room == 0:
                return None
            self._room -= 1
            self._sent += 1
            future: Future[Answer] = Future()
            self._unanswered.append(future)
            self._unsent.put(request)
            if self._room == 0:
                self._unsent.put(None)
        if self._call is None:
            self._call = self.channel.run_stream(self._requests(), metadata=self._metadata)
            threading.Thread(target=self._receive, name="pixmill", daemon=True).start()
        return future

    def end(self) -> None:
        """Takes no more, and still answers what it has."""
        with self._lock:
            self._room = 0
            self._unsent.put(None)

    def cancel(self) -> None:
        self.end()
        self._call.cancel()

    def _requests(self) -> Iterator[bytes]:
        while True:
            try:
                request = self._unsent.get(timeout=_MAX_IDLE_SECONDS)
            except queue.Empty:
                self.end()
                continue
            if request is None:
                return
            yield request

    def _receive(self) -> None:
        try:
            # Whatever broke it, each request will meet that again when it is sent alone.
            with contextlib.suppress(grpc.RpcError):
                for response in self._call:
                    self._unanswered.popleft().set_result(Answer(response, time.monotonic()))
        finally:
            self.end()
            while self._unanswered:
                self._unanswered.popleft().set_result(Answer(None, time.monotonic()))
