"""Progressive JPEG, against Pillow."""

import io

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps


@pytest.mark.parametrize("subsampling,orientation", [("4:2:0", 1), ("4:2:2", 6), ("4:4:4", 3)])
def test_the_whole_image_and_a_crop_have_pillows_pixels(client, subsampling, orientation):
    noise = np.random.default_rng(1).integers(0, 256, (70, 90, 3), np.uint8)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x112] = orientation
    settings = {"quality": 90, "subsampling": subsampling, "exif": exif}
    Image.fromarray(noise).resize((201, 157)).save(file, "JPEG", progressive=True, **settings)
    assert file.tell() > 8192  # A small file is left to libjpeg-turbo.
    expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert_array_equal(client.run(pixmill.Input().decode(), file.getvalue()), expected)
    crop = pixmill.Input().crop(65, 48, x=47, y=32)
    assert_array_equal(client.run(crop, file.getvalue()), expected[32:80, 47:112])
