"""Padding and overlays, against the libraries whose pixels they promise."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from pixmill import Input


def speckled(mode, height, width, seed):
    """Clear and opaque pixels are common."""
    levels = np.random.default_rng(seed).integers(-20, 276, (height, width, len(mode)))
    return Image.frombytes(mode, (width, height), levels.clip(0, 255).astype(np.uint8).tobytes())


@pytest.mark.parametrize(
    ("border", "flag", "mode"),
    [
        ("constant", cv2.BORDER_CONSTANT, "constant"),
        ("replicate", cv2.BORDER_REPLICATE, "edge"),
        ("reflect", cv2.BORDER_REFLECT, "symmetric"),
        ("reflect_101", cv2.BORDER_REFLECT_101, "reflect"),
        ("periodic", cv2.BORDER_WRAP, "wrap"),
    ],
)
def test_pad_is_opencvs_and_numpys(client, image, border, flag, mode):
    padded = client.pad(image, left=3, top=20, right=40, bottom=1, border=border)
    assert_array_equal(padded, np.pad(image, [(20, 1), (3, 40), (0, 0)], mode))
    wide = client.pad(image, left=150, top=70, right=2, bottom=99, border=border, fill=[1, 2, 3])
    assert_array_equal(wide, cv2.copyMakeBorder(image, 70, 99, 150, 2, flag, value=(1, 2, 3)))


@pytest.mark.parametrize("weight", [0, 0.1, 0.3, 0.5, 0.7, 1, -0.4, 1.9])
def test_blend_is_pillows_for_every_pair_of_levels(client, weight):
    first, second = np.indices((256, 256), np.uint8)
    expected = Image.blend(Image.fromarray(first), Image.fromarray(second), weight)
    assert_array_equal(client.blend(first, second, weight=weight), expected)


def test_paste_is_pillows(client):
    below, above = speckled("RGB", 30, 40, 1), speckled("RGB", 20, 25, 2)
    pasted = client.paste(np.asarray(below), np.asarray(above), x=-4, y=17)
    below.paste(above, (-4, 17))
    assert_array_equal(pasted, below)


@pytest.mark.parametrize("opacity", [1, 0.375])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_composite_is_pillows(client, mode, opacity):
    below, above = speckled(mode, 310, 420, 1), speckled("RGBA", 300, 400, 2)
    result = client.composite(
        np.asarray(below), np.asarray(above), gravity="bottom_right", x=3, y=2, opacity=opacity
    )
    above.putalpha(above.getchannel("A").point(lambda alpha: round(alpha * opacity)))
    if mode == "RGBA":
        below.alpha_composite(above, (17, 8))
    else:
        below.paste(above, (17, 8), above)
    assert_array_equal(result, below)


def test_a_watermark_file_keeps_its_alpha(client, image, png, tmp_path):
    mark, expected = speckled("RGBA", 10, 12, 3), Image.fromarray(image)
    mark.save(tmp_path / "mark.png")
    expected.paste(mark, (5, 6), mark)
    assert_array_equal(client.composite(png, tmp_path / "mark.png", x=5, y=6), expected)
    # As an item of a batch, and where another step reads the same file's colours.
    overlay = Input("mark")
    graphs = {"marked": Input("photo").composite(overlay, x=5, y=6), "plain": overlay}
    batch = client.batch(graphs, {"photo": [png], "mark": [tmp_path / "mark.png"]})
    assert_array_equal(batch["marked"][0], expected)
    assert_array_equal(batch["plain"][0], mark.convert("RGB"))


def test_noise_is_drawn_for_each_item_unless_it_has_a_seed(client):
    grey = [np.full((16, 16, 3), 128, np.uint8)] * 2
    drawn = client.batch(Input().noise(10), grey, seed=1).array
    assert 9 < drawn.std() < 11
    assert (drawn[0] != drawn[1]).mean() > 0.9
    assert_array_equal(client.batch(Input().noise(10), grey, seed=1).array, drawn)
    assert (client.batch(Input().noise(10), grey, seed=2).array != drawn).mean() > 0.9
    fixed = client.batch(Input().noise(10, seed=0), grey, seed=1).array
    assert_array_equal(fixed, [client.noise(grey[0], 10, seed=0)] * 2)
