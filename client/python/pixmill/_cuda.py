"""A GPU's memory and fences, through NVIDIA's driver.

Some calls would break a stream capture that the user has begun on another thread. The methods
that make them say "on the consumer's thread": only inside one of the user's own calls.
"""

import collections
import contextlib
import ctypes
import functools
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from ._errors import FailedPrecondition

_DRIVER = "libcuda.so.1"
# From cuda.h.
_OUT_OF_MEMORY, _NOT_READY, _NOT_SUPPORTED = 2, 600, 801
_CAPTURE_MODE_RELAXED = 2
_EVENT_SLEEPS_WITHOUT_TIMING = 3
_STREAM_NON_BLOCKING = 1
_POINTER_DEVICE_ORDINAL = 9
_PINNED = _POSIX_DESCRIPTOR = _ON_DEVICE = 1
_READ_WRITE = 3


class CudaError(FailedPrecondition):
    """NVIDIA's driver is missing, or one of its calls failed."""


class _AllocationProperties(ctypes.Structure):
    _fields_ = [
        ("type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("location_id", c_int),
        ("unused", c_uint64 * 2),
    ]


class _Driver:
    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL(_DRIVER)
        except OSError as error:
            raise CudaError(f'"cuda" needs NVIDIA\'s driver; try device="cpu" ({error})') from None
        # For calls that never wait. Giving up Python's lock would cost more than they do.
        self.quick = ctypes.PyDLL(_DRIVER)
        self.call("cuInit", 0)

    def call(self, name: str, *arguments: Any, allow: int = 0) -> int:
        status: int = getattr(self.library, name)(*arguments)
        if status in (0, allow):
            return status
        text = ctypes.c_char_p()
        self.library.cuGetErrorName(status, byref(text))
        message = f"{name} failed with {text.value.decode() if text.value else status}"
        raise MemoryError(message) if status == _OUT_OF_MEMORY else CudaError(message)


_driver = functools.cache(_Driver)


class Fence:
    """Is passed when some work on a GPU is done."""

    def __init__(self, gpu: "Gpu") -> None:
        self._gpu = gpu
        try:
            self.event = gpu.spare_events.pop()
        except IndexError:
            self.event = c_void_p()
            _driver().call("cuEventCreate", byref(self.event), _EVENT_SLEEPS_WITHOUT_TIMING)
        self._passed = False
        weakref.finalize(self, gpu.spare_events.append, self.event).atexit = False

    def is_passed(self) -> bool:
        if not self._passed:
            with self._gpu.current() as call:
                self._passed = call("cuEventQuery", self.event, allow=_NOT_READY) == 0
        return self._passed

    def wait(self) -> None:
        if not self._passed:
            with self._gpu.current() as call:
                call("cuEventSynchronize", self.event)
            self._passed = True


class DeviceMemory:
    """Freed by the first Gpu.free_garbage() after it is collected."""

    def __init__(self, gpu: "Gpu", address: int, size: int, free: Callable[[], object]) -> None:
        self.address, self.size = address, size
        gpu.free_after(self, free)


class Gpu:
    """One device, in its primary context, which is the one that PyTorch, JAX and CuPy use."""

    def __init__(self, ordinal: int) -> None:
        driver, count = _driver(), c_int()
        driver.call("cuDeviceGetCount", byref(count))
        if ordinal >= count.value:
            raise CudaError(f"there is no cuda:{ordinal}; this process sees {count.value} GPUs")
        device, uuid, self._context = c_int(), ctypes.create_string_buffer(16), c_void_p()
        driver.call("cuDeviceGet", byref(device), ordinal)
        driver.call("cuDeviceGetUuid_v2", uuid, device)
        driver.call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        self.ordinal, self.uuid = ordinal, uuid.raw
        self.has_fences = hasattr(driver.library, "cuCtxRecordEvent")  # Since CUDA 12.5.
        self.spare_events: collections.deque[c_void_p] = collections.deque()
        self._properties = _AllocationProperties(_PINNED, _POSIX_DESCRIPTOR, _ON_DEVICE, ordinal)
        self._garbage: collections.deque[Callable[[], object]] = collections.deque()
        self._fenced_garbage: list[tuple[Fence, Callable[[], object]]] = []
        self._garbage_lock = threading.Lock()
        self._stream = c_void_p()
        with self.current() as call:
            call("cuStreamCreate", byref(self._stream), _STREAM_NON_BLOCKING)

    @contextlib.contextmanager
    def current(self) -> Iterator[Callable[..., int]]:
        """Also lets this thread allocate and wait while another captures a stream."""
        driver, mode = _driver(), c_int(_CAPTURE_MODE_RELAXED)
        if status := driver.quick.cuCtxPushCurrent_v2(self._context):
            raise CudaError(f"CUDA's context cannot be used (error {status}), as after a fork")
        driver.quick.cuThreadExchangeStreamCaptureMode(byref(mode))
        try:
            yield driver.call
        finally:
            driver.quick.cuThreadExchangeStreamCaptureMode(byref(mode))
            driver.quick.cuCtxPopCurrent_v2(byref(c_void_p()))

    def fence(self) -> Fence:
        """For all that is queued now, on any stream. On the consumer's thread.

        Unless `has_fences`, it waits for that work.
        """
        with self.current() as call:
            fence = Fence(self)
            if self.has_fences:
                status = call("cuCtxRecordEvent", self._context, fence.event, allow=_NOT_SUPPORTED)
                self.has_fences = status == 0
            if not self.has_fences:
                call("cuCtxSynchronize")
                call("cuEventRecord", fence.event, self._stream)
        return fence

    def copy(self, target: int, source: int, size: int) -> None:
        """Between any two kinds of memory, beside the user's streams. It sleeps until done."""
        with self.current() as call:
            fence = Fence(self)
            call("cuMemcpyAsync", c_uint64(target), c_uint64(source), c_size_t(size), self._stream)
            call("cuEventRecord", fence.event, self._stream)
        fence.wait()

    @functools.cached_property
    def granularity(self) -> int:
        """What the size of exported memory is a multiple of."""
        size = c_size_t()
        with self.current() as call:
            call("cuMemGetAllocationGranularity", byref(size), byref(self._properties), 0)
        return size.value

    def allocate(self, size: int) -> DeviceMemory:
        address = c_uint64()
        with self.current() as call:
            call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return DeviceMemory(self, address.value, size, lambda: call("cuMemFree_v2", address))

    def allocate_exported(self, size: int) -> tuple[DeviceMemory, int]:
        """Also gives a file descriptor for it, which the caller closes."""
        handle, address, descriptor = c_uint64(), c_uint64(), c_int()
        length, zero = c_size_t(size), c_uint64(0)
        access = (c_int * 3)(_ON_DEVICE, self.ordinal, _READ_WRITE)
        with self.current() as call, contextlib.ExitStack() as undo:
            call("cuMemCreate", byref(handle), length, byref(self._properties), zero)
            undo.callback(call, "cuMemRelease", handle)
            call("cuMemAddressReserve", byref(address), length, zero, zero, zero)
            undo.callback(call, "cuMemAddressFree", address, length)
            call("cuMemMap", address, length, zero, handle, zero)
            undo.callback(call, "cuMemUnmap", address, length)
            call("cuMemSetAccess", address, length, access, c_size_t(1))
            call("cuMemExportToShareableHandle", byref(descriptor), handle, _POSIX_DESCRIPTOR, zero)
            return DeviceMemory(self, address.value, size, undo.pop_all().close), descriptor.value

    def pin(self, address: int, size: int) -> Callable[[], object]:
        """Returns what unpins it, for free_after()."""
        with self.current() as call:
            call("cuMemHostRegister_v2", c_void_p(address), c_size_t(size), 0)
        return lambda: call("cuMemHostUnregister", c_void_p(address))

    def free_after(self, owner: object, free: Callable[[], object]) -> None:
        weakref.finalize(owner, self._garbage.append, free).atexit = False

    def free_garbage(self, *, wait: bool = False) -> None:
        """Frees what was collected, as far as the GPU is past it. On the consumer's thread."""
        with self._garbage_lock:
            if dropped := [self._garbage.popleft() for _ in range(len(self._garbage))]:
                fence = self.fence()
                self._fenced_garbage += [(fence, free) for free in dropped]
            if wait and self._fenced_garbage:
                self._fenced_garbage[-1][0].wait()
            while self._fenced_garbage and self._fenced_garbage[0][0].is_passed():
                with self.current():
                    self._fenced_garbage.pop(0)[1]()


_gpu = functools.cache(Gpu)


def gpu_named(device: object) -> Gpu | None:
    """None for "cpu". A torch.device prints as its name."""
    match = re.fullmatch(r"(cpu|cuda)(?::(\d+))?", str(device))
    if not match:
        raise ValueError(f'device is "cpu", "cuda" or "cuda:N", not {device!r}')
    if match[1] == "cpu":
        return None
    if match[2]:
        return _gpu(int(match[2]))
    torch = sys.modules.get("torch")
    return _gpu(torch.cuda.current_device() if torch and torch.cuda.is_available() else 0)


def gpu_at(address: int) -> Gpu:
    ordinal = c_int()
    _driver().call(
        "cuPointerGetAttribute", byref(ordinal), _POINTER_DEVICE_ORDINAL, c_uint64(address)
    )
    return _gpu(ordinal.value)
