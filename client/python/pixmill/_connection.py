"""Chooses a replica for each call, and tries again."""

import contextlib
import enum
import math
import random
import re
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import grpc

from ._addresses import Addresses
from ._channel import Channel, Tls, credentials_of
from ._contract import Message
from ._errors import Busy, Error, Unavailable, error_of_call
from ._request_ids import HEADER, request_id_for
from ._waiting import Waiter

T = TypeVar("T")

# An address that has never answered is more likely wrong than restarting.
_FIRST_CONTACT_SECONDS = 1.0


class Route(enum.Enum):
    ANY = enum.auto()
    """The next healthy replica."""
    UNCHECKED = enum.auto()
    """The next replica, whatever it says of its health."""
    HOME = enum.auto()
    """The replica that gets all new handles and regions, so that a request can combine them."""


def is_worth_retrying(error: Error) -> bool:
    # Without a hint, what fills the daemon is held tensors, and waiting frees none.
    return isinstance(error, Unavailable) or (isinstance(error, Busy) and bool(error.retry_after))


class Connection:
    """Opens its channels on first use."""

    def __init__(
        self,
        address: str | Sequence[str],
        token: str | None,
        tls: Tls | None,
        timeout: float | None,
        retry_seconds: float,
        waiter: Waiter,
    ) -> None:
        if token and not re.fullmatch(r"[ -~]+", token):
            raise ValueError("a token is one line of printable ASCII")
        self.addresses = Addresses(address)
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        self.timeout = timeout
        self.waiter = waiter
        self.why_gone: Callable[[], str | None] = lambda: None
        """Says so if the daemon is known to have ended for good."""
        self._credentials = credentials_of(tls) if tls else None
        self._server_name = tls.server_name if tls else None
        self._retry_seconds = retry_seconds
        self._lock = threading.Lock()
        self._routes: dict[Route, Channel] = {}
        self._replicas: dict[str, Channel] = {}
        self._left: list[Channel] = []  # Former homes, the latest last.
        self._answered = False
        self._closed = False

    async def channel(self, route: Route | Channel) -> Channel:
        if self._closed:
            raise ValueError("the client is closed")
        if isinstance(route, Channel):
            return route
        if self.addresses.is_single:
            route = Route.ANY
        return self._routes.get(route) or await self.waiter.work(self._open, route)

    def _open(self, route: Route) -> Channel:
        settings = self.addresses, self._credentials, self._server_name
        with self._lock:
            if route in self._routes:
                return self._routes[route]
            if route is Route.HOME:
                # By its own address: a connection to the name may come back to another replica.
                candidates = self.addresses.replicas()
                random.shuffle(candidates)
                left = {channel: order for order, channel in enumerate(self._left)}
                order = {name: left.get(channel, -1) for name, channel in self._replicas.items()}
                chosen = min(candidates, key=lambda name: order.get(name, -1))
                if chosen not in self._replicas:
                    scheme = "ipv6" if chosen.startswith("[") else "ipv4"
                    self._replicas[chosen] = Channel(f"{scheme}:{chosen}", *settings)
                channel = self._replicas[chosen]
            else:
                several = not self.addresses.is_single
                checked = several and route is Route.ANY
                target = self.addresses.target()
                channel = Channel(target, *settings, balanced=several, health_checked=checked)
            self._routes[route] = channel
            return channel

    def _leave_home(self, home: Channel) -> None:
        with self._lock:
            if self._routes.get(Route.HOME) is home:
                del self._routes[Route.HOME]
                self._left = [*(channel for channel in self._left if channel is not home), home]

    async def call(
        self,
        route: Route | Channel,
        method: str,
        request: Any,
        timeout: float | None = None,
        request_id: str = "",
    ) -> tuple[Message, Channel]:
        """The response, and where it came from."""

        async def attempt(channel: Channel, **options: Any) -> tuple[Message, Channel]:
            # A stream's messages are made anew for each attempt.
            messages = request() if callable(request) else request
            return await self.waiter.call(getattr(channel, method), messages, **options), channel

        return await self.retry(route, attempt, timeout, request_id)

    async def retry(
        self,
        route: Route | Channel,
        attempt: Callable[..., Awaitable[T]],
        timeout: float | None,
        request_id: str = "",
    ) -> T:
        """Calls attempt(channel, timeout=, metadata=) until it succeeds, or cannot."""
        request_id = request_id_for(request_id)
        metadata = [*self.metadata, (HEADER, request_id)]
        timeout = self.timeout if timeout is None else timeout
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        failures, first_failure, way = 0, math.inf, route
        while True:
            channel = None
            try:
                channel = await self.channel(way)
                left = None if deadline == math.inf else deadline - time.monotonic()
                result = await attempt(channel, timeout=left, metadata=metadata)
                self._answered = True
                return result
            except grpc.RpcError as failed:
                error = error_of_call(failed, str(self.addresses), request_id)
            except Unavailable as failed:  # A name may have no address while replicas restart.
                error = failed
            if isinstance(error, Unavailable) and (reason := self.why_gone()):
                raise Unavailable(reason)
            self._answered |= isinstance(error, Busy)
            if way is Route.ANY and "backend unhealthy" in str(error):
                # Behind a proxy, that is the word of one replica, and others may serve.
                way = Route.UNCHECKED
                continue
            now = time.monotonic()
            failures, first_failure, way = failures + 1, min(first_failure, now), route
            retry_seconds = self._retry_seconds
            if not self._answered:
                retry_seconds = min(retry_seconds, _FIRST_CONTACT_SECONDS)
            pause = error.retry_after or min(0.01 * 2 ** min(failures, 6), 0.5)
            pause *= random.uniform(1, 1.5)
            give_up = not is_worth_retrying(error) or now + pause > min(
                deadline, first_failure + retry_seconds
            )
            is_down = isinstance(error, Unavailable) and (failures > 1 or give_up)
            if route is Route.HOME and channel and is_down:
                self._leave_home(channel)
            if give_up:
                raise error
            await (self._pause(channel, pause) if channel else self.waiter.sleep(pause))

    async def _pause(self, channel: Channel, seconds: float) -> None:
        end = time.monotonic() + seconds
        # Some releases of gRPC reconnect promptly only while a call is waiting.
        with contextlib.suppress(grpc.RpcError):
            await self.waiter.call(channel.check_health, b"", timeout=seconds, wait_for_ready=True)
        await self.waiter.sleep(max(0, end - time.monotonic()))

    def mark_answered(self) -> None:
        self._answered = True

    def close(self) -> None:
        with self._lock:
            self._closed = True
            channels = {*self._routes.values(), *self._replicas.values()}
        for channel in channels:
            channel.close()
