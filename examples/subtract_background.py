"""A mask of what moved in each frame, against a background that the daemon holds.

usage: subtract_background.py [BACKGROUND FRAME...]
"""

import sys

import drawn
import numpy as np
import pixmill
from PIL import Image

THRESHOLD = 20

files: list[str | bytes] = [*sys.argv[1:]] or [
    drawn.jpeg(drawn.landscape(balloon))
    for balloon in (None, (60, 90, 140, 170), (280, 50, 360, 130), (500, 20, 580, 100))
]
background, *frames = files
if not frames:
    sys.exit(__doc__)

with pixmill.Client() as client:
    moved = (
        pixmill.Input()
        .abs_diff(client.upload(background))
        .convert_color("rgb", "gray")
        .filter2d(np.full((5, 5), 1 / 25))  # So that specks of noise stay under the threshold.
        .subtract(THRESHOLD)  # uint8 saturates: this leaves 0 or more,
        .multiply(255)  # and this 0 or 255.
    )
    for number, item in enumerate(client.map(moved, frames)):
        mask = item.array[..., 0]
        Image.fromarray(mask).save(f"moved-{number}.png")
        print(f"moved-{number}.png: {np.mean(mask > 0):.1%} of the frame")
