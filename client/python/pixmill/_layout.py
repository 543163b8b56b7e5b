"""A warning for arrays that look channel-first, where a step takes them for [H,W,C]."""

import inspect
import warnings
from collections.abc import Mapping, Sequence

from ._contract import Message
from ._operators import IN_PLACE, TAKE_IMAGES

# With one number for all channels, these do the same in either layout.
_INDIFFERENT = ("decode", "normalize")


def looks_channel_first(shape: Sequence[int]) -> bool:
    return len(shape) in (3, 4) and shape[-3] in (1, 3, 4) and min(shape[-2:]) > 4


def _frames_to_caller() -> int:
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
            warnings.warn(message, RuntimeWarning, stacklevel=_frames_to_caller())
            return
        previous = source if op in IN_PLACE or op == "decode" or step.layout else None
        if previous is not None and step.name:
            suspects[step.name] = previous
