"""Arrays to the contract's tensors, and back."""

import io
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._bfloat16 import bfloat16, exportable, is_bfloat16, to_bfloat16
from ._contract import Message, enum_values
from ._errors import BadRequest

Array: TypeAlias = NDArray[Any]
File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_TYPE_NUMBERS = enum_values("Tensor.DataType")
_TYPE_NAMES = {number: name for name, number in _TYPE_NUMBERS.items()}
# The modes of Pillow whose bytes are not plain grey or RGB, with or without alpha.
_PLAIN_MODES = {
    "1": "L",
    "La": "LA",
    "PA": "RGBA",
    "RGBa": "RGBA",
    **dict.fromkeys(["P", "RGBX", "CMYK", "YCbCr", "HSV", "LAB"], "RGB"),
}


class ArrayInterface(Protocol):
    """As a Pillow image, which NumPy takes although its ArrayLike does not."""

    @property
    def __array_interface__(self) -> Any: ...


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


def is_open_file(data: Any) -> bool:
    """Of bytes. It can be iterated, but its lines are not inputs."""
    return isinstance(data, io.IOBase) and not isinstance(data, io.TextIOBase)


def is_file(data: object) -> bool:
    return isinstance(data, str | os.PathLike | bytes | bytearray | memoryview)


def is_numbers(data: object) -> bool:
    """Whether it is Python's numbers, which have no type of their own."""
    return isinstance(data, int | float | list | tuple) and not isinstance(data, np.generic)


def is_list_of_tensors(data: object) -> bool:
    """Whether it is a list or tuple of arrays, images or the like, and not of numbers."""
    first = data
    while isinstance(first, list | tuple) and first:
        first = first[0]
    return first is not data and not isinstance(
        first, int | float | np.generic | list | tuple | range
    )


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """Also of "bfloat16", and of PyTorch's types."""
    name = str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype
    if isinstance(name, str) and name.removeprefix("torch.") == "bfloat16":
        return bfloat16()
    result: np.dtype[Any] = np.dtype(name)
    return result


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def type_number(dtype: DTypeLike) -> int:
    dtype = as_dtype(dtype)
    name = "bfloat16" if is_bfloat16(dtype) else dtype.name
    if name not in _TYPE_NUMBERS:
        raise BadRequest(f"there is no {name} tensor; use one of {', '.join(_TYPE_NUMBERS)}")
    return _TYPE_NUMBERS[name]


def type_of(message: Message) -> np.dtype[Any]:
    return little_endian(as_dtype(_TYPE_NAMES[message.dtype]))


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
    array = _as_numpy_would(data)
    if not is_numbers(data) or is_list_of_tensors(data):
        return array
    if array.dtype.kind == "f":
        return array.astype(np.float32)
    if array.dtype.kind == "i" and np.array_equal(array, array.astype(np.int32)):
        return array.astype(np.int32)
    return array


def as_declared(data: Any, dtype: np.dtype[Any]) -> Any:
    """Gives the type to data of Python's or NumPy's default one, which nobody chose."""
    if not (is_numbers(data) or isinstance(data, np.ndarray | np.generic)):
        return data
    array = _as_numpy_would(data)
    if array.dtype.name in ("float64", "int64") and is_float(dtype):
        return to_bfloat16(array) if is_bfloat16(dtype) else array.astype(dtype, copy=False)
    if array.dtype.name == "int64":
        if not np.array_equal(converted := array.astype(dtype), array):
            raise BadRequest(f"{array.min()} to {array.max()} does not fit the pipeline's {dtype}")
        return converted
    return data


def from_torch_bfloat16(data: Any) -> Any:
    """Makes an array of such a tensor, which NumPy cannot. Anything else stays as it is."""
    torch = sys.modules.get("torch")
    if torch and isinstance(data, torch.Tensor) and data.dtype == torch.bfloat16:
        return np.asarray(data.view(torch.int16)).view(bfloat16())
    return data


def _as_numpy_would(data: Any) -> Array:
    if is_open_file(data):
        raise BadRequest("an open file is not an input; pass its path, or its bytes from read()")
    if _is_many_inputs(data):
        raise BadRequest(f"a {type(data).__name__} of inputs is not one input; map() runs each")
    data = from_torch_bfloat16(_with_plain_pixels(data))
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise BadRequest(f"the input is not an array: {error}") from None
    if array.dtype == object:
        raise BadRequest(f"a {type(data).__name__} is not an array, a path, bytes or a handle")
    return array


def _is_many_inputs(data: Any) -> bool:
    if is_list_of_tensors(data):
        return any(is_file(part) or isinstance(part, dict) for part in data)
    is_names = isinstance(data, np.ndarray) and data.dtype.kind in "SU"
    return is_names or isinstance(data, Iterator | set)


def _with_plain_pixels(data: Any) -> Any:
    """Converts the Pillow images that NumPy would read as indices, inks or the like."""
    if is_list_of_tensors(data):
        return [_with_plain_pixels(part) for part in data]
    pillow = sys.modules.get("PIL.Image")  # Not a dependency; whoever has an image has imported it.
    if pillow is None or not isinstance(data, pillow.Image):
        return data
    data.load()  # It may change the mode.
    mode = _PLAIN_MODES.get(data.mode)
    if data.mode == "P" and ("transparency" in data.info or data.palette.mode == "RGBA"):
        mode = "RGBA"
    try:
        # An array already, since NumPy 1 does not look into the images of a list.
        return np.asarray(data.convert(mode) if mode else data)
    except (ValueError, ImportError) as error:  # LAB needs Pillow 9.4, built with LittleCMS.
        raise BadRequest(f"Pillow cannot convert this {data.mode} image: {error}") from None


def describe(data: object, array: Array, tensor: Message) -> None:
    """Sets all of a tensor but its content. `array` is as_array(data)."""
    tensor.dtype = type_number(array.dtype)
    tensor.shape.extend(array.shape)
    if isinstance(data, Quantized):
        tensor.quantization.scale = data.scale
        tensor.quantization.zero_point = data.zero_point


def little_endian(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if is_bfloat16(dtype) else dtype.newbyteorder("<")


def dense_bytes(array: Array) -> Array:
    """In the contract's order. It copies only what is not so already."""
    dense = np.ascontiguousarray(array, little_endian(array.dtype))
    return dense.reshape(-1).view(np.uint8)


def inline_array(tensor: Message) -> Array:
    # A bytearray, so that the array is writable.
    array = np.frombuffer(bytearray(tensor.data), type_of(tensor))
    return exportable(array.reshape(tuple(tensor.shape)))
