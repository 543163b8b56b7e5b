"""DLPack capsules for what NumPy cannot export: a GPU's memory, and bfloat16.

NumPy exports a stand-in of the same shape, whose description is then rewritten. So the deleter is
NumPy's, in C, which a consumer may call from any thread and while Python shuts down.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

CPU, CUDA = 1, 2
TYPE_CODES = {"i": 0, "u": 1, "f": 2, "bfloat16": 4, "b": 6}


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class _Keeper(bytearray):
    """The stand-in's one element, through which it keeps the real memory alive."""

    owner: object


_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule(
    owner: object,
    address: int,
    device: tuple[int, int],
    code: int,
    itemsize: int,
    shape: Sequence[int],
    strides: Sequence[int],
) -> Any:
    """`strides` are in bytes. The capsule, and what consumes it, refer to `owner`."""
    keeper = _Keeper(itemsize)
    keeper.owner = owner
    stand_in: Any = np.ndarray(shape, f"u{itemsize}", keeper, strides=[0] * len(shape))
    exported = stand_in.__dlpack__()
    tensor = _Tensor.from_address(_pointer_of(exported, b"dltensor"))
    tensor.data, tensor.code = address, code
    tensor.device_type, tensor.device_id = device
    if tensor.strides:  # NumPy leaves them out where they cannot matter.
        for axis, stride in enumerate(strides):
            tensor.strides[axis] = stride // itemsize
    return exported


def refuse_copies(device: tuple[int, int], dl_device: Any, copy: bool | None) -> None:
    if copy or (dl_device is not None and tuple(dl_device) != device):
        raise BufferError("this array is exported only where it lies; copy the result")
