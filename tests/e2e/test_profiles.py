"""Decode's to_srgb against lcms2, and its background against Pillow."""

import struct
import zlib

import cv2
import icc
import numpy as np
import pytest
from icc import opened, saved
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from raw import Connection, noise

COLORS = Image.fromarray(noise(40, 51, 3))
GREYS = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16))
INKS = Image.frombytes("CMYK", (51, 40), noise(40, 51, 4).tobytes())
RAMP = np.linspace(0, 1, 64)
P3 = icc.matrix(icc.DISPLAY_P3, icc.SRGB_CURVE)


@pytest.fixture(scope="module")
def decode(daemon):
    with Connection(daemon.address) as connection:
        yield lambda file, **fields: connection.run([{"decode": fields}], file)


def assert_looks_like(got, expected):
    errors = icc.delta_e(got, expected)
    assert errors.mean() < 0.2
    assert errors.max() < 2


def png_with(image, **chunks):
    file = saved(image, "PNG")
    parts = [name.encode() + data for name, data in chunks.items()]
    framed = [struct.pack(f">I{len(x)}sI", len(x) - 4, x, zlib.crc32(x)) for x in parts]
    return file[:33] + b"".join(framed) + file[33:]


PROFILES = {
    "display p3": (COLORS, P3),
    "adobe rgb": (COLORS, icc.matrix(icc.ADOBE_RGB, icc.gamma(2.2))),
    "prophoto": (COLORS, icc.matrix(icc.PRO_PHOTO, icc.gamma(1.8))),
    "three curves": (COLORS, icc.matrix(icc.REC_709, *map(icc.gamma, (1.8, 2.2, 2.6)))),
    "grey black": (COLORS, icc.matrix(icc.DISPLAY_P3, icc.sampled(0.03 + 0.97 * RAMP**2))),
    "rgb table": (COLORS, icc.table(b"RGB ")),
    "grey": (GREYS, icc.profile(b"GRAY", {"kTRC": icc.gamma(1.8)})),
    "grey in lab": (GREYS, icc.profile(b"GRAY", {"kTRC": icc.gamma(1.3)}, b"Lab ")),
    "cmyk": (INKS, icc.table(b"CMYK")),
}


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_a_profile_gives_lcms2s_colours(decode, name, kind):
    image, profile = PROFILES[name]
    file = saved(image, kind, icc_profile=profile)
    expected = icc.to_srgb(opened(file), profile)
    assert_looks_like(decode(file, to_srgb=True), expected)
    assert icc.delta_e(decode(file), expected).mean() > 1


def test_palettes_alpha_and_grey_results_take_a_profile(decode):
    palette = COLORS.quantize(50)
    expected = icc.to_srgb(palette.convert("RGB"), P3)
    assert_looks_like(decode(saved(palette, "PNG", icc_profile=P3), to_srgb=True), expected)
    for profile in (P3, icc.table(b"RGB ")):
        rgba = np.dstack([COLORS, noise(40, 51)])
        file = saved(Image.fromarray(rgba), "WEBP", lossless=True, exact=True, icc_profile=profile)
        got = decode(file, to_srgb=True, color="RGBA")
        assert_array_equal(got[..., 3], rgba[..., 3])
        assert_looks_like(got[..., :3], icc.to_srgb(opened(file).convert("RGB"), profile))
    grey = icc.profile(b"GRAY", {"kTRC": icc.gamma(1)})
    got = decode(saved(GREYS, "PNG", icc_profile=grey), to_srgb=True, color="GRAY")
    assert got.ravel()[[0, 1, 128, 255]].tolist() == [0, 13, 188, 255]


P3_POINTS = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
SRGB_POINTS = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
LINEAR, USUAL = struct.pack(">I", 100000), struct.pack(">I", 45455)
PACKED_P3 = b"p\0\0" + zlib.compress(P3)


@pytest.mark.parametrize(
    ("chunks", "profile"),
    [
        ({"gAMA": LINEAR}, icc.matrix(icc.REC_709, icc.gamma(1))),
        ({"gAMA": USUAL, "cHRM": P3_POINTS}, icc.matrix(icc.DISPLAY_P3, icc.gamma(2.2))),
        ({"gAMA": LINEAR, "iCCP": PACKED_P3}, P3),
        ({"cICP": b"\x0c\x0d\0\1"}, P3),
        ({"cICP": b"\x09\x08\0\1", "iCCP": PACKED_P3}, icc.matrix(icc.REC_2020, icc.gamma(1))),
        ({"cICP": b"\xff\xff\0\1", "iCCP": PACKED_P3}, P3),
        ({"gAMA": USUAL, "cHRM": SRGB_POINTS}, None),
        ({"gAMA": LINEAR, "sRGB": b"\0"}, None),
        ({"cHRM": P3_POINTS}, None),
        ({"gAMA": bytes(4)}, None),
        ({"gAMA": LINEAR, "cHRM": bytes(32)}, None),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_pngs_chunks_count_in_a_browsers_order(decode, chunks, profile):
    got = decode(png_with(COLORS, **chunks), to_srgb=True)
    if profile:
        assert_looks_like(got, icc.to_srgb(COLORS, profile))
    else:
        assert_array_equal(got, COLORS)


@pytest.mark.parametrize(("transfer", "white"), [(16, 148), (18, 191)], ids=["PQ", "HLG"])
def test_hdr_keeps_its_highlights_under_white(decode, transfer, white):
    levels = decode(png_with(GREYS, cICP=bytes([9, transfer, 0, 1])), to_srgb=True)[..., 1].ravel()
    assert_allclose(levels[[0, white]], [0, 225], atol=1)
    assert (np.diff(levels.astype(int)) >= 0).all()
    assert levels[white + 20] < levels[255]


UNUSABLE = {
    "cut": (COLORS, P3[:250]),
    "no profile": (COLORS, b"words " * 50),
    "grey for colours": (COLORS, PROFILES["grey"][1]),
    "cmyk for colours": (COLORS, PROFILES["cmyk"][1]),
    "rgb for inks": (INKS, P3),
    "all black": (COLORS, icc.matrix([(0, 0, 0)] * 3, icc.gamma(2))),
    "cut table": (INKS, PROFILES["cmyk"][1][:9000]),
    "claims 400 MB": (INKS, icc.table(b"CMYK", claimed=90)),
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_a_profile_that_cannot_be_used_counts_as_none(daemon, decode, name):
    image, profile = UNUSABLE[name]
    file = saved(image, "JPEG", icc_profile=profile)
    decode(saved(INKS, "JPEG", icc_profile=icc.table(b"CMYK", 2)), to_srgb=True)  # It compiles.
    before = daemon.peak_kib()
    assert_array_equal(decode(file, to_srgb=True), decode(file))
    assert daemon.peak_kib() < before + 50_000


def transparent_files():
    levels = np.arange(256, dtype=np.uint8)
    pairs = np.dstack(np.meshgrid(levels, levels))
    rgba = Image.fromarray(pairs[..., [0, 0, 0, 1]] ^ np.uint8([0, 85, 255, 0]))
    palette = COLORS.quantize(16)
    return {
        "rgba": saved(rgba, "PNG"),
        "grey and alpha": saved(Image.fromarray(pairs), "PNG"),
        "palette": saved(palette, "PNG", transparency=bytes(range(0, 256, 16))),
        "one colour": saved(COLORS, "PNG", transparency=COLORS.getpixel((3, 4))),
        "one grey": saved(GREYS, "PNG", transparency=7),
        "gif": saved(palette, "GIF", transparency=3),
        "webp": saved(rgba, "WEBP"),
        "tiff": saved(rgba, "TIFF"),
    }


@pytest.mark.parametrize("name", transparent_files())
def test_background_gives_pillows_pixels(decode, name):
    file = transparent_files()[name]
    image = opened(file).convert("RGBA")
    expected = Image.alpha_composite(Image.new("RGBA", image.size, (250, 9, 130)), image)
    assert_array_equal(decode(file, background=[250, 9, 130]), expected.convert("RGB"))
    assert_array_equal(decode(file, background=[250, 9, 130], color="RGBA"), expected)
    grey = decode(file, background=[250, 9, 130], color="GRAY")
    assert_array_equal(grey[..., 0], expected.convert("L"))
    assert_array_equal(decode(file, keep_alpha=True), image)


def test_background_at_16_bits(decode):
    bgra = noise(9, 11, 8).view(np.uint16)
    file = cv2.imencode(".png", bgra)[1].tobytes()
    alpha = bgra[..., 3:] / 65535
    expected = bgra[..., :3] * alpha + np.array([3, 2, 255]) * 257 * (1 - alpha)
    got = decode(file, background=[255, 2, 3], color="BGR", dtype="UINT16")
    assert_array_equal(got, np.rint(expected))
    assert_allclose(decode(file, background=[255, 2, 3], color="BGR"), expected / 257, atol=1.5)
