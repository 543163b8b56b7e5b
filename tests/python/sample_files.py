"""Image files for the tests of imported preprocessing."""

import io
import zlib

import cv2
import numpy as np
from PIL import Image


def picture(random, width, height):
    """Smooth colours under noise, so that both a shift and another filter show."""
    coarse = Image.fromarray(random.integers(0, 256, (4, 5, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.BILINEAR))
    return Image.fromarray((smooth * 0.7 + random.integers(0, 76, smooth.shape)).astype(np.uint8))


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def random_files(random, count=3, longest=150):
    """PNG and JPEG in turn. The last is thin."""
    sizes = random.integers(9, longest, (count, 2))
    sizes[-1] = random.permutation([random.integers(9, 30), random.integers(80, longest)])
    return [
        saved(picture(random, *map(int, x)), ("PNG", "JPEG")[i % 2]) for i, x in enumerate(sizes)
    ]


def unusual_files():
    random = np.random.default_rng(3)
    rgb = picture(random, 37, 29)
    rgba = Image.merge("RGBA", [*rgb.split(), picture(random, 37, 29).split()[0]])
    turned = Image.Exif()
    turned[0x112] = 6
    deep = random.integers(0, 65536, (29, 37, 4), np.uint16)
    deep[:9] //= 200
    cmyk = saved(Image.merge("CMYK", rgba.split()), "JPEG")
    files = {
        "transparent": saved(rgba),
        "transparent_webp": saved(rgba, "WEBP"),
        "grey": saved(rgb.convert("L"), "JPEG"),
        "grey_alpha": saved(rgba.convert("LA")),
        "one_bit": saved(rgb.convert("1")),
        "palette": saved(rgb.quantize(40)),
        "palette_transparent": saved(rgb.quantize(40), transparency=3),
        "cmyk": cmyk,
        "cmyk_unmarked": cmyk.replace(b"Adobe", b"Other"),
        "cmyk_tiff": saved(Image.merge("CMYK", rgba.split()), "TIFF"),
        "turned": saved(rgb, "JPEG", exif=turned),
        "turned_png": saved(rgb, exif=turned),
    }
    for name, samples in {"grey": deep[..., 0], "rgb": deep[..., :3], "rgba": deep}.items():
        for ending in ("png", "tiff"):
            files[f"deep_{name}_{ending}"] = cv2.imencode(f".{ending}", samples)[1].tobytes()
    return files


def with_transparent_grey(png, level):
    """Older Pillows cannot write this for 16 bits."""
    chunk, at = b"tRNS" + level.to_bytes(2, "big"), png.index(b"IDAT") - 4
    return png[:at] + b"\0\0\0\2" + chunk + zlib.crc32(chunk).to_bytes(4, "big") + png[at:]


def files_with_a_transparent_color():
    """Each with the RGB colour that Pillow still calls transparent after convert("RGB")."""
    random = np.random.default_rng(6)
    levels = random.integers(0, 3, (29, 37, 3), np.uint8) * 100
    indexed = Image.fromarray(random.integers(0, 4, (29, 37), np.uint8)).convert("P")
    indexed.putpalette([9, 8, 7, 50, 60, 70, 9, 8, 7, 1, 2, 3, 50, 60, 70])  # Colours repeat.
    grey = Image.fromarray(levels[..., 0])
    deep = saved(Image.fromarray(levels[..., 0].astype(np.uint16)))
    return {
        "rgb": (saved(Image.fromarray(levels), transparency=(0, 100, 200)), (0, 100, 200)),
        "grey": (saved(grey, transparency=100), (100, 100, 100)),
        "deep_grey": (with_transparent_grey(deep, 100), None),
        "deep_black": (with_transparent_grey(deep, 0), (0, 0, 0)),
        "one_bit_white": (saved(grey.convert("1"), transparency=1), None),
        "one_bit": (saved(grey.convert("1"), transparency=0), (0, 0, 0)),
        "palette": (saved(indexed, transparency=2), (9, 8, 7)),
        "palette_of_alphas": (saved(indexed, transparency=b"\0\x80"), None),
        "gif": (saved(indexed, "GIF", transparency=2, optimize=False), (9, 8, 7)),
        "gif_unused": (saved(indexed, "GIF", transparency=4, optimize=False), (50, 60, 70)),
        "alpha": (saved(Image.merge("LA", [grey, grey])), None),
    }


def opened(file):
    return Image.open(io.BytesIO(file))
