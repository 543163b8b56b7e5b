"""The graph builder: a method for each operator of ops.proto."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._contract import Step, enum_values
from ._errors import BadRequest
from ._holdings import Handle
from ._tensors import ArrayInterface, File, Quantized, is_file, is_list_of_tensors, type_number

Data: TypeAlias = (
    "ArrayLike | ArrayInterface | Sequence[ArrayInterface] | File | Handle | Quantized"
)
Operand: TypeAlias = "Graph | Data"

Interpolation: TypeAlias = Literal["nearest", "linear", "cubic"]
Border: TypeAlias = Literal["constant", "replicate", "reflect", "reflect_101", "periodic"]
Filter: TypeAlias = Literal[
    "nearest", "linear", "cubic", "area", "linear_antialias", "cubic_antialias", "lanczos_antialias"
]
Color: TypeAlias = Literal["rgb", "bgr", "rgba", "bgra", "gray"]
Overflow: TypeAlias = Literal["saturate", "wrap"]
Format: TypeAlias = Literal["png", "jpeg", "webp"]
Scaling: TypeAlias = "tuple[float, int] | None"


def choice(field: str, enum: str, value: str | None) -> int:
    """The number of an enum's value, or 0 for None."""
    values = enum_values(enum)
    if value is not None and str(value).lower() not in values:
        raise BadRequest(f"{field}: {value!r} is not one of {', '.join(values)}")
    return 0 if value is None else values[value.lower()]


def _type(dtype: DTypeLike | None) -> int:
    return 0 if dtype is None else type_number(dtype)


def _floats(values: ArrayLike | None) -> list[float]:
    return [] if values is None else list(map(float, np.ravel(np.asarray(values))))


def _ints(values: tuple[int | Sequence[int], ...]) -> list[int]:
    """Of f(1, 2) or f((1, 2)), as NumPy takes both."""
    return [operator.index(value) for group in values for value in np.ravel(group)]


def _pair(value: int | Sequence[int]) -> list[int]:
    values = _ints((value,))
    return values * 2 if len(values) == 1 else values


def _quantization(given: Scaling) -> dict[str, Any] | None:
    return None if given is None else {"scale": given[0], "zero_point": given[1]}


def _sampling(interpolation: str, border: str, value: ArrayLike | None) -> dict[str, Any]:
    return {
        "interpolation": choice("interpolation", "Sampling.Interpolation", interpolation),
        "border": choice("border", "Sampling.Border", border),
        "border_value": _floats(value),
    }


def _typed(operand: Operand | None, dtype: DTypeLike) -> list[Operand]:
    """An optional input that has only one possible type."""
    if operand is None:
        return []
    if isinstance(operand, Graph | Handle) or is_file(operand):
        return [operand]
    return [np.asarray(operand).astype(dtype, casting="same_kind", copy=False)]


class Graph:
    """A tensor that steps will compute. Each method returns a new graph, one step longer.

    Start from an Input. Any other operand may be a graph too, or data: an array, a number,
    a Handle, or an image file as a path or as bytes. Files are decoded to RGB unless the step
    that reads them is a decode().
    """

    def __init__(self, op: str, operands: Sequence[Operand], /, **fields: Any) -> None:
        self._op = op
        self._operands = [x if isinstance(x, Graph) else Constant(x) for x in operands]
        try:
            # As bytes, which can be pickled.
            self._step: bytes = Step(**{op: fields}).SerializeToString() if op else b""
        except (TypeError, ValueError) as error:
            raise BadRequest(f"{op}: {error}") from None

    def __repr__(self) -> str:
        return f"{self._operands[0]!r}.{self._op}(...)"

    def decode(
        self, color: Color = "rgb", *, dtype: DTypeLike = "uint8", ignore_orientation: bool = False
    ) -> Graph:
        """A JPEG, PNG, WebP or TIFF file to [H,W,C], upright by its EXIF orientation."""
        return Graph(
            "decode",
            [self],
            color=choice("color", "ConvertColor.Color", color),
            dtype=_type(dtype),
            ignore_orientation=ignore_orientation,
        )

    def encode(self, format: Format = "png", *, quality: int = 90) -> Graph:
        """A grey, RGB or RGBA image to the bytes of a file."""
        number = choice("format", "Encode.Format", format)
        return Graph("encode", [self], format=number, quality=quality)

    def resize(
        self,
        width: int = 0,
        height: int = 0,
        *,
        filter: Filter,
        shorter_side: int = 0,
        size: Operand | None = None,
        fit: Literal["stretch", "contain", "cover"] | None = None,
        fill: ArrayLike | None = None,
    ) -> Graph:
        """To a width, a height or both, a shorter side, or a `size` of [height, width].

        The filters with "antialias" are Pillow's, and the others OpenCV's. "contain" makes a
        letterbox, with `fill` around the image.
        """
        return Graph(
            "resize",
            [self, *_typed(size, np.int32)],
            filter=choice("filter", "Resize.Filter", filter),
            width=width,
            height=height,
            shorter_side=shorter_side,
            fit=choice("fit", "Resize.Fit", fit),
            fill=_floats(fill),
        )

    def crop(
        self,
        width: int = 0,
        height: int = 0,
        *,
        x: int | None = None,
        y: int | None = None,
        window: Operand | None = None,
        fill: ArrayLike | None = None,
    ) -> Graph:
        """The centre, or from (x, y), or a `window` of [x, y, width, height].

        Only with `fill` may it leave the image.
        """
        return Graph(
            "crop",
            [self, *_typed(window, np.int32)],
            x=x,
            y=y,
            width=width,
            height=height,
            center=x is None and y is None and window is None,
            fill=_floats(fill),
        )

    def warp(
        self,
        matrix: Operand,
        width: int = 0,
        height: int = 0,
        *,
        inverse: bool = False,
        interpolation: Interpolation = "linear",
        border: Border = "constant",
        border_value: ArrayLike | None = None,
    ) -> Graph:
        """By a 2x3 or 3x3 matrix from the source to the output, as in OpenCV.

        N matrices give N crops, [N,H,W,C].
        """
        if matrix is None:  # As OpenCV's estimators return when they find none.
            raise BadRequest("warp: the matrix is None")
        (matrices,) = _typed(matrix, np.float64)
        inline = matrices if isinstance(matrices, np.ndarray) and matrices.ndim <= 2 else None
        if inline is not None and inline.shape not in ((2, 3), (3, 3), (6,), (9,)):
            raise BadRequest(f"warp: a matrix is 2x3 or 3x3, not {inline.shape}")
        return Graph(
            "warp",
            [self, matrices] if inline is None else [self],
            matrix=_floats(inline),
            inverse=inverse,
            width=width,
            height=height,
            sampling=_sampling(interpolation, border, border_value),
        )

    def remap(
        self,
        map: Operand,
        *,
        interpolation: Interpolation = "linear",
        border: Border = "constant",
        border_value: ArrayLike | None = None,
    ) -> Graph:
        """Reads each pixel from the source (x, y) that a float32 [H,W,2] map gives."""
        sampling = _sampling(interpolation, border, border_value)
        return Graph("remap", [self, *_typed(map, np.float32)], sampling=sampling)

    def flip(self, *, horizontal: bool | None = None, vertical: bool | None = None) -> Graph:
        """Mirrors an image. With neither argument, horizontally."""
        if horizontal is None and vertical is None:
            horizontal = True
        return Graph("flip", [self], horizontal=horizontal, vertical=vertical)

    def transpose(self, *perm: int | Sequence[int]) -> Graph:
        """Orders the axes as NumPy does. With no axes, swaps an image's H and W."""
        return Graph("transpose", [self], perm=_ints(perm))

    def reshape(self, *shape: int | Sequence[int]) -> Graph:
        """One size may be -1."""
        return Graph("reshape", [self], shape=_ints(shape))

    def concat(
        self,
        *others: Operand | Sequence[object],
        axis: int = 0,
        stack: bool = False,
        quantization: Scaling = None,
    ) -> Graph:
        """Joins tensors along an axis, or with `stack` along a new one. They may be in one list."""
        parts: Any = others[0] if len(others) == 1 and is_list_of_tensors(others[0]) else others
        first = self.data if isinstance(self, Constant) else self
        if any(map(is_list_of_tensors, [first, *parts])):
            raise BadRequest(
                "concat: give the tensors one by one or in one list, and axis= by name"
            )
        scaling = _quantization(quantization)
        return Graph("concat", [self, *parts], axis=axis, stack=stack, quantization=scaling)

    def _arithmetic(
        self, op: str, other: Operand, dtype: DTypeLike | None, overflow: str, scaling: Scaling
    ) -> Graph:
        return Graph(
            op,
            [self, other],
            dtype=_type(dtype),
            overflow=choice("overflow", "Arithmetic.Overflow", overflow),
            quantization=_quantization(scaling),
        )

    def add(
        self,
        other: Operand,
        *,
        dtype: DTypeLike | None = None,
        overflow: Overflow = "saturate",
        quantization: Scaling = None,
    ) -> Graph:
        """Broadcasts as NumPy does. Tensors of two types need a `dtype`."""
        return self._arithmetic("add", other, dtype, overflow, quantization)

    def subtract(
        self,
        other: Operand,
        *,
        dtype: DTypeLike | None = None,
        overflow: Overflow = "saturate",
        quantization: Scaling = None,
    ) -> Graph:
        """Broadcasts as NumPy does. Tensors of two types need a `dtype`."""
        return self._arithmetic("subtract", other, dtype, overflow, quantization)

    def multiply(
        self,
        other: Operand,
        *,
        dtype: DTypeLike | None = None,
        overflow: Overflow = "saturate",
        quantization: Scaling = None,
    ) -> Graph:
        """Broadcasts as NumPy does. Tensors of two types need a `dtype`."""
        return self._arithmetic("multiply", other, dtype, overflow, quantization)

    def abs_diff(
        self,
        other: Operand,
        *,
        dtype: DTypeLike | None = None,
        overflow: Overflow = "saturate",
        quantization: Scaling = None,
    ) -> Graph:
        """Broadcasts as NumPy does. Tensors of two types need a `dtype`."""
        return self._arithmetic("abs_diff", other, dtype, overflow, quantization)

    def normalize(
        self,
        mean: ArrayLike | None = None,
        stddev: ArrayLike | None = None,
        *,
        scale: float = 1.0,
        dtype: DTypeLike = "float32",
    ) -> Graph:
        """(x * scale - mean) / stddev, along the last axis."""
        return Graph(
            "normalize",
            [self],
            scale=scale,
            mean=_floats(mean),
            stddev=_floats(stddev),
            dtype=_type(dtype),
        )

    def convert(self, dtype: DTypeLike, *, quantization: Scaling = None) -> Graph:
        """Rounds and saturates to another type, or to a (scale, zero_point)."""
        scaling = _quantization(quantization)
        return Graph("convert", [self], dtype=_type(dtype), quantization=scaling)

    def convert_color(
        self,
        source: Color | Literal["nv12", "i420"],
        target: Color,
        *,
        yuv_matrix: Literal["bt601", "bt709"] = "bt601",
        full_range: bool = False,
    ) -> Graph:
        """Grey comes out as [H,W,1]. A YUV frame goes in as [H * 3 / 2, W]."""
        return Graph(
            "convert_color",
            [self],
            source=choice("source", "ConvertColor.Color", source),
            target=choice("target", "ConvertColor.Color", target),
            yuv_matrix=choice("yuv_matrix", "ConvertColor.YuvMatrix", yuv_matrix),
            full_range=full_range,
        )

    def filter2d(
        self, kernel: ArrayLike, *, border: Border = "reflect_101", dtype: DTypeLike | None = None
    ) -> Graph:
        """Correlates each channel with a 2-D kernel of odd sides, as OpenCV's filter2D."""
        if np.ndim(kernel) != 2:
            raise BadRequest(f"filter2d: the kernel has {np.ndim(kernel)} axes, not 2")
        return Graph(
            "filter2d",
            [self],
            kernel=_floats(kernel),
            kernel_width=np.shape(kernel)[1],
            border=choice("border", "Sampling.Border", border),
            dtype=_type(dtype),
        )

    def conv2d(
        self,
        weights: Operand,
        bias: Operand | None = None,
        *,
        padding: int | Sequence[int] = 0,
        stride: int | Sequence[int] = 1,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        activation: Literal["relu", "relu6"] | None = None,
        layout: Literal["nchw", "nhwc"] = "nchw",
        algorithm: Literal["direct", "winograd_2x2", "winograd_4x4"] | None = None,
        precision: Literal["full", "reduced"] = "full",
    ) -> Graph:
        """As PyTorch's conv2d. `padding` may also be (top, left, bottom, right)."""
        pads = _pair(padding)
        return Graph(
            "conv2d",
            [self, weights] if bias is None else [self, weights, bias],
            layout=choice("layout", "Conv2d.Layout", layout),
            pads=pads * 2 if len(pads) == 2 else pads,
            strides=_pair(stride),
            dilations=_pair(dilation),
            groups=groups,
            activation=choice("activation", "Conv2d.Activation", activation),
            algorithm=choice("algorithm", "Conv2d.Algorithm", algorithm),
            precision=choice("precision", "Conv2d.Precision", precision),
        )


class Input(Graph):
    """Stands for data that comes with each request. Several inputs need a name each."""

    def __init__(self, name: str = "input") -> None:
        super().__init__("", [])
        self.name = name

    def __repr__(self) -> str:
        return f"Input({self.name!r})"


class Constant(Graph):
    """Data that is part of a graph. Unless it is a Handle, it is sent with every request."""

    def __init__(self, data: Data) -> None:
        super().__init__("", [])
        self.data = data

    def __repr__(self) -> str:
        return f"Constant(<{type(self.data).__name__}>)"
