"""The image workloads: K1 to K8 at any geometry, and the other operators."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import reference
from daemon import Array, Quantization, Step
from sources import Source, noise
from workload import Workload

CHECKED_WARP_ROWS = 48
MODEL_SIDE = 224
TO_NCHW: Step = {"transpose": {"perm": [0, 3, 1, 2]}}


@dataclass(frozen=True)
class Geometry:
    count: int
    height: int = 1080
    width: int = 1920
    channels: int = 3
    # Of the FLOAT32 matrices.
    side: int = 8192
    margin: int = 0
    dtype: str = "uint8"

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.count, self.height, self.width, self.channels

    def frames(self, seed: int = 1, quantization: Quantization | None = None) -> Source:
        return noise(self.shape, self.dtype, seed, quantization, self.margin)

    def matrix(self, seed: int = 1) -> Source:
        return noise((self.side, self.side), "float32", seed, None, self.margin)


def turn_matrix(width: int, height: int) -> list[float]:
    """15 degrees about the centre."""
    cos, sin = math.cos(math.radians(15)), math.sin(math.radians(15))
    x, y = (width - 1) / 2, (height - 1) / 2
    return [cos, sin, x - cos * x - sin * y, -sin, cos, y + sin * x - cos * y]


def keystone_matrix(width: int, height: int) -> list[float]:
    size = np.array([width, height], np.float32)
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
    moved = np.array([(0.05, 0.06), (0.97, -0.03), (1.03, 1.02), (-0.02, 0.95)], np.float32)
    return [float(v) for v in cv2.getPerspectiveTransform(corners * size, moved * size).flat]


def normalize_step(channels: int) -> Step:
    mean, stddev = list(reference.MEAN[:channels]), list(reference.STDDEV[:channels])
    return {"normalize": {"scale": 1 / 255, "mean": mean, "stddev": stddev}}


def interpolation_tolerance(frames: Source) -> float:
    """The contract's: a level, or 1e-4 of a range of about ten deviations."""
    return 1 if frames.dtype == "uint8" else 1e-3


def per_slice(
    work: str,
    inputs: Sequence[Source],
    steps: list[Step],
    function: Callable[..., Array],
    slice_shape: Sequence[int] | None = None,
    output_dtype: str = "uint8",
    tolerance: float = 0,
) -> Workload:
    """A workload whose output[i] depends on each input[i] alone."""
    count, *input_slice_shape = inputs[0].shape
    return Workload(
        work,
        tuple(inputs),
        steps,
        (count, *(slice_shape or input_slice_shape)),
        lambda span: function(*(source.take(span) for source in inputs)),
        output_dtype=output_dtype,
        tolerance=tolerance,
    )


def permute(work: str, frames: Source, perm: list[int]) -> Workload:
    steps = [{"transpose": {"perm": perm}}]
    shape = [frames.shape[axis] for axis in perm[1:]]
    return per_slice(work, [frames], steps, lambda x: x.transpose(perm), shape, frames.dtype)


def _transpose_matrix(matrix: Source) -> Workload:
    side = matrix.shape[0]
    return Workload(
        f"Transpose FLOAT32 {side}x{side}",
        (matrix,),
        [{"transpose": {}}],
        matrix.shape,
        lambda span: matrix.take(range(side), slice(span.start, span.stop)).T,
        output_dtype="float32",
    )


def _concat(work: str, geometry: Geometry, axis: int) -> Workload:
    shape = list(geometry.shape)
    shape[axis] *= 2
    inputs = [geometry.frames(1), geometry.frames(2)]
    steps = [{"concat": {"axis": axis}}]
    return per_slice(work, inputs, steps, lambda a, b: np.concatenate([a, b], axis), shape[1:])


def _concat_requantizing(geometry: Geometry, first: Quantization) -> Workload:
    second, target = Quantization(0.035, 100), Quantization(0.03, 120)

    def join(a: Array, b: Array) -> Array:
        parts = [reference.requantize(a, first, target), reference.requantize(b, second, target)]
        return np.concatenate(parts, 2)

    return per_slice(
        "Concat frames by width, requantizing",
        [geometry.frames(1, first), geometry.frames(2, second)],
        [{"concat": {"axis": 2, "quantization": target._asdict()}}],
        join,
        (geometry.height, 2 * geometry.width, geometry.channels),
    )


def warp(work: str, frames: Source, matrix: list[float], cubic: bool = False) -> Workload:
    rows = reference.spread_rows(frames.shape[1], CHECKED_WARP_ROWS)
    border = frames.quantization.zero_point if frames.quantization else 0
    sampling = {"interpolation": "CUBIC" if cubic else "LINEAR"}
    return Workload(
        work,
        (frames,),
        [{"warp": {"matrix": matrix, "sampling": sampling}}],
        frames.shape,
        lambda span: reference.warp(frames.take(span), matrix, rows, border, cubic),
        checked=(slice(None), rows),
        output_dtype=frames.dtype,
        tolerance=interpolation_tolerance(frames),
    )


def _model_input(frames: Source) -> Workload:
    channels = frames.shape[3]
    resize = {"filter": "LINEAR_ANTIALIAS", "width": MODEL_SIDE, "height": MODEL_SIDE}

    def prepare(images: Array) -> Array:
        resized = reference.resize_antialiased(images, MODEL_SIDE)
        return reference.normalize_planes(resized.transpose(0, 3, 1, 2))

    # Only images without alpha are promised Pillow's very bytes.
    one_level = 1 / 255 / min(reference.STDDEV)
    return per_slice(
        "Frames to 224x224 antialiased, normalize, NCHW",
        [frames],
        [{"resize": resize}, normalize_step(channels), TO_NCHW],
        prepare,
        (channels, MODEL_SIDE, MODEL_SIDE),
        "float32",
        tolerance=1e-5 + (one_level if channels == 4 else 0),
    )


def kernel_workloads(geometry: Geometry) -> dict[str, Workload]:
    frames, quantization = geometry.frames(), Quantization(0.02, 128)
    turn = turn_matrix(geometry.width, geometry.height)
    keystone = keystone_matrix(geometry.width, geometry.height)
    return {
        "K1": _transpose_matrix(geometry.matrix()),
        "K2": permute("Transpose frames", frames, [0, 2, 1, 3]),
        "K3": permute("Frames, NHWC to NCHW", frames, [0, 3, 1, 2]),
        "K4.width": _concat("Concat frames by width", geometry, 2),
        "K4.channel": _concat("Concat frames by channel", geometry, 3),
        "K4.requantize": _concat_requantizing(geometry, quantization),
        "K5.float": per_slice(
            f"Subtract FLOAT32 {geometry.side}x{geometry.side}",
            [geometry.matrix(1), geometry.matrix(2)],
            [{"subtract": {}}],
            np.subtract,
            output_dtype="float32",
        ),
        "K5.frames": per_slice(
            "Subtract frames, saturating",
            [frames, geometry.frames(2)],
            [{"subtract": {}}],
            lambda a, b: a - np.minimum(a, b),
        ),
        "K6.plain": warp("Warp frames, affine", frames, turn),
        "K6.quantized": warp(
            "Warp quantized frames, affine", geometry.frames(1, quantization), turn
        ),
        "K7": warp("Warp frames, perspective", frames, keystone),
        "K8": _model_input(frames),
    }


def _crop(frames: Source) -> Workload:
    count, _, _, channels = frames.shape
    workload = per_slice(
        "Crop 1280x720 from frames",
        [frames],
        [{"crop": {"x": 320, "y": 180, "width": 1280, "height": 720}}],
        lambda x: x[:, 180:900, 320:1600],
        (720, 1280, channels),
    )
    return replace(workload, bytes_read=count * 720 * 1280 * channels)


def nv12_to_rgb() -> Workload:
    height, width = 4320, 7680
    planes = noise((height * 3 // 2, width), "uint8", 1, levels=range(16, 236))

    def convert(span: range) -> Array:
        chroma = range(height + span.start // 2, height + span.stop // 2)
        band = np.concatenate([planes.take(span), planes.take(chroma)])
        return cv2.cvtColor(band, cv2.COLOR_YUV2RGB_NV12)

    return Workload(
        "NV12 to RGB, one 7680x4320 frame",
        (planes,),
        [{"convert_color": {"source": "NV12", "target": "RGB"}}],
        (height, width, 3),
        convert,
        tolerance=2,  # OpenCV may itself be 1 from the exact value.
    )


def _add_per_channel(frames: Source) -> Workload:
    offsets = np.array([10, 60, 130], np.uint8)
    return Workload(
        "Add a broadcast [3] to frames",
        (frames, Source(offsets.shape, "uint8", lambda: offsets)),
        [{"add": {}}],
        frames.shape,
        lambda span: np.minimum(frames.take(span), 255 - offsets) + offsets,
    )


def _letterbox(frames: Source) -> Workload:
    def fit(images: Array) -> Array:
        boxed = np.full((len(images), 640, 640, 3), 114, np.uint8)
        for image, box in zip(images, boxed, strict=True):
            box[140:500] = reference.to_uint8(cv2.resize(image.astype(np.float32), (640, 360)))
        return boxed

    resize = {"filter": "LINEAR", "width": 640, "height": 640, "fit": "CONTAIN", "fill": [114]}
    work = "Resize frames to 640x640, LINEAR, CONTAIN"
    return per_slice(work, [frames], [{"resize": resize}], fit, (640, 640, 3), tolerance=1)


def remap(frames: Source) -> Workload:
    _, height, width, _ = frames.shape
    rows = reference.spread_rows(height, CHECKED_WARP_ROWS)

    def barrel_distortion() -> Array:
        x, y = np.meshgrid(np.arange(width) - width / 2, np.arange(height) - height / 2)
        gain = 0.95 + 0.3 * (x * x + y * y) / width**2
        return np.dstack([x * gain + width / 2, y * gain + height / 2]).astype(np.float32)

    lens = Source((height, width, 2), "float32", barrel_distortion)

    def undistort(span: range) -> Array:
        x, y = lens.distinct[rows].astype(np.float64).transpose(2, 0, 1)
        return reference.sample(frames.take(span), x, y)

    return Workload(
        "Remap frames by a lens map, linear",
        (frames, lens),
        [{"remap": {}}],
        frames.shape,
        undistort,
        checked=(slice(None), rows),
        output_dtype=frames.dtype,
        tolerance=interpolation_tolerance(frames),
    )


def _filter_3x3(frames: Source) -> Workload:
    taps = [0.05, 0.1, 0.05, 0.15, 0.3, 0.1, 0.05, 0.15, 0.05]
    kernel = np.array(taps, np.float32).reshape(3, 3)
    return per_slice(
        "Filter2d 3x3 on frames",
        [frames],
        [{"filter2d": {"kernel": taps, "kernel_width": 3}}],
        lambda images: np.stack([cv2.filter2D(image, -1, kernel) for image in images]),
        tolerance=1,
    )


def other_workloads(count: int) -> dict[str, Workload]:
    geometry = Geometry(count)
    frames = geometry.frames()
    _, height, width, channels = geometry.shape
    planar = noise((count, channels, height, width), "uint8", 1)
    return {
        "crop": _crop(frames),
        "normalize": per_slice(
            "Normalize frames to FLOAT32 NCHW",
            [frames],
            [normalize_step(channels), TO_NCHW],
            lambda x: reference.normalize_planes(x.transpose(0, 3, 1, 2)),
            planar.shape[1:],
            "float32",
            tolerance=1e-5,
        ),
        "convert": per_slice(
            "Convert frames to FLOAT32",
            [frames],
            [{"convert": {"dtype": "FLOAT32"}}],
            lambda x: x.astype(np.float32),
            output_dtype="float32",
        ),
        "bgr": per_slice(
            "Frames, RGB to BGR",
            [frames],
            [{"convert_color": {"source": "RGB", "target": "BGR"}}],
            lambda x: x[..., ::-1],
        ),
        "nhwc": permute("Frames, NCHW to NHWC", planar, [0, 2, 3, 1]),
        "add": _add_per_channel(frames),
        "letterbox": _letterbox(frames),
        "filter": _filter_3x3(frames),
    }
