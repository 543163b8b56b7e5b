"""Gathers files in one buffer, by client/reader/reader.c where that is installed."""

import ctypes
import errno
import functools
import os
import stat
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._installation import find_reader
from ._tensors import Array

ALIGNMENT = 64
PATH = -1
"""In place of the size of an item that is a path."""

_MAX_THREADS = 4
_FILES_PER_THREAD = 8


class Gathered(NamedTuple):
    needed: int
    """If this is more than the buffer has, nothing else here counts."""
    sizes: Array
    offsets: Array
    errors: Array
    """An errno for each: EFBIG if it is too large, and ESPIPE if it is no regular file."""


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


@functools.cache
def _compiled() -> Any:
    if (library := find_reader()) is None:
        return None
    function = ctypes.CDLL(str(library)).pixmill_gather_files
    number, pointer = ctypes.c_int64, ctypes.c_void_p
    function.argtypes = [number, *[pointer] * 5, number, number, ctypes.c_int32]
    function.restype = number
    return function


def gather(items: Sequence[bytes], sizes: Array, buffer: Array, largest: int) -> Gathered:
    """Each item is a file's bytes, or its path where `sizes` says PATH."""
    count = len(items)
    sizes = np.array(sizes, np.int64)
    offsets, errors = np.zeros(count, np.int64), np.zeros(count, np.int32)
    if (function := _compiled()) is None:
        needed = _gather_in_python(items, Gathered(0, sizes, offsets, errors), buffer, largest)
    else:
        pointers: Any = (ctypes.c_char_p * count)()
        pointers[:] = items
        arrays = [array.ctypes.data for array in (sizes, offsets, errors, buffer)]
        threads = min(_MAX_THREADS, count // _FILES_PER_THREAD)
        needed = function(count, pointers, *arrays, len(buffer), largest, threads)
    return Gathered(needed, sizes, offsets, errors)


def _gather_in_python(items: Sequence[bytes], result: Gathered, buffer: Array, largest: int) -> int:
    memory, used = buffer.data, 0
    for index, (item, size) in enumerate(zip(items, result.sizes.tolist(), strict=True)):
        try:
            if size == PATH:
                size = _read_file(item, memory[used:], largest)
            elif size > largest:
                raise OSError(errno.EFBIG, "")
            elif used + size <= len(memory):
                memory[used : used + size] = item
        except OSError as error:
            result.errors[index] = error.errno
        else:
            result.sizes[index], result.offsets[index] = size, used
            used += aligned(size)
    return used


def _read_file(path: bytes, memory: memoryview, largest: int) -> int:
    """Its size. It is read only if it fits."""
    file = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.ESPIPE, "")
        if status.st_size > largest:
            raise OSError(errno.EFBIG, "")
        if status.st_size > len(memory):
            return status.st_size
        done = 0
        while done < status.st_size and (got := os.readv(file, [memory[done : status.st_size]])):
            done += got
        return done
    finally:
        os.close(file)
