"""An image on its way through torchvision's transforms, which treat each kind differently."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from . import _pillow
from ._graph import Graph, one_of
from ._layout import frames_to_caller
from ._operators import ResizeFilter, SamplingBorder

BORDERS: dict[str, SamplingBorder] = {
    "constant": "constant",
    "edge": "replicate",
    "reflect": "reflect_101",
    "symmetric": "reflect",
}
# Without antialiasing, with it, and with it on v2's UINT8 tensors.
_TENSOR_FILTERS: dict[str, tuple[ResizeFilter, ...]] = {
    "nearest": ("nearest_torch",) * 3,
    "nearest-exact": ("nearest",) * 3,
    "bilinear": ("linear", "linear_antialias", "linear_torch"),
    "bicubic": ("cubic", "cubic_antialias", "cubic_torch"),
    "lanczos": ("lanczos_antialias", "lanczos_antialias", "lanczos_torch"),
}


class Inexpressible(Exception):
    """Says why. The transform's name is added to it."""


def is_v2(transform: object) -> bool:
    return ".v2." in type(transform).__module__


def warn_of(transform: object, difference: str) -> None:
    message = f"{type(transform).__name__} {difference}; put it before the image becomes a tensor"
    warnings.warn(message, RuntimeWarning, stacklevel=frames_to_caller())


def mode_name(interpolation: Any) -> str:
    """Of an InterpolationMode, its name, or one of Pillow's numbers."""
    if isinstance(interpolation, int):
        return _pillow.FILTER_NAMES[interpolation]
    return str(interpolation.value if isinstance(interpolation, enum.Enum) else interpolation)


@dataclass(frozen=True)
class Picture:
    """Its graph is [H,W,C] whatever the kind, and is transposed only at the end."""

    stored: Graph
    kind: Literal["pillow", "tensor", "tv_tensor"] = "pillow"
    dtype: str = "uint8"
    channels: int = 3
    unscaled: bool = False
    """`stored` is still bytes, so that a Normalize can scale it in the same step."""
    multiplies: bool = False
    """Those bytes are multiplied by 1 / 255, as v2 does. Dividing gives another last bit."""
    crops: int = 0
    """After FiveCrop or TenCrop, how many images are stacked."""

    @property
    def graph(self) -> Graph:
        if not self.unscaled:
            return self.stored
        if self.multiplies:
            return self.stored.normalize(scale=1 / 255, dtype=self.dtype)
        return self.stored.normalize(stddev=255, dtype=self.dtype)

    @property
    def is_pillow(self) -> bool:
        return self.kind == "pillow"

    @property
    def is_bytes(self) -> bool:
        return self.dtype == "uint8"

    def then(self, graph: Graph, **changes: Any) -> Picture:
        return replace(self, stored=graph, unscaled=False, **changes)

    def as_tensor(self) -> Picture:
        return replace(self, kind="tensor") if self.is_pillow else self

    def as_floats(self, dtype: str = "float32", multiplies: bool = False) -> Picture:
        """From 0 to 1."""
        if self.is_bytes:
            return replace(self, dtype=dtype, unscaled=True, multiplies=multiplies)
        if self.unscaled and self.dtype == "float32":
            return replace(self, dtype=dtype)
        return self if dtype == self.dtype else self.then(self.graph.convert(dtype), dtype=dtype)

    def as_bytes(self, factor: float) -> Picture:
        """Floats are multiplied and then rounded down."""
        if self.is_bytes or (self.unscaled and factor >= 255):
            return self.then(self.stored, dtype="uint8")
        whole = self.graph.normalize(scale=factor / 256).posterize(8).normalize(scale=256)
        return self.then(whole.convert("uint8"), dtype="uint8")

    def finished(self) -> Graph:
        if not self.is_pillow:
            return self.graph.transpose((0, 3, 1, 2) if self.crops else (2, 0, 1))
        return self.graph[..., 0] if self.channels == 1 else self.graph

    def own_entry(self, setting: Any) -> Any:
        """v2 takes some settings as a dict by type."""
        if not isinstance(setting, Mapping):
            return setting
        own = {"pillow": "PIL.Image", "tensor": "torch.Tensor", "tv_tensor": "torchvision.Image"}
        for key, value in setting.items():
            package = getattr(key, "__module__", "").partition(".")[0]
            if f"{package}.{getattr(key, '__name__', '')}" == own[self.kind]:
                return value
        return setting.get("others")

    def fill(self, setting: Any) -> list[float]:
        value = self.own_entry(setting)
        values = np.ravel(0 if value is None else value).astype(float)
        if len(values) not in (1, self.channels):
            raise Inexpressible(f"it has {len(values)} fill values for {self.channels} channels")
        return list(np.trunc(values) if self.is_bytes else values)

    def sampling(self, transform: Any) -> dict[str, Any]:
        """The arguments of a warp that reads the image as the transform does."""
        name = mode_name(transform.interpolation)
        if name not in ("nearest", "bilinear", "bicubic"):
            raise Inexpressible(f"a warp has no interpolation {name!r}")
        interpolation = name.removeprefix("bi")
        if name != "nearest" and self.is_pillow:
            interpolation += "_pillow"
        elif name != "nearest":
            warn_of(transform, "blends a tensor's outermost pixels with the fill in another way")
        return {"interpolation": interpolation, "border_value": self.fill(transform.fill)}

    def resized(self, transform: Any, step: Callable[..., Graph], **size: Any) -> Picture:
        """`step` is a method of Graph that takes a filter. timm may draw one of several."""
        modes = transform.interpolation
        modes = modes if isinstance(modes, list | tuple) else [modes]
        return either([self._resized(transform, mode_name(x), step, size) for x in modes])

    def _resized(
        self, transform: Any, mode: str, step: Callable[..., Graph], size: dict[str, Any]
    ) -> Picture:
        if self.is_pillow and (filter := _pillow.FILTERS.get(mode.removesuffix("-exact"))):
            return self.then(
                step(self.graph, filter=filter, pass_order=_pillow.pass_order(), **size)
            )
        if mode not in _TENSOR_FILTERS:
            raise Inexpressible(f"tensors have no interpolation {mode!r}")
        antialias = bool(getattr(transform, "antialias", True))
        plain, smooth, smooth_bytes = _TENSOR_FILTERS[mode]
        if antialias and self.is_bytes and not is_v2(transform) and smooth != smooth_bytes:
            exact = step(self.graph.convert("float32"), filter=smooth, **size)
            return self.then(exact.convert("uint8"))
        if not antialias and self.is_bytes and is_v2(transform) and mode == "bicubic":
            warn_of(transform, "clips a UINT8 tensor between its two passes, and pixmill does not")
        filter = plain if not antialias else smooth_bytes if self.is_bytes else smooth
        return self.then(step(self.graph, filter=filter, **size))


def either(choices: Sequence[Picture], weights: Sequence[float] | None = None) -> Picture:
    """One of these for each item."""
    weighted = zip(choices, weights or [1.0] * len(choices), strict=True)
    choices, weights = zip(*((x, weight) for x, weight in weighted if weight > 0), strict=True)
    first = choices[0]
    if len({(x.kind, x.dtype, x.channels, x.crops) for x in choices}) > 1:
        raise Inexpressible("its choices differ in type or in channels")
    if len(choices) == 1:
        return first
    if all(x.unscaled and x.multiplies == first.multiplies for x in choices):
        return replace(first, stored=one_of([x.stored for x in choices], weights))
    return first.then(one_of([x.graph for x in choices], weights))


def sometimes(changed: Picture, picture: Picture, probability: float) -> Picture:
    return either([changed, picture], [probability, 1 - probability])


def chance(probability: float) -> float | None:
    """A step that always runs is not random, so its plans are reused."""
    return None if probability >= 1 else float(probability)
