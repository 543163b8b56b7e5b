"""A photo of a page to a flat scan of it, file to file.

usage: dewarp_document.py [PHOTO X,Y X,Y X,Y X,Y]

The points are the page's corners, clockwise from its top left.
"""

import sys
from pathlib import Path

import drawn
import numpy as np
import pixmill

WIDTH, HEIGHT = 840, 1188  # A4, at four pixels a millimetre.

match sys.argv[1:]:
    case []:
        photo, corners = drawn.jpeg(drawn.desk()), np.array(drawn.PAGE_CORNERS, float)
    case [path, *points] if len(points) == 4:
        photo, corners = Path(path).read_bytes(), np.array([p.split(",") for p in points], float)
    case _:
        sys.exit(__doc__)

flat = [(0, 0), (WIDTH - 1, 0), (WIDTH - 1, HEIGHT - 1), (0, HEIGHT - 1)]
matrix = pixmill.homography(corners, flat)
scan = pixmill.Input().warp(matrix, WIDTH, HEIGHT, interpolation="cubic", border="replicate")

with pixmill.Client() as client:
    client.run(scan.encode("png"), photo).tofile("page.png")
print(f"page.png: {WIDTH}x{HEIGHT}")
