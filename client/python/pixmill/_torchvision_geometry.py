"""torchvision's transforms that move pixels."""

from collections.abc import Callable, Sequence
from typing import Any

from ._graph import Graph
from ._parameters import choice, uniform
from ._picture import BORDERS, Inexpressible, Picture, chance, is_v2


def listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Sequence) else [values]


def width_and_height(size: Any) -> dict[str, Any]:
    sides = listed(size)
    return {"width": int(sides[-1]), "height": int(sides[0])}


def resize_to(transform: Any, picture: Picture, size: Any, max_size: int | None) -> Picture:
    if len(sides := listed(size or 0)) == 2:
        return picture.resized(transform, Graph.resize, **width_and_height(sides))
    return picture.resized(
        transform, Graph.resize, shorter_side=sides[0], longer_side=max_size or 0
    )


def _random_resize(transform: Any, picture: Picture) -> Picture:
    side = uniform(transform.min_size, transform.max_size - 1)
    return picture.resized(transform, Graph.resize, shorter_side=side)


def _random_shortest_size(transform: Any, picture: Picture) -> Picture:
    sides = {"shorter_side": choice(transform.min_size), "longer_side": transform.max_size or 0}
    return picture.resized(transform, Graph.resize, rounding="down_float", **sides)


def _scale_jitter(transform: Any, picture: Picture) -> Picture:
    width, height = transform.target_size  # In this order, unlike the other transforms.
    fields = {"longest": 1, "scale": transform.scale_range, "round_down": True}
    return picture.resized(transform, Graph.random_resize, width=width, height=height, **fields)


def random_resized_crop(transform: Any, picture: Picture) -> Picture:
    window = {"scale": sorted(transform.scale), "ratio": sorted(transform.ratio)}
    size = width_and_height(transform.size)
    return picture.resized(transform, Graph.random_resized_crop, **size, **window)


def center_crop(picture: Picture, size: Any) -> Picture:
    return picture.then(picture.graph.crop(**width_and_height(size), fill=0))


def _five_crops(image: Graph, size: Any) -> list[Graph]:
    height, width = size
    rows, columns = (slice(height), slice(-height, None)), (slice(width), slice(-width, None))
    return [*(image[y, x] for y in rows for x in columns), image.crop(width, height)]


def _several_crops(transform: Any, picture: Picture) -> Picture:
    image = picture.graph
    crops = _five_crops(image, transform.size)
    if (vertical := getattr(transform, "vertical_flip", None)) is not None:
        crops += _five_crops(image.flip(horizontal=not vertical, vertical=vertical), transform.size)
    return picture.then(crops[0].concat(*crops[1:], axis=0, stack=True), crops=len(crops))


def border_of(transform: Any, picture: Picture) -> dict[str, Any]:
    mode = transform.padding_mode
    fill = picture.fill(transform.fill) if mode == "constant" else None
    return {"border": BORDERS[mode], "fill": fill}


def _padded(transform: Any, picture: Picture, padding: Any) -> Graph:
    """`padding` is for all sides, for x and y, or left, top, right and bottom. It may cut."""
    sides = [int(side) for side in (listed(padding) * 4)[:4]]
    left, top, right, bottom = (min(side, 0) for side in sides)
    image = picture.graph[-top or None : bottom or None, -left or None : right or None]
    left, top, right, bottom = (max(side, 0) for side in sides)
    if max(sides) <= 0:
        return image
    return image.pad(
        left=left, top=top, right=right, bottom=bottom, **border_of(transform, picture)
    )


def random_crop(transform: Any, picture: Picture, padding: Any, pad_if_needed: bool) -> Picture:
    fields = width_and_height(transform.size) | border_of(transform, picture)
    sides = listed(padding)
    if len(set(sides)) == 1 and sides[0] >= 0:
        image, fields["padding"] = picture.graph, sides[0]
    else:
        image = _padded(transform, picture, sides)
    return picture.then(image.random_crop(**fields, pad_if_needed=pad_if_needed))


def _random_crop(transform: Any, picture: Picture) -> Picture:
    padding: Any = transform.padding or 0
    if padding and is_v2(transform):
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    return random_crop(transform, picture, padding, transform.pad_if_needed)


def _flip(transform: Any, picture: Picture) -> Picture:
    way = "vertical" if "Vertical" in type(transform).__name__ else "horizontal"
    fields: dict[str, Any] = {way: True, "probability": chance(transform.p)}
    return picture.then(picture.graph.flip(**fields))


def _random_rotation(transform: Any, picture: Picture) -> Picture:
    if transform.expand and transform.center:
        raise Inexpressible("it has both expand and center")
    clockwise = sorted(-angle for angle in transform.degrees)
    fields = {"center": transform.center, "expand": transform.expand, **picture.sampling(transform)}
    return picture.then(picture.graph.random_affine(degrees=clockwise, **fields))


def _random_affine(transform: Any, picture: Picture) -> Picture:
    names = ("degrees", "translate", "scale", "shear", "center")
    fields = {name: getattr(transform, name) for name in names} | picture.sampling(transform)
    return picture.then(picture.graph.random_affine(**fields))


def _random_perspective(transform: Any, picture: Picture) -> Picture:
    fields = {"distortion": transform.distortion_scale, **picture.sampling(transform)}
    return picture.then(picture.graph.random_perspective(**fields, probability=chance(transform.p)))


RULES: dict[str, Callable[[Any, Picture], Picture]] = {
    "Resize": lambda t, x: resize_to(t, x, t.size, t.max_size),
    "RandomResize": _random_resize,
    "RandomShortestSize": _random_shortest_size,
    "ScaleJitter": _scale_jitter,
    "RandomResizedCrop": random_resized_crop,
    "CenterCrop": lambda t, x: center_crop(x, t.size),
    "FiveCrop": _several_crops,
    "TenCrop": _several_crops,
    "RandomCrop": _random_crop,
    "Pad": lambda t, x: x.then(_padded(t, x, t.padding)),
    "RandomHorizontalFlip": _flip,
    "RandomVerticalFlip": _flip,
    "RandomRotation": _random_rotation,
    "RandomAffine": _random_affine,
    "RandomPerspective": _random_perspective,
}
