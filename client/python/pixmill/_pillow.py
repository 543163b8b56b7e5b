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


def opened(upright: bool) -> Graph:
    """The input "image": a file as convert("RGB") gives it, or an array as it is."""
    fields = {"like_pillow": True, "pass_arrays": True, "ignore_orientation": not upright}
    return Graph("decode", [Input("image")], **fields)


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
