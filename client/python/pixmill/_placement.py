"""Coordinates between an output and the input that it was made from."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._contract import Message, message_class

Floats = NDArray[np.float64]
Size = tuple[int, int]

_Report = message_class("Report")


def _points_or_boxes(coordinates: ArrayLike) -> Floats:
    array = np.asarray(coordinates, np.float64)
    # An empty list is as of a detector that found nothing.
    if array.shape != (0,) and (array.ndim == 0 or array.shape[-1] not in (2, 4)):
        raise ValueError(
            f"the shape {array.shape} is not of points [..., 2] or boxes [..., 4]; leave out scores"
            " and classes with [..., :4], or reshape landmarks to [..., K, 2]"
        )
    return array


def _project(matrix: Floats, array: Floats) -> Floats:
    """Maps points, or boxes to the boxes around their four corners."""
    has_boxes = array.shape[-1] == 4
    corners = array[..., [[0, 1], [2, 1], [0, 3], [2, 3]]] if has_boxes else array
    mapped = corners.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2]
    with np.errstate(divide="ignore", invalid="ignore"):
        points = mapped[:, :2] / mapped[:, 2:]
    if not has_boxes:
        return points.reshape(array.shape)
    points, depths = points.reshape(-1, 4, 2), mapped[:, 2].reshape(-1, 4)
    boxes = np.concatenate([points.min(1), points.max(1)], 1)
    # A box across a perspective's horizon has no bounds.
    boxes[(depths.min(1) <= 0) & (depths.max(1) >= 0)] = -np.inf, -np.inf, np.inf, np.inf
    return boxes.reshape(array.shape)


def _clipped(array: Floats, size: Size) -> Floats:
    return np.clip(array.reshape(-1, 2), 0, size).reshape(array.shape)


@dataclass(frozen=True)
class Placement:
    """Where an input's pixels lie in an output, in (x, y), with (0, 0) at the first pixel's corner.

    output = input * scale + offset, and a flip has a negative scale. If the image was turned or
    sheared, both are NaN and only `matrix` describes it.
    """

    input_size: Size
    """Width and height."""
    scale: tuple[float, float]
    offset: tuple[float, float]
    output_size: Size | None = field(default=None, compare=False)
    _turned: tuple[float, ...] | None = field(default=None, repr=False)

    @classmethod
    def from_matrix(
        cls, matrix: ArrayLike, input_size: Size, output_size: Size | None = None
    ) -> "Placement":
        m = np.asarray(matrix, np.float64).reshape(9).tolist()
        if m[1] == m[3] == m[6] == m[7] == 0 and m[8] == 1:
            return cls(input_size, (m[0], m[4]), (m[2], m[5]), output_size)
        return cls(input_size, (math.nan, math.nan), (math.nan, math.nan), output_size, tuple(m))

    @property
    def matrix(self) -> Floats:
        """3x3. It takes the input's (x, y, 1) to a multiple of the output's."""
        (a, d), (x, y) = self.scale, self.offset
        return np.array(self._turned or (a, 0, x, 0, d, y, 0, 0, 1), np.float64).reshape(3, 3)

    def to_input(self, coordinates: ArrayLike, *, clip: bool = False) -> Floats:
        """Maps points [..., 2], or boxes [..., 4] of x1, y1, x2, y2. `clip` keeps them inside.

        A box that is turned becomes the upright box around it.
        """
        array = _points_or_boxes(coordinates)
        if self._turned:
            mapped = _project(np.linalg.inv(self.matrix).astype(np.float64), array)
        else:
            mapped = self._in_order((array.reshape(-1, 2) - self.offset) / self.scale, array.shape)
        return _clipped(mapped, self.input_size) if clip else mapped

    def to_output(self, coordinates: ArrayLike, *, clip: bool = False) -> Floats:
        """The other way, as for labels that follow their image."""
        array = _points_or_boxes(coordinates)
        if self._turned:
            mapped = _project(self.matrix, array)
        else:
            mapped = self._in_order(array.reshape(-1, 2) * self.scale + self.offset, array.shape)
        if not clip:
            return mapped
        if self.output_size is None:
            raise ValueError("this placement has no output_size to clip to")
        return _clipped(mapped, self.output_size)

    def then(self, other: "Placement") -> "Placement":
        return Placement.from_matrix(other.matrix @ self.matrix, self.input_size, other.output_size)

    def _in_order(self, points: Floats, shape: tuple[int, ...]) -> Floats:
        """A flip swaps a box's two sides."""
        if shape[-1] == 4:
            corners = points.reshape(-1, 2, 2)
            points = np.where(np.less(self.scale, 0), corners[:, ::-1], corners)
        return points.reshape(shape)


def _placement_of(transform: Message, advice: str = "") -> Placement:
    if transform.refusal:
        raise ValueError(f"a placement cannot follow the pixels: {transform.refusal}{advice}")
    sizes = (transform.input_width, transform.input_height), (transform.width, transform.height)
    return Placement.from_matrix(list(transform.matrix), *sizes)


@dataclass(frozen=True)
class Placements:
    """Those that the daemon reported for one item. They are read only when someone asks."""

    report: bytes
    outputs: Sequence[str]
    inputs: Collection[str]
    """Those that came with the item. The others are constants, such as a mean image."""

    def of_steps(self) -> dict[int, Placement]:
        steps = _Report.FromString(self.report).steps
        return {x.step: _placement_of(x) for x in steps if not x.refusal}

    def of_output(self, output: str | None, input: str | None) -> Placement:
        transforms = _Report.FromString(self.report).outputs
        if not transforms:
            raise ValueError("placements were turned off, or this daemon is too old to report them")
        whole = dict(zip(self.outputs, transforms, strict=True))[output or self.outputs[0]]
        sources = {x.input: x for x in whole.by_input or [whole]}
        if input in sources:
            return _placement_of(sources[input])
        if input is not None and (whole.by_input or not whole.refusal):
            raise ValueError(f"the output is made from {list(sources)}, not from {input!r}")
        own = [x for name, x in sources.items() if name in self.inputs]
        if len(own) == 1:
            return _placement_of(own[0])
        if own and not any(x.refusal for x in own) and len(set(map(_placement_of, own))) == 1:
            return _placement_of(own[0])
        return _placement_of(whole, "; choose one with input=" if own else "")


NO_PLACEMENTS = Placements(b"", (), ())
