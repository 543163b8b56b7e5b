"""An array in a GPU's memory."""

import math
from typing import Any

import numpy as np

from . import _dlpack
from ._bfloat16 import bfloat16, exportable, is_bfloat16
from ._cuda import Gpu, gpu_at
from ._errors import BadRequest
from ._tensors import Array


class CudaArray:
    """Dense and finished, so any stream may use it at once.

    torch.from_dlpack, and its like in JAX and CuPy, take it without a copy.
    """

    def __init__(
        self, gpu: Gpu, address: int, shape: tuple[int, ...], dtype: np.dtype[Any], owner: object
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._gpu, self._owner = gpu, owner
        self._address = address if self.nbytes else 0

    @property
    def device(self) -> str:
        return f"cuda:{self._gpu.ordinal}"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<pixmill.CudaArray {self.dtype} {self.shape} on {self.device}>"

    def __array__(self, *_: object, **__: object) -> Array:
        raise TypeError(f"the array is on {self.device}; use numpy(), or torch.from_dlpack()")

    def numpy(self) -> Array:
        """A copy on the host, made once the GPU has done all that is queued."""
        array = np.empty(self.shape, self.dtype)
        if self.nbytes:
            self._gpu.fence().wait()
            self._gpu.copy(array.ctypes.data, self._address, self.nbytes)
        return exportable(array)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        typestr = "<V2" if is_bfloat16(self.dtype) else self.dtype.str
        data = self._address, False
        return {"version": 3, "shape": self.shape, "typestr": typestr, "data": data}

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CUDA, self._gpu.ordinal

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        device, size = self.__dlpack_device__(), self.dtype.itemsize
        _dlpack.refuse_copies(device, dl_device, copy)
        code = _dlpack.TYPE_CODES["bfloat16" if is_bfloat16(self.dtype) else self.dtype.kind]
        strides = _dense_strides(self.shape, size)
        return _dlpack.capsule(self, self._address, device, code, size, self.shape, strides)


def _dense_strides(shape: tuple[int, ...], itemsize: int) -> list[int]:
    return [math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape))]


def as_cuda_array(data: Any) -> CudaArray | None:
    """Also of another library's, such as a PyTorch tensor. None for anything else."""
    if isinstance(data, CudaArray):
        return data
    if (interface := getattr(data, "__cuda_array_interface__", None)) is None:
        return None
    shape, address = tuple(interface["shape"]), interface["data"][0]
    dtype = bfloat16() if interface["typestr"][1:] == "V2" else np.dtype(interface["typestr"])
    dense = _dense_strides(shape, dtype.itemsize)
    strides = zip(shape, interface.get("strides") or dense, dense, strict=True)
    if not shape or not address or any(size > 1 and a != b for size, a, b in strides):
        raise BadRequest("an array on a GPU must be contiguous and not empty")
    return CudaArray(gpu_at(address), address, shape, dtype, data)
