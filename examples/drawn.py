"""Draws the pictures that the examples use when they are given none."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

Array = NDArray[Any]

BALLOON = (400, 70, 496, 166)
"""The box of the only pure red in landscape()."""
PAGE_CORNERS = [(215, 50), (520, 95), (455, 440), (90, 350)]
"""Of the page in desk(), clockwise from its top left."""

_FINE = 3  # Pillow draws no smooth edges, so pictures are drawn larger and reduced.


def jpeg(pixels: Array) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=92)
    return file.getvalue()


def nv12(pixels: Array) -> Array:
    """As a video decoder gives it: BT.601 in video range, with even sides."""
    height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
    ycc = np.asarray(Image.fromarray(pixels[: 2 * height, : 2 * width]).convert("YCbCr"), float)
    chroma = ycc[..., 1:].reshape(height, 2, width, 2, 2).mean((1, 3)).reshape(height, -1)
    planes = [16 + ycc[..., 0] * 219 / 255, 128 + (chroma - 128) * 224 / 255]
    return np.vstack(planes).round().astype(np.uint8)


def _fine(coordinates: ArrayLike) -> list[float]:
    return list(np.ravel(np.multiply(coordinates, _FINE)))


def _gradient(*colors: tuple[int, int, int]) -> Image.Image:
    column = Image.fromarray(np.array(colors, np.uint8)[:, None])
    return column.resize((640 * _FINE, 480 * _FINE), Image.Resampling.BICUBIC)


def landscape(balloon: tuple[int, int, int, int] | None = BALLOON) -> Array:
    """480x640: mountains at dusk, and a balloon."""
    sky = _gradient(
        (38, 52, 118), (104, 104, 176), (250, 178, 150), (255, 226, 150), (255, 240, 200)
    )
    pen = ImageDraw.Draw(sky)
    pen.ellipse(_fine((150, 180, 280, 310)), "#fff6d8")
    random, x = np.random.default_rng(4), np.arange(0, 641, 4)
    for level, color in ((290, "#b489b4"), (335, "#7a68a6"), (385, "#484a86"), (440, "#1f2a52")):
        knots = [np.linspace(0, 640, count) for count in (7, 17, 49)]
        ridge = sum(np.interp(x, k, random.uniform(-260, 260, len(k)) / len(k)) for k in knots)
        outline = np.column_stack([x, level + ridge])
        pen.polygon(_fine([(0, 480), *outline, (640, 480)]), color)
    for foot in outline[random.choice(len(outline), 26, replace=False)]:
        pine = np.array([(0, -8), (1.3, -4), (0.6, -4), (2, 1), (-2, 1), (-0.6, -4), (-1.3, -4)])
        pen.polygon(_fine(foot + pine * random.uniform(3, 7)), "#1f2a52")
    if balloon:
        left, top, right, bottom = balloon
        size = right - left
        middle = np.array([left + size / 2, bottom])
        for side in (-1, 1):
            rope = middle + size * np.array([(0.4 * side, -0.22), (0.07 * side, 0.22)])
            pen.line(_fine(rope), "#2c2444", _FINE)
        pen.rectangle(_fine(middle + size * np.array([(-0.08, 0.2), (0.08, 0.33)])), "#2c2444")
        for inset, color in ((0, "#f02830"), (0.17, "#fff0d0"), (0.36, "#f02830")):
            pen.ellipse(_fine((left + inset * size, top, right - inset * size, bottom)), color)
    return np.asarray(sky.reduce(_FINE))


def faces() -> tuple[Array, Array]:
    """Three tilted faces, and the eyes, nose and mouth corners of each, as [3,5,2]."""
    photo = _gradient((150, 200, 215), (235, 240, 225))
    pen = ImageDraw.Draw(photo)
    # Points are complex numbers here, so that one product turns and scales them.
    marks = np.array([-18 - 14j, 18 - 14j, 6j, -15 + 26j, 15 + 26j])
    circle = np.exp(2j * np.pi * np.arange(60) / 60)
    smile = 15 * circle[:31].real + 26j + 9j * circle[:31].imag
    found = []
    for center, scale, degrees, paint in (
        (130 + 270j, 1.7, -20, "#ffd54f"),
        (340 + 150j, 1.2, 10, "#8fd694"),
        (490 + 310j, 2.0, 30, "#c5a3ff"),
    ):
        turn = scale * np.exp(1j * np.radians(degrees))
        shapes = [(46 * circle - 12j, "#33261f"), (40 * circle.real + 48j * circle.imag, paint)]
        shapes += [
            (eye + r * circle, c) for eye in marks[:2] for r, c in ((7, "white"), (3, "black"))
        ]
        shapes += [(marks[2] + 4 * circle, "#33261f"), (smile, "#33261f")]
        for outline, color in shapes:
            pen.polygon(_fine((center + turn * outline).view(float)), color)
        found.append((center + turn * marks).view(float).reshape(5, 2) - 0.5)
    return np.asarray(photo.reduce(_FINE)), np.array(found)


def page() -> Array:
    """594x420: a heading, a picture and lines of words."""
    sheet = Image.new("RGB", (420, 594), "#fbfaf5")
    pen = ImageDraw.Draw(sheet)
    pen.rectangle((40, 40, 280, 62), "#27408b")
    sheet.paste(Image.fromarray(landscape()).resize((340, 200)), (40, 85))
    random = np.random.default_rng(1)
    for y in range(310, 550, 22):
        edges = 32 + np.cumsum([0, *random.integers(25, 70, 14)])
        for left, right in zip(edges, edges[1:][edges[1:] <= 380], strict=False):
            pen.rectangle((left + 8, y, right, y + 8), "#444444")
    return np.asarray(sheet)


def desk() -> Array:
    """page(), seen at a slant."""
    rows, sides = [], []
    corners = [(0, 0), (420, 0), (420, 594), (0, 594)]
    for (x, y), (u, v) in zip(np.multiply(PAGE_CORNERS, _FINE), corners, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
        sides += [u, v]
    photo = Image.fromarray(page()).transform(
        (640 * _FINE, 480 * _FINE),
        Image.Transform.PERSPECTIVE,
        list(np.linalg.solve(rows, sides)),
        Image.Resampling.BILINEAR,
        fillcolor="#6b4a32",
    )
    return np.asarray(photo.reduce(_FINE))


def bent_grid(shift: int, k1: float) -> Array:
    """480x640: a chessboard of 40-pixel squares, moved right, through a lens that bends it."""
    seen = (np.dstack(np.meshgrid(range(640), range(480))) - (319.5, 239.5)) / 400
    straight = seen
    for _ in range(8):
        straight = seen / (1 + k1 * (straight**2).sum(-1, keepdims=True))
    squares = (straight * 400 + (320 - shift, 240)) // 40
    return np.array([(30, 50, 110), (245, 235, 210)], np.uint8)[squares.sum(-1).astype(int) % 2]


def class_folders(root: Path) -> Path:
    """Fills it with a folder of eight JPEG files for each of three classes of shapes."""
    random = np.random.default_rng(5)
    for name, sides, color in (("triangles", 3, 0), ("squares", 4, 1), ("discs", 60, 2)):
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(8):
            width, height = random.integers(260, 400, 2).tolist()
            picture = Image.new("RGB", (width, height), (int(random.integers(20, 90)),) * 3)
            paint = random.integers(40, 120, 3) + 130 * np.eye(3, dtype=int)[color]
            for x, y in random.uniform(0.2, 0.8, (4, 2)) * (width, height):
                ImageDraw.Draw(picture).regular_polygon(
                    (x, y, 45), sides, int(random.integers(360)), tuple(paint.tolist())
                )
            picture.save(root / name / f"{number}.jpg")
    return root
