"""Matrices for warp(). Points are (x, y), and pixel centres lie on integers."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def rotation(degrees: float, center: tuple[float, float], scale: float = 1) -> NDArray[np.float64]:
    """2x3, anticlockwise about a point, as OpenCV's getRotationMatrix2D.

    The middle of an image is ((width - 1) / 2, (height - 1) / 2).
    """
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    turn = np.array([[cos, sin], [-sin, cos]])
    return np.column_stack([turn, center - turn @ center])


def similarity(source: ArrayLike, target: ArrayLike) -> NDArray[np.float64]:
    """The turn, scale and shift that bring points [..., K, 2] nearest to others, as [..., 2, 3]."""
    # As complex numbers, this is the least-squares line target = a * source + b.
    z, w = (np.asarray(points, np.float64) @ np.array([1, 1j]) for points in (source, target))
    z_mean, w_mean = z.mean(-1, keepdims=True), w.mean(-1, keepdims=True)
    spread = (abs(z - z_mean) ** 2).sum(-1)
    if not np.all(spread > 0):
        raise ValueError("a similarity needs at least two distinct points")
    a = ((z - z_mean).conj() * (w - w_mean)).sum(-1) / spread
    b = w_mean[..., 0] - a * z_mean[..., 0]
    rows = np.stack([a.real, -a.imag, b.real, a.imag, a.real, b.imag], -1)
    return rows.reshape(*a.shape, 2, 3)


def homography(source: ArrayLike, target: ArrayLike) -> NDArray[np.float64]:
    """3x3, taking four points to four others, as OpenCV's getPerspectiveTransform."""

    def from_basis(corners: ArrayLike) -> NDArray[np.float64]:
        if np.shape(corners) != (4, 2):
            raise ValueError(f"a homography needs four points, not the shape {np.shape(corners)}")
        points = np.vstack([np.transpose(corners), np.ones(4)])
        if any(np.linalg.matrix_rank(np.delete(points, i, 1)) < 3 for i in range(4)):
            raise ValueError("three of the four points lie on one line")
        return np.asarray(points[:, :3] * np.linalg.solve(points[:, :3], points[:, 3]))

    matrix = from_basis(target) @ np.linalg.inv(from_basis(source))
    return matrix / (matrix[2, 2] if abs(matrix[2, 2]) > 1e-12 else 1)
