import numpy as np
import pytest
from harness import Daemon
from PIL import Image


@pytest.fixture(scope="session")
def daemon():
    with Daemon() as running:
        yield running


@pytest.fixture
def pixels(tmp_path, monkeypatch):
    """An image, which is also in.png and in.npy of an otherwise empty working directory."""
    monkeypatch.chdir(tmp_path)
    array = np.random.default_rng(1).integers(0, 256, (30, 44, 3), np.uint8)
    Image.fromarray(array).save("in.png")
    np.save("in.npy", array)
    return array
