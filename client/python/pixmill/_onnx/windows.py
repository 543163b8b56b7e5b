"""Nodes that read a window for each pixel, apart from convolutions: pools and resizes."""

import dataclasses
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from .. import _sizes
from .._sizes import Dim, Size, sized_step
from .node import Node, Translator
from .tensor import NHWC, Tensor

AUTO_PADS = {name: name for name in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")}
_FILTERS = {"nearest": "NEAREST", "linear": "LINEAR", "cubic": "CUBIC"}
_ALIGNMENTS = {
    "half_pixel": "HALF_PIXEL",
    "align_corners": "CORNERS",
    "asymmetric": "ASYMMETRIC",
    "pytorch_half_pixel": "PYTORCH_HALF_PIXEL",
    "half_pixel_symmetric": "HALF_PIXEL_SYMMETRIC",
}
_ROUNDINGS = {"round_prefer_floor": "HALF_DOWN", "round_prefer_ceil": "HALF_UP"}
_ROUNDINGS |= {"floor": "DOWN", "ceil": "UP"}


def pair(node: Node, attribute: str, default: int = 1, count: int = 2) -> list[Any]:
    values = list(node.get(attribute) or [default] * count)
    if len(values) != count or min(values) < default:
        raise ValueError(f"{attribute} must be {count} numbers of at least {default}, not {values}")
    return values


@dataclasses.dataclass(frozen=True)
class Window:
    """Each has the vertical and then the horizontal, as ONNX's attributes."""

    kernel: Sequence[int]
    strides: Sequence[int] = (1, 1)
    dilations: Sequence[int] = (1, 1)
    pads: Sequence[Any] = (0, 0, 0, 0)
    ceil_mode: bool = False

    @staticmethod
    def of(node: Node, x: Tensor, kernel: Sequence[int]) -> "Window":
        window = Window(kernel, pair(node, "strides"), pair(node, "dilations"))
        pads, mode = pair(node, "pads", 0, 4), node.choose("auto_pad", AUTO_PADS)
        for i, size in enumerate(x.shape[2:] if mode.startswith("SAME") else ()):
            stride = window.strides[i]
            total = _sizes.maximum((size - 1) // stride * stride + window.span(i) - size, 0)
            pads[i] = total // 2 if mode == "SAME_UPPER" else total - total // 2
            pads[i + 2] = total - pads[i]
        ceil_mode = bool(node.get("ceil_mode", 0)) and mode == "NOTSET"
        return dataclasses.replace(window, pads=pads, ceil_mode=ceil_mode)

    def span(self, i: int) -> int:
        return (self.kernel[i] - 1) * self.dilations[i] + 1

    def fields(self) -> dict[str, Any]:
        """Those of a step that differ from conv2d's defaults."""
        usual = Window(self.kernel)
        named = {name: list(getattr(self, name)) for name in ("strides", "dilations", "pads")}
        return {name: x for name, x in named.items() if x != list(getattr(usual, name))}

    def over(self, x: Tensor) -> Tensor:
        """The result's shape and reach, still with the graph of `x`."""
        sizes: dict[int, Dim] = {}
        amounts: dict[int, Sequence[Dim]] = {}
        for i, stride in enumerate(self.strides):
            before, size = self.pads[i], x.shape[2 + i]
            spare = before + size + self.pads[i + 2] - self.span(i)
            last = spare // stride
            if self.ceil_mode:
                last = _sizes.minimum(-(-spare // stride), (before + size - 1) // stride)
            if isinstance(last, int) and last < 0:
                raise ValueError(f"its window does not fit {list(x.shape)}")
            sizes[2 + i], amounts[2 + i] = last + 1, [before, self.span(i) - before - stride]
        return x.reaching(amounts).having(x.graph, sizes)


def _pool(node: Node) -> Tensor:
    x = node.tensor().as_feature_maps()
    node.need("kernel_shape"), node.get("storage_order")  # The second is of the indices.
    window = Window.of(node, x, pair(node, "kernel_shape"))
    fields = window.fields() | {"size": window.kernel, "strides": window.strides}
    fields |= {"ceil_mode": window.ceil_mode, "count_pads": bool(node.get("count_include_pad", 0))}
    op = "max_pool" if node.op == "MaxPool" else "average_pool"
    return window.over(x).having(sized_step(op, [x.graph], fields))


def _sampling(node: Node) -> dict[str, Any]:
    fields = {"filter": node.choose("mode", _FILTERS)}
    if node.op == "Upsample" or node.model.opset < 11:
        return fields | {"alignment": "ASYMMETRIC", "rounding": "DOWN"}
    node.get("extrapolation_value")  # It is for tf_crop_and_resize.
    return fields | {
        "alignment": node.choose("coordinate_transformation_mode", _ALIGNMENTS),
        "rounding": node.choose("nearest_mode", _ROUNDINGS),
        "cubic_a": node.get("cubic_coeff_a", -0.75),
        "antialias": bool(node.get("antialias", 0)),
        "exclude_outside": bool(node.get("exclude_outside", 0)),
    }


def _is_simple(scale: Fraction) -> bool:
    """Whether FLOAT32 multiplies a side by it exactly."""
    return scale.numerator <= 256 and scale.denominator in (1, 2, 4, 8, 16, 32, 64)


def _scales_or_sizes(node: Node, x: Tensor) -> tuple[dict[int, Fraction], dict[int, Dim]]:
    """By axis, of those that change. One of the two is empty."""
    axes = [x.axis(axis) for axis in node.get("axes", range(x.rank))]
    is_stretched = node.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    if not (given := node.numbers(3)):
        scales = node.fixed_numbers(1 if node.model.opset < 11 else 2, "scales") or ()
        return {axis: Fraction(y) for axis, y in zip(axes, scales, strict=True) if y != 1}, {}
    if not is_stretched:
        raise ValueError("keep_aspect_ratio_policy is not supported")
    sizes = {axis: size for axis, size in zip(axes, given, strict=True) if size != x.shape[axis]}
    ratios = {axis: _sizes.ratio(size, x.shape[axis]) for axis, size in sizes.items()}
    simple = {axis: y for axis, y in ratios.items() if y is not None and _is_simple(y)}
    return (simple, {}) if len(simple) == len(sizes) else ({}, sizes)


def _resize(node: Node) -> Tensor:
    x, fields = node.tensor(), _sampling(node)
    if x.rank != 4:
        raise ValueError(f"only four axes are supported, not {list(x.shape)}")
    scales, sizes = _scales_or_sizes(node, x)
    changed = {*scales, *sizes}
    if not changed:
        return x
    x = x.in_order(NHWC if changed <= {2, 3} else None)
    sides = x.order[1:3]
    if not changed <= set(sides):
        raise ValueError("only the height and the width can be resized")
    if sizes:
        fields["height"], fields["width"] = (sizes.get(axis, x.shape[axis]) for axis in sides)
        return x.untileable().having(sized_step("interpolate", [x.graph], fields), sizes)

    fields["scale"] = [float(scales.get(axis, 1)) for axis in sides]
    graph = sized_step("interpolate", [x.graph], fields)
    support = {"NEAREST": 0, "LINEAR": 1, "CUBIC": 2}[fields["filter"]]
    amounts: dict[int, Sequence[Dim]] = {}
    for axis, scale in scales.items():
        size = x.shape[axis]
        if not isinstance(size, Size):
            sizes[axis] = int(np.float32(size) * np.float32(scale))
        else:
            simple = _is_simple(scale)
            sizes[axis] = size * scale // 1 if simple else _sizes.measured(graph, x.place(axis))
        amounts[axis] = [math.ceil((support + 1) / min(scale, Fraction(1)))]
    periodic = fields["alignment"] != "CORNERS" and all(map(_is_simple, scales.values()))
    return (x.reaching(amounts) if periodic else x.untileable()).having(graph, sizes)


TRANSLATORS: dict[str, Translator] = {
    "AveragePool": _pool,
    "MaxPool": _pool,
    "Resize": _resize,
    "Upsample": _resize,
}
