"""Writes image files of kinds that Pillow does not."""

import io
import struct
import subprocess
import tempfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

ORIENTATION = 0x0112


def noise(*shape, high=256, dtype=np.uint8):
    return np.random.default_rng(3).integers(0, high, shape).astype(dtype)


def photo(width=67, height=45, mode="RGB"):
    """Smooth, and without symmetry."""
    bands = [Image.fromarray(noise(4, 5, 4)[..., c]) for c in range(4)]
    image = Image.merge("RGBA", [band.resize((width, height), Image.BICUBIC) for band in bands])
    return image if mode == "RGBA" else image.convert("RGB").convert(mode)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def opened(file):
    return Image.open(io.BytesIO(file))


def by_pillow(file, mode="RGB"):
    return np.atleast_3d(ImageOps.exif_transpose(opened(file)).convert(mode))


def exif(orientation=None):
    block = Image.Exif()
    block[0x8298] = "(c) Ann"
    if orientation:
        block[ORIENTATION] = orientation
    return block.tobytes()


def with_segment(jpeg, marker, body):
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, 2 + len(body)) + body + jpeg[2:]


def with_chunk(png, kind, body, *, last=False):
    chunk = struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
    at = len(png) - 12 if last else 33
    return png[:at] + chunk + png[at:]


def bmp(width, height, bits, pixels, *, header=40, compression=0, masks=(), colors=0):
    if header == 12:
        info = struct.pack("<I4H", header, width, height, 1, bits)
    else:
        info = struct.pack("<IiiHHI12xI4x", header, width, height, 1, bits, compression, colors)
    info = (info + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    if bits <= 8:
        info += noise(colors or 1 << bits, 3 if header == 12 else 4).tobytes()
    return b"BM" + struct.pack("<I4xI", 0, 14 + len(info)) + info + pixels


def tiff(*pages, sub_directory=False):
    """Each page is its tags and its one strip. The second may hang below the first."""
    file, following = bytearray(b"II*\0\0\0\0\0"), 0
    for tags, strip in reversed(pages):
        tags = {273: [len(file)], 279: [len(strip)], **tags}
        if sub_directory and following:
            tags[330], following = [following], 0
        file += strip + bytes(len(strip) % 2)
        entries = b""
        for tag, values in sorted(tags.items()):
            is_text = isinstance(values, bytes)
            value = values if is_text else struct.pack(f"<{len(values)}I", *values)
            if len(value) > 4:
                file += value
                value = struct.pack("<I", len(file) - len(value))
            entries += struct.pack("<HHI4s", tag, 1 if is_text else 4, len(values), value)
        directory = struct.pack("<H", len(tags)) + entries + struct.pack("<I", following)
        following = len(file)
        file += directory
    file[4:8] = struct.pack("<I", following)
    return bytes(file)


def page(samples, photometric=1, tags=None):
    height, width, bands = samples.shape
    formats = {"u": 1, "i": 2, "f": 3}
    described = {256: [width], 257: [height], 258: [8 * samples.itemsize] * bands, 259: [1]}
    described |= {262: [photometric], 277: [bands], 339: [formats[samples.dtype.kind]] * bands}
    return described | (tags or {}), samples.tobytes()


def converted(command, source, suffix):
    """Runs a program on the files IN and OUT."""
    with tempfile.TemporaryDirectory() as folder:
        kind = {b"\x89P": "png", b"\xff\xd8": "jpg"}.get(source[:2], "heif")
        names = {"IN": Path(folder, f"in.{kind}"), "OUT": Path(folder, f"out.{suffix}")}
        names["IN"].write_bytes(source)
        words = [names.get(word, word) for word in command.split()]
        subprocess.run(words, check=True, capture_output=True)
        return names["OUT"].read_bytes()


def avif(source, options=""):
    return converted(f"avifenc --speed 10 {options} IN -o OUT", source, "avif")


def heic(source, options=""):
    return converted(f"heif-enc -p preset=ultrafast {options} IN -o OUT", source, "heic")


def box(kind, *parts):
    body = b"".join(parts)
    return struct.pack(">I4s", 8 + len(body), kind) + body


def body_of(file, kind):
    at = file.index(kind)
    return file[at + 4 : at - 4 + int.from_bytes(file[at - 4 : at])]


def size_box(width, height):
    return box(b"ispe", struct.pack(">4xII", width, height))


def heif(items, references, brand=b"heic"):
    """Items are a type, data and boxes of properties, numbered from 1. The first is the image."""
    properties = list(dict.fromkeys(one for _, _, own in items for one in own))
    contents = list(dict.fromkeys(data for _, data, _ in items))
    hidden = {number for kind, _, to in references if kind == b"dimg" for number in to} - {1}

    def index(start):
        types = places = links = b""
        for number, (kind, data, own) in enumerate(items, 1):
            types += box(b"infe", struct.pack(">B2x?HH4sx", 2, number in hidden, number, 0, kind))
            offset = start + sum(map(len, contents[: contents.index(data)]))
            places += struct.pack(">HHHII", number, 0, 1, offset, len(data))
            links += struct.pack(">HB", number, len(own))
            links += bytes(0x81 + properties.index(one) for one in own)
        arrows = [
            box(kind, struct.pack(f">HH{len(to)}H", source, len(to), *to))
            for kind, source, to in references
        ]
        return box(b"ftyp", brand, bytes(4), b"mif1", brand) + box(
            b"meta",
            bytes(4),
            box(b"hdlr", bytes(8), b"pict", bytes(13)),
            box(b"pitm", struct.pack(">4xH", 1)),
            box(b"iinf", struct.pack(">4xH", len(items)), types),
            box(b"iref", bytes(4), *arrows),
            box(
                b"iprp",
                box(b"ipco", *properties),
                box(b"ipma", struct.pack(">4xI", len(items)), links),
            ),
            box(b"iloc", struct.pack(">4xBBH", 0x44, 0, len(items)), places),
        )

    return index(len(index(0)) + 8) + box(b"mdat", *contents)


def item_of(file, width, height):
    """The one image of a plain AVIF or HEIC file, said to be of this size."""
    kind, setup = (b"av01", b"av1C") if b"av1C" in file else (b"hvc1", b"hvcC")
    return kind, body_of(file, b"mdat"), [box(setup, body_of(file, setup)), size_box(width, height)]


def grid(rows, columns, width, height, *properties):
    layout = struct.pack(">2xBBHH", rows - 1, columns - 1, width, height)
    return b"grid", layout, [size_box(width, height), *properties]
