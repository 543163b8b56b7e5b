"""bfloat16, which NumPy lacks."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dlpack

# Not plain uint16, so that nothing computes with the bits by mistake.
_BITS = np.dtype([("bfloat16", "<u2")])


@functools.cache
def bfloat16() -> np.dtype[Any]:
    """That of ml_dtypes if it is installed, or else a record of the bits."""
    try:
        import ml_dtypes  # type: ignore[import-not-found, unused-ignore]
    except ImportError:
        return _BITS
    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and (dtype == _BITS or dtype.name == "bfloat16")


def to_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    """Through float32, to nearest with ties to even."""
    floats = array.astype(np.float32)
    bits = floats.view(np.uint32).astype(np.int64)
    rounded = np.where(np.isnan(floats), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return rounded.astype(np.uint16).view(bfloat16())


class Bfloat16Array(np.ndarray[Any, Any]):
    """An array that torch.from_dlpack takes as bfloat16."""

    def __dlpack__(self, /, **options: Any) -> Any:  # type: ignore[override, unused-ignore]
        if not is_bfloat16(self.dtype):  # As after astype().
            return super().__dlpack__(**options)
        device = _dlpack.CPU, 0
        _dlpack.refuse_copies(device, options.get("dl_device"), options.get("copy"))
        code = _dlpack.TYPE_CODES["bfloat16"]
        return _dlpack.capsule(self, self.ctypes.data, device, code, 2, self.shape, self.strides)


def exportable(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(Bfloat16Array) if is_bfloat16(array.dtype) else array
