"""The calls of one attempt at a batch."""

import math
import time
from typing import Any

import grpc

from ._addresses import Addresses
from ._channel import Channel
from ._contract import Message
from ._errors import Error, error_of_call
from ._request_ids import HEADER


class Abandoned(Exception):
    """Nobody waits for the batch any more."""


class Cancellation:
    """Takes no lock, since a collected generator may use it on any thread."""

    def __init__(self) -> None:
        self.is_set = False
        self.call: Any = None

    def set(self) -> None:
        self.is_set = True
        if (call := self.call) is not None:
            call.cancel()


class Link:
    def __init__(
        self,
        channel: Channel,
        addresses: Addresses,
        cancellation: Cancellation,
        timeout: float | None,
        metadata: list[tuple[str, str]],
    ) -> None:
        self.channel, self.addresses = channel, addresses
        self._cancellation, self._metadata = cancellation, metadata
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout

    def seconds_left(self) -> float | None:
        return None if self._deadline == math.inf else self._deadline - time.monotonic()

    def call(self, method: str, request: Any, *, to_its_end: bool = False) -> Message:
        """Blocks. Its failures are gRPC's own, for Connection to try again."""
        if self._cancellation.is_set:
            raise Abandoned
        cancellation = Cancellation() if to_its_end else self._cancellation
        call = cancellation.call = getattr(self.channel, method).future(
            request, timeout=self.seconds_left(), metadata=self._metadata
        )
        try:
            if cancellation.is_set:
                raise Abandoned
            if call.exception():
                # Not by result(), whose frame would make a cycle that holds a batch's memory.
                raise call
            return call.result()
        except grpc.FutureCancelledError:
            raise Abandoned from None
        finally:
            cancellation.call = None
            call.cancel()
            del call

    def error_of(self, failed: grpc.RpcError) -> Error:
        return error_of_call(failed, str(self.addresses), dict(self._metadata)[HEADER])
