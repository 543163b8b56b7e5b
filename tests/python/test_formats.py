"""What decode and probe make of image files, against Pillow. test_heif.py has AVIF and HEIC."""

import asyncio
import io
import struct
import zlib

import numpy as np
import PIL
import pixmill
import pytest
from image_files import (
    bmp,
    by_pillow,
    exif,
    noise,
    opened,
    page,
    photo,
    saved,
    tiff,
    with_chunk,
    with_segment,
)
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageFile

PILLOW_VERSION = int(PIL.__version__.split(".")[0])


def assert_as_pillow(client, file, **options):
    for color, mode in [("rgb", "RGB"), ("rgba", "RGBA"), ("gray", "L")]:
        assert_array_equal(client.decode(file, color=color, **options), by_pillow(file, mode), mode)


def assert_refused(client, file, cause, **options):
    with pytest.raises(pixmill.BadImage, match=cause):
        client.decode(file, **options)


def gif(*, screen=None, corner=None, **options):
    file = saved(photo(mode="P"), "GIF", **options)
    if corner:
        file = file.replace(b",\0\0\0\0C\0", b"," + struct.pack("<HH", *corner) + b"C\0")
    return file[:6] + struct.pack("<HH", *screen) + file[10:] if screen else file


GIFS = {
    "interlaced": gif(),
    "in order": gif(interlace=False),
    "transparent": gif(transparency=photo(mode="P").getpixel((9, 9))),
    "animated": gif(save_all=True, append_images=[photo().rotate(90)], comment=b"x" * 600),
    "frame within the screen": gif(screen=(90, 60), corner=(7, 3)),
    "transparent around the frame": gif(screen=(90, 60), corner=(7, 3), transparency=5),
    "frame past the screen": gif(screen=(20, 60), corner=(7, 3)),
    "grey": saved(photo(mode="L"), "GIF"),
    "two colours": saved(photo(mode="1"), "GIF"),
    "one pixel": saved(photo(1, 1), "GIF"),
    "no end": gif()[:-2],
    "stray bytes": gif().replace(b",\0\0\0\0C\0", b"\0\7,\0\0\0\0C\0"),
}


@pytest.mark.parametrize("kind", GIFS)
def test_gif(client, kind):
    assert_as_pillow(client, GIFS[kind])


def rows(bits, high=256):
    return noise(5, (301 * bits + 31) // 32 * 4, high=high).tobytes()


BMPS = {
    **{
        f"Pillow's {mode}": saved(photo(mode=mode), "BMP")
        for mode in ("1", "L", "P", "RGB", "RGBA")
    },
    **{f"{bits} bits": bmp(301, 5, bits, rows(bits)) for bits in (1, 4, 8, 16, 24, 32)},
    "top row first": bmp(301, -5, 24, rows(24)),
    "OS/2": bmp(301, 5, 8, rows(8), header=12),
    "short palette": bmp(301, 5, 8, rows(8, high=9), header=108, colors=9),
    "last row unpadded": bmp(301, 5, 24, rows(24)[:-1]),
    "565": bmp(301, 5, 16, rows(16), compression=3, masks=(0xF800, 0x7E0, 0x1F)),
    "alpha": bmp(
        301, 5, 32, rows(32), header=124, compression=3, masks=(255 << 16, 255 << 8, 255, 255 << 24)
    ),
    "runs of bytes": bmp(5, 2, 8, bytes([2, 7, 0, 3, 1, 2, 3, 0, 0, 0, 9, 4, 0, 1]), compression=1),
    "runs of nibbles": bmp(
        7, 2, 4, bytes([3, 0x12, 0, 4, 0x34, 0x56, 0, 0, 7, 0x9A]), compression=2
    ),
}


@pytest.mark.parametrize("kind", BMPS)
def test_bmp(client, kind):
    assert_as_pillow(client, BMPS[kind])


def test_bmp_runs_may_pass_over_pixels(client):
    file = bmp(5, -3, 4, bytes([0, 3, 0x12, 0x30, 0, 2, 1, 1, 1, 0x70, 0, 1]), compression=2)
    indices = [[1, 2, 3, 0, 0], [0, 0, 0, 0, 7], [0] * 5]
    assert client.decode(file, stored=True)[..., 0].tolist() == indices


XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
XMP_ELEMENT = b"<x:xmpmeta><tiff:Orientation>6</tiff:Orientation></x:xmpmeta>"
XMP_SEGMENT = b"http://ns.adobe.com/xap/1.0/\0"
HEX_KEY, HEX = b"Raw profile type exif\0", f"\nexif\n  46\n{exif(6).hex(chr(10), -18)}\n".encode()
PNG, JPEG = saved(photo(), "PNG"), saved(photo(), "JPEG")
TURNED = {
    "PNG eXIf after the pixels": with_chunk(PNG, b"eXIf", exif(6)[6:], last=True),
    "PNG tEXt": with_chunk(PNG, b"tEXt", HEX_KEY + HEX),
    "PNG zTXt": with_chunk(PNG, b"zTXt", HEX_KEY + b"\0" + zlib.compress(HEX), last=True),
    "PNG iTXt": with_chunk(PNG, b"iTXt", HEX_KEY + b"\1\0en\0\0" + zlib.compress(HEX)),
    "PNG XMP": with_chunk(PNG, b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP),
    "JPEG XMP": with_segment(JPEG, 0xE1, XMP_SEGMENT + XMP_ELEMENT),
    "JPEG XMP beside EXIF without one": with_segment(
        saved(photo(), "JPEG", exif=exif()), 0xE1, XMP_SEGMENT + XMP
    ),
    "JPEG EXIF against XMP": with_segment(
        saved(photo(), "JPEG", exif=exif(6)), 0xE1, XMP_SEGMENT + XMP.replace(b"6", b"3")
    ),
    "JPEG EXIF with two prefixes": with_segment(JPEG, 0xE1, b"Exif\0\0" + exif(6)),
    "MPO": saved(photo(), "MPO", save_all=True, append_images=[photo()], exif=exif(6)),
    "WebP XMP": saved(photo(), "WEBP", xmp=XMP),
    "TIFF XMP": tiff(page(np.asarray(photo()), 2, {700: XMP})),
}


@pytest.mark.parametrize("kind", TURNED)
def test_orientation_is_found_where_pillow_finds_it(client, kind):
    file = TURNED[kind]
    upright = client.decode(file)
    assert_array_equal(upright, np.rot90(client.decode(file, ignore_orientation=True), -1))
    info = client.probe(file)
    assert (info.width, info.height, info.orientation) == (45, 67, 6)
    if PILLOW_VERSION >= 12:
        assert_array_equal(upright, by_pillow(file))


def test_a_text_chunk_that_inflates_without_end_is_ignored(client):
    text = b"XML:com.adobe.xmp\0\0" + zlib.compress(XMP + bytes(1 << 21))
    assert client.probe(with_chunk(PNG, b"zTXt", text)).orientation == 1


def test_a_tiff_palette_gives_its_high_bytes(client):
    colors = noise(768, high=65536, dtype=int)
    file = tiff(page(noise(9, 7, 1), 3, {320: colors.tolist()}))
    assert_as_pillow(client, file)
    assert_array_equal(client.decode(file, dtype="uint16"), colors.reshape(3, -1).T[noise(9, 7)])


PREVIEW = page(noise(6, 8, 3), 2, {254: [1]})
SENSOR = page(noise(12, 16, 1, dtype=np.uint16), 32803)
RAW_FILES = {
    "NEF": tiff(PREVIEW, SENSOR, sub_directory=True),
    "ARW": tiff(({254: [1], 259: [6]}, b""), SENSOR, sub_directory=True),
    "DNG": tiff(page(noise(6, 8, 3), 2, {50706: b"\1\4\0\0"})),
    "PEF": tiff(page(noise(6, 8, 1), 1, {259: [65535]})),
    "sensor on a later page": tiff(page(noise(6, 8, 3), 2), SENSOR),
    "ORF": b"IIRO" + tiff(SENSOR)[4:],
    "RW2": b"IIU\0" + tiff(SENSOR)[4:],
    "RAF": b"FUJIFILMCCD-RAW " + JPEG,
    "CR3": b"\0\0\0\x18ftypcrx \0\0\0\1crx isom" + JPEG,
}


@pytest.mark.parametrize("kind", RAW_FILES)
def test_a_raw_photo_is_not_taken_for_its_preview(client, kind):
    for options in ({}, {"lenient": True}, {"stored": True}):
        assert_refused(client, RAW_FILES[kind], "camera raw", **options)


def test_a_tiff_may_have_its_preview_last_but_not_first(client):
    picture = page(noise(12, 16, 3), 2)
    assert_array_equal(client.decode(tiff(picture, PREVIEW)), noise(12, 16, 3))
    assert_refused(client, tiff(PREVIEW, picture), "only a preview")


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({258: [5, 6, 5]}, "not supported.*BitsPerSample"),
        ({339: [1, 2, 1]}, "not supported.*SampleFormat"),
        ({258: [12] * 3, 259: [8], 317: [2]}, "not supported.*12-bit"),
        ({259: [8], 317: [34892]}, "not supported.*Predictor"),
        ({259: [34887]}, "LERC is not supported"),
        ({258: [32] * 3, 339: [6] * 3}, "complex samples is not supported"),
        ({32997: [4]}, "volume"),
        ({259: [8], 273: [0, 0], 278: [3], 279: [0, 0]}, "sparse"),
    ],
)
def test_an_unsupported_tiff_is_not_called_damaged(client, tags, cause):
    assert_refused(client, tiff(page(noise(6, 8, 3), 2, tags)), cause)


@pytest.mark.parametrize(
    ("dtype", "bands", "photometric", "cause"),
    [
        ("uint8", 3, 1, "3 bands"),
        ("uint16", 40, 1, "40 bands"),
        ("uint8", 3, 8, "Lab"),
        ("int8", 1, 1, "8-bit signed"),
        ("int16", 1, 1, "16-bit signed"),
        ("int32", 1, 1, "32-bit signed"),
        ("uint32", 1, 1, "32-bit unsigned"),
        ("float16", 3, 2, "floating-point"),
        ("float32", 1, 1, "floating-point"),
        ("float64", 2, 1, "floating-point"),
    ],
)
def test_tiff_samples_that_are_not_colours_need_stored(client, dtype, bands, photometric, cause):
    samples = (noise(6, 8, bands, high=1 << 14, dtype=int) - 999).astype(dtype)
    file = tiff(page(samples, photometric))
    assert_refused(client, file, f"{cause}.*set stored")
    stored, info = client.decode(file, stored=True), client.probe(file)
    assert_array_equal(stored, samples)
    assert stored.dtype == info.dtype == ("int64" if dtype == "uint32" else dtype)
    assert (info.channels, info.depth) == (bands, 8 * samples.itemsize)


def test_the_extra_channels_of_photoshop_are_masks_and_not_bands(client):
    file = tiff(page(noise(6, 8, 3), 1, {338: [0, 0], 34377: b"8BIM\0\0"}))
    assert_array_equal(client.decode(file, color="gray"), noise(6, 8, 3)[..., :1])


def test_stored_bands_may_lie_in_planes_and_are_turned_upright(client):
    samples = noise(6, 8, 5, high=9999, dtype=np.float32)
    tags, _ = page(samples, 1, {274: [6], 284: [2], 273: range(8, 968, 192), 279: [192] * 5})
    file = tiff((tags, samples.transpose(2, 0, 1).tobytes()))
    assert_array_equal(client.decode(file, stored=True), np.rot90(samples, -1))


@pytest.mark.parametrize(
    ("kind", "modes"),
    [
        ("PNG", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"]),
        ("TIFF", ["1", "LA", "P", "RGBA", "CMYK", "I;16"]),
        ("JPEG", ["L", "RGB", "CMYK"]),
        ("WEBP", ["RGB", "RGBA"]),
        ("GIF", ["P"]),
        ("BMP", ["1", "P", "RGB"]),
    ],
)
def test_stored_samples_are_those_that_pillow_opens(client, kind, modes):
    labels = Image.fromarray(noise(45, 67, high=65536, dtype=np.uint16))
    for mode in modes:
        file = saved(labels if mode == "I;16" else photo(mode=mode), kind)
        stored, info = client.decode(file, stored=True), client.probe(file)
        assert_array_equal(stored, np.atleast_3d(opened(file)) * 1, mode)
        assert stored.dtype == info.dtype == ("uint16" if mode == "I;16" else "uint8")
        assert stored.shape == (info.height, info.width, info.channels)
        assert (info.format, info.frames, info.has_alpha) == (kind, 1, mode.endswith("A"))
        assert info.depth == {"1": 1, "I;16": 16}.get(mode, 8)


def test_stored_takes_no_colour_or_type(client):
    for options in ({"color": "gray"}, {"dtype": "uint16"}):
        with pytest.raises(pixmill.BadRequest, match="leave color and dtype unset"):
            client.decode(PNG, stored=True, **options)


WHOLE = {
    "JPEG": saved(photo(300, 200), "JPEG", quality=95),
    "CMYK JPEG": saved(photo(mode="CMYK"), "JPEG", quality=100),
    **{f"{mode} PNG": saved(photo(mode=mode), "PNG") for mode in ("RGB", "RGBA")},
    "palette PNG": saved(photo(200, 100).quantize(99), "PNG"),
    "GIF": saved(photo(200, 100).quantize(99), "GIF", interlace=False),
    "BMP": saved(photo(), "BMP"),
    "TIFF": saved(photo(), "TIFF"),
}


@pytest.mark.parametrize("kind", WHOLE)
def test_lenient_gives_what_pillow_makes_of_a_cut_file(client, kind, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    whole = WHOLE[kind]
    assert_array_equal(client.decode(whole, lenient=True), client.decode(whole))
    for share in (0.5, 0.9):
        file = whole[: int(share * len(whole))]
        assert_refused(client, file, "cut short")
        assert_as_pillow(client, file, lenient=True)
    window = pixmill.Input().decode(lenient=True).crop(20, 30)
    assert_array_equal(client.run(window, file), client.crop(by_pillow(file), 20, 30))
    assert_refused(client, whole[:20], "cut short", lenient=True)


def test_lenient_keeps_the_scans_that_a_progressive_jpeg_has(client):
    whole = saved(photo(), "JPEG", progressive=True)
    last_table = whole.rindex(b"\xff\xc4")
    for size in (last_table, last_table + 3, last_table + 9, len(whole) - 20):
        assert_refused(client, whole[:size], "cut short")
        pixels = client.decode(whole[:size], lenient=True).astype(int)
        assert np.abs(pixels - by_pillow(whole)).mean() < 3


def test_lenient_passes_damage_that_pillow_does_not_notice(client):
    jpeg = WHOLE["JPEG"]
    for file in (jpeg[:3000] + jpeg[4000:], PNG[:-16] + bytes(4) + PNG[-12:]):
        assert_refused(client, file, "cannot decode")
        assert_as_pillow(client, file, lenient=True)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF", "MPO"])
def test_probe_counts_frames(client, kind):
    others = [photo().rotate(angle) for angle in (90, 180)]
    file = saved(photo(), kind, save_all=True, append_images=others)
    assert client.probe(file).frames == 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_probe_finds_a_profile(client, kind):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert client.probe(saved(photo(), kind, icc_profile=profile)).has_profile
    assert not client.probe(saved(photo(), kind)).has_profile


def test_probe_takes_a_transparent_colour_for_alpha(client):
    for kind in ("GIF", "PNG"):
        assert client.probe(saved(photo().quantize(9), kind, transparency=0)).has_alpha


def test_probe_answers_for_an_image_too_large_to_decode(client):
    for file in (gif(screen=(60000, 50000)), bmp(60000, 50000, 8, b"\0\1", compression=1)):
        info = client.probe(file)
        assert (info.width, info.height) == (60000, 50000)
        with pytest.raises(pixmill.OverLimit, match="max-image-pixels"):
            client.decode(file)


def test_probe_takes_paths_and_large_files_and_names_what_it_refuses(client, daemon, png, image):
    async def probe_many():
        async with pixmill.AsyncClient(daemon.address) as other:
            return await asyncio.gather(*(other.probe(png) for _ in range(50)))

    expected = pixmill.FileInfo("PNG", 44, 30, False, 8, 1, 1, 3, np.dtype("uint8"), False)
    assert set(asyncio.run(probe_many())) == {expected}
    assert client.probe(png.read_bytes() + bytes(5 << 20)) == expected
    for file, cause in [(b"", "empty"), (b"<!DOCTYPE html><title>404", "HTML")]:
        with pytest.raises(pixmill.BadImage, match=cause):
            client.probe(file)
    with pytest.raises(TypeError, match="image file"):
        client.probe(image)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"like_pillow": True, "to_srgb": True}, "like_pillow excludes to_srgb"),
        ({"like_pillow": True, "keep_alpha": True}, "like_pillow excludes .*keep_alpha"),
        ({"like_pillow": True, "stored": True}, "like_pillow gives only RGB"),
        ({"keep_gamut": True}, "keep_gamut needs to_srgb"),
    ],
)
def test_fields_that_contradict_each_other_are_refused(client, png, fields, cause):
    with pytest.raises(pixmill.BadRequest, match=cause):
        client.decode(png, **fields)


def test_an_open_file_is_refused_and_not_read_as_lines(client, png):
    work = pixmill.Input().flip(horizontal=True)
    with png.open("rb") as opened_file:
        for file in (opened_file, io.BytesIO(png.read_bytes())):
            for call in (client.probe, client.decode):
                with pytest.raises(pixmill.BadRequest, match="its bytes from read"):
                    call(file)
            for call in (client.map, client.batch):
                with pytest.raises(TypeError, match="not one path or file"):
                    list(call(work, file))
            assert "its bytes from read" in str(client.batch(work, [file, png]).errors[0])
