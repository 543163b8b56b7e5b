"""The workloads that CV-CUDA also has, at any geometry."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
import reference
from daemon import Array, Step
from image_workloads import (
    TO_NCHW,
    Geometry,
    interpolation_tolerance,
    keystone_matrix,
    nv12_to_rgb,
    per_slice,
    permute,
    remap,
    turn_matrix,
    warp,
)
from PIL import Image, ImageOps
from sources import Source
from workload import Workload

HUE_SHIFT = 0.2
SEPIA = np.array([[0.393, 0.769, 0.189], [0.349, 0.686, 0.168], [0.272, 0.534, 0.131]], np.float32)
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


def _per_image(
    work: str,
    frames: Source,
    step: Step,
    function: Callable[[Array], Array],
    shape: tuple[int, ...] | None = None,
    exact: bool = False,
) -> Workload:
    """`function` takes one [H,W,C] image, and may drop a last axis of 1."""
    shape = shape or frames.shape[1:]

    def of_each(images: Array) -> Array:
        results = np.stack([np.reshape(function(image), shape) for image in images])
        return reference.to_uint8(results) if frames.dtype == "uint8" else results

    tolerance = 0 if exact else interpolation_tolerance(frames)
    return per_slice(work, [frames], [step], of_each, shape, frames.dtype, tolerance)


def _gaussian(frames: Source, size: int) -> Workload:
    sigma = size / 6
    return _per_image(
        f"Gaussian blur of {size} taps",
        frames,
        {"gaussian_blur": {"sigma": sigma, "size": size}},
        lambda image: cv2.GaussianBlur(image, (size, size), sigma),
    )


def _median(frames: Source, size: int) -> Workload:
    step = {"median_blur": {"size": size}}
    work = f"Median of {size}x{size}"
    return _per_image(work, frames, step, lambda image: cv2.medianBlur(image, size), exact=True)


def _resize(frames: Source, side: int, name: str) -> Workload:
    def resize(image: Array) -> Array:
        if "ANTIALIAS" in name:
            return np.asarray(reference.resize_antialiased(image[None], side, "CUBIC" in name))
        kind = getattr(cv2, f"INTER_{name}")
        return cv2.resize(image.astype(np.float32), (side, side), interpolation=kind)

    step = {"resize": {"filter": name, "width": side, "height": side}}
    shape = side, side, frames.shape[3]
    return _per_image(f"Resize frames to {side}x{side}, {name}", frames, step, resize, shape)


def _equalized(image: Array) -> Array:
    return np.dstack([ImageOps.equalize(Image.fromarray(x)) for x in image.transpose(2, 0, 1)])


def _of_any_pixels(geometry: Geometry) -> dict[str, Workload]:
    frames = geometry.frames()
    _, height, width, channels = geometry.shape
    turn, keystone = turn_matrix(width, height), keystone_matrix(width, height)
    return {
        "warp": warp("Warp frames, affine", frames, turn),
        "warp_cubic": warp("Warp frames, affine, cubic", frames, turn, cubic=True),
        "warp_perspective": warp("Warp frames, perspective", frames, keystone),
        "remap": remap(frames),
        **{f"gaussian{size}": _gaussian(frames, size) for size in (3, 7, 23)},
        "flip": _per_image(
            "Flip frames", frames, {"flip": {"horizontal": True}}, np.fliplr, exact=True
        ),
        "float_nchw": per_slice(
            "Scale frames to FLOAT32 NCHW",
            [frames],
            [{"normalize": {"scale": 1 / 255}}, TO_NCHW],
            lambda x: x.transpose(0, 3, 1, 2) * np.float32(1 / 255),
            (channels, height, width),
            "float32",
            tolerance=1e-6,
        ),
        "resize_linear": _resize(frames, 640, "LINEAR"),
        "resize_area": _resize(frames, 224, "AREA"),
        "pillow_linear": _resize(frames, 224, "LINEAR_ANTIALIAS"),
        "pillow_cubic": _resize(frames, 896, "CUBIC_ANTIALIAS"),
        **{f"median{size}": _median(frames, size) for size in (3, 5)},
        "dilate5": _per_image(
            "Dilate by 5x5",
            frames,
            {"dilate": {"size": 5}},
            lambda image: cv2.dilate(image, np.ones((5, 5), np.uint8)),
            exact=True,
        ),
    }


def _of_rgb(frames: Source) -> dict[str, Workload]:
    return {
        "nchw": permute("Frames, NHWC to NCHW", frames, [0, 3, 1, 2]),
        "gray": _per_image(
            "Frames, RGB to GRAY",
            frames,
            {"convert_color": {"source": "RGB", "target": "GRAY"}},
            lambda image: image @ LUMA,
            (*frames.shape[1:3], 1),
        ),
        "color_matrix": _per_image(
            "Colour matrix",
            frames,
            {"color_matrix": {"matrix": SEPIA.ravel().tolist()}},
            lambda image: image @ SEPIA.T,
        ),
    }


def _of_rgb_bytes(geometry: Geometry) -> dict[str, Workload]:
    frames, gray = geometry.frames(), replace(geometry, channels=1).frames()
    turn = turn_matrix(geometry.width, geometry.height)
    return {
        "warp_gray": warp("Warp grey frames, affine", gray, turn),
        "nv12": nv12_to_rgb(),
        "hue": _per_image(
            "Shift the hue",
            frames,
            {"hue": {"shift": HUE_SHIFT}},
            lambda image: np.asarray(reference.shift_hue(Image.fromarray(image), HUE_SHIFT)),
            exact=True,
        ),
        "equalize": _per_image("Equalize", frames, {"equalize": {}}, _equalized, exact=True),
        "clahe": _per_image("CLAHE on grey frames", gray, {"clahe": {}}, cv2.createCLAHE().apply),
        "bilateral5": _per_image(
            "Bilateral filter of 5",
            frames,
            {"bilateral_filter": {"size": 5, "sigma_color": 50, "sigma_space": 2}},
            lambda image: cv2.bilateralFilter(image, 5, 50, 2),
        ),
    }


def vision_workloads(geometry: Geometry) -> dict[str, Workload]:
    """Those that suit the geometry's channels and type."""
    workloads = _of_any_pixels(geometry)
    if geometry.channels == 3:
        workloads |= _of_rgb(geometry.frames())
    if geometry.channels == 3 and geometry.dtype == "uint8":
        workloads |= _of_rgb_bytes(geometry)
    return workloads


def narrow_concat(count: int, inputs: int) -> Workload:
    gray = Geometry(max(count // 8, 1), channels=1)
    return per_slice(
        f"Concat {inputs} grey inputs by channel",
        [gray.frames(seed) for seed in range(1, inputs + 1)],
        [{"concat": {"axis": 3}}],
        lambda *planes: np.concatenate(planes, 3),
        (gray.height, gray.width, inputs),
    )
