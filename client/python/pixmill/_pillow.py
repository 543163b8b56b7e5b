"""What imported preprocessing takes from Pillow: how it opens files, and how it resizes."""

import importlib.metadata
import re

from ._graph import Graph, Input
from ._operators import ResizeFilter, ResizePassOrder

# By Pillow's numbers.
FILTER_NAMES = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
FILTERS: dict[str, ResizeFilter] = {
    "nearest": "nearest_pillow",
    "lanczos": "lanczos_antialias",
    "bilinear": "linear_antialias",
    "bicubic": "cubic_antialias",
    "box": "box",
    "hamming": "hamming",
}


def opened(upright: bool, on_white: bool = False) -> Graph:
    """The input "image", a file or an array, as convert("RGB") gives it.

    on_white: whitens the transparent colour that a PNG or GIF image still names after that.
    """
    fields = {"like_pillow": True, "pass_arrays": True, "ignore_orientation": not upright}
    background = (255, 255, 255) if on_white else None
    return Graph("decode", [Input("image")], background=background, **fields)


def pass_order() -> ResizePassOrder:
    """That of the installed Pillow, or else of the newest."""
    try:
        version = importlib.metadata.version("pillow")
    except importlib.metadata.PackageNotFoundError:
        return "pillow_13"
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    return (
        "pillow_13" if release >= (13,) else "pillow_12" if release >= (12, 2) else "across_first"
    )
