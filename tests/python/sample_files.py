"""Image files for the tests of imported preprocessing."""

import io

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


def opened(file):
    return Image.open(io.BytesIO(file))
