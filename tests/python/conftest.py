import os
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
# Last, so that an installed pixmill is the one tested.
sys.path += [str(ROOT / "client/python"), str(ROOT / "tests/e2e")]

import pixmill  # noqa: E402
from harness import BUILD, Daemon  # noqa: E402


@pytest.fixture(autouse=True)
def no_settings_of_the_caller(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIXMILL_ADDRESS", "PIXMILL_TOKEN", "PIXMILL_TLS")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIXMILLD", str(BUILD / "bin/pixmilld"))
    monkeypatch.setenv("PIXMILL_CACHE_DIR", str(BUILD / "tests/cache"))


@pytest.fixture(scope="session")
def daemon():
    settings = {"allow_shared_memory": "true", "pipelines": ROOT / "pipelines"}
    with Daemon(as_variables=True, max_request_bytes="16MiB", **settings) as running:
        yield running


@pytest.fixture
def client(daemon):
    with pixmill.Client(daemon.address) as connected:
        yield connected


@pytest.fixture
def image():
    return np.random.default_rng(1).integers(0, 256, (30, 44, 3), np.uint8)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Twelve files of different sizes, JPEG and PNG in turn."""
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(2)
    paths = [str(folder / f"{i}.{'png' if i % 2 else 'jpg'}") for i in range(12)]
    for i, path in enumerate(paths):
        Image.fromarray(random.integers(0, 256, (40 + i, 70 - i, 3), np.uint8)).save(path)
    return paths


@pytest.fixture
def png(image, tmp_path):
    Image.fromarray(image).save(tmp_path / "image.png")
    return tmp_path / "image.png"
