"""AVIF and HEIC, against Pillow and pillow-heif where they are installed, and else against the
libraries' own programs."""

import functools
import struct

import cv2
import numpy as np
import PIL
import pixmill
import pytest
from harness import Daemon
from image_files import (
    avif,
    box,
    by_pillow,
    converted,
    exif,
    grid,
    heic,
    heif,
    item_of,
    noise,
    photo,
    saved,
)
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms

try:
    import pillow_heif

    pillow_heif.register_heif_opener()
    PILLOW_READS_BOTH = int(PIL.__version__.split(".")[0]) >= 12
except ImportError:
    PILLOW_READS_BOTH = False

RGB, RGBA, GREY = (saved(photo(mode=mode), "PNG") for mode in ("RGB", "RGBA", "L"))
WIDE = cv2.imencode(".png", np.asarray(photo(66, 64)).astype(np.uint16) * 256 + 99)[1].tobytes()
WRITERS = {"AVIF": avif, "HEIC": heic}


def reference(file, mode):
    if not PILLOW_READS_BOTH:
        program = "avifdec --depth 8" if b"av1C" in file else "heif-convert"
        file = converted(f"{program} IN OUT", file, "png")
    return by_pillow(file, mode)


@functools.cache
def tile(kind):
    return WRITERS[kind](saved(photo(64, 64), "PNG"))


@pytest.mark.parametrize(
    ("kind", "source", "options"),
    [
        ("AVIF", "RGB", "--yuv 420"),
        ("AVIF", "RGB", "--yuv 422 --range limited --cicp 1/1/1"),
        ("AVIF", "RGB", "--lossless"),
        ("AVIF", "RGBA", "--yuv 420"),
        ("AVIF", "RGBA", "--yuv 444 --premultiply"),
        ("AVIF", "GREY", "--yuv 400"),
        ("AVIF", "WIDE", "--yuv 420 --depth 10"),
        ("AVIF", "WIDE", "--yuv 444 --depth 12"),
        ("HEIC", "RGB", ""),
        ("HEIC", "RGB", "-p chroma=444 --matrix_coefficients=1 --thumb 16"),
        ("HEIC", "RGBA", ""),
        ("HEIC", "GREY", ""),
        ("HEIC", "WIDE", "--bit-depth 10"),
    ],
)
def test_pixels(client, kind, source, options):
    file = WRITERS[kind](globals()[source], options)
    rgba, info = client.decode(file, color="rgba"), client.probe(file)
    # Versions of libheif round in different ways, and the programs keep more bits.
    slack = {"AVIF": 0, "HEIC": 2 if source == "WIDE" else 1}[kind]
    slack = 3 if source == "WIDE" and not PILLOW_READS_BOTH else slack
    assert_allclose(rgba, reference(file, "RGBA"), atol=slack)
    assert_array_equal(client.decode(file), rgba[..., :3])
    assert_allclose(client.decode(file, color="rgba", dtype="uint16") / 257, rgba, atol=4)
    depth = int(options[-2:]) if source == "WIDE" else 8
    assert (info.format, info.depth, info.frames) == (kind, depth, 1)
    assert info.has_alpha == (source == "RGBA")
    stored = client.decode(file, stored=True)
    assert stored.shape == (info.height, info.width, info.channels)
    assert_allclose(stored / (2**depth - 1) * 255, rgba[..., : info.channels], atol=4)


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirror", [None, 0, 1])
def test_the_files_own_turn_and_mirror_overrule_exif(client, kind, turns, mirror):
    coding, data, properties = item_of(tile(kind), 64, 64)
    notes = (b"Exif", bytes(4) + exif(6)[6:], [])
    brand = kind.lower().encode()
    plain = client.decode(heif([(coding, data, properties)], [], brand))
    properties.append(box(b"irot", bytes([turns])))
    expected = np.rot90(plain, turns)
    if mirror is not None:
        properties.append(box(b"imir", bytes([mirror])))
        expected = np.flip(expected, mirror)
    file = heif([(coding, data, properties), notes], [(b"cdsc", 2, [1])], brand)
    assert_array_equal(client.decode(file), expected)
    if PILLOW_READS_BOTH:
        assert_allclose(client.decode(file), by_pillow(file), atol=1)


def test_a_photo_laid_out_as_by_ios_18(client):
    """A turned grid, whose thumbnail, gain map and EXIF also belong to a tone-mapped item."""
    one = item_of(tile("HEIC"), 64, 64)
    gain = box(b"auxC", bytes(4), b"urn:com:apple:photo:2020:aux:hdrgainmap\0")
    notes = (b"Exif", struct.pack(">I", 6) + exif(6), [])
    items = [grid(2, 3, 180, 100, box(b"irot", b"\3")), *[one] * 7]
    items += [(*one[:2], [*one[2], gain]), (b"tmap", bytes(62), []), notes, notes]
    references = [(b"dimg", 1, range(2, 8)), (b"dimg", 10, [1, 9]), (b"cdsc", 12, [10])]
    references += [(b"thmb", 8, [1, 10]), (b"auxl", 9, [1, 10]), (b"cdsc", 11, [10, 1])]
    file = heif(items, references)
    tiled = np.tile(client.decode(heif([one], [])), (2, 3, 1))
    assert_array_equal(client.decode(file), np.rot90(tiled[:100, :180], -1))
    info = client.probe(file)
    assert (info.width, info.height, info.frames, info.has_alpha) == (100, 180, 1, False)


def test_an_avif_grid_and_an_animation(client):
    pixels = noise(64, 128, 3)
    source = saved(Image.fromarray(pixels), "PNG")
    assert_array_equal(client.decode(avif(source, "--lossless --grid 2x1")), pixels)
    animation = avif(source, "--lossless IN IN")
    assert_array_equal(client.decode(animation), pixels)
    assert client.probe(animation).frames == 3


@pytest.mark.parametrize("kind", WRITERS)
def test_a_profile_is_found(client, kind):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert client.probe(WRITERS[kind](saved(photo(), "PNG", icc_profile=profile))).has_profile
    assert not client.probe(tile(kind)).has_profile


@pytest.mark.parametrize("kind", WRITERS)
def test_a_cut_file_is_an_error(client, kind):
    for size in (30, 200, len(tile(kind)) - 9):
        with pytest.raises(pixmill.BadImage, match=f"{kind} file is cut short"):
            client.decode(tile(kind)[:size])


@pytest.mark.parametrize("kind", WRITERS)
def test_limits_hold_before_decoding(client, kind):
    brand, one = kind.lower().encode(), item_of(tile(kind), 64, 64)
    with pytest.raises(pixmill.BadImage, match="far more parts"):
        client.decode(heif([one] * 5000, [], brand))
    with pytest.raises(pixmill.BadImage, match="far more parts"):
        client.decode(heif([grid(1, 2, 64, 64)], [(b"dimg", 1, [1, 1])], brand))
    with pytest.raises(pixmill.BadRequest, match="max-image-pixels|too large"):
        client.decode(heif([item_of(tile(kind), 20000, 20000)], [], brand))


def test_another_coding_is_named(client):
    _, data, properties = item_of(tile("HEIC"), 64, 64)
    with pytest.raises(pixmill.BadImage, match='coded as "vvc1"'):
        client.decode(heif([(b"vvc1", data, properties)], []))


def test_a_missing_library_is_named_and_found_once_it_is_there(tmp_path):
    packages = {"AVIF": "libavif15", "HEIC": "libheif1"}
    # The loader gives up at a file of the right name that is no library.
    blocks = [tmp_path / "libavif.so.15", tmp_path / "libheif.so.1"]
    for path in blocks:
        path.touch()
    with (
        Daemon(env={"LD_LIBRARY_PATH": str(tmp_path)}) as daemon,
        pixmill.Client(daemon.address) as client,
    ):
        for (kind, package), path in zip(packages.items(), blocks, strict=True):
            with pytest.raises(pixmill.BadImage, match=f"{kind} needs.*package {package}"):
                client.decode(tile(kind))
            path.unlink()
            assert client.probe(tile(kind)).format == kind
