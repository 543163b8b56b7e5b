"""Arrays to the contract's tensors, and back."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._contract import Message, enum_values
from ._errors import BadRequest

Array: TypeAlias = NDArray[Any]
File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_TYPE_NUMBERS = enum_values("Tensor.DataType")
_TYPES = {number: np.dtype(name).newbyteorder("<") for name, number in _TYPE_NUMBERS.items()}


class Quantization(NamedTuple):
    """real = (stored - zero_point) * scale"""

    scale: float
    zero_point: int = 0


@dataclass(frozen=True, eq=False)
class Quantized:
    """A uint8 or int8 array that stands for real values."""

    array: Array
    scale: float
    zero_point: int = 0


def is_file(data: object) -> bool:
    return isinstance(data, str | os.PathLike | bytes | bytearray | memoryview)


def is_numbers(data: object) -> bool:
    """Whether it is Python's numbers, which have no type of their own."""
    return isinstance(data, int | float | list | tuple) and not isinstance(data, np.generic)


def type_number(dtype: DTypeLike) -> int:
    name = np.dtype(dtype).name
    if name not in _TYPE_NUMBERS:
        raise BadRequest(f"there is no {name} tensor; use one of {', '.join(_TYPE_NUMBERS)}")
    return _TYPE_NUMBERS[name]


def type_of(message: Message) -> np.dtype[Any]:
    return _TYPES[message.dtype]


def quantization_of(tensor: Message) -> Quantization | None:
    if not tensor.HasField("quantization"):
        return None
    return Quantization(tensor.quantization.scale, tensor.quantization.zero_point)


def as_array(data: Any) -> Array:
    """A file becomes its bytes, and Python's numbers int32 or float32."""
    if isinstance(data, Quantized):
        data = data.array
    if isinstance(data, str | os.PathLike):
        data = Path(data).read_bytes()
    if is_file(data):
        return np.frombuffer(bytes(data), np.uint8)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise BadRequest(f"the input is not an array: {error}") from None
    if array.dtype == object:
        raise BadRequest(f"a {type(data).__name__} is not an array, a path, bytes or a handle")
    if not is_numbers(data) or _holds_arrays(data):
        return array
    if array.dtype.kind == "f":
        return array.astype(np.float32)
    if array.dtype.kind == "i" and np.array_equal(array, array.astype(np.int32)):
        return array.astype(np.int32)
    return array


def _holds_arrays(data: Any) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return isinstance(data, np.ndarray)


def describe(data: object, array: Array, tensor: Message) -> None:
    """Sets all of a tensor but its content. `array` is as_array(data)."""
    tensor.dtype = type_number(array.dtype)
    tensor.shape.extend(array.shape)
    if isinstance(data, Quantized):
        tensor.quantization.scale = data.scale
        tensor.quantization.zero_point = data.zero_point


def dense_bytes(array: Array) -> Array:
    """In the contract's order. It copies only what is not so already."""
    dense = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return dense.reshape(-1).view(np.uint8)


def inline_array(tensor: Message) -> Array:
    # A bytearray, so that the array is writable.
    return np.frombuffer(bytearray(tensor.data), type_of(tensor)).reshape(tuple(tensor.shape))
