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


@pytest.fixture
def sharing_client(tmp_path):
    (tmp_path / "tuning.txt").write_text("[any]\nconv.wgmma_shares = 1\n")
    with pixmill.local(f"--tuning-file={tmp_path / 'tuning.txt'}") as client:
        yield client


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_small_requests_that_share_weights_get_their_own_bytes(sharing_client, dtype):
    client = sharing_client
    weights, bias = client.upload(noise(dtype, 512, 128, 3, 3)), client.upload(noise(dtype, 512))
    layer = pixmill.Input().conv2d(weights, bias, padding=1, layout="nhwc")
    padded = layer.pad_to(width=16, height=16)
    sides = [(7, 7), (8, 5), (7, 15), (6, 8), (7, 7), (7, 7), (7, 7)]
    items = [noise(dtype, 1, *side, 128) * 3.0**i for i, side in enumerate(sides)]
    alone = np.stack([client.run(padded, item) for item in items])
    assert_array_equal(client.batch(padded, items * 29).array, np.concatenate([alone] * 29))
