"""What the operators should give, worked out on the host. Images are [N,H,W,C]."""

from collections.abc import Sequence

import numpy as np
from daemon import Array, Quantization
from PIL import Image

# ImageNet's, with an entry for a fourth channel.
MEAN = (0.485, 0.456, 0.406, 0.5)
STDDEV = (0.229, 0.224, 0.225, 0.25)


def spread_rows(height: int, count: int) -> Array:
    """About `count` rows from all over an image, the first and the last among them."""
    return np.unique(np.linspace(0, height - 1, count).round().astype(np.intp))


def to_uint8(values: Array) -> Array:
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def requantize(stored: Array, source: Quantization, target: Quantization) -> Array:
    levels = np.arange(256, dtype=np.float32)
    real = (levels - np.float32(source.zero_point)) * np.float32(source.scale)
    return to_uint8(np.rint(real / np.float32(target.scale)) + target.zero_point)[stored]


def _tap_weight(distance: Array, cubic: bool) -> Array:
    if not cubic:
        return np.asarray(1 - distance)
    a = -0.75
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.asarray(np.where(distance <= 1, near, far))


def sample(images: Array, x: Array, y: Array, border: int = 0, cubic: bool = False) -> Array:
    """Interpolates in FLOAT64: OpenCV rounds coordinates to 1/32, too coarse for noise."""
    count, height, width, channels = images.shape
    pixels = images.reshape(count, height * width, channels)
    left, top = np.floor(x).astype(np.intp), np.floor(y).astype(np.intp)
    taps = range(-1, 3) if cubic else range(2)
    total = np.full((count, *x.shape, channels), float(border))
    for row in (top + tap for tap in taps):
        for column in (left + tap for tap in taps):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            weight = _tap_weight(abs(row - y), cubic) * _tap_weight(abs(column - x), cubic)
            values = pixels.take((row * width + column) * inside, axis=1).astype(np.float64)
            total += (weight * inside)[..., None] * (values - border)
    return to_uint8(total) if images.dtype == np.uint8 else total


def warp(
    images: Array, matrix: Sequence[float], rows: Array, border: int = 0, cubic: bool = False
) -> Array:
    """The given rows of the warp by a source-to-destination matrix of 6 or 9 values."""
    inverse = np.linalg.inv(np.reshape([*matrix, 0, 0, 1][:9], (3, 3)))
    x, y = np.meshgrid(np.arange(images.shape[2]), rows)
    u, v, w = (a * x + b * y + c for a, b, c in inverse)
    return sample(images, u / w, v / w, border, cubic)


def resize_antialiased(images: Array, side: int, cubic: bool = False) -> Array:
    """Plane by plane, since Pillow would premultiply a fourth channel."""

    def resize(plane: Array) -> Array:
        image = Image.fromarray(np.ascontiguousarray(plane))
        kind = Image.Resampling.BICUBIC if cubic else Image.Resampling.BILINEAR
        return np.asarray(image.resize((side, side), kind))

    return np.stack([np.dstack([resize(p) for p in image.transpose(2, 0, 1)]) for image in images])


def shift_hue(image: Image.Image, shift: float) -> Image.Image:
    """By a share of a turn, in Pillow's 256 levels of hue."""
    levels = np.array(image.convert("HSV"))
    levels[..., 0] += np.uint8(int(shift * 255) % 256)
    return Image.frombytes("HSV", image.size, levels.tobytes()).convert("RGB")


def normalize_planes(planes: Array) -> Array:
    """ImageNet's normalization of [...,C,H,W] levels."""
    channels = planes.shape[-3]
    result = planes.astype(np.float32, order="C")
    result *= np.float32(1 / 255)
    result -= np.array(MEAN[:channels], np.float32)[:, None, None]
    result /= np.array(STDDEV[:channels], np.float32)[:, None, None]
    return result


def convolve(images: Array, weights: Array, rows: Array, stride: int = 1) -> Array:
    """The given rows of a convolution, in FLOAT64, padded by half the weights' odd side.

    Weights are [K,C,R,R], or [C,1,R,R] for a depthwise one.
    """
    count, height, width, channels = images.shape
    side = weights.shape[2]
    pad, columns = side // 2, (width - 1) // stride + 1
    total = np.zeros((count * len(rows) * columns, len(weights)))
    for r in range(side):
        source_rows = rows * stride + r - pad
        inside = (source_rows >= 0) & (source_rows < height)
        padded = np.zeros((count, len(rows), width + 2 * pad, channels))
        padded[:, inside, pad : pad + width] = images[:, source_rows[inside]]
        for s in range(side):
            pixels = padded[:, :, s : s + width : stride].reshape(-1, channels)
            tap = weights[:, :, r, s].astype(np.float64).T
            total += pixels @ tap if len(tap) == channels else pixels * tap
    return total.reshape(count, len(rows), columns, len(weights))
