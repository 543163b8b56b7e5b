"""Nodes with weights. All but one become a conv2d, with the nodes after them folded in."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._graph import Graph
from .._sizes import Size, sized_step
from .._tensors import Array
from .arithmetic import clip_bounds, combine, term
from .moves import is_planar, spread
from .node import MOST_SENT_VALUES, Node, Translator
from .tensor import Tensor
from .windows import AUTO_PADS, Window, pair

_CLIPS: dict[tuple[float, float], str] = {(0, math.inf): "RELU", (0, 6): "RELU6"}


@dataclasses.dataclass
class _Filters:
    weights: Array
    """[K, C / groups, R, S]"""
    bias: Array
    activation: str | None = None

    @staticmethod
    def of(weights: Array, bias: Array | None) -> "_Filters":
        bias = np.zeros(len(weights)) if bias is None else bias.astype(np.float64)
        if weights.ndim != 4 or bias.shape != weights.shape[:1]:
            raise ValueError(
                f"its weights are {list(weights.shape)} and its bias {list(bias.shape)}"
            )
        return _Filters(weights.astype(np.float32, copy=False), bias)

    def rescale(self, scale: Array, shift: Array) -> None:
        self.weights = (self.weights * scale.reshape(-1, 1, 1, 1)).astype(np.float32)
        self.bias = self.bias * scale + shift

    def take_on(self, node: Node, rank: int, axis: int) -> None:
        """The scalings of each channel that follow the node, and a Relu after those."""
        while (later := node.only_reader()) is not None:
            if line := _line_of(later, node.outputs[0], rank, axis, len(self.weights)):
                self.rescale(*line)
                node.absorb(later)
                continue
            if later.op == "Relu":
                self.activation = "RELU"
            elif later.op == "Clip" and later.is_constant(1, 2):
                self.activation = _CLIPS.get(clip_bounds(later))
            if self.activation:
                node.absorb(later)
            return

    def apply(self, node: Node, x: Tensor, window: Window, groups: int = 1) -> Tensor:
        operands = [node.weights(self.weights)]
        operands += [node.weights(self.bias)] if self.bias.any() else []
        return _convolved(node, x, operands, self.weights.shape, window, groups, self.activation)


def _convolved(
    node: Node,
    x: Tensor,
    operands: Sequence[Graph],
    weights: Sequence[Any],
    window: Window,
    groups: int,
    activation: str | None = None,
) -> Tensor:
    """`weights` is their shape."""
    x = x.as_feature_maps().across(1)
    if isinstance(x.shape[1], int) and x.shape[1] != weights[1] * groups:
        raise ValueError(f"weights of {list(weights)} do not suit its input, {list(x.shape)}")
    fields = window.fields() | {"layout": "NHWC", "activation": activation}
    fields |= {"groups": groups if groups > 1 else None, "precision": node.model.precision}
    return window.over(x).having(
        sized_step("conv2d", [x.graph, *operands], fields), {1: weights[0]}
    )


def _normalization(node: Node) -> tuple[Array, Array]:
    """A BatchNormalization's scale and shift."""
    node.get("momentum"), node.choose("spatial", {1: None})
    if node.get("training_mode", 0):
        raise ValueError("it is in training mode; export the model after calling eval()")
    weight, bias, mean, variance = (node.constant(i).astype(np.float64) for i in range(1, 5))
    scale = weight / np.sqrt(variance + node.get("epsilon", 1e-5))
    return scale, bias - mean * scale


def _line_of(node: Node, x: str, rank: int, axis: int, channels: int) -> tuple[Array, Array] | None:
    """The scale and shift of each channel of `x`, if that is all the node does."""
    if node.op == "BatchNormalization":
        plain = len(node.outputs) == 1 and not node.attributes.get("training_mode")
        if axis != 1 or not plain or len(node.inputs) != 5 or not node.is_constant(1, 2, 3, 4):
            return None
        fits = all(node.constant(i).shape == (channels,) for i in range(1, 5))
        return _normalization(node) if fits else None
    if node.op not in ("Add", "Sub", "Mul", "Div") or len(node.inputs) != 2 or node.attributes:
        return None
    other = 1 - node.inputs.index(x)
    if not node.is_constant(other) or (other == 0 and node.op in ("Sub", "Div")):
        return None
    given = node.constant(other)
    sizes = enumerate(given.shape, rank - given.ndim)
    if given.ndim > rank or any(size != 1 and (i, size) != (axis, channels) for i, size in sizes):
        return None
    values, ones = np.broadcast_to(given.astype(np.float64).ravel(), channels), np.ones(channels)
    if not np.isfinite(values).all() or (node.op == "Div" and not values.all()):
        return None
    if node.op in ("Add", "Sub"):
        return ones, values if node.op == "Add" else -values
    return values if node.op == "Mul" else 1 / values, 0 * ones


def _conv(node: Node) -> Tensor:
    x, groups = node.tensor().as_feature_maps(), node.get("group", 1)
    shape: Any = term(node, 1).shape
    node.get("kernel_shape")
    if len(shape) != 4 or any(isinstance(size, Size) for size in shape):
        raise ValueError(f"its weights must have four fixed sizes, not {list(shape)}")
    window = Window.of(node, x, shape[2:])
    if not node.is_constant(1, 2):
        operands = [node.tensor(index).in_order().graph for index in (1, 2) if node.has(index)]
        return _convolved(node, x.untileable(), operands, shape, window, groups)
    filters = _Filters.of(node.constant(1), node.constant(2) if node.has(2) else None)
    filters.take_on(node, rank=4, axis=1)
    later = node.only_reader()
    if later and later.op == "DepthToSpace" and groups == 1 and later.get("mode") == "CRD":
        # In the other order, it reads each pixel's channels side by side.
        area = later.get("blocksize", 1) ** 2
        if is_planar(later) and area and shape[0] % area == 0:
            order = np.arange(shape[0]).reshape(-1, area).T.ravel()
            filters.weights, filters.bias = filters.weights[order], filters.bias[order]
            later.attributes["mode"] = "DCR"
    return filters.apply(node, x, window, groups)


def _transposed_crops(node: Node, x: Tensor, spans: list[int], strides: list[int]) -> list[int]:
    """What is cut off the full result, as pads are listed. Negative adds pixels."""
    crops, mode = pair(node, "pads", 0, 4), node.choose("auto_pad", AUTO_PADS)
    wanted, added = node.get("output_shape"), pair(node, "output_padding", 0)
    for i, size in enumerate(x.shape[2:]):
        if wanted or mode.startswith("SAME"):
            full = (size - 1) * strides[i] + spans[i] + added[i]
            total = full - (wanted[i - 2] if wanted else size * strides[i])
            if isinstance(total, Size):
                raise ValueError("output_shape needs an input of fixed size")
            crops[i] = max(total // 2 if mode == "SAME_UPPER" else total - total // 2, 0)
            crops[i + 2] = total - crops[i]
        crops[i + 2] -= added[i]
    return crops


def _conv_transpose(node: Node) -> Tensor:
    """A convolution with filters for each place within a stride, and then a DepthToSpace."""
    x, groups, given = node.tensor().as_feature_maps(), node.get("group", 1), node.constant(1)
    node.get("kernel_shape")
    strides, dilations = pair(node, "strides"), pair(node, "dilations")
    inputs, outputs, *kernel = given.shape
    by_group = given.reshape(groups, inputs // groups, outputs, *kernel).swapaxes(1, 2)
    bias = node.constant(2) if node.has(2) else None
    filters = _Filters.of(by_group.reshape(groups * outputs, inputs // groups, *kernel), bias)
    filters.take_on(node, rank=4, axis=1)

    spans = [Window(kernel, dilations=dilations).span(i) for i in (0, 1)]
    taps = [-(-span // stride) for span, stride in zip(spans, strides, strict=True)]
    channels = filters.weights.shape[:2]
    spaced = np.zeros((*channels, taps[0] * strides[0], taps[1] * strides[1]), np.float32)
    spaced[..., : spans[0] : dilations[0], : spans[1] : dilations[1]] = filters.weights
    places = spaced.reshape(*channels, taps[0], strides[0], taps[1], strides[1])[
        :, :, ::-1, :, ::-1
    ]
    # A group's outputs must stay together.
    planar = groups > 1
    places = places.transpose((0, 3, 5, 1, 2, 4) if planar else (3, 5, 0, 1, 2, 4))
    filters.weights = places.reshape(-1, channels[1], *taps)
    filters.bias = (np.repeat if planar else np.tile)(filters.bias, math.prod(strides))

    crops, pads = _transposed_crops(node, x, spans, strides), []
    for end in range(4):
        i = end % 2
        crops[end] += taps[i] * strides[i] - spans[i] if end >= 2 else 0
        unneeded = min(crops[end] // strides[i], taps[i] - 1)
        pads.append(taps[i] - 1 - unneeded)
        crops[end] -= unneeded * strides[i]
    y = spread(filters.apply(node, x, Window(taps, pads=pads), groups), strides, planar)
    return y.cropped(2, crops[0], crops[2]).cropped(3, crops[1], crops[3])


def _as_pixels(x: Tensor) -> Tensor:
    """Each row of a matrix, or of a stack of them, as an image of one pixel."""
    return x.reshaped([math.prod(x.shape[:-1]), 1, 1, x.shape[-1]]).transposed([0, 3, 1, 2])


def _matrix_product(node: Node) -> Tensor:
    x, b = node.tensor(), term(node, 1)
    alpha, beta = np.array(node.get("alpha", 1.0)), np.array(node.get("beta", 1.0))
    if len(b.shape) != 2 or x.rank == 0:
        raise ValueError(f"its second input must be one matrix, not {list(b.shape)}")
    x = x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2]) if node.get("transA", 0) else x
    perm = [0, 1] if node.get("transB", 0) else [1, 0]
    shape, addend = [*x.shape[:-1], b.shape[perm[0]]], term(node, 2) if node.has(2) else None
    if isinstance(b, Tensor):
        weights = b.transposed(perm).reshaped([shape[-1], b.shape[perm[1]], 1, 1]).in_order()
        y = _convolved(
            node, _as_pixels(x.untileable()), [weights.graph], weights.shape, Window((1, 1)), 1
        )
        y = y if alpha == 1 else combine(node, "multiply", y, alpha)
    else:
        filters = _Filters.of(alpha * b.transpose(perm)[:, :, None, None], None)
        if isinstance(addend, np.ndarray) and math.prod(addend.shape[:-1]) == 1:
            filters.bias, addend = filters.bias + beta * addend.ravel(), None
        if addend is None:
            filters.take_on(node, rank=x.rank, axis=x.rank - 1)
        y = filters.apply(node, _as_pixels(x), Window((1, 1)))
    y = y.transposed([0, 2, 3, 1]).reshaped(shape)
    if addend is None:
        return y
    scaled = (
        combine(node, "multiply", addend, beta) if isinstance(addend, Tensor) else beta * addend
    )
    return combine(node, "add", y, np.asarray(scaled) if np.isscalar(scaled) else scaled)


def _by_channel(values: "Tensor | Array", rank: int) -> "Tensor | Array":
    shape: Any = (*values.shape, *[1] * (rank - 2))
    return values.reshaped(shape) if isinstance(values, Tensor) else values.reshape(shape)


def _batch_norm(node: Node) -> Tensor:
    """One that follows no convolution."""
    x, (scale, shift) = node.tensor(), _normalization(node)
    if x.rank == 4 and scale.size > MOST_SENT_VALUES:
        # One launch, with its Relu, where arithmetic on so many numbers would take two.
        filters = _Filters.of(scale.reshape(-1, 1, 1, 1), shift)
        filters.take_on(node, rank=4, axis=1)
        return filters.apply(node, x, Window((1, 1)), groups=scale.size)
    x = combine(node, "multiply", x, _by_channel(scale, x.rank))
    return combine(node, "add", x, _by_channel(shift, x.rank))


def _instance_norm(node: Node) -> Tensor:
    given = node.tensor()
    flat = [*given.shape[:2], math.prod(given.shape[2:]), 1]
    x = (given if given.rank == 4 else given.reshaped(flat)).as_feature_maps().untileable()
    epsilon = node.get("epsilon", 1e-5)
    if node.is_constant(1, 2):
        weight, bias = node.constant(1), node.constant(2)
        graph = x.graph.instance_norm(
            weight=weight if (weight != 1).any() else None,
            bias=bias if bias.any() else None,
            epsilon=epsilon,
        )
        return x.having(graph).reshaped(given.shape)
    x = x.having(x.graph.instance_norm(epsilon=epsilon))
    for index, op in ((1, "multiply"), (2, "add")):
        x = combine(node, op, x, _by_channel(term(node, index), x.rank))
    return x.reshaped(given.shape)


TRANSLATORS: dict[str, Translator] = {
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm": _matrix_product,
    "InstanceNormalization": _instance_norm,
    "MatMul": _matrix_product,
}
