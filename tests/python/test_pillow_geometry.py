"""Resizes, boxes and rotations against the Pillow that is installed."""

import numpy as np
import PIL
import pixmill
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from pixmill import Input, uniform

VERSION = tuple(map(int, PIL.__version__.split(".")[:2]))
ORDER = "pillow_13" if VERSION >= (13, 0) else "pillow_12" if VERSION >= (12, 2) else "across_first"
FILTERS = {
    "box": Image.BOX,
    "linear_antialias": Image.BILINEAR,
    "hamming": Image.HAMMING,
    "cubic_antialias": Image.BICUBIC,
    "lanczos_antialias": Image.LANCZOS,
}


@pytest.fixture
def random():
    return np.random.default_rng(7)


def noise(random, width, height, channels=3):
    return random.integers(0, 256, (height, width, channels), np.uint8)


def sides(random, count, most=90):
    return random.integers(1, most, count).tolist()


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("channels", [3, 4])
def test_a_resize_has_pillows_bytes(client, random, name, channels):
    for source, size in [((3, 400), (5, 50))] + [
        (sides(random, 2), sides(random, 2)) for _ in range(12)
    ]:
        image = noise(random, *source, channels)
        resized = client.resize(image, *size, filter=name, pass_order=ORDER, premultiply_alpha=True)
        assert_array_equal(resized, Image.fromarray(image).resize(size, FILTERS[name]))


@pytest.mark.parametrize("name", FILTERS)
def test_boxes_have_pillows_bytes(client, random, name):
    for _ in range(4):
        source, size = sides(random, 2, 200), sides(random, 2)
        image = noise(random, *source)
        boxes = np.sort(random.random((5, 2, 2)) * source, axis=1).reshape(5, 4).tolist()
        cuts = client.crop_resize(
            image, boxes, size[0], height=size[1], filter=name, pass_order=ORDER
        )
        expected = [Image.fromarray(image).resize(size, FILTERS[name], box) for box in boxes]
        assert_array_equal(cuts, np.stack(expected))


def test_boxes_may_be_held_computed_or_none(client, image):
    boxes = np.array([[0.1, 0.2, 0.7, 0.9]], np.float32)
    in_pixels = boxes * np.float32([44, 30, 44, 30])
    graph = Input("image").crop_resize(Input("boxes") * np.float32([44, 30, 44, 30]), 8)
    cuts = client.run(graph, {"image": image, "boxes": client.upload(boxes)})
    assert_array_equal(cuts, client.crop_resize(image, in_pixels, 8))
    assert client.crop_resize(image, [], 8).shape == (0, 8, 8, 3)


def test_inside_gives_the_sizes_of_thumbnail_and_contain(client, random):
    for _ in range(60):
        image, box = (
            Image.new("L", [30 + x for x in sides(random, 2)]),
            [9 + x for x in sides(random, 2)],
        )

        def size(image=image, box=box, **rules):
            resized = client.resize(
                np.asarray(image), *box, filter="nearest", fit="inside", **rules
            )
            return resized.shape[::-1]

        assert size(rounding="pillow_contain") == ImageOps.contain(image, box).size
        ours = size(rounding="pillow_thumbnail", no_enlarge=True)
        image.thumbnail(box)
        assert ours == image.size


@pytest.mark.parametrize("angle", [0, 90, 180, -90, 15, 45, -131.7])
def test_an_expanded_rotation_has_pillows_canvas(client, random, angle):
    for size in [(44, 30), (31, 20), (1, 9)]:
        image = noise(random, *size)
        expected = Image.fromarray(image).rotate(angle, expand=True)
        turned = client.affine(image, angle=-angle, expand=True, interpolation="nearest")
        assert_array_equal(turned, expected)
        warped = client.warp(image, pixmill.rotation(angle, center=(3, 8)), expand=True)
        assert_allclose(warped, client.affine(image, angle=-angle, expand=True), atol=1)


def test_a_rotation_with_alpha_is_near_pillows_inside_the_image(client, random):
    image = noise(random, 40, 30, 4)
    image[..., 3] = np.where(image[..., 3] < 80, 0, 255)
    ours = client.affine(image, angle=-20, premultiply_alpha=True)[9:21, 10:30].astype(float)
    theirs = np.asarray(Image.fromarray(image).rotate(20, Image.BILINEAR), float)[9:21, 10:30]
    assert_allclose(ours[..., 3], theirs[..., 3], atol=1)
    # Colours count as they show, since a level of a faint pixel's is worth many.
    assert_allclose(*(x[..., :3] * x[..., 3:] / 255 for x in (ours, theirs)), atol=2.5)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.resize(filter="linear", max_pixels=3000, multiple=7),
        lambda x: x.resize(filter="linear", canvases=[[50, 90], [90, 50]], fit="contain"),
        lambda x: x.resize(200, 50, filter="linear", fit="cover", no_enlarge=True),
        lambda x: x.resize(16, 16, filter="linear", max_tiles=12).crop(41, 23, round_down=True),
        lambda x: x.affine(angle=uniform(20, 60), scale=1.2, expand=True),
        lambda x: x.random_affine(degrees=[20, 60], expand=True),
        lambda x: x.warp([[1, 0.3, 70], [0, 1, 0], [0.001, 0, 1]], expand=True),
    ],
)
def test_masks_and_points_follow(client, step):
    mask = np.zeros((60, 100), np.uint8)
    mask[20:36, 30:50] = 255
    moved = step(Input("image"))
    outputs = {"moved": moved, "followed": Input("mask").follow(moved)}
    result = client.execute(outputs, {"image": mask, "mask": mask})
    centre = result.placement("moved").to_output([40, 28])
    assert result["moved"].shape == result["followed"].shape
    for name in outputs:
        assert_allclose(np.argwhere(result[name] > 127).mean(0)[::-1] + 0.5, centre, atol=0.6)
