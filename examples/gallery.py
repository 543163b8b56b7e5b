"""The README's picture: one request turns a photo into a JPEG of five tiles.

usage: gallery.py [PHOTO]
"""

import sys

import drawn
import numpy as np
import pixmill

SIDE = 480  # Of a tile, until all are halved at the end.
MIDDLE = (SIDE - 1) / 2

photo = sys.argv[1] if sys.argv[1:] else drawn.landscape()

square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (SIDE - 1)
leaning = pixmill.homography(square, [(150, 120), (330, 120), (470, 479), (10, 479)])
offsets = (np.dstack(np.meshgrid(range(SIDE), range(SIDE))) - MIDDLE) @ np.array([1, 1j])
twisted = offsets * np.exp(3.5j * np.clip(1 - abs(offsets) / (1.15 * MIDDLE), 0, 1) ** 2)
swirl = MIDDLE + np.dstack([twisted.real, twisted.imag])
sobel = np.outer([1, 2, 1], [-1, 0, 1])

tile = pixmill.Input().resize(SIDE, SIDE, filter="lanczos_antialias", fit="cover")
across, down = (tile.filter2d(kernel, dtype="int16").abs_diff(0) for kernel in (sobel, sobel.T))
tiles = [
    tile,
    tile.warp(pixmill.rotation(30, (MIDDLE, MIDDLE), 0.5), border="reflect"),
    tile.warp(leaning, border_value=(24, 28, 56)),
    tile.remap(swirl, border="reflect"),
    across.add(down).subtract(24).convert("uint8").multiply(2).add((24, 28, 56)),
]
first, *others = (x.crop(SIDE + 16, SIDE + 16, fill=255) for x in tiles)
strip = first.concat(*others, axis=1).resize(height=(SIDE + 16) // 2, filter="lanczos_antialias")

with pixmill.Client() as client:
    client.run(strip.encode("jpeg", quality=95), photo).tofile("gallery.jpg")
print("gallery.jpg")
