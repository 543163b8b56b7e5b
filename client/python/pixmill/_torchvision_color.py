"""torchvision's transforms that change values, and its augmentation policies."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ._graph import Graph
from ._parameters import choice, uniform
from ._picture import Inexpressible, Picture, chance, either, is_v2, sometimes, warn_of

_TORCH_GREY = (0.2989, 0.587, 0.114)
_JITTERS = ("brightness", "contrast", "saturation", "hue")
_POLICY_BINS = 10


def _warn_of_byte_tensors(transform: Any, picture: Picture) -> None:
    if picture.is_bytes and not picture.is_pillow:
        warn_of(transform, "gets Pillow's colours, a few levels from those of a UINT8 tensor")


def _grey(picture: Picture, channels: int) -> Picture:
    if picture.channels == 1:
        return _rgb(picture) if channels == 3 else picture
    if picture.is_pillow:
        grey = picture.graph.saturation(0)  # Pillow's bytes; convert_color may be one off.
        return picture.then(grey[..., :1] if channels == 1 else grey, channels=channels)
    dtype = "float32" if picture.is_bytes else picture.dtype
    grey = picture.graph.color_matrix(_TORCH_GREY * channels, dtype=dtype)
    floats = picture.then(grey, channels=channels, dtype=dtype)
    return floats.as_bytes(1) if picture.is_bytes else floats


def _rgb(picture: Picture) -> Picture:
    if picture.channels == 3:
        return picture
    return picture.then(picture.graph.convert_color("gray", "rgb"), channels=3)


def _color_jitter(transform: Any, picture: Picture) -> Picture:
    ranges = {name: getattr(transform, name) for name in _JITTERS if getattr(transform, name)}
    if set(ranges) - {"brightness"}:
        _warn_of_byte_tensors(transform, picture)
    return picture.then(picture.graph.color_jitter(**ranges)) if ranges else picture


def _permuted(picture: Picture) -> Picture:
    rows = np.eye(picture.channels)
    others = list(itertools.permutations(rows))[1:]
    return either([picture, *(picture.then(picture.graph.color_matrix(x)) for x in others)])


def _photometric_distort(transform: Any, picture: Picture) -> Picture:
    _warn_of_byte_tensors(transform, picture)

    def through(image: Graph, *names: str) -> Graph:
        for name in names:
            amount = uniform(*getattr(transform, name))
            image = getattr(image, name)(amount, probability=chance(transform.p))
        return image

    bright = through(picture.graph, "brightness")
    orders = ("contrast", "saturation", "hue"), ("saturation", "hue", "contrast")
    picture = either([picture.then(through(bright, *order)) for order in orders])
    return sometimes(_permuted(picture), picture, transform.p)


def _by_chance(op: str, *arguments: str) -> Callable[[Any, Picture], Picture]:
    def rule(transform: Any, picture: Picture) -> Picture:
        values = (getattr(transform, name) for name in arguments)
        return picture.then(getattr(picture.graph, op)(*values, probability=chance(transform.p)))

    return rule


def _solarize(transform: Any, picture: Picture) -> Picture:
    fields = {"threshold": transform.threshold, "probability": chance(transform.p)}
    return picture.then(picture.graph.solarize(**fields))


def _posterize(transform: Any, picture: Picture) -> Picture:
    return picture if transform.bits >= 8 else _by_chance("posterize", "bits")(transform, picture)


def _gaussian_blur(transform: Any, picture: Picture) -> Picture:
    (width, height), (low, high) = transform.kernel_size, transform.sigma
    sigma = low if low == high else uniform(low, high)
    blurred = picture.graph.gaussian_blur(sigma, size=width, height=height, exact_weights=True)
    return picture.then(blurred)


def _gaussian_noise(transform: Any, picture: Picture) -> Picture:
    if picture.is_pillow or (picture.is_bytes and not transform.clip):
        raise Inexpressible("it needs a tensor, and for UINT8 also clip=True")
    white = 255 if picture.is_bytes else 1
    noisy = picture.graph.noise(transform.sigma * white, mean=transform.mean * white)
    return picture.then(noisy.clamp(0, 1) if transform.clip and not picture.is_bytes else noisy)


def _random_erasing(transform: Any, picture: Picture) -> Picture:
    is_noise = transform.value is None or isinstance(transform.value, str)
    if is_noise and picture.is_bytes:
        raise Inexpressible('value="random" needs a tensor of floats')
    erased = picture.graph.random_erasing(
        scale=sorted(transform.scale),
        ratio=sorted(transform.ratio),
        fill=None if is_noise else picture.fill(transform.value),
        stddev=float(is_noise),
        probability=chance(transform.p),
    )
    return picture.then(erased)


def _jpeg(transform: Any, picture: Picture) -> Picture:
    if not picture.is_bytes:
        raise Inexpressible("it needs UINT8")
    low, high = transform.quality
    file = picture.graph.encode("jpeg", quality=low if low == high else uniform(low, high))
    return picture.then(file.decode("rgb" if picture.channels == 3 else "gray"))


def _augment_fields(transform: Any, picture: Picture) -> dict[str, Any]:
    if not picture.is_bytes:
        raise Inexpressible("it needs UINT8, so put it before the image becomes floats")
    _warn_of_byte_tensors(transform, picture)
    sampling = picture.sampling(transform)
    return {
        "bins": transform.num_magnitude_bins,
        "interpolation": sampling["interpolation"],
        "fill": sampling["border_value"],
    }


def _rand_augment(transform: Any, picture: Picture) -> Picture:
    fields = {"count": transform.num_ops, "magnitude": transform.magnitude}
    return picture.then(picture.graph.rand_augment(**fields, **_augment_fields(transform, picture)))


def _policy_change(name: str, share: float, white: int) -> tuple[str, dict[str, Any]]:
    """An operator and its fields. `share` is of the change's full strength."""

    def signed(most: float, middle: float = 0) -> Any:
        return choice((middle + most * share, middle - most * share))

    axis = name[-1].lower()
    if name.startswith("Shear"):
        return "affine", {f"shear_{axis}": signed(0.3), "slopes": True, "center": (0, 0)}
    if name.startswith("Translate"):
        move = {f"translate_{axis}": signed(150 / 331)}
        return "affine", {**move, "relative": True, "whole_pixels": True}
    if name == "Rotate":
        return "affine", {"angle": signed(30)}
    if name == "Posterize":
        return "posterize", {"bits": round(8 - 4 * share)}
    if name == "Solarize":
        return "solarize", {"threshold": white * float(np.float32(1 - share))}
    if name in ("Brightness", "Color", "Contrast", "Sharpness"):
        return name.lower().replace("color", "saturation"), {"factor": signed(0.9, 1)}
    return name.lower(), {}


def _auto_augment(transform: Any, picture: Picture) -> Picture:
    _warn_of_byte_tensors(transform, picture)
    start, sampling, results = picture.graph, picture.sampling(transform), []
    for policy in transform._policies if is_v2(transform) else transform.policies:
        image = start
        for name, probability, strength in (change for change in policy if change[1] > 0):
            share = (strength or 0) / (_POLICY_BINS - 1)
            op, fields = _policy_change(name, share, 255 if picture.is_bytes else 1)
            fields |= sampling if op == "affine" else {}
            image = getattr(image, op)(**fields, probability=chance(probability))
        results.append(picture.then(image))
    return either(results)


RULES: dict[str, Callable[[Any, Picture], Picture]] = {
    "Grayscale": lambda t, x: _grey(x, t.num_output_channels),
    "RandomGrayscale": lambda t, x: sometimes(_grey(x, x.channels), x, t.p),
    "RGB": lambda t, x: _rgb(x),
    "ColorJitter": _color_jitter,
    "RandomChannelPermutation": lambda t, x: _permuted(x),
    "RandomPhotometricDistort": _photometric_distort,
    "RandomInvert": _by_chance("invert"),
    "RandomAutocontrast": _by_chance("autocontrast"),
    "RandomEqualize": _by_chance("equalize"),
    "RandomAdjustSharpness": _by_chance("sharpness", "sharpness_factor"),
    "RandomPosterize": _posterize,
    "RandomSolarize": _solarize,
    "GaussianBlur": _gaussian_blur,
    "GaussianNoise": _gaussian_noise,
    "RandomErasing": _random_erasing,
    "JPEG": _jpeg,
    "RandAugment": _rand_augment,
    "TrivialAugmentWide": lambda t, x: x.then(x.graph.trivial_augment(**_augment_fields(t, x))),
    "AutoAugment": _auto_augment,
}
