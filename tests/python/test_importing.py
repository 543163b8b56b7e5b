"""from_pretrained and from_torchvision beside Pillow and NumPy, without PyTorch or a network.

test_transformers.py and test_from_torchvision.py compare them with those libraries themselves.
"""

import importlib.metadata
import json
import sys

import like_torchvision as tv
import numpy as np
import pixmill
import pytest
import references
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from pixmill._steps import Steps
from sample_files import files_with_a_transparent_color, opened, picture, saved, unusual_files

HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}


def config(name, **settings):
    return {"image_processor_type": f"{name}ImageProcessor", **HALVES, **settings}


def steps_of(work):
    return Steps(work if isinstance(work, dict) else {"output": work}, {"image": b""}).messages


def planes(image, size, resample=Image.BICUBIC):
    return (np.asarray(image.resize(size, resample)) / 127.5 - 1).transpose(2, 0, 1)


@pytest.fixture(scope="module")
def images():
    random = np.random.default_rng(4)
    return [picture(random, 70, 40), picture(random, 30, 48)]


@pytest.fixture
def run(client, images):
    def run(name, **settings):
        batch = client.batch(
            pixmill.from_pretrained(config(name, **settings)), list(map(saved, images))
        )
        assert batch.errors == {}
        return batch

    return run


def test_a_centre_crop_rounds_down(run, images):
    expected = [
        planes(images[0], (35, 20))[:, 2:18, 9:25],
        planes(images[1], (20, 32))[:, 8:24, 2:18],
    ]
    assert_allclose(run("CLIP", size=20, crop_size=16)["pixel_values"], expected, atol=1e-5)


def test_detr_pads_to_the_largest_with_a_mask(run, images):
    batch = run("Detr", size=20, max_size=33, resample=3)
    values, mask = np.zeros((2, 3, 32, 33)), np.zeros((2, 32, 33), np.int64)
    for i, (width, height) in enumerate([(33, 19), (20, 32)]):
        values[i, :, :height, :width] = planes(images[i], (width, height))
        mask[i, :height, :width] = 1
    assert_allclose(batch["pixel_values"], values, atol=1e-5)
    assert_array_equal(batch["pixel_mask"], mask, strict=True)


def test_qwen_joins_its_patches(run, images):
    batch = run("Qwen2VL", patch_size=4, min_pixels=64, max_pixels=2000)
    assert_array_equal(batch["image_grid_thw"], np.array([[1, 8, 14], [1, 12, 8]]), strict=True)
    assert batch["pixel_values"].shape == (8 * 14 + 12 * 8, 3 * 2 * 4 * 4)
    third = planes(images[1], (32, 48))[:, None, 4:8, :4].repeat(2, 1)
    assert_allclose(batch["pixel_values"][8 * 14 + 2], third.ravel(), atol=1e-5)


def test_tiles_come_with_their_counts(run, images):
    batch = run("GotOcr2", size=16, crop_to_patches=True, max_patches=2)
    assert batch["num_patches"].tolist() == [3, 3]
    assert_allclose(batch["pixel_values"][1], planes(images[0], (32, 16))[..., 16:], atol=1e-5)
    assert_allclose(batch["pixel_values"][5], planes(images[1], (16, 16)), atol=1e-5)
    assert run("Gemma3", size=16)["num_crops"].tolist() == [0, 0]


def test_unusual_files_are_opened_as_by_pillow(client):
    files = unusual_files()
    if int(Image.__version__.split(".")[0]) < 10:
        del files["deep_rgba_tiff"]  # It cannot open OpenCV's.
    bare = pixmill.from_pretrained(
        config("ViT"), do_resize=False, do_rescale=False, do_normalize=False
    )
    for name, file in files.items():
        expected = np.asarray(ImageOps.exif_transpose(opened(file)).convert("RGB"))
        assert_array_equal(client.run(bare, file).transpose(1, 2, 0), expected, name)
    as_stored = client.run(pixmill.from_torchvision([]), files["turned"])
    assert_array_equal(as_stored, opened(files["turned"]))


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("whitens", [True, False])
def test_do_convert_rgb_whitens_a_transparent_color(client, whitens):
    steps = dict.fromkeys(("do_resize", "do_rescale", "do_normalize"), False)
    bare = pixmill.from_pretrained(config("ViT", do_convert_rgb=whitens, **steps))
    for name, (file, color) in files_with_a_transparent_color().items():
        expected = np.array(opened(file).convert("RGB"))
        if whitens and color:
            assert (transparent := (expected == color).all(-1)).any()
            expected[transparent] = 255
        assert_array_equal(client.run(bare, file).transpose(1, 2, 0), expected, name)


def test_pillow_images_of_any_mode_become_rgb(client, images):
    rgba = Image.merge("RGBA", [*images[0].split(), images[0].convert("L")])
    modes = [rgba.convert(mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "CMYK")]
    work = pixmill.from_pretrained(config("ViT", size=16, resample=3))
    expected = [planes(image.convert("RGB"), (16, 16)) for image in modes]
    batch = client.batch(work, [*modes, saved(rgba)], placements=True)
    assert batch.errors == {}
    assert_allclose(batch.array, [*expected, expected[1]], atol=1e-5)
    for row in range(len(modes)):
        assert_allclose(batch.placement(row).to_input([16, 16]), [70, 40], atol=1e-4)
    unchanged = client.run(pixmill.from_torchvision([]), modes[2])
    assert_array_equal(unchanged, np.asarray(modes[2].convert("RGB")), strict=True)


@pytest.mark.parametrize(
    "array", [np.zeros((9, 9, 3), np.float32), np.zeros((3, 9, 9), np.uint8), np.uint8(1)]
)
@pytest.mark.filterwarnings("ignore:pixmill.s resize takes")
def test_an_array_that_is_no_image_is_refused(client, array):
    with pytest.raises(pixmill.BadRequest, match=r"must be UINT8 \[H,W\], or \[H,W,C\]"):
        client.run(pixmill.from_pretrained(config("ViT", size=16)), array)


def test_imports_take_no_more_launches_than_hand_written_steps(client, photos):
    written = pixmill.Input().resize(shorter_side=256, filter="linear_antialias").crop(224, 224)
    written = written.normalize(references.MEAN, references.STDDEV, scale=1 / 255).transpose(
        2, 0, 1
    )
    steps = [tv.Resize(256), tv.transform("CenterCrop", size=(224, 224)), tv.ToTensor()]
    timm = {"pretrained_cfg": {"interpolation": "bilinear"}}
    expected = client.execute(written, photos[0])
    for work in (
        pixmill.from_torchvision(
            tv.Compose([*steps, tv.Normalize(references.MEAN, references.STDDEV)])
        ),
        pixmill.from_pretrained(timm),
    ):
        result = client.execute(work, photos[0])
        assert_array_equal(result.array, expected.array)
        assert result.stats.launches == expected.stats.launches


def test_each_version_scales_bytes_to_its_own_last_bit(client):
    levels = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    floats = levels.transpose(2, 0, 1).astype(np.float32)
    v2 = "torchvision.transforms.v2._misc"
    steps = [tv.transform("ToImage", v2), tv.transform("ToDtype", v2, dtype="float32", scale=True)]
    multiplied = client.run(pixmill.from_torchvision(steps), levels)
    assert_array_equal(multiplied, floats * np.float32(1 / 255))
    assert_array_equal(client.run(pixmill.from_torchvision(tv.ToTensor()), levels), floats / 255)


def test_a_random_shortest_size_scales_once_and_rounds_down(client):
    for height, width, least, most in [(23, 97, 26, None), (19, 90, 9, 40), (93, 55, 48, 39)]:
        scale = min(least / min(height, width), (most or np.inf) / max(height, width))
        fields = {"min_size": [least], "max_size": most, "interpolation": "nearest"}
        work = pixmill.from_torchvision(tv.transform("RandomShortestSize", **fields))
        resized = client.run(work, np.zeros((height, width, 3), np.uint8))
        assert resized.shape == (int(height * scale), int(width * scale), 3)


def test_a_random_order_takes_each_order_alike(client):
    pads = [
        tv.transform("Pad", padding=(1, 0, 0, 0), fill=i, padding_mode="constant")
        for i in (1, 2, 3)
    ]
    work = pixmill.from_torchvision(tv.transform("RandomOrder", transforms=pads))
    rows = client.batch(work, np.zeros((300, 1, 1, 3), np.uint8), seed=1).array[:, 0, :3, 0]
    counts = np.unique(rows, axis=0, return_counts=True)[1]
    assert len(counts) == 6 and counts.min() > 25


@pytest.mark.parametrize("resample", ["bilinear", "bicubic"])
def test_a_rotation_is_within_one_level_of_pillows(client, images, resample):
    fields = {"degrees": (33, 33), "expand": False, "center": None, "fill": (9, 99, 199)}
    work = pixmill.from_torchvision(
        tv.transform("RandomRotation", interpolation=resample, **fields)
    )
    expected = images[0].rotate(33, getattr(Image, resample.upper()), fillcolor=fields["fill"])
    errors = abs(client.run(work, np.asarray(images[0])).astype(int) - np.asarray(expected))
    assert errors.max() <= 1 and errors.mean() < 0.01


CLIP = config("CLIP", size={"shortest_edge": 99}, crop_size={"height": 88, "width": 88})
OLD = {**HALVES, "size": 99, "crop_size": 88}
OWN, NESTED, MODEL = "preprocessor_config.json", "processor_config.json", "config.json"


@pytest.mark.parametrize(
    "files",
    [
        {OWN: OLD | {"feature_extractor_type": "CLIPFeatureExtractor", "unheard_of": 1}},
        {OWN: OLD | {"image_processor_type": "CLIPImageProcessorFast", "do_pad": None}},
        {OWN: OLD | {"image_processor_type": "CLIPImageProcessorPil", "crop_size": [88.0, 88]}},
        {NESTED: {"image_processor": CLIP}, OWN: config("ViT")},
        {NESTED: {"processor_class": "CLIPProcessor"}, OWN: CLIP},
        {MODEL: {"model_type": "clip"}, OWN: OLD},
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_spelling_gives_the_same_steps(tmp_path, files, encoding):
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content, indent=1), encoding, newline="\r\n")
    expected = steps_of(pixmill.from_pretrained(CLIP))
    for place in (tmp_path, str(tmp_path / next(iter(files)))):
        assert steps_of(pixmill.from_pretrained(place)) == expected
    assert steps_of(pixmill.from_pretrained(tmp_path.parent, subfolder=tmp_path.name)) == expected
    assert steps_of(pixmill.from_pretrained(tmp_path, size=98)) != expected


@pytest.mark.parametrize(
    ("version", "order"), [("12.1.1", 1), ("12.2.0", 2), ("13.0.dev0", 3), (None, 3)]
)
def test_the_passes_follow_the_installed_pillow(monkeypatch, version, order):
    def installed(name):
        if version is None:
            raise importlib.metadata.PackageNotFoundError(name)
        return version

    monkeypatch.setattr(importlib.metadata, "version", installed)
    for work in (pixmill.from_pretrained(CLIP), pixmill.from_torchvision(tv.Resize(9))):
        assert steps_of(work)[1].resize.pass_order == order


@pytest.mark.parametrize(
    ("settings", "overrides", "named"),
    [
        (config("Donut"), {}, "DonutImageProcessor"),
        ({"model_type": "donut"}, {}, "donut"),
        (CLIP, {"sise": 3}, "sise"),
        (CLIP, {"size": {"longest_edge": 3}}, "size"),
        (CLIP, {"size": 2**40}, "size"),
        (CLIP, {"crop_size": None}, "crop_size"),
        (CLIP, {"resample": 9}, "resample"),
        (CLIP, {"do_resize": "false"}, "do_resize"),
        (CLIP, {"image_mean": [1, 2]}, "image_mean"),
        (CLIP, {"image_std": 0}, "image_std"),
        (CLIP, {"rescale_factor": float("nan")}, "rescale_factor"),
        (CLIP, {"data_format": "channels_last"}, "data_format"),
        (config("LlavaNext"), {}, "image_grid_pinpoints"),
        ({"pretrained_cfg": {"input_size": [1, 9, 9]}}, {}, "input_size"),
        ({"pretrained_cfg": {}}, {"crop_mode": "rrc"}, "crop_mode"),
    ],
)
def test_what_cannot_be_expressed_is_named(settings, overrides, named):
    with pytest.raises(ValueError, match=named):
        pixmill.from_pretrained(settings, **overrides)


def test_a_transform_that_cannot_be_expressed_is_named():
    with pytest.raises(ValueError, match="ElasticTransform"):
        pixmill.from_torchvision(tv.Compose([tv.ToTensor(), tv.transform("ElasticTransform")]))
    with pytest.raises(ValueError, match="Resize"):
        pixmill.from_torchvision(tv.transform("Resize", module="mine", size=3))


def test_a_missing_or_broken_file_is_named(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="absent"):
        pixmill.from_pretrained(str(tmp_path / "absent"))
    with pytest.raises(ValueError, match=f"has no {OWN}"):
        pixmill.from_pretrained(tmp_path)
    (tmp_path / OWN).write_text("version https://git-lfs")
    with pytest.raises(ValueError, match=f"{OWN} is not JSON"):
        pixmill.from_pretrained(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"pixmill\[hub\]"):
        pixmill.from_pretrained("facebook/dinov2-small")
