"""NumPy's basic indexing, as steps."""

from __future__ import annotations

import numbers
from types import EllipsisType
from typing import TYPE_CHECKING, TypeAlias

from ._errors import BadRequest

if TYPE_CHECKING:
    from ._graph import Graph

Index: TypeAlias = int | slice | EllipsisType | None


def indexed(graph: Graph, index: Index | tuple[Index, ...]) -> Graph:
    entries = index if isinstance(index, tuple) else (index,)
    dots = [i for i, entry in enumerate(entries) if entry is ...]
    if len(dots) > 1:
        raise BadRequest("an index has only one ...")
    split = dots[0] if dots else len(entries)
    # The rank is not known yet, so the axes after the dots count from the end.
    for part, axis, way in ((entries[:split], 0, 1), (entries[:split:-1], -1, -1)):
        for entry in part:
            graph = _along(graph, axis, entry)
            axis += 0 if isinstance(entry, numbers.Integral) else way
    return graph


def _along(graph: Graph, axis: int, entry: object) -> Graph:
    if entry is None:
        return graph.concat(axis=axis, stack=True)
    if isinstance(entry, numbers.Integral) and not isinstance(entry, bool):
        # The greatest of one element drops the axis, and moves nothing.
        return graph.slice(axis, int(entry), int(entry) + 1 or None).max(axis)
    if not isinstance(entry, slice):
        raise BadRequest(f"an index is an int, a slice, ... or None, not {type(entry).__name__}")
    if entry.step == 0:
        raise BadRequest("a slice's step cannot be 0")
    if entry == slice(None):
        return graph
    return graph.slice(axis, entry.start, entry.stop, 1 if entry.step is None else entry.step)
