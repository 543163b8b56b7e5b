"""The few NPP calls that are peers, through ctypes. Addresses are of device memory."""

import ctypes
import os
import sys
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_double, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

from peer import PeerAbsent

INTER_LINEAR = 2


class StreamContext(Structure):
    _fields_ = (
        ("stream", c_void_p),
        ("device", c_int),
        ("multiprocessors", c_int),
        ("threads_per_multiprocessor", c_int),
        ("threads_per_block", c_int),
        ("shared_bytes_per_block", c_size_t),
        ("capability_major", c_int),
        ("capability_minor", c_int),
        ("stream_flags", c_uint),
        ("reserved", c_int),
    )


class Size(Structure):
    _fields_ = (("width", c_int), ("height", c_int))


class Rect(Structure):
    _fields_ = (("x", c_int), ("y", c_int), ("width", c_int), ("height", c_int))


class Version(Structure):
    _fields_ = (("major", c_int), ("minor", c_int), ("build", c_int))


_BATCH_ENTRY_FIELDS = (
    ("source", c_void_p),
    ("source_step", c_int),
    ("target", c_void_p),
    ("target_step", c_int),
    ("matrix", c_void_p),
)


class AffineBatchEntry(Structure):
    _fields_ = (*_BATCH_ENTRY_FIELDS, ("scratch", c_double * 6))


class PerspectiveBatchEntry(Structure):
    _fields_ = (*_BATCH_ENTRY_FIELDS, ("scratch", c_double * 9))


def _find_core_library() -> Path:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    folders = [
        *(Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":") if entry),
        toolkit / "lib64",
        *toolkit.glob("targets/*/lib"),
        *(folder for entry in sys.path for folder in Path(entry).glob("nvidia/*/lib")),
        *Path("/usr/lib").glob("*-linux-gnu"),
    ]
    for folder in folders:
        if found := sorted(folder.glob("libnppc.so.*")):
            return found[0]
    raise PeerAbsent("no libnppc in LD_LIBRARY_PATH, CUDA_HOME or the nvidia-npp package")


def batch_table(
    kind: str, sources: Sequence[int], targets: Sequence[int], row_bytes: int, matrix: int
) -> bytearray:
    """The list that a batch warp reads from device memory. `kind` is Affine or Perspective."""
    entry = AffineBatchEntry if kind == "Affine" else PerspectiveBatchEntry
    return bytearray().join(
        bytes(entry(source, row_bytes, target, row_bytes, matrix))
        for source, target in zip(sources, targets, strict=True)
    )


class Npp:
    """Calls on packed 3-channel UINT8 images, queued on the context's stream."""

    def __init__(self, context: StreamContext) -> None:
        core = _find_core_library()
        self._context = context
        self._core, self._exchange, self._geometry = (
            ctypes.CDLL(str(core.with_name(core.name.replace("nppc", name))), ctypes.RTLD_GLOBAL)
            for name in ("nppc", "nppidei", "nppig")
        )

    def version(self) -> str:
        self._core.nppGetLibVersion.restype = POINTER(Version)
        version = self._core.nppGetLibVersion().contents
        return f"{version.major}.{version.minor}.{version.build}"

    def _call(self, library: ctypes.CDLL, name: str, *arguments: Any) -> None:
        status = getattr(library, name)(*arguments, self._context)
        if status < 0:  # Positive values are warnings.
            raise RuntimeError(f"{name} returned status {status}")

    def transpose(self, source: int, target: int, width: int, height: int) -> None:
        images = c_void_p(source), c_int(3 * width), c_void_p(target), c_int(3 * height)
        self._call(self._exchange, "nppiTranspose_8u_C3R_Ctx", *images, Size(width, height))

    def init_warp_batch(self, kind: str, table: int, count: int) -> None:
        self._call(self._geometry, f"nppiWarp{kind}BatchInit_Ctx", c_void_p(table), c_uint(count))

    def warp_batch(self, kind: str, table: int, count: int, width: int, height: int) -> None:
        whole = Rect(0, 0, width, height)
        self._call(
            self._geometry,
            f"nppiWarp{kind}Batch_8u_C3R_Ctx",
            Size(width, height),
            whole,
            whole,
            c_int(INTER_LINEAR),
            c_void_p(table),
            c_uint(count),
        )
