"""--jpeg-decoder: a client cannot tell who decoded, but the counter can."""

import io
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, Daemon, execute
from PIL import Image, ImageOps

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "client/python"))
import pixmill  # noqa: E402

DATA = Path(os.environ.get("PIXMILL_DATA", ROOT.parent / "shared/data"))
DECODE = pixmill.Input().decode()


@pytest.fixture(scope="module")
def on_device():
    with Daemon(jpeg_decoder="device") as running:
        yield running


@pytest.fixture(scope="module")
def on_host():
    with Daemon(jpeg_decoder="host") as running:
        yield running


def jpeg(width, height, **options):
    pixels = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", **options)
    return file.getvalue()


def by_pillow(file):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB"))


def decode(daemon, files, graph=DECODE):
    """Each file's item, and how many files the host and the device decoded."""

    def counts():
        labels = ('decoder="host"', 'decoder="device"')
        return np.array([daemon.metric("pixmill_images_decoded_total", label) for label in labels])

    before = counts()
    with pixmill.Client(daemon.address, timeout=200) as client:
        items = list(client.map(graph, files))
    return items, tuple(counts() - before)


def is_covered(file):
    """Whether docs/jpeg.md says that the device takes it."""
    image = Image.open(io.BytesIO(file))
    if image.format != "JPEG" or image.info.get("progressive"):
        return False
    sampling = [layer[1:3] for layer in image.layer]
    usual = sampling[0] in [(1, 1), (2, 1), (2, 2)] and sampling[1:] in ([], [(1, 1), (1, 1)])
    channels_in_last_scan = file[file.rindex(b"\xff\xda") + 4]
    return usual and channels_in_last_scan == len(sampling)


def test_a_stream_of_sound_and_faulty_files_ends_as_on_the_host(on_device, on_host):
    sound = [jpeg(30 + 41 * i, 200 - 17 * i, subsampling=i % 3) for i in range(9)]
    # A fill byte may come before a marker, but the device gives up on one within the data.
    filled = sound[8].replace(b"\xff\x00", b"\xff\xff\x00", 1)
    files = [sound[8][:3000], jpeg(40, 30, progressive=True), filled, *sound]
    items, counts = decode(on_device, files)
    expected, host_counts = decode(on_host, files)
    assert (counts, host_counts) == ((2, 9), (11, 0))
    assert isinstance(items[0].error, pixmill.BadImage)
    assert items[0].error.args == expected[0].error.args
    for item, other in zip(items[1:], expected[1:], strict=True):
        np.testing.assert_array_equal(item.array, other.array)
    for item in items[3:]:
        np.testing.assert_array_equal(item.array, by_pillow(item.source))


def test_later_steps_give_the_same_tensor(on_device, on_host):
    exif = Image.Exif()
    exif[0x0112] = 6
    files = [jpeg(300, 200), jpeg(150, 333, exif=exif)]
    graph = DECODE.resize(shorter_side=64, filter="linear_antialias").transpose(2, 0, 1)
    items, counts = decode(on_device, files, graph)
    assert counts == (0, 2)
    for item, other in zip(items, decode(on_host, files, graph)[0], strict=True):
        np.testing.assert_array_equal(item.array, other.array)


def test_auto_measures_both_decoders_where_the_tuning_allows(tmp_path):
    tuning = tmp_path / "tuning.txt"
    tuning.write_text("[any]\njpeg.auto = 1\n")
    file = jpeg(64, 48)
    with Daemon(tuning_file=tuning) as daemon:
        assert [decode(daemon, [file])[1] for _ in range(2)] == [(1, 0), (0, 1)]


def test_an_unknown_decoder_is_a_usage_error():
    result = execute(BUILD / "bin/pixmilld", "--jpeg-decoder=gpu")
    assert result.returncode == 2
    assert "--jpeg-decoder" in result.stderr


@pytest.mark.skipif(not DATA.is_dir(), reason="PIXMILL_DATA names no folder of photographs")
def test_the_decoders_agree_on_photographs(on_device, on_host):
    paths = sorted(DATA.rglob("*.jp*g"))
    assert paths
    for path in paths:
        file = path.read_bytes()
        (item,), counts = decode(on_device, [file])
        (expected,), _ = decode(on_host, [file])
        assert counts == ((0, 1) if is_covered(file) else (1, 0)), path
        np.testing.assert_array_equal(item.array, expected.array, str(path))
