"""Nearest sampling against the libraries that it claims to match."""

import math

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from pixmill import Input

SIZES = [(2, 7), (14, 49), (26, 22), (100, 15), (333, 224), (480, 224), (500, 1333), (640, 600)]


def numbered(width, height):
    return np.arange(1, width * height + 1, dtype=np.int32).reshape(height, width)


def by_pillow(image, size):
    return np.asarray(Image.fromarray(image).resize(size, Image.NEAREST))


def by_opencv(image, size):
    return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST)


def by_torch(image, size):
    torch = pytest.importorskip("torch")
    planes = torch.from_numpy(image).float()[None, None]
    return torch.nn.functional.interpolate(planes, size[::-1], mode="nearest")[0, 0].numpy()


@pytest.mark.parametrize("library", [by_pillow, by_opencv, by_torch])
def test_a_resize_picks_the_librarys_pixels(client, library):
    name = library.__name__.replace("by", "nearest")
    for (width, new_width), (height, new_height) in zip(SIZES, SIZES[::-1], strict=True):
        image = numbered(width, height)
        resized = client.resize(image, new_width, new_height, filter=name)
        assert_array_equal(resized, library(image, (new_width, new_height)))


def test_a_window_of_a_resize_has_pillows_pixels_too(client):
    for width, new_width in [(200_000, 300_000), (140_000, 490_000), (999_998, 699_999)]:
        row = numbered(width, 1)
        x = new_width - 2000
        graph = Input().resize(new_width, 1, filter="nearest_pillow").crop(2000, 1, x=x, y=0)
        assert_array_equal(client.run(graph, row), by_pillow(row, (new_width, 1))[:, x:])


def test_affine_picks_pillows_pixels(client):
    random = np.random.default_rng(3)
    image = numbered(500, 375)
    for angle, scale, shear in [(0, 1, 0), (90, 1, 0), (0, 1, 16.7), (9, 1, 0), (-131, 0.6, -8)]:
        x, y = random.integers(-40, 40, 2).tolist()
        cos, sin = (scale * f(math.radians(angle)) for f in (math.cos, math.sin))
        forward = (
            np.array([[cos, -sin, 250 + x], [sin, cos, 187.5 + y], [0, 0, 1]])
            @ [[1, -math.tan(math.radians(shear)), 0], [0, 1, 0], [0, 0, 1]]
            @ [[1, 0, -250], [0, 1, -187.5], [0, 0, 1]]
        )
        backward = np.linalg.inv(forward)[:2].ravel().tolist()
        expected = Image.fromarray(image).transform((500, 375), Image.AFFINE, backward)
        fields = {"angle": angle, "scale": scale, "shear_x": shear, "interpolation": "nearest"}
        assert_array_equal(client.affine(image, translate_x=x, translate_y=y, **fields), expected)
