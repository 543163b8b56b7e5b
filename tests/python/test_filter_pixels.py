"""The filters give OpenCV's pixels."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "replicate": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT,
    "reflect_101": cv2.BORDER_REFLECT_101,
}


@pytest.fixture
def grey(image):
    """Kernels for one channel compile fastest, and tests/ops has the others."""
    return np.ascontiguousarray(image[..., 0])


def test_gaussian_blur(client, image):
    for size, sigma in [(0, 0.3), (0, 1.7), (0, 4), (23, 0.4), (23, 2), (23, 9)] + [
        (size, 0) for size in range(1, 15, 2)
    ]:
        for name, border in BORDERS.items():
            expected = cv2.GaussianBlur(image, (size, size), sigma, borderType=border)
            assert_array_equal(client.gaussian_blur(image, sigma, size=size, border=name), expected)


def test_box_blur(client, grey):
    for width, height in [(3, 3), (5, 1), (15, 17), (25, 25), (2, 2), (4, 7)]:
        actual, expected = (
            client.box_blur(grey, width, height=height),
            cv2.blur(grey, (width, height)),
        )
        assert_allclose(actual.astype(int), expected, atol=1 - width * height % 2)


def test_unsharp_mask(client, grey):
    blurred = cv2.GaussianBlur(grey, (0, 0), 2)
    sharp = cv2.addWeighted(grey, 2.5, blurred, -1.5, 0)
    expected = np.where(cv2.absdiff(grey, blurred) < 30, grey, sharp)
    assert_array_equal(client.unsharp_mask(grey, 2, amount=1.5, threshold=30), expected)


def test_median_blur(client, grey):
    assert_array_equal(client.median_blur(grey, 5), cv2.medianBlur(grey, 5))


def test_bilateral_filter(client, image):
    for size, color, space in [(5, 50, 50), (0, 200, 3), (8, 120, 2)]:
        actual = client.bilateral_filter(image, color, space, size=size).astype(int)
        expected = cv2.bilateralFilter(image, size, color, space)
        assert_allclose(actual, expected, atol=1)
        assert np.mean(actual != expected) < 0.002


def test_derivatives(client, grey):
    for dx, dy, size in [(1, 0, 3), (0, 1, 1), (2, 1, 5), (1, 1, 7), (0, 1, -1)]:
        expected = cv2.Sobel(grey, cv2.CV_16S, dx, dy, ksize=size)
        assert_array_equal(client.sobel(grey, dx=dx, dy=dy, size=size), expected)
    for size in (1, 3, 5, 7):
        expected = cv2.Laplacian(grey, cv2.CV_16S, ksize=size)
        assert_array_equal(client.laplacian(grey, size=size), expected)


@pytest.mark.parametrize("name", ["erode", "dilate", "open", "close"])
def test_morphology(client, grey, name):
    shapes = {"rectangle": cv2.MORPH_RECT, "ellipse": cv2.MORPH_ELLIPSE, "cross": cv2.MORPH_CROSS}
    operation = getattr(cv2, f"MORPH_{name.upper()}")
    call = client.close_image if name == "close" else getattr(client, name)
    for shape, code in shapes.items():
        for width, height, iterations in [(5, 5, 1), (3, 7, 2), (4, 6, 2), (11, 8, 1), (5, 1, 1)]:
            element = cv2.getStructuringElement(code, (width, height))
            assert_array_equal(
                call(grey, width, height=height, shape=shape, iterations=iterations),
                cv2.morphologyEx(grey, operation, element, iterations=iterations),
            )


def test_fixed_and_otsu_thresholds(client, grey):
    modes = ["binary", "binary_inverted", "truncate", "to_zero", "to_zero_inverted"]
    for code, mode in enumerate(modes):
        expected = cv2.threshold(grey, 99.7, 200, code)[1]
        assert_array_equal(client.threshold(grey, level=99.7, max_value=200, mode=mode), expected)
        expected = cv2.threshold(grey, 0, 255, code | cv2.THRESH_OTSU)[1]
        assert_array_equal(client.threshold(grey, method="otsu", mode=mode), expected)
    # Enough pixels that the scores outgrow 64 bits.
    large = np.random.default_rng(3).gamma(9, 11, (600, 800)).clip(0, 255).astype(np.uint8)
    level = cv2.threshold(large, 0, 255, cv2.THRESH_OTSU)[0]
    assert client.threshold(large, method="otsu", mode="truncate").max() == level


def test_adaptive_thresholds(client, grey):
    grey //= 16  # So that many pixels are near their level.
    for method_code, method in enumerate(["adaptive_mean", "adaptive_gaussian"]):
        for code, mode in enumerate(["binary", "binary_inverted"]):
            for size, offset in [(3, 0), (7, 1.5), (11, 2), (21, -0.5)]:
                assert_array_equal(
                    client.threshold(grey, method=method, mode=mode, size=size, offset=offset),
                    cv2.adaptiveThreshold(grey, 255, method_code, code, size, offset),
                )
