"""transformers' image processors as graphs. They follow its Pillow back end."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _pillow
from ._graph import Graph
from ._settings import Settings

Outputs = dict[str, Graph]

IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_OPENAI = {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
_BILINEAR, _BICUBIC = 2, 3
_COMMON: dict[str, Any] = {
    **dict.fromkeys(("do_resize", "do_rescale", "do_normalize", "default_to_square"), True),
    **dict.fromkeys(("size", "do_center_crop", "crop_size", "do_pad", "pad_size")),
    "resample": _BICUBIC,
    "rescale_factor": 1 / 255,
    "image_mean": 0.5,
    "image_std": 0.5,
    "data_format": "channels_first",
    "do_convert_rgb": True,
    # These change nothing for images that were opened as RGB.
    **dict.fromkeys(("input_data_format", "disable_grouping")),
}
# From this size on, ConvNeXt stretches the whole image.
_CONVNEXT_UNCROPPED = 384


def _resampling(settings: Settings) -> dict[str, Any]:
    if (resample := settings.get("resample")) not in range(len(_pillow.FILTER_NAMES)):
        raise settings.refusal("resample", "must be one of Pillow's numbers, from 0 to 5")
    filter = _pillow.FILTERS[_pillow.FILTER_NAMES[int(resample)]]
    return {"filter": filter, "pass_order": _pillow.pass_order()}


def _size(settings: Settings) -> dict[str, int]:
    return settings.size("size", settings.flag("default_to_square"))


def _resized(image: Graph, settings: Settings, size: Mapping[str, int] | None = None) -> Graph:
    if not settings.flag("do_resize"):
        return image
    size = size or _size(settings)
    fields: dict[str, Any]
    match sorted(size.items()):
        case [("height", height), ("width", width)]:
            fields = {"width": width, "height": height}
        case [("shortest_edge", shorter)]:
            fields = {"shorter_side": shorter}
        case [("longest_edge", longer), ("shortest_edge", shorter)]:
            fields = {"shorter_side": shorter, "longer_side": longer, "rounding": "detr"}
        case [("max_height", height), ("max_width", width)]:
            fields = {"width": width, "height": height, "fit": "inside", "rounding": "down_float"}
        case _:
            keys = "height and width, shortest_edge with or without longest_edge"
            raise settings.refusal("size", f"needs {keys}, or max_height and max_width")
    return image.resize(**fields, **_resampling(settings))


def _cropped(image: Graph, settings: Settings) -> Graph:
    if not settings.flag("do_center_crop"):
        return image
    return image.crop(**settings.sides("crop_size"), round_down=True, fill=0)


def _normalized(image: Graph, settings: Settings) -> Graph:
    scale = settings.number("rescale_factor") if settings.flag("do_rescale") else 1
    if settings.flag("do_normalize"):
        mean, stddev = settings.per_channel("image_mean"), settings.per_channel("image_std")
        return image.normalize(mean, stddev, scale=scale)
    return image.normalize(scale=scale) if settings.flag("do_rescale") else image


def _padding(settings: Settings) -> dict[str, Any]:
    return {"largest": True} if settings.get("pad_size") is None else settings.sides("pad_size")


def _finished(image: Graph, settings: Settings, may_pad: bool = True) -> Graph:
    """Normalized, padded and [C,H,W]."""
    image = _normalized(image, settings)
    if may_pad and settings.flag("do_pad"):
        image = image.pad_to(**_padding(settings))
    return image.transpose(2, 0, 1)


def _planes(images: Graph, settings: Settings) -> Graph:
    return _normalized(images, settings).transpose(0, 3, 1, 2)


def _constant(image: Graph, number: int) -> Graph:
    """A number for each item, without an input or a launch of its own."""
    return image.shape_of(-1, divisor=2**30, offset=number, scalar=True)


def _plain(image: Graph, settings: Settings) -> Outputs:
    return {"pixel_values": _finished(_cropped(_resized(image, settings), settings), settings)}


def _clip(image: Graph, settings: Settings) -> Outputs:
    # transformers takes the class's own size for this, and not the file's.
    square = {"height": 224, "width": 224} if settings.flag("use_square_size") else None
    image = _cropped(_resized(image, settings, square), settings)
    return {"pixel_values": _finished(image, settings)}


def _convnext(image: Graph, settings: Settings) -> Outputs:
    if settings.flag("do_resize"):
        if not (side := _size(settings).get("shortest_edge")):
            raise settings.refusal("size", "needs a shortest_edge")
        if side < _CONVNEXT_UNCROPPED:
            larger = settings.counts(
                "crop_pct", [side / settings.number("crop_pct", 0.875) // 1], 1
            )
            image = _resized(image, settings, {"shortest_edge": larger[0]})
            image = image.crop(side, side, round_down=True, fill=0)
        else:
            image = _resized(image, settings, {"height": side, "width": side})
    return {"pixel_values": _finished(_cropped(image, settings), settings, may_pad=False)}


def _siglip2(image: Graph, settings: Settings) -> Outputs:
    side, most = settings.count("patch_size"), settings.count("max_num_patches")
    if settings.flag("do_resize"):
        image = image.resize(max_patches=most, multiple=side, **_resampling(settings))
    patches = _normalized(image, settings).patches(side)
    return {
        "pixel_values": patches.pad_to(axis=0, size=most),
        "pixel_attention_mask": patches.pad_mask(axis=0, size=most, mask_dtype="int32"),
        "spatial_shapes": image.shape_of((0, 1), divisor=side),
    }


def _detr(image: Graph, settings: Settings) -> Outputs:
    size = {"shortest_edge": 800, "longest_edge": 1333}
    if settings.get("size") is not None:
        size = settings.size("size", square=False)
    if isinstance(settings.get("size"), int | float) and settings.get("max_size") is not None:
        size["longest_edge"] = settings.count("max_size")
    image = _resized(image, settings, size)
    outputs = {"pixel_values": _finished(image, settings)}
    if settings.flag("do_pad"):
        outputs["pixel_mask"] = image.pad_mask(**_padding(settings), mask_dtype="int64")
    return outputs


def _sam(image: Graph, settings: Settings) -> Outputs:
    resized = image
    if settings.flag("do_resize"):
        if not (side := _size(settings).get("longest_edge")):
            raise settings.refusal("size", "needs a longest_edge")
        resized = image.resize(longer_side=side, rounding="half_up_float", **_resampling(settings))
    return {
        "pixel_values": _finished(_cropped(resized, settings), settings),
        "original_sizes": image.shape_of((0, 1)),
        "reshaped_input_sizes": resized.shape_of((0, 1)),
    }


def _qwen2_vl(image: Graph, settings: Settings) -> Outputs:
    side, merge = settings.count("patch_size"), settings.count("merge_size")
    if settings.flag("do_resize"):
        size = _QWEN_PIXELS if settings.get("size") is None else _size(settings)
        least = settings.count("min_pixels", size.get("shortest_edge", size.get("min_pixels")))
        most = settings.count("max_pixels", size.get("longest_edge", size.get("max_pixels")))
        budget: dict[str, Any] = {"min_pixels": least, "max_pixels": most, "multiple": side * merge}
        image = image.resize(**budget, **_resampling(settings))
    values = _normalized(image, settings)
    floats = image.convert("float32") if values is image else values
    repeat = settings.count("temporal_patch_size")
    return {
        "pixel_values": floats.patches(side, merge=merge, repeat=repeat, planar=True).join_rows(),
        "image_grid_thw": image.shape_of((0, 1), divisor=side, prefix=1),
    }


def _canvases(settings: Settings, tile: int) -> list[int]:
    key = "image_grid_pinpoints"
    if not isinstance(pairs := settings.get(key), list | tuple) or not pairs:
        raise settings.refusal(key, "must list pairs of a height and a width")
    sides = [side for pair in pairs for side in settings.counts(key, pair, 2)]
    if any(side % tile for side in sides):
        raise settings.refusal(key, f"its sides must be multiples of a tile's, which is {tile}")
    return sides


def _llava_next(image: Graph, settings: Settings) -> Outputs:
    size = _size(settings)
    if "shortest_edge" not in size:
        size = settings.sides("size")
    height, width = (size.get(key) or size["shortest_edge"] for key in ("height", "width"))
    crop = None if settings.get("crop_size") is None else settings.sides("crop_size")
    tile = crop["height"] if crop else height
    resampling = _resampling(settings)
    overview = image.resize(width, height, **resampling)
    canvases = _canvases(settings, tile)
    canvas = image.resize(canvases=canvases, fit="contain", rounding="up_float", **resampling)
    if {height, width, size.get("longest_edge", tile), *(crop or {}).values()} == {tile}:
        tiles = canvas.tiles(tile, overview=overview)
    else:  # Each tile is then resized and cropped like an image of its own.
        views = overview[None], canvas.tiles(tile)
        first, rest = (_cropped(_resized(each, settings), settings) for each in views)
        tiles = first.concat(rest, axis=0)
    values = _planes(tiles, settings)
    return {
        "pixel_values": values.pad_to(axis=0, largest=True) if settings.flag("do_pad") else values,
        "image_sizes": image.shape_of((0, 1)),
    }


def _internvl(image: Graph, settings: Settings) -> Outputs:
    if not settings.flag("crop_to_patches") or settings.count("max_patches") == 1:
        values = _finished(_resized(image, settings), settings, may_pad=False)
        return {"pixel_values": values, "num_patches": _constant(image, 1)}
    tile = settings.sides("size", settings.flag("default_to_square"))
    least, most = settings.count("min_patches"), settings.count("max_patches")
    if least > most:
        raise settings.refusal("min_patches", "cannot be over max_patches")
    resampling = _resampling(settings)
    grid = image.resize(**tile, min_tiles=least, max_tiles=most, **resampling)
    tiles = grid.tiles(**tile, overview=image.resize(**tile, **resampling), place="last_if_several")
    return {
        "pixel_values": _planes(tiles, settings).join_rows(),
        "num_patches": tiles.shape_of(0, scalar=True),
    }


def _gemma3(image: Graph, settings: Settings) -> Outputs:
    if not settings.flag("do_pan_and_scan"):
        values = _finished(_resized(image, settings), settings, may_pad=False)
        return {"pixel_values": values, "num_crops": _constant(image, 0)}
    if not settings.flag("do_resize"):
        raise settings.refusal("do_resize", "do_pan_and_scan needs it, to stack the crops")
    views = image.pan_and_scan(
        **settings.sides("size", settings.flag("default_to_square")),
        **_resampling(settings),
        min_crop_size=settings.count("pan_and_scan_min_crop_size", 256),
        max_crops=settings.count("pan_and_scan_max_num_crops", 4),
        min_ratio=settings.number("pan_and_scan_min_ratio_to_activate", 1.2),
    )
    return {
        "pixel_values": _planes(views, settings).join_rows(),
        "num_crops": views.shape_of(0, offset=-1, scalar=True),
    }


@dataclass(frozen=True)
class Processor:
    graphs: Callable[[Graph, Settings], Outputs]
    defaults: Mapping[str, Any]
    """Where they differ from the common ones."""
    model_types: str
    """Those that get it when their files name no processor."""


def _square(side: int) -> dict[str, int]:
    return {"height": side, "width": side}


_QWEN_PIXELS = {"shortest_edge": 56 * 56, "longest_edge": 28 * 28 * 1280}
_LIKE_CLIP = {
    **_OPENAI,
    "size": {"shortest_edge": 224},
    "default_to_square": False,
    "do_center_crop": True,
    "crop_size": 224,
}
_PAN_AND_SCAN = ("min_crop_size", "max_num_crops", "min_ratio_to_activate")

# By the start of the class's name.
PROCESSORS = {
    "ViT": Processor(
        _plain,
        {"size": _square(224), "resample": _BILINEAR, "do_convert_rgb": False},
        "vit vit_mae vit_msn swin swinv2 swiftformer dinat ijepa trocr clipseg mgp-str",
    ),
    "CLIP": Processor(
        _clip,
        {**_LIKE_CLIP, "use_square_size": False},
        "clip altclip aimv2 aimv2_vision_model florence2 git groupvit kosmos-2 metaclip_2 mlcd"
        " vipllava xclip",
    ),
    "Bit": Processor(_plain, _LIKE_CLIP, "bit dinov2 focalnet hiera pixio"),
    "ConvNext": Processor(
        _convnext,
        {"size": {"shortest_edge": 384}, "default_to_square": False, "crop_pct": None}
        | {"do_convert_rgb": False},
        "convnext convnextv2 cvt regnet resnet",
    ),
    "Siglip": Processor(
        _plain,
        {"size": _square(224), "default_to_square": False},
        "siglip paligemma colpali gemma3n",
    ),
    "Siglip2": Processor(
        _siglip2,
        {"resample": _BILINEAR, "patch_size": 16, "max_num_patches": 256, "do_convert_rgb": False},
        "siglip2",
    ),
    "Detr": Processor(
        _detr,
        {**IMAGENET, "resample": _BILINEAR, "do_pad": True, "max_size": 1333}
        | {"do_convert_rgb": False}
        | dict.fromkeys(("pad_and_return_pixel_mask", "format", "do_convert_annotations")),
        "detr table-transformer omdet-turbo",
    ),
    "Sam": Processor(
        _sam,
        {**IMAGENET, "resample": _BILINEAR, "size": {"longest_edge": 1024}}
        | {"do_pad": True, "pad_size": 1024, "mask_size": None, "mask_pad_size": None},
        "sam sam_hq",
    ),
    "Qwen2VL": Processor(
        _qwen2_vl,
        {**_OPENAI, "default_to_square": False, "min_pixels": None, "max_pixels": None}
        | {"patch_size": 14, "temporal_patch_size": 2, "merge_size": 2},
        "qwen2_vl qwen2_5_vl qwen2_5_omni qwen3_vl qwen3_omni_moe qwen3_5 qwen3_5_moe colqwen2",
    ),
    "LlavaNext": Processor(
        _llava_next,
        {**_LIKE_CLIP, "do_pad": True}
        | {"image_grid_pinpoints": [[336, 672], [672, 336], [672, 672], [1008, 336], [336, 1008]]},
        "llava_next llava_next_video granite4_vision",
    ),
    "GotOcr2": Processor(
        _internvl,
        {**_OPENAI, "size": _square(384)}
        | {"crop_to_patches": False, "min_patches": 1, "max_patches": 12},
        "internvl got_ocr2 aya_vision",
    ),
    "Gemma3": Processor(
        _gemma3,
        {"size": _square(224), "resample": _BILINEAR, "do_pan_and_scan": False}
        | dict.fromkeys(f"pan_and_scan_{name}" for name in _PAN_AND_SCAN),
        "gemma3 shieldgemma2 t5gemma2",
    ),
}


def refuse_unknown(owner: str, keys: Iterable[str], known: Iterable[str]) -> None:
    if unknown := set(keys) - set(known):
        raise ValueError(
            f"{owner} has no setting {min(unknown)}; it has {', '.join(sorted(known))}"
        )


def processor_graphs(name: str, config: Mapping[str, Any], overrides: Mapping[str, Any]) -> Outputs:
    """Like transformers, it passes over a file's keys that the processor does not have."""
    owner, processor = f"{name}ImageProcessor", PROCESSORS[name]
    defaults = {**_COMMON, **processor.defaults}
    refuse_unknown(owner, overrides, defaults)
    given = {key: value for key, value in {**config, **overrides}.items() if key in defaults}
    if "pad_and_return_pixel_mask" in given:
        given.setdefault("do_pad", given["pad_and_return_pixel_mask"])
    settings = Settings(owner, defaults | given)
    if settings.get("data_format") not in (None, "channels_first"):
        raise settings.refusal("data_format", "the processors give only channels_first")
    image = _pillow.opened(upright=True, on_white=settings.flag("do_convert_rgb"))
    return processor.graphs(image, settings)
