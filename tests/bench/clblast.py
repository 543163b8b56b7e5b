"""CLBlast's batched matrix product, through ctypes. For a process of its own."""

import ctypes
import itertools
from contextlib import ExitStack
from ctypes import byref, c_float, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np
from daemon import Array
from peer import PeerAbsent, host_micros
from workload import require_close

DEVICE_TYPES = {"cpu": 2, "gpu": 4}
COPY_HOST_POINTER = 32
ROW_MAJOR, PLAIN, TRANSPOSED = 101, 111, 112
MOST_PLATFORMS = 8


def _library(name: str) -> Any:
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise PeerAbsent(str(error)) from None


def _succeed(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"OpenCL or CLBlast gave the status {status}")


class _Queue:
    def __init__(self, kind: str, releases: ExitStack) -> None:
        self._cl, self._releases = _library("libOpenCL.so.1"), releases
        platforms, count, device = (c_void_p * MOST_PLATFORMS)(), c_uint(), c_void_p()
        _succeed(self._cl.clGetPlatformIDs(MOST_PLATFORMS, platforms, byref(count)))
        wanted = c_uint64(DEVICE_TYPES[kind])
        for platform in platforms[: count.value]:
            if self._cl.clGetDeviceIDs(c_void_p(platform), wanted, 1, byref(device), None) == 0:
                break
        self._context = self._create("Context", "Context", None, 1, byref(device), None, None)
        self.handle = self._create(
            "CommandQueue", "CommandQueue", self._context, device, c_uint64(0)
        )

    def _create(self, name: str, kind: str, *arguments: Any) -> c_void_p:
        create, status = getattr(self._cl, f"clCreate{name}"), ctypes.c_int()
        create.restype = c_void_p
        made = c_void_p(create(*arguments, byref(status)))
        _succeed(status.value)
        self._releases.callback(getattr(self._cl, f"clRelease{kind}"), made)
        return made

    def upload(self, array: Array) -> c_void_p:
        data = c_uint64(COPY_HOST_POINTER), c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        return self._create("Buffer", "MemObject", self._context, *data)

    def download(self, buffer: c_void_p, array: Array) -> None:
        data = c_size_t(0), c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        _succeed(self._cl.clEnqueueReadBuffer(self.handle, buffer, 1, *data, 0, None, None))

    def finish(self) -> None:
        _succeed(self._cl.clFinish(self.handle))


def product_micros(_seconds: float, device: str, count: int, rows: int, depth: int) -> float:
    """`count` products of [rows,depth] by [depth,depth], in the best of four transpositions."""
    product = _library("libclblast.so.1").CLBlastSgemmStridedBatched
    random = np.random.default_rng(3)
    left, right = (random.standard_normal(n * depth, np.float32) for n in (rows, depth))
    result = np.zeros((rows, depth), np.float32)
    with ExitStack() as releases:
        queue = _Queue(device, releases)
        a, b, c = (queue.upload(np.tile(each.ravel(), count)) for each in (left, right, result))

        def matrix(buffer: c_void_p, pitch: int, size: int) -> tuple[Any, ...]:
            return buffer, c_size_t(0), c_size_t(pitch), c_size_t(size)

        def micros(turn_a: int, turn_b: int) -> float:
            arguments = (
                *(ROW_MAJOR, turn_a, turn_b, c_size_t(rows), c_size_t(depth), c_size_t(depth)),
                *(c_float(1), *matrix(a, depth if turn_a == PLAIN else rows, left.size)),
                *(*matrix(b, depth, right.size), c_float(0), *matrix(c, depth, result.size)),
                *(c_size_t(count), byref(queue.handle), None),
            )

            def run() -> None:
                _succeed(product(*arguments))
                queue.finish()

            run()
            queue.download(c, result)
            x = left.reshape(rows, depth) if turn_a == PLAIN else left.reshape(depth, rows).T
            y = right.reshape(depth, depth) if turn_b == PLAIN else right.reshape(depth, depth).T
            require_close(result, x @ y, 1e-5, "CLBlast's first product", relative=True)
            return host_micros(run)

        return min(itertools.starmap(micros, itertools.product((PLAIN, TRANSPOSED), repeat=2)))
