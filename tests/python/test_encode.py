"""encode()'s options, against Pillow and libavif's own reader."""

import io
import struct

import icc
import numpy as np
import pixmill
import pytest
from PIL import Image, ImageCms, ImageDraw

ARTIST, COPYRIGHT, ORIENTATION, GPS = 0x013B, 0x8298, 0x0112, 0x8825
KEEP = {"keep_profile": True, "keep_copyright": True}
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
P3 = icc.matrix(icc.DISPLAY_P3, icc.SRGB_CURVE)


def saved(image, form, **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file, form, **options
    )
    return file.getvalue()


def opened(file):
    return Image.open(io.BytesIO(bytes(file)))


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(3).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def photo():
    small = Image.fromarray(noise(20, 30, 3))
    return (
        np.asarray(small.resize((300, 200), Image.Resampling.BICUBIC)) // 2
        + noise(200, 300, 3) // 32
    )


def page():
    image = Image.new("RGB", (900, 600), "white")
    letters = np.random.default_rng(4).choice(list("etaoin shrdlu cmfwyp"), (40, 140))
    ImageDraw.Draw(image).multiline_text((20, 5), "\n".join(map("".join, letters)), fill="navy")
    return np.asarray(image)


def tagged(image, form="JPEG", artist="Ann Ink", profile=SRGB):
    exif = Image.Exif()
    exif.update({ARTIST: artist, COPYRIGHT: "CC0", ORIENTATION: 6})
    if form != "TIFF":
        exif[GPS] = {1: "N"}
    return saved(image, form, exif=exif, icc_profile=profile)


@pytest.mark.parametrize("subsampling", [None, "yuv420", "yuv422", "yuv444"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"optimize": True}])
def test_jpeg_has_pillows_bytes(client, subsampling, options):
    number = {"yuv444": 0, "yuv422": 1}.get(subsampling, 2)
    file = client.encode(photo(), "jpeg", quality=80, subsampling=subsampling, **options)
    assert file == saved(photo(), "JPEG", quality=80, subsampling=number, **options)


@pytest.mark.parametrize("draw", [page, photo])
def test_png_is_about_as_small_as_pillows_and_shrinks_with_effort(client, draw):
    files = [client.encode(draw(), effort=effort) for effort in (1, 0, 9)]
    for file in files:
        np.testing.assert_array_equal(opened(file), draw())
    assert len(files[0]) > len(files[1]) > len(files[2])
    assert len(files[1]) <= 1.1 * len(saved(draw(), "PNG"))


def test_a_png_of_several_chunks_and_16_bits_is_whole(client):
    deep = noise(300, 2000, dtype=np.uint16)
    np.testing.assert_array_equal(opened(client.encode(deep[..., None])), deep)


@pytest.mark.parametrize("form", ["webp", "avif"])
@pytest.mark.parametrize("color, channels", [("gray", 1), ("rgb", 3), ("rgba", 4)])
def test_lossless_files_keep_every_value(client, form, color, channels):
    for image in (noise(21, 33, channels) & 0xC3, noise(1, 1, channels)):
        file = client.encode(image, form, lossless=True)
        np.testing.assert_array_equal(client.decode(file, color), image)


def test_avif_follows_its_options(client):
    def size_and_error(**options):
        file = client.encode(photo(), "avif", effort=3, **options)
        assert file[4:12] == b"ftypavif"
        return len(file), np.abs(client.decode(file).astype(int) - photo()).mean()

    low, usual, full = (
        size_and_error(**x) for x in ({"quality": 30}, {}, {"subsampling": "yuv444"})
    )
    assert low[0] < usual[0] < full[0]
    assert full[1] < usual[1] < min(low[1], 3)
    veiled = np.dstack([photo(), noise(200, 300)])
    alpha = client.decode(client.encode(veiled, "avif", effort=1), "rgba")[..., 3]
    np.testing.assert_array_equal(alpha, veiled[..., 3])


@pytest.mark.parametrize("source", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("form", ["jpeg", "png", "webp", "avif"])
def test_the_profile_and_the_copyright_are_kept_and_nothing_else(client, image, source, form):
    work = pixmill.Input().flip(horizontal=True).encode(form, **KEEP)
    file = client.run(work, tagged(image, source)).tobytes()
    if form == "avif":  # Not every Pillow reads it.
        assert SRGB in file and b"Ann Ink" in file
        file = client.run(pixmill.Input().encode("png", **KEEP), file)
    result = opened(file)
    assert result.size == image.shape[:2]
    assert result.info["icc_profile"] == SRGB
    assert dict(result.getexif()) == {ARTIST: "Ann Ink", COPYRIGHT: "CC0"}


def test_each_item_keeps_its_own_and_only_what_is_asked_for(client, image):
    long_profile = struct.pack(">I", len(SRGB) + 99_000) + SRGB[4:] + bytes(99_000)
    sources = [tagged(image, artist="A"), tagged(image, artist="B", profile=long_profile)]
    sources += [saved(image, "JPEG"), image]
    work = {name: pixmill.Input().encode("jpeg", **{name: True}) for name in KEEP}
    batch = client.batch(work | {"plain": pixmill.Input().encode("jpeg")}, sources, placements=True)
    found = {
        name: [(x.info.get("icc_profile"), x.getexif().get(ARTIST)) for x in map(opened, files)]
        for name, files in batch.arrays.items()
    }
    nothing = [(None, None)] * 2
    assert found["keep_profile"] == [(SRGB, None), (long_profile, None), *nothing]
    assert found["keep_copyright"] == [(None, "A"), (None, "B"), *nothing]
    assert found["plain"] == nothing * 2


@pytest.mark.parametrize(
    "fields",
    [{"color": "gray"}, {"to_srgb": True}, {"color": "gray", "to_srgb": True, "keep_gamut": True}],
)
def test_a_profile_that_no_longer_describes_the_pixels_is_left_out(client, image, fields):
    work = pixmill.Input().decode(**fields).flip(horizontal=True).encode("jpeg", **KEEP)
    result = opened(client.run(work, tagged(image, profile=P3)))
    assert "icc_profile" not in result.info
    assert result.getexif()[ARTIST] == "Ann Ink"


def test_keep_gamut_converts_just_the_files_whose_profile_cannot_be_kept(client, image):
    picture, grey = Image.fromarray(image), icc.profile(b"GRAY", {"kTRC": icc.gamma(1.8)})
    sources = [
        saved(picture, "JPEG", icc_profile=P3),
        saved(picture.convert("CMYK"), "JPEG", icc_profile=icc.table(b"CMYK")),
        saved(picture.convert("L"), "JPEG", icc_profile=grey),
    ]
    pixels = pixmill.Input().decode(to_srgb=True, keep_gamut=True)
    work = {"rgb": pixels, "one channel": pixels[..., :1]}
    batch = client.batch({name: x.encode("png", **KEEP) for name, x in work.items()}, sources)
    wide, *others = map(opened, batch["rgb"])
    assert wide.info["icc_profile"] == P3
    np.testing.assert_array_equal(wide, opened(sources[0]))
    for result, source in zip(others, map(opened, sources[1:]), strict=True):
        assert icc.delta_e(result, icc.to_srgb(source, source.info["icc_profile"])).mean() < 0.2
    assert not any("icc_profile" in x.info for x in [*others, *map(opened, batch["one channel"])])


def test_a_grey_result_keeps_a_grey_profile(client, image):
    grey = icc.profile(b"GRAY", {"kTRC": icc.gamma(1.8)})
    work = pixmill.Input().decode("gray").encode("png", **KEEP)
    file = client.run(work, saved(image[..., 0], "PNG", icc_profile=grey))
    assert opened(file).info["icc_profile"] == grey


def test_a_held_file_keeps_its_metadata(client, image):
    held = client.upload(np.frombuffer(tagged(image), np.uint8))
    result = opened(client.run(pixmill.Input().decode().encode("png", **KEEP), held))
    assert result.info["icc_profile"] == SRGB
