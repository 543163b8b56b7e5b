"""Convolution by Hopper's matrix instructions. These run only on such a GPU."""

import re

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_faults import LAUNCH, Faults, faulty

RANDOM = np.random.default_rng(5)


@pytest.fixture(autouse=True)
def hopper(client):
    if not re.search(r"NVIDIA G?H\d", client.describe().devices[0].name):
        pytest.skip("it needs an NVIDIA Hopper GPU")


def noise(dtype, *shape):
    return RANDOM.standard_normal(shape).astype(dtype)


def test_a_driver_that_fails_the_check_gets_the_older_kernels(client, tmp_path):
    layer = pixmill.Input().conv2d(noise("f4", 16, 32, 3, 3), padding=1, layout="nhwc")
    x = noise("f4", 1, 9, 16, 32)
    usual = client.execute(layer, x)
    assert "hopper_conv" in usual.stats.kernels
    faults = Faults(tmp_path)
    faults.inject(LAUNCH, "skip", kernel="hopper_conv")
    with (
        faulty(faults, cache_dir=tmp_path / "cache") as (daemon, _),
        pixmill.Client(daemon.address) as other,
    ):
        assert "without Hopper's matrix instructions" in daemon.log()
        older = other.execute(layer, x)
    assert "hopper_conv" not in older.stats.kernels
    assert_allclose(older.array, usual.array, atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "precision"), [("float16", "full"), ("float32", "full"), ("float32", "reduced")]
)
def test_small_requests_that_share_tiles_get_their_own_bytes(client, dtype, precision):
    weights, bias = client.upload(noise(dtype, 512, 128, 3, 3)), client.upload(noise(dtype, 512))
    x = pixmill.Input()
    layer = x.conv2d(weights, bias, padding=1, layout="nhwc", precision=precision)
    residual = (layer + x.concat(x, x, x, axis=3)).clamp(0).pad_to(width=16, height=16)
    sides = [(7, 7), (8, 5), (7, 15), (6, 8), (7, 7), (7, 7), (7, 7)]
    items = [noise(dtype, 1, *side, 128) * 3.0**i for i, side in enumerate(sides)]
    items[4][0, 3, 3, 0] = np.nan
    alone = np.stack([client.run(residual, item) for item in items])
    for work in residual, residual.flip(horizontal=True, probability=0):
        batch = client.batch(work, items * 29)
        assert batch.stats.batch_size > 50
        assert_array_equal(batch.array, np.concatenate([alone] * 29))
