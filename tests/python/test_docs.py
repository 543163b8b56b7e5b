"""The docs' samples run as they are written, their links resolve, and their lists are complete."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import like_torchvision
import numpy as np
import pytest
import references
from conftest import ROOT
from harness import BUILD, execute
from http_calls import HttpDaemon
from numpy.testing import assert_allclose
from PIL import Image

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QWEN = "Qwen/Qwen2-VL-2B-Instruct"


def samples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


@pytest.fixture
def run_page(daemon, image, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIXMILL_ADDRESS", daemon.address)
    Image.fromarray(image).resize((400, 300)).save("photo.jpg")
    variables = {}

    def run(page):
        for sample in samples(page, "python"):
            exec(sample.replace('device="cuda"', 'device="cpu"'), variables)
        return variables

    yield run
    if "client" in variables:
        variables["client"].close()


def assert_turned_as_by_pillow(tilted, upright):
    expected = np.asarray(Image.fromarray(upright).rotate(15, Image.BILINEAR))
    inner = np.s_[50:-50, 50:-50]  # The borders differ.
    assert_allclose(tilted[inner].astype(int), expected[inner], atol=1)


def test_the_readme(run_page, monkeypatch):
    torch, torchvision = mock.Mock(from_dlpack=np.from_dlpack, Tensor=mock.Mock), mock.Mock()
    torchvision.datasets.ImageFolder.return_value.samples = [("photo.jpg", 7)] * 2
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "torchvision", torchvision)
    variables = run_page("README.md")
    assert (variables["model"].call_args.args[0] == variables["array"]).all()
    assert torch.from_numpy.call_args.args[0].tolist() == [7, 7]
    square = variables["client"].run(variables["square"], "photo.jpg")
    assert_turned_as_by_pillow(variables["tilted"], square)
    tensor = variables["array"].transpose(1, 2, 0)
    assert_allclose(
        (tensor - references.MEAN) / references.STDDEV,
        references.imagenet("photo.jpg").transpose(1, 2, 0),
        atol=1e-5,
    )


def test_feeding_a_model(run_page):
    variables = run_page("docs/feed-a-model.md")
    batch = variables["batch"]
    assert (batch.indices.tolist(), list(batch.errors)) == ([0, 2], [1])
    assert_allclose(batch.array, [references.imagenet("photo.jpg")] * 2, atol=1e-5)
    assert_allclose(variables["in_photo"], [[100, 100, 200, 200]])
    assert variables["labelled"]["mask"].shape == (1, 512, 512)


def test_sizes_and_boxes(run_page, capsys):
    run_page("docs/sizes.md")
    assert capsys.readouterr().out == "(224, 308, 3)\n(2, 3, 224, 224)\n"


def test_using_a_models_own_preprocessing(run_page, monkeypatch):
    dino = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 256}}
    # A folder comes before a name on the hub.
    for name, config in {"facebook/dinov2-small": dino, QWEN: {"model_type": "qwen2_vl"}}.items():
        Path(name).mkdir(parents=True)
        Path(name, "preprocessor_config.json").write_text(json.dumps(config))
    Path("pipelines").mkdir()
    monkeypatch.setitem(sys.modules, "torchvision", mock.Mock(transforms=like_torchvision))
    variables = run_page("docs/pretrained.md")
    assert variables["batch"]["pixel_values"].shape == (2, 3, 224, 224)
    assert variables["patches"]["pixel_values"].shape == (2 * 22 * 28, 1176)
    assert variables["patches"]["image_grid_thw"].tolist() == [[1, 22, 28]] * 2
    assert variables["views"].array.shape == (2, 3, 224, 224)
    assert (
        json.loads(Path("pipelines/dino.json").read_text())["outputs"][0]["name"] == "pixel_values"
    )


def test_training(run_page):
    variables = run_page("docs/train.md")
    batch = variables["batch"]
    assert batch.labels.tolist() == [variables["labels"][i] for i in batch.indices]
    assert batch.array.shape == (2, 3, 224, 224)
    assert (batch.array[0] != batch.array[1]).any()  # One photo, and two draws.
    assert [next(iter(step)) for step in variables["views"].draws[0][0].ran] == ["crop", "resize"]
    assert variables["mixed"].array.shape == (6, 3, 224, 224)
    assert_allclose(variables["targets"].sum(1), 1, rtol=1e-6)


def test_making_thumbnails(run_page):
    Path("photos").mkdir()
    Path("pipelines").mkdir()
    shutil.copy("photo.jpg", "photos/a.jpg")
    settings = {
        "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}",
        "PIXMILL_ADDRESS": os.environ["PIXMILL_ADDRESS"],
    }
    ended = execute("sh", "-ec", "".join(samples("docs/thumbnails.md", "sh")), env=settings)
    assert ended.returncode == 0, ended.stderr
    run_page("docs/thumbnails.md")
    sizes = {
        "small.jpg": (320, 240),
        "square.webp": (128, 128),
        "squares/a.jpg": (256, 256),
        "small/a.jpg": (320, 240),
        "a.webp": (320, 240),
    }
    assert {name: Image.open(name).size for name in sizes} == sizes
    assert Image.open("small.jpg").info["progressive"]
    with HttpDaemon("pipelines") as daemon:
        answer = daemon.post("preview", Path("photo.jpg").read_bytes())
    assert answer.body == Path("a.webp").read_bytes()


def test_processing_frames(run_page):
    assert run_page("docs/frames.md")["levels"] == [0, 0, 40, 80]


def test_the_python_reference(run_page):
    variables = run_page("docs/python.md")
    small, tilted = variables["small"], variables["tilted"]
    assert (variables["mirrored"] == small[:, ::-1]).all()
    assert (variables["difference"] == abs(tilted.astype(int) - small)).all()
    assert_turned_as_by_pillow(tilted, small)
    assert Image.open("thumbnail.jpg").size == (256, 256)


def test_every_flag_of_the_daemon_is_described():
    flags = set(re.findall(r"--[a-z-]+", execute(BUILD / "bin/pixmilld", "--help").stdout))
    described = set(re.findall(r"`(--[a-z-]+)`", (ROOT / "docs/daemon.md").read_text()))
    assert described == flags - {"--help", "--version"}


def test_every_metric_is_described_with_its_labels(daemon):
    described = {}
    for row in re.findall(r"^\| (`.*?) \|(.*?)\|", (ROOT / "docs/metrics.md").read_text(), re.M):
        names, labels = (re.findall(r"`(\w+)`", cell) for cell in row)
        described |= dict.fromkeys(names, set(labels))
    page = daemon.get("/metrics")
    served = {}
    for name in re.findall(r"^# TYPE pixmill_(\w+)", page, re.M):
        labels = re.search(rf"^pixmill_{name}(?:_count)?(?:{{(.*)}})? ", page, re.M)[1]
        served[name] = set(re.findall(r'(\w+)="', labels or ""))
    assert described == served


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in links_of(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / path for path, _ in links_of(PAGES[0])}
