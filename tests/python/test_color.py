"""The colour operators give the bytes of Pillow and OpenCV themselves."""

import cv2
import numpy as np
import pytest
import raw
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageEnhance, ImageOps

ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
    "sharpness": ImageEnhance.Sharpness,
}


@pytest.fixture(scope="module")
def colors():
    return np.random.default_rng(3).integers(0, 256, (300, 402, 3), np.uint8)


@pytest.mark.parametrize("name", ENHANCERS)
def test_enhancements_equal_pillows(client, colors, name):
    for factor in (0, 0.1, 0.73, 1, 1.9):
        expected = ENHANCERS[name](Image.fromarray(colors)).enhance(factor)
        assert_array_equal(getattr(client, name)(colors, factor), expected)


def test_hue_equals_pillows_as_torchvision_turns_it(client, colors):
    for shift in (-0.5, -0.07, 0, 0.3):
        hue, *others = Image.fromarray(colors).convert("HSV").split()
        turned = hue.point([(level + int(shift * 255)) % 256 for level in range(256)])
        expected = Image.merge("HSV", [turned, *others]).convert("RGB")
        assert_array_equal(client.hue(colors, shift), expected)


def test_levels_equal_pillows(client, colors):
    dull = colors // 3 + colors[::-1] // 4 + 20
    picture = Image.fromarray(dull)
    assert_array_equal(client.invert(dull), ImageOps.invert(picture))
    assert_array_equal(client.posterize(dull, 3), ImageOps.posterize(picture, 3))
    assert_array_equal(client.solarize(dull, threshold=99.5), ImageOps.solarize(picture, 99.5))
    assert_array_equal(client.equalize(dull), ImageOps.equalize(picture))
    table = colors[:256, 0].T.ravel().tolist()
    assert_array_equal(client.look_up(dull, table), picture.point(table))


def test_autocontrast_rounds_as_pillows_doubles_do(client):
    ends = np.sort(np.random.default_rng(4).integers(0, 256, (2, 200, 1, 1, 3)), axis=0)
    ramps = np.clip(np.arange(256).reshape(16, 16, 1), *ends).astype(np.uint8)
    expected = [np.asarray(ImageOps.autocontrast(Image.fromarray(ramp))) for ramp in ramps]
    assert_array_equal(client.autocontrast(ramps), expected)


def test_clahe_equals_opencvs(client, colors):
    grey = cv2.blur(colors[..., 0], (9, 9))
    assert_array_equal(client.clahe(grey), cv2.createCLAHE().apply(grey))
    for grid in ((6, 5), (6, 7)):
        result = client.clahe(grey, clip_limit=2.5, columns=grid[0], rows=grid[1])
        assert_array_equal(result, cv2.createCLAHE(2.5, grid).apply(grey))


@pytest.mark.parametrize(
    ("space", "there", "back", "order", "error_back"),
    [
        ("hsv", cv2.COLOR_RGB2HSV, cv2.COLOR_HSV2RGB, [0, 1, 2], 1),
        ("hsv_full", cv2.COLOR_RGB2HSV_FULL, cv2.COLOR_HSV2RGB_FULL, [0, 1, 2], 1),
        ("lab", cv2.COLOR_RGB2Lab, cv2.COLOR_Lab2RGB, [0, 1, 2], 2),
        ("ycbcr", cv2.COLOR_RGB2YCrCb, cv2.COLOR_YCrCb2RGB, [0, 2, 1], 0),
    ],
)
def test_color_spaces_equal_opencvs(client, colors, space, there, back, order, error_back):
    expected = cv2.cvtColor(colors, there)
    assert_array_equal(client.convert_color(colors, "rgb", space), expected[..., order])
    rgb = cv2.cvtColor(expected, back).astype(int)
    assert_allclose(client.convert_color(expected[..., order], space, "rgb"), rgb, 0, error_back)


def test_yuv_frames_equal_opencvs(client, colors):
    planar = cv2.cvtColor(colors, cv2.COLOR_RGB2YUV_I420)
    assert_array_equal(client.convert_color(colors, "rgb", "i420"), planar)
    pairs = planar[300:].reshape(2, -1).T.reshape(150, -1)
    interleaved = np.vstack([planar[:300], pairs])
    assert_array_equal(client.convert_color(colors, "rgb", "nv12"), interleaved)


def test_yuv_frames_of_odd_sizes_lie_as_in_raw_video(client, colors):
    even = cv2.cvtColor(colors[:10, :8], cv2.COLOR_RGB2YUV_I420)
    flat = np.concatenate([even[:9, :7].ravel(), even[10:].ravel()])
    assert_array_equal(client.convert_color(colors[:9, :7], "rgb", "i420"), flat)
    rgb = client.convert_color(flat, "i420", "rgb", width=7, height=9)
    assert_allclose(rgb, cv2.cvtColor(even, cv2.COLOR_YUV2RGB_I420)[:9, :7].astype(int), 0, 1)


def test_a_slice_that_loses_i420s_chroma_is_refused(client, colors):
    padded = client.convert_color(colors[:10, :8], "rgb", "i420", pitch=32)
    with pytest.raises(ValueError, match="width=8"):
        client.convert_color(padded[:, :8], "i420", "rgb")
    dense = cv2.cvtColor(colors[:10, :8], cv2.COLOR_RGB2YUV_I420)
    rgb = client.convert_color(padded, "i420", "rgb", width=8)
    assert_array_equal(rgb, client.convert_color(dense, "i420", "rgb"))


@pytest.mark.parametrize(("kind", "width"), [("I420", 8), ("I420", 7), ("NV12", 7)])
def test_a_row_stride_is_a_frames_pitch(daemon, client, colors, kind, width):
    padded = client.convert_color(colors[:9, :width], "rgb", kind, pitch=32)
    steps = [{"convert_color": {"source": kind, "target": "RGB"}}]
    frame = raw.tensor(padded[:, :width], strides=[32, 1])
    frame.data = padded.tobytes()
    with raw.Connection(daemon.address) as connection:
        expected = client.convert_color(padded, kind, "rgb", width=width)
        assert_array_equal(connection.run(steps, frame), expected)
        frame.data = frame.data[: width - 32]
        with raw.refused("INVALID_ARGUMENT", f"give width {width}"):
            connection.run(steps, frame)
