"""Writes ICC profiles, and measures colours by lcms2."""

import ctypes
import io
import struct

import numpy as np
from PIL import Image, ImageCms

SRGB = ImageCms.createProfile("sRGB")
# The XYZ of red, green and blue.
DISPLAY_P3 = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]
ADOBE_RGB = [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)]
PRO_PHOTO = [(0.7977, 0.2880, 0.0), (0.1352, 0.7119, 0.0), (0.0313, 0.0001, 0.8249)]
REC_2020 = [(0.6735, 0.2790, -0.0019), (0.1657, 0.6753, 0.0300), (0.1250, 0.0456, 0.7969)]
REC_709 = [(0.4360, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7139)]


def _fixed(*numbers):
    return struct.pack(f">{len(numbers)}i", *(round(x * 65536) for x in numbers))


def gamma(exponent):
    return b"para" + bytes(8) + _fixed(exponent)


def sampled(light):
    levels = np.rint(np.asarray(light) * 65535).astype(">u2")
    return b"curv" + struct.pack(">II", 0, len(levels)) + levels.tobytes()


SRGB_CURVE = b"para\0\0\0\0\0\3\0\0" + _fixed(2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)


def profile(space, tags, connection=b"XYZ ", kind=b"mntr"):
    start, table, body = 132 + 12 * len(tags), b"", b""
    for name, data in tags.items():
        table += struct.pack(">4sII", name.encode(), start + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    head = struct.pack(">III", start + len(body), 0, 0x02100000) + kind + space + connection
    head = (head.ljust(36, b"\0") + b"acsp").ljust(68, b"\0") + _fixed(0.9642, 1, 0.8249)
    return head.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def matrix(colorants, *curves):
    tags = {f"{c}XYZ": b"XYZ \0\0\0\0" + _fixed(*x) for c, x in zip("rgb", colorants, strict=True)}
    return profile(b"RGB ", tags | {f"{c}TRC": x for c, x in zip("rgb", curves * 3, strict=False)})


def table(space, points=9, claimed=None):
    """Of RGB or CMYK, as a printer might show them: a grey black and tinted inks."""
    inputs = len(space.strip())
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, points)] * inputs, indexing="ij"), -1)
    light = (1 - 0.9 * grid[..., :3]) * (1 - 0.85 * grid[..., 3:]) if inputs == 4 else grid**0.8
    lab = light @ [[0.3, 0.2, 0.05], [0.55, -0.25, 0.2], [0.15, 0.05, -0.25]] + [0, 0.5, 0.5]
    head = b"mft2\0\0\0\0" + bytes([inputs, 3, claimed or points, 0]) + _fixed(*np.eye(3).ravel())
    line = struct.pack(">2H", 0, 65535)
    entries = np.rint(lab * 65280).astype(">u2").tobytes()
    lut = head + struct.pack(">2H", 2, 2) + line * inputs + entries + line * 3
    return profile(space, {"A2B0": lut}, b"Lab ", b"scnr")


def to_srgb(image, icc):
    return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(icc), SRGB, outputMode="RGB"))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def opened(file):
    return Image.open(io.BytesIO(bytes(file)))


def delta_e(first, second):
    """CIEDE2000 for each pixel of two images in 8-bit sRGB."""
    measure = ctypes.CDLL("liblcms2.so.2").cmsCIE2000DeltaE
    measure.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_double] * 3
    measure.restype = ctypes.c_double
    levels = np.stack([first, second]).reshape(2, -1, 3) / 255
    light = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    xyz = light @ REC_709 / np.sum(REC_709, 0)
    f = np.where(xyz > 216 / 24389, np.cbrt(xyz), xyz * 841 / 108 + 4 / 29)
    lab = np.ascontiguousarray(f @ [[0, 500, 0], [116, -500, 200], [0, 0, -200]] - [16, 0, 0])
    a, b = (each.ctypes.data for each in lab)
    return np.array([measure(a + i, b + i, 1, 1, 1) for i in range(0, lab[0].nbytes, 24)])
