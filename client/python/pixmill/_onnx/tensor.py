"""One of a network's tensors: its graph, and how that holds ONNX's axes."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from .. import _sizes
from .._graph import Graph
from .._sizes import Dim, Size, sized_step

NHWC = (0, 2, 3, 1)
_LONGEST_PERIOD = 4096
_LONGEST_SIZE = 64


@dataclasses.dataclass(frozen=True)
class Tensor:
    graph: Graph
    shape: tuple[Dim, ...]
    """As ONNX has it."""
    order: tuple[int, ...]
    """The graph's axis i is ONNX's axis order[i]. So a Transpose is no step."""
    reach: Fraction | None = None
    """How many of the input's pixels a tile's edge spoils. None if it spoils them all.

    Tiles cut the axes whose sizes are not fixed, so steps along the others spoil nothing.
    """

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def stored_shape(self) -> list[Dim]:
        return [self.shape[axis] for axis in self.order]

    def axis(self, axis: int) -> int:
        """Counted from the start."""
        if not -self.rank <= axis < self.rank:
            raise ValueError(f"{axis} is not an axis of {list(self.shape)}")
        return axis % self.rank

    def place(self, axis: int) -> int:
        """Among the graph's axes."""
        return self.order.index(self.axis(axis))

    def having(self, graph: Graph, sizes: dict[int, Dim] | None = None) -> Tensor:
        """The result of a step that keeps the axes, and gives some of them other sizes."""
        shape = tuple((sizes or {}).get(axis, size) for axis, size in enumerate(self.shape))
        return dataclasses.replace(self, graph=graph, shape=shape)

    def with_short_sizes(self) -> Tensor:
        """Measures those whose formulas are long, since later ones might double with each layer."""
        long = [axis for axis, size in enumerate(self.shape) if _sizes.length(size) > _LONGEST_SIZE]
        sizes: dict[int, Dim] = {x: _sizes.measured(self.graph, self.place(x)) for x in long}
        return self.across(*long).having(self.graph, sizes)

    def untileable(self) -> Tensor:
        return dataclasses.replace(self, reach=None)

    def across(self, *axes: int) -> Tensor:
        """For a step that reads all along these axes."""
        return self.untileable() if any(isinstance(self.shape[x], Size) for x in axes) else self

    def reaching(self, amounts: dict[int, Sequence[Dim]]) -> Tensor:
        """For a step that, along each of these axes, spoils the greatest of that many pixels."""
        most = Fraction(0)
        for axis, counts in amounts.items():
            if not any(isinstance(x, Size) for x in (self.shape[axis], *counts)):
                continue
            growth = _sizes.slope(self.shape[axis])
            bounds = [_greatest(count) for count in counts]
            if not growth or None in bounds:
                return self.untileable()
            most = max(most, *(bound / growth for bound in bounds if bound is not None))
        return self if self.reach is None else dataclasses.replace(self, reach=self.reach + most)

    def in_order(self, order: Sequence[int] | None = None) -> Tensor:
        """By default, in ONNX's own."""
        order = tuple(range(self.rank) if order is None else order)
        if order == self.order:
            return self
        perm = [self.order.index(axis) for axis in order]
        return dataclasses.replace(self, graph=self.graph.transpose(perm), order=order)

    def as_feature_maps(self) -> Tensor:
        if self.rank != len(NHWC):
            raise ValueError(f"only [N,C,H,W] is supported, not {list(self.shape)}")
        return self.in_order(NHWC)

    def transposed(self, perm: Sequence[int]) -> Tensor:
        if sorted(perm) != list(range(self.rank)):
            raise ValueError(f"perm {list(perm)} must name each axis of {list(self.shape)} once")
        shape = tuple(self.shape[axis] for axis in perm)
        return dataclasses.replace(self, shape=shape, order=tuple(map(perm.index, self.order)))

    def reshaped(self, shape: Sequence[Dim]) -> Tensor:
        """Axes that are neither split nor merged stay where they are."""
        if tuple(shape) == self.shape:
            return self
        counts = math.prod(self.shape), math.prod(shape)
        if all(isinstance(count, int) for count in counts) and counts[0] != counts[1]:
            raise ValueError(f"{list(shape)} does not hold the values of {list(self.shape)}")
        groups = _alike(self.shape, shape)
        groups.sort(key=lambda group: max(map(self.order.index, group[0]), default=0))
        source = self.in_order([axis for old, _ in groups for axis in old])
        order = tuple(axis for _, new in groups for axis in new)
        graph = sized_step("reshape", [source.graph], {"shape": [shape[axis] for axis in order]})
        for old, new in groups:
            before, after = [self.shape[axis] for axis in old], [shape[axis] for axis in new]
            if not (_leads(before) and _leads(after)):
                source = source.untileable()
            elif not all(size in after for size in before if isinstance(size, Size)):
                source = source.reaching({axis: [1] for axis in old})
        return Tensor(graph, tuple(shape), order, source.reach)

    def with_rank(self, rank: int) -> Tensor:
        """As broadcasting sees it."""
        return self.reshaped((1,) * (rank - self.rank) + self.shape)

    def sliced(self, axis: int, start: Any, stop: Any, stride: int = 1) -> Tensor:
        """As Python's slices. The bounds may be sizes."""
        axis, fields = self.axis(axis), {"start": start, "stop": stop, "stride": stride}
        if (start, stop, stride) in ((0, None, 1), (0, self.shape[axis], 1)):
            return self
        size, place = self.shape[axis], self.place(axis)
        graph = sized_step("slice", [self.graph], {"axis": place, **fields})
        if isinstance(size, int) and not any(isinstance(x, Size) for x in (start, stop)):
            return self.having(graph, {axis: len(range(size)[start:stop:stride])})
        first, end = _index(start, size, 0), _index(stop, size, size)
        if stride < 0 or first is None or end is None:
            return self.untileable().having(graph, {axis: _sizes.measured(graph, place)})
        count = -(-_sizes.maximum(end - first, 0) // stride)
        return self.reaching({axis: [first + size - end, first]}).having(graph, {axis: count})

    def cropped(self, axis: int, before: Any, after: Any) -> Tensor:
        """Without that many entries at each end, which the axis is known to have."""
        size = self.shape[axis]
        if (before, after) == (0, 0):
            return self
        fields = {"axis": self.place(axis), "start": before, "stop": size - after}
        graph = sized_step("slice", [self.graph], fields)
        return self.reaching({axis: [before + after]}).having(graph, {axis: size - before - after})


def _greatest(amount: Dim) -> Fraction | None:
    """For a large image of any size. None if there is no bound."""
    period = _sizes.period(amount)
    if _sizes.slope(amount) != 0 or period > _LONGEST_PERIOD:
        return None
    return max(_sizes.value_at(amount, (period << 20) + rest) for rest in range(period))


def _index(bound: Any, size: Any, unset: Dim) -> Any:
    """A slice's bound, from 0 to the size. None if it may count from either end."""
    if bound is None:
        return unset
    if isinstance(bound, int) and bound < 0:
        return _sizes.maximum(size + bound, 0)
    return _sizes.minimum(bound, size) if _sizes.is_not_negative(bound) else None


def _leads(sizes: Sequence[Dim]) -> bool:
    """Whether none but the outermost is free."""
    return all(isinstance(size, int) for size in [x for x in sizes if x != 1][1:])


def _hold_alike(old: Sequence[Dim], new: Sequence[Dim]) -> bool:
    """[H] and [H // 2, 2] do too: where they differ, the daemon refuses the whole shape."""
    total, fixed = math.prod(old), math.prod(x for x in new if isinstance(x, int))
    divided = total // fixed * fixed if isinstance(total, Size) and fixed else total
    return math.prod(new) in (total, divided)


def _alike(old: Sequence[Dim], new: Sequence[Dim]) -> list[tuple[range, range]]:
    """The shortest runs of axes that are known to hold the same values in both shapes."""
    groups, i, j = [], 0, 0
    while i < len(old) or j < len(new):
        ends = ((a, b) for a in range(i + 1, len(old) + 1) for b in range(j + 1, len(new) + 1))
        equal = (x for x in ends if _hold_alike(old[i : x[0]], new[j : x[1]]))
        a, b = next(equal, (len(old), len(new)))
        if a == len(old) or b == len(new):  # Only ones can be left.
            a, b = len(old), len(new)
        groups.append((range(i, a), range(j, b)))
        i, j = a, b
    return groups


def joint_reach(tensors: Sequence[Tensor]) -> Fraction | None:
    """Of a step that lays tensors of one rank over each other."""
    for sizes in zip(*(x.shape for x in tensors), strict=True):
        if len({(frozenset(_sizes.origins(x)), _sizes.slope(x)) for x in sizes if x != 1}) > 1:
            return None
    reaches = [x.reach for x in tensors if x.reach is not None]
    return max(reaches) if len(reaches) == len(tensors) else None


def common_size(sizes: Sequence[Dim]) -> Dim:
    """The simplest of sizes that the daemon will find equal, or refuse."""
    if len({x for x in sizes if isinstance(x, int)}) > 1:
        raise ValueError(f"its inputs' sizes {list(sizes)} do not agree")
    return min(sizes, key=lambda x: _sizes.length(x) if isinstance(x, Size) else 0)
