"""A video frame to a detector's 416x416 input, and the detector's boxes back to the frame.

usage: letterbox_nv12.py [PHOTO | FRAME.nv12 WIDTH]
"""

import sys

import drawn
import numpy as np
import pixmill
from PIL import Image


def detect(tensor: pixmill.Array) -> list[list[int]]:
    """Stands in for a model: the box around all that is red, as x1, y1, x2, y2."""
    y, x = np.nonzero(tensor[0] - np.maximum(tensor[1], tensor[2]) > 0.45)
    return [[x.min(), y.min(), x.max() + 1, y.max() + 1]] if len(x) else []


match sys.argv[1:]:
    case []:
        frame = drawn.nv12(drawn.landscape())
    case [photo]:
        frame = drawn.nv12(np.asarray(Image.open(photo).convert("RGB")))
    case [raw, width]:
        frame = np.fromfile(raw, np.uint8).reshape(-1, int(width))
    case _:
        sys.exit(__doc__)

letterbox = (
    pixmill.Input()
    .convert_color("nv12", "rgb")
    .resize(416, 416, filter="linear", fit="contain", fill=114)
    .normalize(scale=1 / 255)
    .transpose(2, 0, 1)
)

with pixmill.Client() as client:
    result = client.execute(letterbox, frame)

np.save("letterbox.npy", result.array)
print("letterbox.npy:", result.array.shape)
for box in detect(result.array):
    in_frame = result.placement().to_input(box, clip=True)
    print("found at", np.array(box), "which in the frame is", in_frame.round())
