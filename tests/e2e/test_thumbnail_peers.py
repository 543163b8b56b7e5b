"""The shipped thumbnail beside libvips's and Pillow's. With -s it prints the docs' table.

`./dev.sh test-full` runs it, and installs libvips and the press profile.
"""

import io
import subprocess
from pathlib import Path

import cv2
import icc
import numpy as np
import pytest
from harness import Daemon
from icc import opened, saved
from PIL import Image, ImageCms, ImageDraw, ImageOps
from raw import Connection, array_of, request

PRESS = Path("/usr/share/color/icc/ghostscript/default_cmyk.icc")
P3 = icc.matrix(icc.DISPLAY_P3, icc.SRGB_CURVE)


def vips(*arguments):
    subprocess.run(["vips", *map(str, arguments)], check=True, timeout=240)


def scene():
    """Detail at every scale, as in a photo, and most of it in brightness."""
    random = np.random.default_rng(3)
    layers = [
        cv2.resize(random.normal(size=(2 * n, 3 * n, 3)), (1536, 1024), interpolation=2) / n**0.6
        for n in (1, 3, 9, 27, 81, 243)
    ]
    levels = 128 + 50 * sum(layers[:2]) + 60 * sum(layers[2:])[..., :1]
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def cut_out(image):
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).ellipse((350, 100, 1150, 900), fill=255)
    return Image.merge("RGBA", (*image.split(), mask))


def phone_jpeg(photo):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(photo, "JPEG", quality=92, icc_profile=P3, exif=exif.tobytes())


def press_jpeg(photo):
    inks = ImageCms.profileToProfile(photo, icc.SRGB, str(PRESS), outputMode="CMYK")
    return saved(inks, "JPEG", quality=92, icc_profile=PRESS.read_bytes())


def deep_png(photo):
    plain = cv2.imencode(".png", np.asarray(photo)[..., ::-1] * np.uint16(257))[1].tobytes()
    tagged = saved(photo, "PNG", icc_profile=icc.matrix(icc.PRO_PHOTO, icc.gamma(1.8)))
    return plain[:33] + tagged[33 : tagged.index(b"IDAT") - 4] + plain[33:]


def by_vips(photo, extension):
    photo.save("source.png", icc_profile=P3, compress_level=1)
    vips("heifsave", "source.png", f"made{extension}", "--Q=80", "--effort=0")
    return Path(f"made{extension}").read_bytes()


FILES = {
    "JPEG, Display P3, sideways": phone_jpeg,
    "Progressive JPEG, Adobe RGB": lambda photo: saved(
        photo, "JPEG", progressive=True, icc_profile=icc.matrix(icc.ADOBE_RGB, icc.gamma(2.2))
    ),
    "CMYK JPEG, press profile": press_jpeg,
    "Grey TIFF, gamma 1.8": lambda photo: saved(
        photo.convert("L"), "TIFF", icc_profile=icc.profile(b"GRAY", {"kTRC": icc.gamma(1.8)})
    ),
    "16-bit PNG, ProPhoto RGB": deep_png,
    "PNG, black on transparency": lambda photo: saved(cut_out(photo.point(lambda _: 0)), "PNG"),
    "GIF with a transparent colour": lambda photo: saved(photo.quantize(64), "GIF", transparency=5),
    "WebP with alpha": lambda photo: saved(cut_out(photo), "WEBP", quality=90, method=0),
    "AVIF, Display P3": lambda photo: by_vips(photo, ".avif"),
    "HEIC, Display P3": lambda photo: by_vips(photo, ".heic"),
}


def pillow_thumbnail(file):
    image = ImageOps.exif_transpose(opened(file))
    if profile := image.info.get("icc_profile"):
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), icc.SRGB, outputMode="RGB")
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return saved(ImageOps.fit(flat.convert("RGB"), (256, 256), Image.LANCZOS), "JPEG", quality=85)


def vips_thumbnail(file):
    Path("given").write_bytes(file)
    options = ["--height=256", "--crop=centre", "--export-profile=srgb", "--intent=perceptual"]
    vips("thumbnail", "given", "vips.jpg[Q=85,strip,background=255]", 256, *options)
    return Path("vips.jpg").read_bytes()


@pytest.fixture(scope="module")
def shipped():
    with (
        Daemon(pipelines=Path(__file__).parents[2] / "pipelines") as daemon,
        Connection(daemon.address) as connection,
    ):
        yield connection


@pytest.mark.parametrize("name", FILES)
def test_a_thumbnail_looks_like_theirs_and_is_as_small(shipped, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    file = FILES[name](scene())
    ours = array_of(shipped.Run(request([], file, pipeline="thumbnail")).outputs[0])
    peers = [vips_thumbnail] if name[:4] in ("AVIF", "HEIC") else [vips_thumbnail, pillow_thumbnail]
    theirs = [peer(file) for peer in peers]
    errors = [icc.delta_e(opened(ours), opened(x).convert("RGB")).mean() for x in theirs]
    cells = [f"{len(x):,} | {error:.2f}" for x, error in zip(theirs, errors, strict=True)]
    print(f"\n| {name} | {len(ours):,} | {' | '.join(cells)} |")
    if len(theirs) == 1:
        assert errors[0] < 1
    else:
        between_peers = icc.delta_e(*(opened(x).convert("RGB") for x in theirs)).mean()
        assert errors[0] < between_peers + 0.2
        assert errors[1] < 0.5
    assert len(ours) < 1.1 * min(map(len, theirs))
