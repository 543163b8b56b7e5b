"""--jpeg-encoder: a client cannot tell who encoded, but the counter can."""

import io
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import Daemon
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "client/python"))
import pixmill  # noqa: E402

DATA = Path(os.environ.get("PIXMILL_DATA", ROOT.parent / "shared/data"))


@pytest.fixture(scope="module")
def daemon():
    with Daemon(
        jpeg_decoder="device", jpeg_encoder="device", allow_shared_memory="true"
    ) as running:
        yield running


@pytest.fixture
def client(daemon):
    with pixmill.Client(daemon.address, timeout=200) as connected:
        yield connected


def noise(width, height):
    return np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)


def by_pillow(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels)).save(file, "JPEG", **options)
    return file.getvalue()


def counts(daemon):
    """Of the files that the host and the device have encoded."""
    labels = ('encoder="host"', 'encoder="device"')
    return np.array([daemon.metric("pixmill_images_encoded_total", label) for label in labels])


def test_a_batch_gives_pillows_files_whoever_decodes(daemon, client):
    files = [by_pillow(noise(30 + 41 * i, 200 - 17 * i)) for i in range(9)]
    files[4] = files[4].replace(b"\xff\x00", b"\xff\xff\x00", 1)  # The device hands this one back.
    before = counts(daemon)
    batch = client.batch(pixmill.Input().encode("jpeg", quality=85), [*files, files[0][:900]])
    assert batch.array == [by_pillow(Image.open(io.BytesIO(x)), quality=85) for x in files]
    assert list(batch.errors) == [9]
    assert tuple(counts(daemon) - before) == (1, 8)


def test_metadata_lies_where_pillow_puts_it(daemon, client):
    profile = bytes(16) + b"RGB " + bytes(range(256)) * 300
    source = by_pillow(noise(50, 40), icc_profile=profile)
    before = counts(daemon)
    file = client.run(pixmill.Input().encode("jpeg", keep_profile=True), source).tobytes()
    assert file == by_pillow(Image.open(io.BytesIO(source)), quality=90, icc_profile=profile)
    assert tuple(counts(daemon) - before) == (0, 1)


def test_only_the_files_bytes_are_downloaded(daemon, client):
    frame = np.tile(np.arange(200, dtype=np.uint8)[:, None], (600, 4, 3))
    held = client.upload(frame)
    before = daemon.metric("pixmill_bytes_total", 'flow="downloaded"')
    file = client.encode(held, "jpeg")
    assert file == by_pillow(frame, quality=90)
    downloaded = daemon.metric("pixmill_bytes_total", 'flow="downloaded"') - before
    assert len(file) <= downloaded < len(file) + 64


def test_a_batchs_files_come_through_shared_memory_and_may_outgrow_it(daemon, client):
    work = pixmill.Input().encode("jpeg", quality=95)
    small, large = ([client.upload(noise(side + i, side)) for i in range(4)] for side in (250, 900))
    for held, inline in ((small, True), (small, False), (large, False), (small, False)):
        expected = [by_pillow(client.download(x), quality=95) for x in held]
        before = daemon.metric("pixmill_bytes_total", 'flow="sent"')
        assert client.batch(work, held).array == expected
        sent = daemon.metric("pixmill_bytes_total", 'flow="sent"') - before
        assert (sent > len(expected[0])) == inline


def test_auto_measures_both_encoders_where_the_tuning_allows(tmp_path):
    tuning = tmp_path / "tuning.txt"
    tuning.write_text("[any]\njpeg_encode.auto = 1\n")
    with (
        Daemon(tuning_file=tuning) as daemon,
        pixmill.Client(daemon.address, timeout=200) as client,
    ):
        for expected in ((1, 0), (1, 1)):
            assert client.encode(noise(64, 48), "jpeg") == by_pillow(noise(64, 48), quality=90)
            assert tuple(counts(daemon)) == expected


@pytest.mark.skipif(not DATA.is_dir(), reason="PIXMILL_DATA names no folder of photographs")
@pytest.mark.parametrize("quality", [30, 85, 100])
def test_photographs_stay_on_the_device(daemon, client, quality):
    images = [np.asarray(Image.open(x).convert("RGB")) for x in sorted(DATA.rglob("*_640.jpg"))]
    assert images
    before = counts(daemon)
    files = client.batch(pixmill.Input().encode("jpeg", quality=quality), images).array
    assert files == [by_pillow(image, quality=quality) for image in images]
    assert tuple(counts(daemon) - before) == (0, len(images))
