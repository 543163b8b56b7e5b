"""Straightens a camera's frames, which travel both ways through shared memory.

usage: undistort_stream.py [FRAME...]

The frames have one size. The daemon must be on this host, with --allow-shared-memory.
"""

import itertools
import sys
from collections.abc import Iterator

import drawn
import numpy as np
import pixmill
from PIL import Image

K1 = -0.12  # The lens's radial distortion, as OpenCV's calibration gives it.
SLOTS = 3  # Frames in flight.

if sys.argv[1:]:
    camera = (np.asarray(Image.open(path).convert("RGB")) for path in sys.argv[1:])
else:
    camera = (drawn.bent_grid(shift, K1) for shift in range(0, 40, 5))
first = next(camera)
height, width, _ = first.shape

# For each straight pixel, where the lens put it.
center, focal_length = ((width - 1) / 2, (height - 1) / 2), np.hypot(width, height) / 2
rays = (np.dstack(np.meshgrid(range(width), range(height))) - center) / focal_length
lens = center + focal_length * rays * (1 + K1 * (rays**2).sum(-1, keepdims=True))

with pixmill.Client() as client:
    undistort = pixmill.Input().remap(client.upload(lens.astype(np.float32)))
    captured, straight = client.shared((2, SLOTS, height, width, 3), np.uint8)

    def capture() -> Iterator[pixmill.Array]:
        # map() asks for a frame only when fewer than SLOTS are in flight, so the next slot is free.
        for slot, frame in zip(itertools.cycle(captured), itertools.chain([first], camera)):
            slot[...] = frame
            yield slot

    for number, item in enumerate(client.map(undistort, capture(), out=straight)):
        Image.fromarray(item.array).save(f"straight-{number}.png")
        print(f"straight-{number}.png")
