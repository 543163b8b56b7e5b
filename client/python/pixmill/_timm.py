"""timm's own transforms, with its RandAugment and AutoAugment."""

import math
from collections.abc import Callable
from typing import Any

from ._graph import Graph
from ._parameters import Parameter, choice, normal, uniform
from ._picture import Inexpressible, Picture, chance, either, mode_name, sometimes
from ._torchvision_geometry import border_of, random_crop, random_resized_crop, width_and_height

_FULL_LEVEL = 10
_ENHANCEMENTS = ("Color", "Contrast", "Brightness", "Sharpness")


def _resize_keep_ratio(transform: Any, picture: Picture) -> Picture:
    size = width_and_height(transform.size)
    fit = {0: "outside", 1: "inside"}.get(transform.longest)
    if fit and not transform.random_scale_prob and not transform.random_aspect_prob:
        return picture.resized(transform, Graph.resize, **size, fit=fit, rounding="timm")
    return picture.resized(
        transform,
        Graph.random_resize,
        **size,
        longest=transform.longest,
        scale=sorted(transform.random_scale_range),
        scale_probability=transform.random_scale_prob,
        scale_is_area=transform.random_scale_area,
        ratio=sorted(transform.random_aspect_range),
        ratio_probability=transform.random_aspect_prob,
    )


def _center_crop_or_pad(transform: Any, picture: Picture) -> Picture:
    size = width_and_height(transform.size)
    return picture.then(picture.graph.crop(**size, **border_of(transform, picture)))


def _trim_border(transform: Any, picture: Picture) -> Picture:
    inner = slice(transform.border_size or None, -transform.border_size or None)
    return picture.then(picture.graph[inner, inner])


def _random_erasing(transform: Any, picture: Picture) -> Picture:
    if picture.is_bytes and (transform.per_pixel or transform.rand_color):
        raise Inexpressible(f"mode={transform.mode!r} needs a tensor of floats")
    picture, results = picture.then(picture.graph), []
    for count in range(transform.min_count, transform.max_count + 1):
        image = picture.graph
        for _ in range(count):
            image = image.random_erasing(
                scale=(transform.min_area / count, transform.max_area / count),
                ratio=[math.exp(x) for x in transform.log_aspect_ratio],
                fill=[normal(0, 1)] * picture.channels if transform.rand_color else None,
                stddev=float(transform.per_pixel),
            )
        results.append(picture.then(image))
    return sometimes(either(results), picture, transform.probability)


def _amount(
    op: Any, start: float, reach: float, exact: Callable[[float], float] | None = None
) -> float | Parameter:
    """start + reach * share, where the op draws the share of its full level.

    `exact` takes a share to the value where that line is cut off or stepped. The field's own
    rounding must then give the steps.
    """
    exact = exact or (lambda share: start + reach * share)
    share, most = op.magnitude / _FULL_LEVEL, (op.magnitude_max or _FULL_LEVEL) / _FULL_LEVEL
    if op.magnitude_std <= 0:
        return exact(min(max(share, 0), most))
    if op.magnitude_std == math.inf:
        drawn = uniform(*sorted((start, start + reach * share)))
    else:
        drawn = normal(start + reach * share, abs(reach) * op.magnitude_std / _FULL_LEVEL)
    low, high = sorted((exact(0), exact(most)))
    return {**drawn, "at_least": low, "at_most": high}


def _bits(op: Any) -> float | Parameter:
    start, way = {"": (0, 1), "Increasing": (4, -1), "Original": (4, 1)}[op.name[9:]]

    def exact(share: float) -> int:
        return min(max(start + way * int(4 * share), 0), 8)

    if op.magnitude_std != math.inf or op.magnitude <= 0:
        return _amount(op, start - way / 2, 4 * way, exact)
    # A uniform draw of an integer has no partial steps. The bits change only at half levels.
    most = op.magnitude_max or _FULL_LEVEL
    levels = (min((half + 0.5) / 2, most) for half in range(math.ceil(2 * op.magnitude)))
    return choice(exact(level / _FULL_LEVEL) for level in levels)


def _warps(op: Any) -> list[dict[str, Any]]:
    """The fields of an affine step for each sign and interpolation."""
    fields: dict[str, Any]
    if op.name == "Rotate":
        field, reach, fields = "angle", 30.0, {}
    elif op.name.startswith("Shear"):
        field, reach, fields = (
            f"shear_{op.name[5].lower()}",
            0.3,
            {"slopes": True, "center": (0, 0)},
        )
    else:
        field, relative = f"translate_{op.name[9].lower()}", op.name.endswith("Rel")
        reach = op.hparams.get("translate_pct", 0.45) if relative else op.hparams["translate_const"]
        fields = {"relative": relative}
    modes = op.kwargs["resample"]
    names = map(mode_name, modes if isinstance(modes, list | tuple) else [modes])
    known = {"nearest": "nearest", "bilinear": "linear_pillow", "bicubic": "cubic_pillow"}
    interpolations = [known.get(name) for name in names]
    if None in interpolations:
        raise Inexpressible(f"a warp has only the interpolations {', '.join(known)}")
    return [
        {field: _amount(op, 0, sign * reach), "interpolation": interpolation, **fields}
        for sign in (1, -1)
        for interpolation in interpolations
    ]


def _variants(op: Any, picture: Picture) -> tuple[str, list[dict[str, Any]]]:
    """An operator, and sets of its fields that are equally likely."""
    name, plain = op.name, op.name.removesuffix("Increasing")
    if name in ("AutoContrast", "Equalize", "Invert"):
        return name.lower(), [{}]
    if name.startswith(("Rotate", "Shear", "Translate")):
        fill = picture.fill(op.kwargs["fillcolor"])
        return "affine", [fields | {"border_value": fill} for fields in _warps(op)]
    if plain in _ENHANCEMENTS:
        factors = [_amount(op, 0.1, 1.8)] if name == plain else [
            _amount(op, 1, 0.9),
            _amount(op, 1, -0.9, lambda share: max(0.1, 1 - 0.9 * share)),
        ]  # fmt: skip
        return plain.lower().replace("color", "saturation"), [{"factor": x} for x in factors]
    if name == "Desaturate":
        factor = _amount(op, 0.5, -0.5, lambda share: max(0.5 - 0.5 * share, 0))
        return "saturation", [{"factor": factor}]
    if name.startswith("Posterize"):
        return "posterize", [{"bits": _bits(op)}]
    if name == "SolarizeAdd":
        return "solarize", [{"add": _amount(op, 0, 110, lambda x: min(128, int(110 * x)))}]
    if name == "Solarize":
        return "solarize", [{"threshold": _amount(op, -1, 256, lambda x: int(256 * x))}]
    if name == "SolarizeIncreasing":
        return "solarize", [{"threshold": _amount(op, 256, -256, lambda x: 256 - int(256 * x))}]
    raise Inexpressible(f"no operator does the same as its change {name}")


def _augment_op(op: Any, picture: Picture) -> Picture:
    if not picture.is_pillow:
        raise Inexpressible("it needs a Pillow image, so put it before ToTensor")
    name, variants = _variants(op, picture)
    step = getattr(picture.graph, name)
    return either([picture.then(step(**x, probability=chance(op.prob))) for x in variants])


def _rand_augment(transform: Any, picture: Picture) -> Picture:
    weights = None if transform.choice_weights is None else list(transform.choice_weights)
    if weights and transform.num_layers > 1:
        raise Inexpressible("with choice_weights, it draws several changes that must all differ")
    for _ in range(transform.num_layers):
        picture = either([_augment_op(op, picture) for op in transform.ops], weights)
    return picture


def _auto_augment(transform: Any, picture: Picture) -> Picture:
    results = []
    for policy in transform.policy:
        results.append(picture)
        for op in (op for op in policy if op.prob > 0):
            results[-1] = _augment_op(op, results[-1])
    return either(results)


def _to_unscaled_tensor(transform: Any, picture: Picture) -> Picture:
    dtype = str(transform.dtype).removeprefix("torch.")
    return picture.as_tensor().then(picture.graph.convert(dtype), dtype=dtype)


RULES: dict[str, Callable[[Any, Picture], Picture]] = {
    "MaybeToTensor": lambda t, x: x.as_tensor().as_floats() if x.is_pillow else x,
    "MaybePILToTensor": lambda t, x: x.as_tensor(),
    "ToNumpy": lambda t, x: x.as_tensor(),
    "ToTensor": _to_unscaled_tensor,
    "RandomResizedCropAndInterpolation": random_resized_crop,
    "ResizeKeepRatio": _resize_keep_ratio,
    "CenterCropOrPad": _center_crop_or_pad,
    "RandomCropOrPad": lambda t, x: random_crop(t, x, 0, pad_if_needed=True),
    "TrimBorder": _trim_border,
    "RandomErasing": _random_erasing,
    "AugmentOp": _augment_op,
    "RandAugment": _rand_augment,
    "AutoAugment": _auto_augment,
}
