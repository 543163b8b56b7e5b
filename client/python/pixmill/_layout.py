"""Checks for arrays that do not lie as their step takes them to."""

import inspect
import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from ._contract import Message
from ._errors import BadRequest
from ._operators import IN_PLACE, TAKE_IMAGES

# With one number for all channels, these do the same in either layout.
_INDIFFERENT = ("decode", "normalize")


def looks_channel_first(shape: Sequence[int]) -> bool:
    return len(shape) in (3, 4) and shape[-3] in (1, 3, 4) and min(shape[-2:]) > 4


def frames_to_caller() -> int:
    frame, count = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, count = frame.f_back, count + 1
    return count


def warn_of_channel_first(steps: Sequence[Message], shapes: Mapping[str, Sequence[int]]) -> None:
    """`shapes` are those of the request's inputs that look so."""
    suspects = {name: name for name in shapes}
    previous = next(iter(suspects), None)
    for step in steps:
        op = step.WhichOneof("op")
        source = suspects.get(step.inputs[0]) if step.inputs else previous
        if source is not None and op in TAKE_IMAGES and op not in _INDIFFERENT and not step.layout:
            message = (
                f"pixmill's {op} takes [H,W,C], but {source!r} looks like"
                f' [{shapes[source][-3]},H,W]. Pass layout="chw" if it is, or layout="hwc" if not'
            )
            warnings.warn(message, RuntimeWarning, stacklevel=frames_to_caller())
            return
        previous = source if op in IN_PLACE or op == "decode" or step.layout else None
        if previous is not None and step.name:
            suspects[step.name] = previous


def refuse_cut_i420(steps: Sequence[Message], inputs: Mapping[str, object]) -> None:
    """Two rows of I420's chroma share a padded row, so a slice of its columns loses the second."""
    if all(x.flags.c_contiguous for x in inputs.values() if isinstance(x, np.ndarray)):
        return
    for i, step in enumerate(steps):
        color = step.convert_color
        if color.source != color.I420 or color.target == color.GRAY:
            continue
        for frame in map(inputs.get, step.inputs or (inputs if i == 0 else ())):
            if not isinstance(frame, np.ndarray) or frame.ndim < 2:
                continue
            row = int(frame.ndim == 4)
            width = frame.shape[row + 1]
            if frame.strides[row + 1] == 1 and frame.strides[row] > width:
                raise BadRequest(
                    "a slice of an I420 frame's columns loses chroma;"
                    f" pass its whole rows, and width={width} to convert_color"
                )
