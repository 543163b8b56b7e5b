"""What several tests expect, from Pillow and NumPy."""

import numpy as np
from PIL import Image

MEAN, STDDEV = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def imagenet(file):
    photo = Image.open(file).convert("RGB")
    width, height = (256 * side // min(photo.size) for side in photo.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    square = photo.resize((width, height), Image.BILINEAR).crop((left, top, left + 224, top + 224))
    return normalized(square)


def normalized(pixels):
    return ((np.asarray(pixels) / 255 - MEAN) / STDDEV).transpose(2, 0, 1)
