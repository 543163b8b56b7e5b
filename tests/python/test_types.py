"""The types that NumPy lacks, or does not default to in pixmill."""

import sys

import numpy as np
import pixmill
import pytest
from batch_support import assert_same
from pixmill import _bfloat16, _dlpack

# The second and third lie halfway between two bfloat16s.
FLOATS = np.array([[1, 1 + 2**-8, 1 + 3 * 2**-8, -2.5, np.inf]], np.float32)
BITS = np.array([[0x3F80, 0x3F80, 0x3F82, 0xC020, 0x7F80]], np.uint16)


@pytest.fixture(params=["with", "without"])
def ml_dtypes(request, monkeypatch):
    if request.param == "with":
        pytest.importorskip("ml_dtypes")
    else:
        monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    _bfloat16.bfloat16.cache_clear()
    yield request.param == "with"
    _bfloat16.bfloat16.cache_clear()


def test_bfloat16(client, ml_dtypes):
    half = client.convert(FLOATS, "bfloat16")
    assert (half.dtype.name == "bfloat16") == ml_dtypes
    assert half.tobytes() == BITS.tobytes() == _bfloat16.to_bfloat16(FLOATS).tobytes()
    widened = (BITS.astype(np.uint32) << 16).view(np.float32)
    assert_same(client.convert(half[:, ::-1], "float32"), widened[:, ::-1])
    assert client.download(client.upload(half)).tobytes() == BITS.tobytes()
    assert client.multiply(half, 0.5).dtype == half.dtype
    batch = client.batch(pixmill.Input().convert("bfloat16"), [FLOATS, -FLOATS])
    assert batch.array.tobytes() == np.stack([BITS, BITS ^ 0x8000]).tobytes()
    assert_same(client.batch(pixmill.Input().convert("float32"), batch.array).array[0], widened)

    view = batch.array[:, 0, ::2]
    capsule = view.__dlpack__()
    tensor = _dlpack._Tensor.from_address(_dlpack._pointer_of(capsule, b"dltensor"))
    assert (tensor.data, tensor.device_type) == (view.ctypes.data, 1)
    assert (tensor.code, tensor.bits) == (4, 16)
    assert (tensor.shape[:2], tensor.strides[:2]) == ([2, 3], [5, 2])


def test_int64_and_bool(client):
    large = np.array([[2**40, -(2**62), 0]])
    assert_same(client.transpose(large), large.T)
    assert_same(client.convert(np.array([0, 7], np.uint8), bool), np.array([False, True]))
    mask = np.array([[[True, False]], [[False, False]]])
    assert_same(client.batch(pixmill.Input().convert("int64"), mask).array, mask.astype(np.int64))
    assert client.transpose([[1, 2]]).dtype == np.int32
    assert client.transpose([[2**40]]).dtype == np.int64
