"""What an image file's headers say."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._contract import Message, ProbeRequest
from ._tensors import as_array, type_of


@dataclass(frozen=True)
class FileInfo:
    format: str
    """JPEG, PNG, WEBP, TIFF, GIF, BMP, AVIF or HEIC."""
    width: int
    """Upright, as is the height."""
    height: int
    has_alpha: bool
    depth: int
    """The bits of one stored sample."""
    frames: int
    orientation: int
    """EXIF's 1 to 8."""
    channels: int
    """Of `decode(stored=True)`, as is the dtype."""
    dtype: np.dtype[Any]
    has_profile: bool


def probe_request(file: object) -> Message:
    content = as_array(file)
    if content.dtype != np.uint8 or content.ndim != 1:
        raise TypeError("probe() takes an image file, as a path or as its bytes")
    return ProbeRequest(file=content.tobytes())


def file_info_of(response: Message) -> FileInfo:
    return FileInfo(
        response.format,
        response.width,
        response.height,
        response.has_alpha,
        response.depth,
        response.frames,
        response.orientation,
        response.channels,
        type_of(response),
        response.has_profile,
    )
