"""from_torchvision, and the transforms that hold others or change an image's type."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from . import _pillow, _timm, _torchvision_color, _torchvision_geometry
from ._graph import Graph
from ._picture import Inexpressible, Picture, either, is_v2, sometimes

_MOST_IN_RANDOM_ORDER = 5
_FLOAT_TYPES = ("float32", "float16", "bfloat16")


def from_torchvision(transforms: Any) -> Graph:
    """The graph of a torchvision v1 or v2 transform, such as a Compose, or of one of timm's.

    It gives what the transform gives for `Image.open(file).convert("RGB")`. Random steps have the
    same distribution, though not the same stream of numbers. A transform that the operators cannot
    express is a ValueError that names it.
    """
    return _apply(transforms, Picture(_pillow.opened(upright=False))).finished()


def _apply(transform: Any, picture: Picture) -> Picture:
    if isinstance(transform, list | tuple):
        return _in_turn(transform, picture)
    # By the exact class, since a subclass may do anything.
    kind = type(transform)
    rule = _RULES.get(kind.__module__.partition(".")[0], {}).get(kind.__name__)
    try:
        if rule is None:
            raise Inexpressible("no operator does the same")
        if picture.crops and not _suits_crops(transform, picture):
            raise Inexpressible("only v2's conversions of an Image may follow several crops")
        return rule(transform, picture)
    except Inexpressible as reason:
        name = getattr(transform, "__qualname__", kind.__name__)
        raise ValueError(f"from_torchvision cannot express {name}: {reason}") from None


def _suits_crops(transform: Any, picture: Picture) -> bool:
    """Of several plain tensors, v2 changes only the first."""
    conversions = ("Compose", "ToImage", "ToTensor", "PILToTensor", "ToDtype", "Normalize")
    return is_v2(transform) and type(transform).__name__ in conversions and picture.kind != "tensor"


def _in_turn(transforms: Iterable[Any], picture: Picture) -> Picture:
    for transform in transforms:
        picture = _apply(transform, picture)
    return picture


def _random_order(transform: Any, picture: Picture) -> Picture:
    parts = transform.transforms
    if len(parts) > _MOST_IN_RANDOM_ORDER:
        raise Inexpressible(f"it has over {_MOST_IN_RANDOM_ORDER} transforms")

    @functools.cache
    def after(done: frozenset[int]) -> Picture:
        """Any of them is as likely to have come last."""
        return either([_apply(parts[i], after(done - {i})) for i in sorted(done)] or [picture])

    return after(frozenset(range(len(parts))))


def _to_tensor(transform: Any, picture: Picture) -> Picture:
    return picture.as_tensor().as_floats() if picture.is_pillow else picture


def _to_pillow(transform: Any, picture: Picture) -> Picture:
    if transform.mode not in (None, "RGB" if picture.channels == 3 else "L"):
        raise Inexpressible(f"its mode is {transform.mode!r}")
    return replace(picture.as_bytes(255), kind="pillow")


def _converted(transform: Any, picture: Picture) -> Picture:
    dtype, scale = picture.own_entry(transform.dtype), getattr(transform, "scale", True)
    name = str(dtype).removeprefix("torch.")
    if picture.is_pillow or dtype is None or name == picture.dtype:  # v2 passes these on.
        return picture
    if name == "uint8":
        return picture.as_bytes(255.999 if scale else 1)
    if name not in _FLOAT_TYPES:
        raise Inexpressible(f"its dtype is {name}, and not uint8 or {', '.join(_FLOAT_TYPES)}")
    if scale or not picture.is_bytes:
        return picture.as_floats(name, multiplies=is_v2(transform))
    return picture.then(picture.graph.convert(name), dtype=name)


def _normalize(transform: Any, picture: Picture) -> Picture:
    if picture.is_bytes:
        raise Inexpressible("it needs a tensor of floats, so put ToTensor before it")
    mean, stddev = ([float(x) for x in _listed(each)] for each in (transform.mean, transform.std))
    if not {len(mean), len(stddev)} <= {1, picture.channels} or 0 in stddev:
        raise Inexpressible(f"its mean and std do not suit {picture.channels} channels")
    scale = 1 / 255 if picture.unscaled else 1
    return picture.then(picture.stored.normalize(mean, stddev, scale=scale, dtype=picture.dtype))


def _listed(values: Any) -> Any:
    return (
        values.reshape(-1) if hasattr(values, "reshape") else _torchvision_geometry.listed(values)
    )


def _preset(preset: Any, picture: Picture) -> Picture:
    """What a torchvision model's weights.transforms() gives."""
    if getattr(preset, "resize_size", None):
        picture = _torchvision_geometry.resize_to(preset, picture, preset.resize_size, None)
    if hasattr(preset, "crop_size"):
        picture = _torchvision_geometry.center_crop(picture, preset.crop_size)
    picture = picture.as_tensor().as_floats()
    return _normalize(preset, picture) if hasattr(preset, "mean") else picture


def _unchanged(transform: Any, picture: Picture) -> Picture:
    return picture


_RULES: dict[str, dict[str, Callable[[Any, Picture], Picture]]] = {
    "torch": {"Sequential": _in_turn, "ModuleList": _in_turn, "Identity": _unchanged},
    "timm": _timm.RULES,
    "torchvision": {
        "Compose": lambda t, x: _in_turn(t.transforms, x),
        "RandomApply": lambda t, x: sometimes(_in_turn(t.transforms, x), x, t.p),
        "RandomChoice": lambda t, x: either([_apply(each, x) for each in t.transforms], t.p),
        "RandomOrder": _random_order,
        "ToTensor": _to_tensor,
        "PILToTensor": lambda t, x: x.as_tensor(),
        "ToImage": lambda t, x: replace(x, kind="tv_tensor"),
        "ToPureTensor": lambda t, x: x if x.is_pillow else replace(x, kind="tensor"),
        "ToPILImage": _to_pillow,
        "ToDtype": _converted,
        "ConvertImageDtype": _converted,
        "Normalize": _normalize,
        "Identity": _unchanged,
        **dict.fromkeys(
            ("ImageClassification", "SemanticSegmentation", "ObjectDetection"), _preset
        ),
        **_torchvision_geometry.RULES,
        **_torchvision_color.RULES,
    },
}
