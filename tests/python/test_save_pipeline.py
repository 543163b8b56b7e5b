"""save_pipeline() and its command, and the arrays that a pipeline takes in place of files."""

import json
import sys

import numpy as np
import pixmill
import pytest
from batch_support import assert_same, with_pixmill
from harness import Daemon, execute
from PIL import Image

X = pixmill.Input()
IMAGE, MASK = pixmill.Input("image"), pixmill.Input("mask")
CUT = IMAGE.random_crop(8).random_flip()
PIECES = X.decode().pad_to(multiple=16).tiles(16)
OFFSETS = np.arange(6, dtype=np.uint8).reshape(1, 3, 2)[:, :, 1]
WORKS = {
    "single": X.crop(5, 4).add(OFFSETS).add(2),
    "random": {"image": CUT, "mask": MASK.follow(CUT), "step1": CUT, "data0": CUT.flip()},
    "ragged": {
        "rows": PIECES.join_rows(),
        "count": PIECES.shape_of([0], scalar=True),
        "padded": PIECES.pad_to(axis=0, largest=True),
    },
    "steps": [{"crop": {"x": pixmill.uniform(0, 9), "width": 3, "height": 3}}],
}
SCALED = (
    pixmill.Input("x")
    .crop(window=pixmill.Input("at"))
    .add(pixmill.Quantized(np.int8([4]), 0.5, 2), dtype="float32")
)
TENSORS = {"x": np.ones((6, 6), np.float32), "at": np.int32([1, 1, 2, 3])}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "new"
    for name, work in WORKS.items():
        pixmill.save_pipeline(work, folder / f"{name}.json", description='Its "ö".')
    pixmill.save_pipeline(SCALED, str(folder / "tensors.json"), inputs=TENSORS)
    logo = folder.parent / "logo.png"
    Image.new("RGB", (2, 2), "red").save(logo)
    pixmill.save_pipeline(X.paste(logo), folder / "logo.json")
    logo.unlink()
    with Daemon(pipelines=folder, allow_shared_memory=True) as daemon:
        yield daemon


@pytest.fixture
def serving(saved):
    with pixmill.Client(saved.address) as client:
        yield client


@pytest.mark.parametrize("name", list(WORKS))
def test_a_saved_work_gives_the_same_outputs(serving, photos, name):
    arrays = [np.asarray(Image.open(path)) for path in photos]
    work = WORKS[name] if name != "steps" else [{"decode": {}}, *WORKS[name]]

    def sources(items):
        return {"image": items, "mask": items} if name == "random" else items

    expected = serving.batch(work, sources(photos), seed=5)
    for items in (photos, arrays, photos[:5] + arrays[5:]):
        batch = serving.batch(name, sources(items), seed=5)
        assert list(batch.arrays) == list(expected.arrays)
        for label, array in expected.arrays.items():
            assert_same(batch[label], array)
        assert {k: list(v) for k, v in batch.counts.items()} == {
            k: list(v) for k, v in expected.counts.items()
        }
    first = next(iter(expected.arrays))
    alone = serving.execute(name, sources(arrays[0]), seed=5)[first]
    assert_same(alone, serving.execute(work, sources(photos[0]), seed=5)[first])


def test_what_the_daemon_says_of_them(serving):
    info = serving.describe().pipelines["ragged"]
    assert info.description == 'Its "ö".'
    assert info.outputs["rows"] == pixmill.TensorInfo(np.uint8, (-1, 16, 16, 3), False, True)
    assert not info.outputs["padded"].joined


def test_tensor_inputs_and_constants(serving, image):
    other = {"x": np.arange(80, dtype=np.float32).reshape(8, 10), "at": np.int32([2, 1, 5, 4])}
    assert_same(serving.run("tensors", other), serving.run(SCALED, other))
    assert serving.run("logo", image)[1, 1].tolist() == [255, 0, 0]


def test_an_array_must_be_like_the_decoded_file(serving, image):
    for wrong in (image[..., 0], image.astype(np.float32), image.transpose(2, 0, 1)):
        with pytest.raises(pixmill.BadRequest, match=r"the decoded image, UINT8 \[-1,-1,3\]"):
            serving.run("ragged", wrong)
    assert list(serving.batch("ragged", [image[..., :2], image]).errors) == [0]
    # The graph had no decode of its own, and takes any array.
    grey = np.ascontiguousarray(image[..., :1])
    assert_same(serving.run("single", grey), serving.run(WORKS["single"], grey))


def test_a_shipped_pipeline_takes_arrays_and_handles(client, image, png):
    expected = client.run("imagenet", png)
    for data in (image, client.upload(image), Image.fromarray(image)):
        assert_same(client.run("imagenet", data), expected)


@pytest.mark.parametrize(
    ("work", "name", "options", "message"),
    [
        ("imagenet", "a.json", {}, "only a graph"),
        (X.flip(), "a b.json", {}, "would not load"),
        (X.flip(), "a", {}, "would not load"),
        (X.flip(), "a.json", {"inputs": {"y": b""}}, "not among"),
        (X.warp(pixmill.Input("m")), "a.json", {}, "pass a typical array"),
        (X.add(pixmill.Handle("h", (1,), np.dtype("u1"))), "a.json", {}, "handle cannot be saved"),
        (pixmill.Constant(1).add(1), "a.json", {}, "needs an Input"),
        ([{"flop": {}}], "a.json", {}, "flop"),
        ({"": X.flip()}, "a.json", {}, "1 to 128 bytes"),
        (X.brightness(pixmill.per_item(np.arange(10**5) / 7)), "a.json", {}, "1 MiB"),
    ],
)
def test_refusals_write_nothing(tmp_path, work, name, options, message):
    with pytest.raises(ValueError, match=message):
        pixmill.save_pipeline(work, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_the_command(tmp_path, png):
    config = {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 9}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))

    def save(*arguments):
        variables = {"PYTHONPATH": with_pixmill()["PYTHONPATH"]}
        return execute(sys.executable, "-B", "-m", "pixmill", "save", *arguments, env=variables)

    ended = save(tmp_path, tmp_path / "served/vit.json", "--set", "image_mean=[0, 0.5, 1]")
    assert ended.returncode == 0, ended.stderr
    with Daemon(pipelines=tmp_path / "served") as daemon, pixmill.Client(daemon.address) as client:
        expected = client.batch(pixmill.from_pretrained(tmp_path, image_mean=[0, 0.5, 1]), [png])
        assert_same(client.batch("vit", [png])["pixel_values"], expected["pixel_values"])
    ended = save(tmp_path / "served", tmp_path / "none.json")
    assert ended.returncode == 1
    assert "Traceback" not in ended.stderr
