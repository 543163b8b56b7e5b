"""The pictures of docs/gallery.md: each operator on one photo, a sheet for each family.

usage: operator_gallery.py [FAMILY...]
"""

import sys

import drawn
import numpy as np
import pixmill
from PIL import Image, ImageDraw
from pixmill import Graph

WIDTH, HEIGHT, CAPTION, GAP, COLUMNS = 160, 120, 18, 6, 5
DARK = (24, 28, 56)

x = pixmill.Input()
gray, mirrored = x.convert_color("rgb", "gray"), x.flip()
speckled = x.noise(40, seed=1)
columns, rows = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))
badge = np.full((48, 48, 4), (255, 214, 64, 0), np.uint8)
badge[..., 3] = np.clip(24 * (23.5 - np.hypot(columns - 23.5, rows - 23.5)[:48, :48]), 0, 255)
emboss = np.einsum("kc,rs->kcrs", np.eye(3), [[-2, -1, 0], [-1, 1, 1], [0, 1, 2]])
pair = x.concat(x.flip(vertical=True), stack=True)
small = x.resize(width=110, filter="area")
turned = x.random_affine(degrees=(15, 25), scale=(0.7, 0.8))


def to_bytes(graph: Graph, scale: float = 1) -> Graph:
    return graph.normalize(scale=scale).convert("uint8")


def stripes(row: Graph) -> Graph:
    """A reduction's one row, repeated down the tile."""
    return row.convert("uint8").resize(WIDTH, HEIGHT, filter="nearest")


def bars(counts: Graph) -> Graph:
    heights = np.linspace(400, 0, HEIGHT, dtype=np.float32)[:, None]
    chart = to_bytes(counts.compare(heights, "less").convert("uint8"), 255)
    return chart.resize(WIDTH, HEIGHT, filter="area")


def first(batch: Graph) -> Graph:
    return batch.slice(stop=1).reshape(HEIGHT, WIDTH, 3)


# A caption starts with the operator's name.
FAMILIES: dict[str, dict[str, Graph]] = {
    "geometry": {
        "resize": x.resize(80, 100, filter="lanczos_antialias"),
        "crop": x.crop(80, 60, x=70, y=8),
        "crop_resize": first(x.crop_resize([[70.5, 8.25, 130.5, 53.25]], WIDTH, height=HEIGHT)),
        "pad": x.resize(width=80, filter="area").pad(left=40, right=40, top=30, border="reflect"),
        "flip": mirrored,
        "transpose": x.crop(HEIGHT, HEIGHT).transpose(),
        "affine": x.affine(angle=15, scale=0.8, shear_x=20),
        "warp": x.warp([[0.7, -0.3, 30], [0, 0.6, 20], [0, -0.003, 1]], border_value=DARK),
        "remap": x.remap(np.dstack([columns, rows + 5 * np.sin(columns / 7)]), border="reflect"),
        "follow (a mask)": gray.threshold(level=150).follow(turned, fill=128),
    },
    "colour": {
        "brightness": x.brightness(1.4),
        "contrast": x.contrast(1.8),
        "saturation": x.saturation(2.5),
        "hue": x.hue(shift=0.3),
        "sharpness": x.sharpness(6),
        "gamma": x.gamma(2.2),
        "invert": x.invert(),
        "posterize": x.posterize(2),
        "solarize": x.solarize(threshold=160),
        "autocontrast": x.autocontrast(),
        "equalize": x.equalize(),
        "clahe": gray.clahe(clip_limit=4),
        "look_up": x.look_up(127 + 127 * np.sin(np.arange(256) / 14)),
        "color_matrix": x.color_matrix([[0.4, 0.8, 0.2], [0.35, 0.7, 0.15], [0.25, 0.5, 0.1]]),
        "convert_color (HSV)": x.convert_color("rgb", "hsv"),
    },
    "filters": {
        "gaussian_blur": x.gaussian_blur(2),
        "box_blur": x.box_blur(15, height=1),
        "median_blur (of noise)": speckled.median_blur(5),
        "bilateral_filter (of noise)": speckled.bilateral_filter(
            size=9, sigma_color=200, sigma_space=3
        ),
        "unsharp_mask": x.unsharp_mask(3, amount=2),
        "sobel": x.sobel(dy=1).add(128).convert("uint8"),
        "laplacian": x.laplacian(size=3).add(128).convert("uint8"),
        "filter2d": x.filter2d([[1, 1, 1], [1, -8, 1], [1, 1, 1]]),
        "conv2d": x.normalize()
        .reshape(1, HEIGHT, WIDTH, 3)
        .conv2d(emboss.astype(np.float32), padding=1, layout="nhwc")
        .convert("uint8"),
        "erode": x.erode(5),
        "dilate": x.dilate(5),
        "open": x.open(9, shape="ellipse"),
        "close": x.close(9, shape="ellipse"),
        "threshold (Otsu)": gray.threshold(method="otsu"),
        "threshold (adaptive)": gray.threshold(method="adaptive_mean", size=9, offset=4),
    },
    "composition": {
        "erase": x.erase(x=20, y=30, width=70, height=45, fill=128),
        "noise": speckled,
        "paste": x.paste(x.resize(width=64, filter="area"), x=6, y=6),
        "composite": x.composite(badge, gravity="bottom_right", x=6, y=6, opacity=0.8),
        "blend": x.blend(mirrored),
        "concat": x.crop(80, HEIGHT, x=60).concat(mirrored.crop(80, HEIGHT, x=20), axis=1),
        "encode (quality 5)": x.encode("jpeg", quality=5).decode(),
        "decode (to grey)": x.encode("png").decode("gray"),
    },
    "tensors": {
        "add": x.add(70),
        "subtract": x.subtract(70),
        "multiply": x.multiply((1.0, 0.6, 0.3)).convert("uint8"),
        "divide": to_bytes(x.divide(gray), 128),
        "abs_diff (with a flip)": x.abs_diff(mirrored),
        "minimum": x.minimum(mirrored),
        "maximum": x.maximum(mirrored),
        "clamp": x.clamp(low=90, high=170),
        "compare": to_bytes(gray.compare(150, "greater").convert("uint8"), 255),
        "select": gray.compare(150, "greater").select(x, gray),
        "normalize": to_bytes(x.normalize(mean=(60, 60, 100), stddev=(150, 150, 100)), 255),
        "convert (to INT8)": x.convert("int8").convert("uint8"),
        "slice": x.slice(axis=1, stride=-2),
        "reshape": x.slice(stride=2).slice(axis=1, stride=2).reshape(HEIGHT // 4, WIDTH, 3),
        "histogram": bars(gray.histogram()),
        "mean (of each column)": stripes(x.mean(axes=0, keep_axes=True)),
        "sum": stripes(x.sum(axes=0, keep_axes=True, dtype="float32").divide(90)),
        "min": stripes(x.min(axes=0, keep_axes=True)),
        "max": stripes(x.max(axes=0, keep_axes=True)),
        "argmin (of the channels)": to_bytes(x.argmin(axis=2, dtype="uint8"), 127),
        "argmax (of the channels)": to_bytes(x.argmax(axis=2, dtype="uint8"), 127),
    },
    "pieces": {
        "pad_to": small.pad_to(multiple=50, center=True, fill=128),
        "pad_mask": to_bytes(small.pad_mask(multiple=50, center=True, mask_dtype="uint8"), 255),
        "tiles (the third)": x.tiles(80, height=60)[2],
        "pan_and_scan (a crop)": x.pan_and_scan(HEIGHT, min_crop_size=50)[2],
        "patches (a row each)": gray.crop(120, 100).patches(10),
        "shape_of (as a colour)": stripes(x.shape_of().reshape(1, 1, 3)),
        "join_rows (of one item)": x.join_rows(),
    },
    "layers": {
        "activation (sigmoid)": to_bytes(x.normalize(128, 20).activation("sigmoid"), 255),
        "max_pool": x.max_pool(5, strides=1, pads=2),
        "average_pool": x.average_pool(2),
        "interpolate": x.average_pool(8).interpolate(8),
        "depth_to_space": x.crop(80, 60)
        .concat([mirrored.crop(80, 60)] * 3, axis=2)
        .depth_to_space(2),
        "softmax (of the channels)": to_bytes(x.divide(30).softmax(), 255),
        "instance_norm": x.instance_norm(weight=50, bias=128).convert("uint8"),
        "check_shape": x.check_shape((-1, -1, 3)),
        "in_tiles (without overlap)": x.box_blur(15, border="constant").in_tiles(x, size=40),
    },
    "random": {
        "random_resized_crop": x.random_resized_crop(HEIGHT, scale=(0.3, 0.6)),
        "random_resize": x.random_resize(HEIGHT, longest=1, ratio=(0.4, 0.6)),
        "random_crop": x.random_crop(100, padding=30),
        "random_flip": x.random_flip(horizontal=0.9),
        "random_affine": turned,
        "random_perspective": x.random_perspective(),
        "color_jitter": x.color_jitter(brightness=0.4, contrast=0.4, saturation=0.8, hue=0.3),
        "random_erasing": x.random_erasing(fill=128, stddev=60),
        "rand_augment": x.rand_augment(count=3, magnitude=15),
        "trivial_augment": x.trivial_augment(),
        "one_of": pixmill.one_of([x.invert(), x.posterize(2)]),
        "mix_up": first(pair.mix_up(weight=0.6)),
        "cut_mix": first(pair.cut_mix()),
    },
}


def sheet(client: pixmill.Client, photo: drawn.Array, tiles: dict[str, Graph]) -> Image.Image:
    cell = np.array([WIDTH + GAP, HEIGHT + CAPTION + GAP])
    size = cell * (COLUMNS, -(-len(tiles) // COLUMNS)) + GAP
    image = Image.new("RGB", (int(size[0]), int(size[1])), "white")
    for number, (caption, graph) in enumerate(tiles.items()):
        tile = Image.fromarray(client.run(graph, photo, seed=3).squeeze())
        left, top = map(int, cell * divmod(number, COLUMNS)[::-1] + GAP)
        image.paste(tile, (left + (WIDTH - tile.width) // 2, top + (HEIGHT - tile.height) // 2))
        ImageDraw.Draw(image).text((left, top + HEIGHT + 3), caption, DARK)
    return image


if __name__ == "__main__":
    with pixmill.Client() as client:
        photo = client.resize(drawn.landscape(), WIDTH, HEIGHT, filter="lanczos_antialias")
        for family in sys.argv[1:] or FAMILIES:
            sheet(client, photo, FAMILIES[family]).save(f"{family}.jpg", quality=88, subsampling=0)
            print(f"{family}.jpg")
