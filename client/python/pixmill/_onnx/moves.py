"""Nodes that only move values."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _sizes
from .._sizes import Dim, Size, sized_step
from .node import Node, Translator
from .tensor import Tensor, common_size, joint_reach

_ENDLESS = 2**31 - 1  # Exporters write this, or more, for a slice that goes to the end.
_BORDERS = {
    "constant": "CONSTANT",
    "reflect": "REFLECT_101",
    "edge": "REPLICATE",
    "wrap": "PERIODIC",
}


def _requested_shape(node: Node, old: Sequence[Dim]) -> list[Dim]:
    shape = list(node.numbers(1, "shape") or ())
    if not node.get("allowzero", 0):
        shape = [old[axis] if size == 0 else size for axis, size in enumerate(shape)]
    if -1 in shape:
        left, others = list(old), []
        for size in shape:
            if size in left:
                left.remove(size)
            elif size != -1:
                others.append(size)
        # Where H becomes [H // 2, 2], it is taken to be even.
        for size, whole, part in itertools.product(others, left, others):
            splits = isinstance(size, Size) and isinstance(part, int) and part > 1
            if splits and size in others and whole in left and whole // part == size:
                others.remove(size)
                left[left.index(whole)] = part
        shape[shape.index(-1)] = math.prod(left) // math.prod(others)
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ValueError(f"{shape} is not a shape")
    return shape


def _flat_shape(node: Node, old: Sequence[Dim]) -> list[Dim]:
    axis = node.get("axis", 1)
    return [math.prod(old[:axis]), math.prod(old[axis:])]


def _squeezed_shape(node: Node, old: Sequence[Dim]) -> list[Dim]:
    named = node.fixed_numbers(1, "axes")
    if named is None and any(isinstance(size, Size) for size in old):
        raise ValueError("without axes, its result's rank depends on the input's sizes")
    axes = [range(len(old))[axis] for axis in named or ()]
    return [size for axis, size in enumerate(old) if (axis not in axes if named else size != 1)]


def _unsqueezed_shape(node: Node, old: Sequence[Dim]) -> list[Dim]:
    shape, axes = list(old), node.fixed_numbers(1, "axes") or []
    for axis in sorted(range(len(old) + len(axes))[x] for x in axes):
        shape.insert(axis, 1)
    return shape


NEW_SHAPES: dict[str, Callable[[Node, Sequence[Dim]], list[Dim]]] = {
    "Flatten": _flat_shape,
    "Reshape": _requested_shape,
    "Squeeze": _squeezed_shape,
    "Unsqueeze": _unsqueezed_shape,
}


def _reshape(node: Node) -> Tensor:
    return node.tensor().reshaped(NEW_SHAPES[node.op](node, node.tensor().shape))


def _transpose(node: Node) -> Tensor:
    x = node.tensor()
    return x.transposed(node.get("perm", list(range(x.rank))[::-1]))


def slices(node: Node) -> Iterator[tuple[int, Any, Any, int]]:
    """The axis, start, stop and stride of each."""
    starts, stops = node.numbers(1, "starts") or [], node.numbers(2, "ends") or []
    axes = node.fixed_numbers(3, "axes") or range(len(starts))
    strides = node.fixed_numbers(4) or [1] * len(starts)
    for axis, start, stop, stride in zip(axes, starts, stops, strides, strict=True):
        if stride == 0:
            raise ValueError("a step cannot be 0")
        endless = isinstance(stop, int) and stop * (1 if stride > 0 else -1) >= _ENDLESS
        yield axis, start, None if endless else stop, stride


def _slice(node: Node) -> Tensor:
    x = node.tensor()
    for each in slices(node):
        x = x.sliced(*each)
    return x


def split_sizes(node: Node, size: Any) -> list[Any]:
    count = node.get("num_outputs", len(node.outputs))
    each = -(-size // count)
    return node.numbers(1, "split") or [each] * (count - 1) + [size - each * (count - 1)]


def _split(node: Node) -> list[Tensor]:
    x, parts, start = node.tensor(), [], 0
    axis = x.axis(node.get("axis", 0))
    for size in split_sizes(node, x.shape[axis]):
        parts.append(x.across(axis).cropped(axis, start, x.shape[axis] - start - size))
        start += size
    return parts


def _gather(node: Node) -> Tensor:
    x, indices = node.tensor(), node.constant(1)
    axis = x.axis(node.get("axis", 0))
    if indices.size != 1:
        raise ValueError("only one index is supported")
    index = int(indices.item())
    picked = x.sliced(axis, index, index + 1 or None)
    return picked.having(picked.graph, {axis: 1}).reshaped(
        x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    )


def _concat(node: Node) -> Tensor:
    given = [node.tensor(index) for index in range(len(node.inputs))]
    first = next(x for x in map(node.value, range(len(given))) if isinstance(x, Tensor))
    if any(x.rank != first.rank for x in given):
        raise ValueError("its inputs differ in their number of axes")
    axis, parts = first.axis(node.need("axis")), [x.in_order(first.order) for x in given]
    sizes = enumerate(zip(*(x.shape for x in parts), strict=True))
    shape = tuple(sum(each) if index == axis else common_size(each) for index, each in sizes)
    graph = parts[0].graph.concat([x.graph for x in parts[1:]], axis=first.place(axis))
    return Tensor(graph, shape, first.order, joint_reach([x.across(axis) for x in parts]))


def _padded(x: Tensor, pads: dict[int, tuple[Any, Any]], border: str, fill: float) -> Tensor:
    """Along the two axes that the graph has as its rows and columns."""
    (top, bottom), (left, right) = (pads.get(axis, (0, 0)) for axis in x.order[1:3])
    fields = {"top": top, "bottom": bottom, "left": left, "right": right, "border": border}
    graph = sized_step("pad", [x.graph], fields | {"fill": [fill] if fill else []})
    x = x.untileable() if border == "PERIODIC" else x.reaching(dict(pads))
    return x.having(graph, {axis: x.shape[axis] + sum(both) for axis, both in pads.items()})


def _pad(node: Node) -> Tensor:
    x = given = node.tensor()
    border = node.choose("mode", _BORDERS)
    fill = float(node.constant(2).item()) if node.has(2) else node.get("value", 0.0)
    axes = [x.axis(axis) for axis in node.fixed_numbers(3) or range(x.rank)]
    amounts = node.numbers(1, "pads") or []
    ends = zip(amounts[: len(axes)], amounts[len(axes) :], strict=True)
    signed, pads = dict(zip(axes, ends, strict=True)), {}
    for axis, both in signed.items():
        x = x.cropped(axis, *(_sizes.maximum(-amount, 0) for amount in both))
        if (added := tuple(_sizes.maximum(amount, 0) for amount in both)) != (0, 0):
            pads[axis] = added
    sides = {axis: pads.pop(axis) for axis in x.order[1:3] if x.rank == 4 and axis in pads}
    if sides:
        x = _padded(x, sides, border, fill)
    for axis, both in pads.items():
        # Any other axis is the rows of an image that is one pixel wide.
        stored, place = x.stored_shape, x.place(axis)
        column = [math.prod(stored[:place]), stored[place], 1, math.prod(stored[place + 1 :])]
        image = Tensor(
            sized_step("reshape", [x.graph], {"shape": column}), (*column,), (0, 1, 2, 3)
        )
        stored[place] += sum(both)
        graph = _padded(image, {1: both}, border, fill).graph
        graph = sized_step("reshape", [graph], {"shape": stored})
        x = x.across(axis).having(graph, {axis: stored[place]})
    # The same sizes, but without the minima and maxima.
    return x.having(x.graph, {axis: given.shape[axis] + sum(both) for axis, both in signed.items()})


def spread(x: Tensor, block: Sequence[int], planar: bool) -> Tensor:
    """DepthToSpace, for a block of any height and width."""
    x = x.as_feature_maps().across(1)
    images, channels, height, width = x.shape
    if min(block) < 1 or (isinstance(channels, int) and channels % math.prod(block)):
        raise ValueError(f"blocks of {list(block)} do not divide the {channels} channels")
    channels //= math.prod(block)
    shape = (images, channels, height * block[0], width * block[1])
    if block[0] == block[1]:
        graph = x.graph.depth_to_space(block[0], planar=planar) if block[0] > 1 else x.graph
        return dataclasses.replace(x.reaching({2: [1], 3: [1]}), graph=graph, shape=shape)
    split = [channels, *block] if planar else [*block, channels]
    blocks = x.reshaped([images, *split, height, width])
    return blocks.transposed([0, 1, 4, 2, 5, 3] if planar else [0, 3, 4, 1, 5, 2]).reshaped(shape)


def is_planar(node: Node) -> bool:
    return bool(node.choose("mode", {"DCR": False, "CRD": True}))


def _depth_to_space(node: Node) -> Tensor:
    return spread(node.tensor(), [node.need("blocksize")] * 2, is_planar(node))


def _space_to_depth(node: Node) -> Tensor:
    x, block = node.tensor().as_feature_maps(), node.need("blocksize")
    images, channels, height, width = x.shape
    rows, columns = height // block, width // block
    blocks = x.reshaped([images, channels, rows, block, columns, block])
    blocks = blocks.transposed([0, 1, 3, 5, 2, 4] if is_planar(node) else [0, 3, 5, 1, 2, 4])
    return blocks.reshaped([images, channels * block * block, rows, columns])


def reduced_axes(node: Node, rank: int) -> list[int]:
    axes, keeps_all = node.fixed_numbers(1, "axes"), node.get("noop_with_empty_axes", 0)
    return sorted({range(rank)[axis] for axis in axes or (() if keeps_all else range(rank))})


def cast_type(node: Node) -> np.dtype[Any]:
    from onnx.helper import tensor_dtype_to_np_dtype

    node.get("saturate"), node.get("round_mode")  # Both are for floats of 8 bits.
    return np.dtype(tensor_dtype_to_np_dtype(node.need("to")))


def _cast(node: Node) -> Tensor:
    """The network computes in one type."""
    like = node.value(1)
    if isinstance(like, Tensor):
        return node.tensor()
    dtype = cast_type(node) if like is None else like.dtype
    if dtype.name not in ("float16", "float32", "float64", "bfloat16"):
        raise ValueError(f"only casts to floats are supported, not to {dtype}")
    return node.tensor()


def _dropout(node: Node) -> Tensor:
    node.get("ratio"), node.get("seed")
    if node.has(2) and node.constant(2).any():
        raise ValueError("it is in training mode; export the model after calling eval()")
    return node.tensor()


TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(NEW_SHAPES, _reshape),
    "Cast": _cast,
    "CastLike": _cast,
    "Concat": _concat,
    "DepthToSpace": _depth_to_space,
    "Dropout": _dropout,
    "Gather": _gather,
    "Identity": Node.tensor,
    "Pad": _pad,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Transpose": _transpose,
}
