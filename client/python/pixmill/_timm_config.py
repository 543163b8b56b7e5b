"""The evaluation transform that timm makes of a model's configuration."""

import math
from collections.abc import Mapping
from typing import Any

from . import _pillow
from ._graph import Graph
from ._processors import IMAGENET, refuse_unknown
from ._settings import Settings

_DEFAULTS = {
    "input_size": (3, 224, 224),
    "interpolation": "bicubic",
    "crop_pct": 0.875,
    "crop_mode": "center",
    "mean": IMAGENET["image_mean"],
    "std": IMAGENET["image_std"],
}


def _settings(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    refuse_unknown("timm", overrides, [*_DEFAULTS, "img_size", "use_test_size"])
    stored, model = config.get("pretrained_cfg", config), config.get("model_args") or {}
    if not isinstance(stored, Mapping) or not isinstance(model, Mapping):
        raise ValueError("timm: pretrained_cfg and model_args must be JSON objects")
    values = {key: stored.get(key) or default for key, default in _DEFAULTS.items()}
    if overrides.get("use_test_size"):
        values |= {key: stored[f"test_{key}"] for key in values if stored.get(f"test_{key}")}
    size = overrides.get("img_size") or (stored.get("fixed_input_size") and model.get("img_size"))
    if size:
        sides = Settings("timm", {"img_size": size}).sides("img_size")
        values["input_size"] = 3, sides["height"], sides["width"]
    values |= {key: value for key, value in overrides.items() if value is not None}
    return Settings("timm", values | {"in_chans": model.get("in_chans")})


def timm_graphs(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Graph]:
    settings = _settings(config, overrides)
    channels, height, width = settings.counts("input_size", settings.get("input_size"), 3)
    for key, count in {"input_size": channels, "in_chans": settings.count("in_chans", 3)}.items():
        if count != 3:
            raise settings.refusal(key, "images are opened with three channels")
    if (interpolation := settings.get("interpolation")) not in _pillow.FILTER_NAMES:
        raise settings.refusal("interpolation", f"must be one of {_pillow.FILTER_NAMES}")
    mean, stddev = settings.per_channel("mean"), settings.per_channel("std")
    tall, wide = (math.floor(side / settings.number("crop_pct")) for side in (height, width))
    settings.counts("crop_pct", (tall, wide), 2)

    size: dict[str, Any] = {"width": wide, "height": tall}
    fill = [0]
    if (mode := settings.get("crop_mode")) == "border":
        size |= {"fit": "inside", "rounding": "timm"}
        fill = [round(255 * x) for x in mean]
    elif mode == "center":
        size = (
            {"shorter_side": tall}
            if tall == wide
            else size | {"fit": "outside", "rounding": "timm"}
        )
    elif mode != "squash":
        raise settings.refusal("crop_mode", "must be center, squash or border")
    filter, order = _pillow.FILTERS[interpolation], _pillow.pass_order()
    image = _pillow.opened(upright=True).resize(filter=filter, pass_order=order, **size)
    image = image.crop(width, height, fill=fill).normalize(mean, stddev, scale=1 / 255)
    return {"pixel_values": image.transpose(2, 0, 1)}
