"""What a client has in a daemon, and its release."""

import atexit
import contextlib
import os
import queue
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np

from ._channel import Channel
from ._contract import Message, ReleaseRequest, UnregisterRegionRequest
from ._tensors import Quantization, quantization_of, type_of

# Nobody asked for these calls, so they may not hold a program up. The daemon's idle limit
# frees what they miss.
_RELEASE_SECONDS = 2


@dataclass(frozen=True)
class Lease:
    """A handle or a region, and the replica that has it."""

    name: str
    channel: Channel
    is_region: bool = False


def release_calls(leases: Iterable[Lease]) -> list[tuple[Channel, str, Message]]:
    """The channel, method and request of each call that ends these leases."""
    calls = []
    handles: dict[Channel, list[str]] = {}
    for lease in leases:
        if lease.is_region:
            request = UnregisterRegionRequest(region=lease.name)
            calls.append((lease.channel, "unregister_region", request))
        else:
            handles.setdefault(lease.channel, []).append(lease.name)
    for channel, names in handles.items():
        for start in range(0, len(names), 1000):
            calls.append((channel, "release", ReleaseRequest(handles=names[start : start + 1000])))
    return calls


class Holdings:
    """Ends each lease when its owner is collected, the client closes or the program exits.

    The collector may run anywhere, even under gRPC's locks, so it only adds to a queue. A thread
    makes the calls, and lives while there are leases.
    """

    def __init__(self, metadata: list[tuple[str, str]]) -> None:
        self._metadata = metadata
        self._inherited: dict[str, Lease] = {}  # A forked process only borrows its parent's.
        self.weights: weakref.WeakKeyDictionary[Any, Handle] = weakref.WeakKeyDictionary()
        """The handle of each of a network's Weights that has been uploaded."""
        self._start_empty()

    def _start_empty(self) -> None:
        self._lock = threading.Lock()
        self._leases: dict[str, Lease] = {}
        self._dropped: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._process = os.getpid()

    def add(self, owner: object, lease: Lease) -> "weakref.finalize[..., Any]":
        """Calling the result drops the lease at once."""
        if os.getpid() != self._process:
            self._inherited |= self._leases
            self._start_empty()
        with self._lock:
            self._leases[lease.name] = lease
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="pixmill", daemon=True)
                self._thread.start()
                atexit.register(self.close)
        drop = weakref.finalize(owner, self._dropped.put, lease.name)
        drop.atexit = False
        return drop

    def find(self, name: str) -> Lease | None:
        return self._leases.get(name) or self._inherited.get(name)

    def take(self, names: Iterable[str]) -> list[Lease]:
        """Leaves it to the caller to end them."""
        with self._lock:
            taken = [lease for name in names if (lease := self._leases.pop(name, None))]
        self._dropped.put("")  # The thread may have nothing left to wait for.
        return taken

    def close(self) -> None:
        if os.getpid() != self._process:
            return
        with self._lock:
            thread = self._thread
            for name in self._leases:
                self._dropped.put(name)
        if thread:
            thread.join(2 * _RELEASE_SECONDS)

    def _serve(self) -> None:
        while True:
            names = [self._dropped.get()]
            while not self._dropped.empty():
                names.append(self._dropped.get())
            with self._lock:
                leases = [lease for name in names if (lease := self._leases.pop(name, None))]
            for channel, method, request in release_calls(leases):
                with contextlib.suppress(grpc.RpcError, ValueError):  # The second: it is closed.
                    call = getattr(channel, method)
                    call(request, timeout=_RELEASE_SECONDS, metadata=self._metadata)
            with self._lock:
                if not self._leases:
                    self._thread = None
                    atexit.unregister(self.close)
                    return


class Handle:
    """A tensor that the daemon holds.

    One that a client made is released when it is collected, or at the end of a `with` block.
    `Handle(name)` and a pickled copy only borrow the tensor.
    """

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...] | None = None,
        dtype: np.dtype[Any] | None = None,
        quantization: Quantization | None = None,
    ) -> None:
        self.name = name
        self.shape = shape
        self.dtype = dtype
        self.quantization = quantization
        self._drop: weakref.finalize[..., Any] | None = None

    def __enter__(self) -> "Handle":
        return self

    def __exit__(self, *_: object) -> None:
        if self._drop:
            self._drop()

    def __reduce__(self) -> tuple[Any, ...]:
        return Handle, (self.name, self.shape, self.dtype, self.quantization)

    def __copy__(self) -> "Handle":
        return self

    def __deepcopy__(self, _: object) -> "Handle":
        return self

    def __repr__(self) -> str:
        # Without the name, which is all it takes to read the tensor.
        return f"<pixmill.Handle {self.dtype} {self.shape}>"


def own_handle(name: str, tensor: Message, channel: Channel, holdings: Holdings) -> Handle:
    handle = Handle(name, tuple(tensor.shape), type_of(tensor), quantization_of(tensor))
    handle._drop = holdings.add(handle, Lease(name, channel))
    return handle
