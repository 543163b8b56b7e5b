"""B5's random steps: pixmill's, their replay by Pillow and OpenCV, and DALI's."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import reference
from daemon import Array, Step
from image_workloads import MODEL_SIDE, normalize_step
from PIL import Image, ImageEnhance
from workload import WrongResult

# SimCLR's, at half its strength of jitter.
JITTER, HUE = 0.4, 0.1
BLUR_TAPS, SIGMAS = 23, (0.1, 2.0)
AREAS, RATIOS = (0.08, 1.0), (3 / 4, 4 / 3)

STEPS: list[Step] = [
    {"decode": {"ignore_orientation": True}},
    {"random_resized_crop": {"width": MODEL_SIDE, "scale": list(AREAS), "ratio": list(RATIOS)}},
    {"random_flip": {}},
    {
        "color_jitter": {
            **{name: [JITTER] for name in ("brightness", "contrast", "saturation")},
            "hue": [HUE],
        }
    },
    {
        "gaussian_blur": {
            "sigma": {"uniform": {"low": SIGMAS[0], "high": SIGMAS[1]}},
            "size": BLUR_TAPS,
        }
    },
    normalize_step(3),
    {"transpose": {"perm": [2, 0, 1]}},
]
# After STEPS, for a call that wants only the draws.
ONE_VALUE: Step = {"mean": {}}
# One level, which the blur is allowed.
TOLERANCE = 1 / 255 / min(reference.STDDEV) + 1e-5

ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
}


def _apply(image: Image.Image, name: str, fields: Mapping[str, Any]) -> Image.Image:
    if name == "crop":
        x, y = fields.get("x", 0), fields.get("y", 0)
        return image.crop((x, y, x + fields["width"], y + fields["height"]))
    if name == "resize":
        return image.resize((fields["width"], fields["height"]), Image.Resampling.BILINEAR)
    if name == "flip":
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if fields else image
    if name == "hue":
        return reference.shift_hue(image, fields["shift"])
    if name == "gaussian_blur":
        size = BLUR_TAPS, BLUR_TAPS
        return Image.fromarray(cv2.GaussianBlur(np.asarray(image), size, fields["sigma"]))
    enhanced: Image.Image = ENHANCERS[name](image).enhance(fields["factor"])
    return enhanced


def replayed(path: str, draws: Sequence[Any]) -> Array:
    """What one row should be, given its pixmill.Drawn steps."""
    image = Image.open(path).convert("RGB")
    for step in (step for drawn in draws for step in drawn.ran):
        ((name, fields),) = step.items()
        image = _apply(image, name, fields)
    return reference.normalize_planes(np.asarray(image).transpose(2, 0, 1))


def by_dali(
    dali: Any, files: Any, crop_in_decoder: bool, decoding: dict[str, Any], resizing: dict[str, Any]
) -> Any:
    """All but the flip. Its colour twist is one matrix, which is less work than Pillow's steps."""
    fn, size = dali.fn, [MODEL_SIDE, MODEL_SIDE]
    window = {"random_area": list(AREAS), "random_aspect_ratio": list(RATIOS)}
    if crop_in_decoder:
        images = fn.decoders.image_random_crop(files, **window, **decoding)
        images = fn.resize(images, size=size, **resizing)
    else:
        images = fn.decoders.image(files, **decoding)
        images = fn.random_resized_crop(images, size=size, **window, **resizing)
    factors = {name: fn.random.uniform(range=[1 - JITTER, 1 + JITTER]) for name in ENHANCERS}
    images = fn.color_twist(images, hue=fn.random.uniform(range=[-360 * HUE, 360 * HUE]), **factors)
    sigma = fn.random.uniform(range=list(SIGMAS))
    return fn.gaussian_blur(images, window_size=BLUR_TAPS, sigma=sigma)


def require_alike(augmented: Array, plain: Array) -> None:
    """DALI's draws are its own, so its rows can only be seen to be photos of the right size."""
    if augmented.shape != plain.shape or not 0.5 < augmented.std() / plain.std() < 2:
        raise WrongResult(f"rows of {augmented.shape} with a deviation of {augmented.std():.2g}")
