"""Arrays in POSIX shared memory."""

import contextlib
import mmap
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ._tensors import Array, little_endian

# Not multiprocessing.shared_memory, which starts a tracking process, unlinks objects that it only
# attached to, and reports a full /dev/shm as SIGBUS.
_FOLDER = Path("/dev/shm")


class Memory(mmap.mmap):
    """Arrays keep it alive as their base, which also lets a request find it."""

    region = ""


@contextlib.contextmanager
def new_memory(size: int, mode: int) -> Iterator[tuple[str, Memory]]:
    """Its key lasts only for the block, so that a crash leaves nothing behind."""
    path = _FOLDER / f"pixmill-{secrets.token_hex(16)}"
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        os.fchmod(descriptor, mode)
        try:
            os.posix_fallocate(descriptor, 0, size)
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror} for {size} bytes", str(_FOLDER)) from None
        yield f"/{path.name}", Memory(descriptor, size)
    finally:
        os.close(descriptor)
        path.unlink()


@contextlib.contextmanager
def existing_memory(size: int, key: str) -> Iterator[tuple[str, Memory]]:
    name = key.removeprefix("/")
    if not name or "/" in name:
        raise ValueError(f"{key!r} is not the name of a shared memory object")
    with open(_FOLDER / name, "r+b") as file:
        yield f"/{name}", Memory(file.fileno(), size)


class Span(NamedTuple):
    region: str
    offset: int
    size: int


def memory_of(array: Array) -> Memory | None:
    base: object = array
    while base is not None and not isinstance(base, Memory):
        base = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)
    return base


def span_of(array: Array) -> Span | None:
    """Where it lies, if that is in shared memory and in an order that the contract allows."""
    memory = memory_of(array)
    if memory is None or array.size == 0 or array.dtype != little_endian(array.dtype):
        return None
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        return None
    offset = array.ctypes.data - np.frombuffer(memory, np.uint8).ctypes.data
    last = sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
    return Span(memory.region, offset, last + array.itemsize)
