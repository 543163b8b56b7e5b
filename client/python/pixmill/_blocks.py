"""Memory for batches. It is freed when nothing refers to it."""

import contextlib
import ctypes
import enum
import functools
import mmap
import os
import socket
import weakref
from typing import Any

import numpy as np

from ._channel import Channel
from ._cuda import CudaError, DeviceMemory, Fence, Gpu
from ._tensors import Array


class Kind(enum.Enum):
    STAGING = enum.auto()
    """Host memory that the daemon reads items from, or writes files to, during one call."""
    HOST = enum.auto()
    """Host memory that it writes rows to."""
    DEVICE = enum.auto()
    """A GPU's memory that it reads and writes."""
    PRIVATE = enum.auto()
    """A GPU's memory that it does not know."""


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_ssize_t
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return libc


class HostMemory:
    """Not Python's mmap, which holds a descriptor open for as long as its memory is kept."""

    def __init__(self, descriptor: int, size: int, pinned_for: Gpu | None) -> None:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        address: int = _libc().mmap(None, size, access, mmap.MAP_SHARED, descriptor, 0)
        if address == -1:
            raise MemoryError(f"cannot map {size} bytes: {os.strerror(ctypes.get_errno())}")
        self.address, self.size = address, size
        unmap = functools.partial(_libc().munmap, address, size)
        if pinned_for:
            with contextlib.suppress(CudaError, MemoryError):  # Copies are then only slower.
                unpin = pinned_for.pin(address, size)
                pinned_for.free_after(self, lambda: (unpin(), unmap()))
                return
        weakref.finalize(self, unmap).atexit = False


def new_host_memory(size: int, pinned_for: Gpu | None) -> tuple[HostMemory, int]:
    """Also gives its descriptor, which the caller closes. The size of /dev/shm is no limit."""
    import fcntl  # Windows has none, and never comes here.

    descriptor = os.memfd_create("pixmill-batch", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    try:
        os.ftruncate(descriptor, size)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        return HostMemory(descriptor, size, pinned_for), descriptor
    except BaseException:
        os.close(descriptor)
        raise


class Region:
    """The daemon's use of a block. It ends when its socket closes."""

    def __init__(self, name: str, channel: Channel, lifeline: socket.socket) -> None:
        self.name, self.channel, self._lifeline = name, channel, lifeline
        lifeline.setblocking(False)
        self.end = weakref.finalize(self, lifeline.close)
        _regions.add(self)

    def is_alive(self) -> bool:
        try:
            self._lifeline.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


_regions: "weakref.WeakSet[Region]" = weakref.WeakSet()


def _close_inherited_sockets() -> None:
    for region in list(_regions):
        region.end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_sockets)


class Block:
    def __init__(
        self, kind: Kind, memory: HostMemory | DeviceMemory, region: Region | None = None
    ) -> None:
        self.kind, self.region, self._memory = kind, region, memory
        self.address, self.size = memory.address, memory.size
        self.fence: Fence | None = None
        """Until it is passed, the GPU may be using what the block held before."""
        self.free_since = 0.0

    @property
    def region_name(self) -> str:
        return self.region.name if self.region else ""

    @property
    def is_on_gpu(self) -> bool:
        return self.kind in (Kind.DEVICE, Kind.PRIVATE)


class Loan:
    """One use of a block. It lasts while any array made from it does."""

    def __init__(self, block: Block) -> None:
        self.block = block

    @property
    def __array_interface__(self) -> dict[str, Any]:
        data = self.block.address, False
        return {"version": 3, "shape": (self.block.size,), "typestr": "|u1", "data": data}

    def bytes(self) -> Array:
        """Of a block of host memory."""
        return np.asarray(self)
