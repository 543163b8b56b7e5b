"""Coordinates from a resized or cropped image back to its input."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


def _points(coordinates: ArrayLike) -> tuple[NDArray[np.float64], tuple[int, ...]]:
    array = np.asarray(coordinates, np.float64)
    if array.shape == (0,):  # An empty list, as of a detector that found nothing.
        return array.reshape(0, 2), array.shape
    if array.ndim == 0 or array.shape[-1] not in (2, 4):
        raise ValueError(
            f"the shape {array.shape} is not of points [..., 2] or boxes [..., 4]; leave out scores"
            " and classes with [..., :4], or reshape landmarks to [..., K, 2]"
        )
    return array.reshape(-1, 2), array.shape


@dataclass(frozen=True)
class Placement:
    """output = input * scale + offset, in (x, y), with (0, 0) at the first pixel's corner."""

    input_size: tuple[int, int]
    """Width and height."""
    scale: tuple[float, float]
    offset: tuple[float, float]

    def to_input(self, coordinates: ArrayLike, *, clip: bool = False) -> NDArray[np.float64]:
        """Maps points [..., 2], or boxes [..., 4] of x1, y1, x2, y2. `clip` keeps them inside."""
        points, shape = _points(coordinates)
        points = (points - self.offset) / self.scale
        return (np.clip(points, 0, self.input_size) if clip else points).reshape(shape)

    def to_output(self, coordinates: ArrayLike) -> NDArray[np.float64]:
        """The other way, as for labels that follow their image."""
        points, shape = _points(coordinates)
        return (points * self.scale + self.offset).reshape(shape)

    def then(self, other: "Placement") -> "Placement":
        x, y = other.to_output(self.offset).tolist()
        scale = self.scale[0] * other.scale[0], self.scale[1] * other.scale[1]
        return Placement(self.input_size, scale, (x, y))
