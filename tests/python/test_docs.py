"""The Python in the docs runs as it is written."""

import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import references
from conftest import ROOT
from numpy.testing import assert_allclose
from PIL import Image


@pytest.fixture
def run_page(daemon, image, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIXMILL_ADDRESS", daemon.address)
    Image.fromarray(image).resize((400, 300)).save("photo.jpg")
    variables = {}

    def run(page, **given):
        variables.update(given)
        text = (ROOT / page).read_text().replace('device="cuda"', 'device="cpu"')
        for block in re.findall(r"^```python\n(.*?)^```", text, re.S | re.M):
            exec(block, variables)
        return variables

    yield run
    variables["client"].close()


def assert_turned_as_by_pillow(tilted, upright):
    expected = np.asarray(Image.fromarray(upright).rotate(15, Image.BILINEAR))
    inner = np.s_[50:-50, 50:-50]  # The borders differ.
    assert_allclose(tilted[inner].astype(int), expected[inner], atol=1)


def test_the_manual(run_page):
    variables = run_page("docs/python.md")
    assert (variables["results"] == variables["small"][:, ::-1]).all()
    assert_turned_as_by_pillow(variables["tilted"], variables["small"])
    assert Image.open(Path("thumbnail.jpg")).size == (256, 256)


def test_the_page_on_batches(run_page):
    batch = run_page("docs/batches.md")["batch"]
    assert (batch.indices.tolist(), list(batch.errors)) == ([0, 2], [1])
    assert_allclose(batch.array, [references.imagenet("photo.jpg")] * 2, atol=1e-5)


def test_the_readme(run_page, monkeypatch):
    numpy_as_torch = types.SimpleNamespace(from_dlpack=np.from_dlpack, from_numpy=np.asarray)
    monkeypatch.setitem(sys.modules, "torch", numpy_as_torch)
    variables = run_page("README.md", paths=["photo.jpg"] * 2, labels=[7, 7])
    assert (variables["x"] == variables["array"]).all()
    assert variables["y"].tolist() == [7, 7]
    square = variables["client"].run(variables["square"], "photo.jpg")
    assert_turned_as_by_pillow(variables["tilted"], square)
    tensor = variables["array"].transpose(1, 2, 0)
    assert_allclose(
        (tensor - references.MEAN) / references.STDDEV,
        references.imagenet("photo.jpg").transpose(1, 2, 0),
        atol=1e-5,
    )
