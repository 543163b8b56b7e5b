"""Each operator's arguments reach the daemon with their meaning. tests/ops checks the kernels."""

import inspect
import io

import cv2
import numpy as np
import pixmill
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pixmill import Input
from pixmill._contract import Step


def near(actual, expected, tolerance=1):
    assert actual.dtype == expected.dtype
    assert_allclose(actual.astype(float), expected.astype(float), atol=tolerance, rtol=0)


@pytest.fixture
def smooth(image):
    return cv2.GaussianBlur(image, (0, 0), 2)


def test_every_operator_of_the_contract_is_a_step_and_a_call():
    for field in Step.DESCRIPTOR.oneofs_by_name["op"].fields:
        for owner in (pixmill.Graph, pixmill.Client, pixmill.AsyncClient):
            assert getattr(owner, field.name).__doc__
    assert list(inspect.signature(pixmill.Client().warp).parameters)[:2] == ["data", "matrix"]


def test_moving_elements(client, image):
    assert_array_equal(client.transpose(image), image.swapaxes(0, 1))
    assert_array_equal(client.transpose(image, 2, 0, 1), image.transpose(2, 0, 1))
    assert_array_equal(client.reshape(image, (-1, 6)), image.reshape(-1, 6))
    assert_array_equal(client.flip(image, horizontal=True), image[:, ::-1])
    assert_array_equal(client.flip(image, vertical=True), image[::-1])
    assert_array_equal(client.concat(image, image[:, :5], axis=1), np.hstack([image, image[:, :5]]))
    assert_array_equal(client.concat(image, image, stack=True), np.stack([image, image]))


def test_flip_is_horizontal_unless_told(client, image):
    assert_array_equal(client.flip(image), image[:, ::-1])
    assert_array_equal(client.flip(image, horizontal=True, vertical=True), image[::-1, ::-1])
    for side in ("horizontal", "vertical"):  # As when a coin decides.
        assert_array_equal(client.flip(image, **{side: False}), image)


def test_concat_takes_a_list_as_numpy_does(client, image, png):
    parts, expected = [png, image, client.upload(image)], np.hstack([image] * 3)
    assert_array_equal(client.concat([image] * 3, axis=1), expected)
    assert_array_equal(client.concat(tuple(parts), axis=1), expected)
    assert_array_equal(client.run(Input().concat(parts[1:], axis=1), png), expected)
    assert_array_equal(client.concat([image]), image)
    assert_array_equal(client.concat([image, image], stack=True), [image, image])
    assert client.concat([[1, 2], [3]]).tolist() == client.concat([1, 2], [3]).tolist() == [1, 2, 3]


def test_crop(client, image):
    assert_array_equal(client.crop(image, 20, 10), image[10:20, 12:32])
    assert_array_equal(client.crop(image, 20, 10, x=0), image[:10, :20])
    assert_array_equal(client.crop(image, window=np.array([3, 4, 5, 6])), image[4:10, 3:8])
    padded = client.crop(image, 4, 4, x=-2, y=0, fill=(1, 2, 3))
    assert (padded[:, :2] == (1, 2, 3)).all()
    assert_array_equal(padded[:, 2:], image[:4, :2])


def test_resize(client, image):
    expected = np.asarray(Image.fromarray(image).resize((22, 15), Image.BILINEAR))
    for size in ({"width": 22}, {"height": 15}, {"shorter_side": 15}, {"size": (15, 22)}):
        assert_array_equal(client.resize(image, filter="linear_antialias", **size), expected)
    boxed = client.resize(image, 22, 21, filter="linear_antialias", fit="contain", fill=114)
    assert_array_equal(boxed, np.pad(expected, ((3, 3), (0, 0), (0, 0)), constant_values=114))


def test_warp_and_remap(client, smooth):
    matrix = pixmill.rotation(15, (22, 15))
    expected = cv2.warpAffine(smooth, matrix, (40, 32), borderMode=cv2.BORDER_REPLICATE)
    near(client.warp(smooth, matrix, 40, 32, border="replicate"), expected)
    inverse = cv2.invertAffineTransform(matrix).tolist()
    near(client.warp(smooth, inverse, 40, 32, inverse=True, border="replicate"), expected)
    assert (client.warp(smooth, [[1, 0, 99], [0, 1, 0]], border_value=7) == 7).all()
    crops = client.warp(smooth, [np.eye(2, 3), matrix], 40, 32, border="replicate")
    near(crops[1], expected)
    y, x = np.indices((10, 12))
    picked = client.remap(smooth, np.dstack([x * 2.2, y + 0.1]), interpolation="nearest")
    assert_array_equal(picked, smooth[y, np.floor(x * 2.2 + 0.5).astype(int)])


def test_arithmetic(client, image):
    other = image[::-1]
    assert_array_equal(client.add(image, other), cv2.add(image, other))
    assert_array_equal(client.add(image, other, overflow="wrap"), image + other)
    assert_array_equal(client.abs_diff(image, other), cv2.absdiff(image, other))
    near(client.subtract(image, other, dtype=np.int16), image.astype(np.int16) - other, 0)


def test_a_python_number_takes_the_type_of_the_tensor(client, image, png):
    near(client.subtract(png, 300), np.zeros_like(image), 0)
    near(client.multiply(image, [0.5, 1, 2]), image * np.float32([0.5, 1, 2]), 0)
    near(client.run(Input().convert("int16").subtract(300), image), image.astype(np.int16) - 300, 0)


def test_values(client, image, smooth):
    expected = ((image / 255 - [0.4, 0.5, 0.6]) / 0.25).astype(np.float32)
    near(client.normalize(image, [0.4, 0.5, 0.6], 0.25, scale=1 / 255), expected, 1e-5)
    assert_array_equal(client.convert_color(image, "rgb", "bgr"), image[..., ::-1])
    kernel = np.float32([[1, 0, -1]])
    near(client.filter2d(smooth, kernel, dtype="int16"), cv2.filter2D(smooth, cv2.CV_16S, kernel))


def test_gamma_blur_mean_and_colour_matrix(client, image):
    expected = np.rint(255 * 0.9 * (image / 255) ** 2.2).astype(np.uint8)
    near(client.gamma(image, 2.2, gain=0.9), expected)
    expected = cv2.GaussianBlur(image, (5, 5), 1.5, borderType=cv2.BORDER_REPLICATE)
    near(client.gaussian_blur(image, 1.5, size=5, border="replicate"), expected)
    near(client.mean(image, axes=(0, 1)), np.float32(image.mean((0, 1))), 1e-3)
    expected = np.float32(image.mean(-1, keepdims=True) * 2)
    graph = Input().mean(axes=-1, keep_axes=True, dtype=None).multiply(2)
    near(client.run(graph, image), expected, 1e-3)
    matrix = np.float32([[0.5, 0.25, 0], [0, -1, 2]])
    mixed = client.color_matrix(image, matrix, offset=[1, 2], dtype="float32")
    near(mixed, image @ matrix.T + np.float32([1, 2]), 1e-3)


def test_quantization_travels_both_ways(client, image):
    real = client.convert(pixmill.Quantized(image, 0.5, 10), np.float32)
    assert_array_equal(real, (image - 10.0) * 0.5)
    result = client.execute(Input().convert("uint8", quantization=(0.5, 10)), real)
    assert_array_equal(result.array, image)
    assert result.quantizations == {"output": pixmill.Quantization(0.5, 10)}


def test_conv2d(client):
    random = np.random.default_rng(2)
    x, weights, bias = (
        random.standard_normal(shape, np.float32) for shape in ((1, 2, 9, 8), (3, 2, 3, 3), 3)
    )
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (2, 2)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2]
    expected = np.einsum("nchwrs,kcrs->nkhw", windows, weights) + bias[:, None, None]
    actual = client.conv2d(x, weights, bias, padding=(1, 2), stride=(2, 1), activation="relu")
    near(actual, np.maximum(expected, 0), 1e-4)


def test_files(client, image, png):
    for file in (png, str(png), png.read_bytes(), memoryview(png.read_bytes())):
        assert_array_equal(client.decode(file), image)
        assert_array_equal(client.flip(file, vertical=True), image[::-1])
    assert client.decode(png, "rgba").shape == (30, 44, 4)
    assert_array_equal(Image.open(io.BytesIO(client.encode(image))), image)
    low, high = (client.encode(png, "jpeg", quality=quality) for quality in (20, 95))
    assert Image.open(io.BytesIO(low)).format == "JPEG"
    assert len(low) < len(high)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24, dtype=np.int32).reshape(2, 3, 4).T,
        np.arange(24, dtype=">i2").reshape(4, 6)[::-1, ::2],
        np.broadcast_to(np.float16(1.5), (3, 2)),
        np.zeros((0, 3), np.float32),
        np.float64(2.5),
        Image.new("RGB", (3, 2), "teal"),
    ],
)
def test_any_layout_goes_in_and_a_writable_array_comes_out(client, array):
    with client.upload(array) as held:
        for result in (client.reshape(array, np.shape(array)), client.download(held)):
            assert_array_equal(result, array)
            assert result.shape == np.shape(array)
            assert result.dtype.name == np.asarray(array).dtype.name
            assert result.flags.writeable


@pytest.mark.parametrize(
    ("mode", "plain"),
    [
        *((mode, "RGB") for mode in ("P", "CMYK", "YCbCr", "HSV", "LAB", "RGBX")),
        *((mode, "RGBA") for mode in ("PA", "RGBa")),
        *((mode, mode) for mode in ("L", "LA", "RGB", "RGBA", "I", "F")),
        ("1", "L"),
        ("La", "LA"),
    ],
)
def test_a_pillow_image_gives_its_colours(client, image, mode, plain):
    rgba = Image.fromarray(np.dstack([image, image[::-1, :, 0]]))
    start = {"RGBa": rgba, "RGBA": rgba, "La": rgba.convert("LA"), "PA": rgba.quantize()}
    picture = start.get(mode, rgba.convert("RGB")).convert(mode)
    expected = np.asarray(picture.convert(plain))
    assert_array_equal(client.transpose(picture), expected.swapaxes(0, 1))
    assert_array_equal(client.download(client.upload([picture, picture])), [expected, expected])


def test_a_palette_keeps_its_transparency_and_16_bits_their_values(client):
    keyed, with_alpha = Image.new("P", (1, 1)), Image.new("P", (1, 1))
    keyed.putpalette([9, 8, 7])
    keyed.info["transparency"] = 0
    with_alpha.putpalette([9, 8, 7, 6], "RGBA")
    assert client.reshape([keyed, with_alpha], 2, 4).tolist() == [[9, 8, 7, 0], [9, 8, 7, 6]]
    for mode, value in (("I;16", 0x0201), ("I;16L", 0x0201), ("I;16B", 0x0102)):
        assert client.transpose(Image.frombytes(mode, (1, 1), b"\1\2")).tolist() == [[value]]


def test_messages_may_pass_grpcs_4_mib(client):
    array = np.random.default_rng(3).integers(0, 256, (2000, 3000), np.uint8)
    assert_array_equal(client.reshape(array, 3000, 2000), array.reshape(3000, 2000))


def test_matrices_agree_with_opencv():
    assert_allclose(pixmill.rotation(33, (4, 9), 1.5), cv2.getRotationMatrix2D((4, 9), 33, 1.5))
    with pytest.raises(TypeError, match="center"):
        pixmill.rotation(33)
    source = np.float32([[3, 1], [90, 8], [80, 70], [-5, 60]])
    target = np.float32([[0, 0], [50, 0], [50, 70], [0, 70]])
    expected = cv2.getPerspectiveTransform(source, target)
    assert_allclose(pixmill.homography(source, target), expected, atol=1e-9)
    matrices = np.stack([cv2.getRotationMatrix2D((4, 9), angle, 0.7) for angle in (10, 200)])
    moved = [cv2.transform(source[None], matrix)[0] for matrix in matrices]
    assert_allclose(pixmill.similarity(source, moved), matrices, atol=1e-4)
    with pytest.raises(ValueError, match="one line"):
        pixmill.homography([[0, 0], [1, 1], [2, 2], [0, 5]], target)
    with pytest.raises(ValueError, match="distinct"):
        pixmill.similarity(np.ones((4, 2)), target)
