"""Makes new memory a region of the daemon, by passing its descriptor."""

import contextlib
import mmap
import os
import socket

import grpc

from ._blocks import Block, HostMemory, Kind, Region, new_host_memory
from ._contract import ErrorMessage, ReserveRegionRequest, UnregisterRegionRequest
from ._cuda import CudaError, DeviceMemory, Gpu
from ._errors import (
    Busy,
    DeadlineExceeded,
    Error,
    OverLimit,
    Unauthenticated,
    Unavailable,
    error_of_message,
    no_answer_in_time,
)
from ._link import Link
from ._reader import aligned

_LARGEST_ANSWER_BYTES = 1 << 16
# These say nothing about regions.
_OF_THE_CALL = (Unavailable, Unauthenticated, DeadlineExceeded)


class Refused(Exception):
    """The daemon cannot use this kind of memory."""


class NoRoom(Refused):
    """It could, but for its limits on regions."""


def _refusal(error: Error) -> Refused:
    return (NoRoom if isinstance(error, Busy | OverLimit) else Refused)(str(error))


def lend(link: Link, kind: Kind, size: int, gpu: Gpu | None) -> Block:
    """A new block of at least that size, with its region."""
    if not link.addresses.is_local:
        raise Refused(f"{link.addresses} is neither a Unix socket nor a loopback address")
    if not hasattr(os, "memfd_create"):
        raise Refused("shared memory needs Linux")
    try:
        return _lend(link, kind, size, gpu)
    except CudaError as error:
        raise Refused(f"the GPU's memory cannot be shared: {error}") from None


def _lend(link: Link, kind: Kind, size: int, gpu: Gpu | None) -> Block:
    owner = gpu if kind is Kind.DEVICE else None
    size = aligned(size, owner.granularity if owner else mmap.PAGESIZE)
    request = ReserveRegionRequest(size=size, device_uuid=owner.uuid if owner else b"")
    try:
        # If it were cancelled, the reservation would take up room until it expires.
        reserved = link.call("reserve_region", request, to_its_end=True)
    except grpc.RpcError as failed:
        if isinstance(error := link.error_of(failed), _OF_THE_CALL):
            raise
        raise _refusal(error) from None
    memory: HostMemory | DeviceMemory
    try:
        if owner:
            memory, descriptor = owner.allocate_exported(size)
        else:
            memory, descriptor = new_host_memory(size, gpu if kind is Kind.HOST else None)
        try:
            lifeline = _hand_over(link, reserved.region, list(reserved.sockets), descriptor)
        finally:
            os.close(descriptor)
    except (Refused, CudaError, MemoryError):
        unregister(link, reserved.region)
        raise
    return Block(kind, memory, Region(reserved.region, link.channel, lifeline))


def unregister(link: Link, region: str) -> None:
    with contextlib.suppress(grpc.RpcError):  # Its socket closes too, which has the same effect.
        link.call("unregister_region", UnregisterRegionRequest(region=region))


def _socket_address(name: str) -> str:
    scheme, _, rest = name.partition(":")
    return f"\0{rest}" if scheme == "unix-abstract" else rest.removeprefix("//")


def _hand_over(link: Link, region: str, sockets: list[str], descriptor: int) -> socket.socket:
    if link.addresses.first.startswith("unix:"):
        # A daemon in a container knows its folder by another path.
        sockets = [f"{link.addresses.first}.memory", *sockets]
    failure = "it names none"
    for name in dict.fromkeys(sockets):
        with contextlib.ExitStack() as closing:
            lifeline = closing.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            left = link.seconds_left()
            lifeline.settimeout(None if left is None else max(left, 0.001))
            try:
                lifeline.connect(_socket_address(name))
                socket.send_fds(lifeline, [region.encode()], [descriptor], socket.MSG_NOSIGNAL)
                received = lifeline.recv(_LARGEST_ANSWER_BYTES)
                if not received:
                    raise ConnectionResetError("closed without an answer")
            except TimeoutError:
                raise no_answer_in_time(name) from None
            except OSError as error:
                failure = f"{name}: {error.strerror or error}"
                continue
            if (answer := ErrorMessage.FromString(received)).code:
                refused = error_of_message(answer)
                raise refused if isinstance(refused, Unavailable) else _refusal(refused)
            closing.pop_all()
            return lifeline
    raise Refused(f"the daemon's socket for memory is out of reach ({failure})")
