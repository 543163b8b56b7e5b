"""Every face of one JPEG, upright at 112x112, from one request that decodes it once.

usage: align_faces.py [PHOTO LANDMARKS.json]

The landmarks are a face detector's: for each face, five [x, y] of the eyes, the nose and the
corners of the mouth, from left to right.
"""

import json
import sys
from pathlib import Path

import drawn
import numpy as np
import pixmill
from PIL import Image

# Where ArcFace models expect those five points.
TEMPLATE = [(38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (41.55, 92.37), (70.73, 92.20)]

match sys.argv[1:]:
    case []:
        pixels, landmarks = drawn.faces()
        photo = drawn.jpeg(pixels)
    case [photo_path, landmarks_path]:
        photo = Path(photo_path).read_bytes()
        landmarks = np.array(json.loads(Path(landmarks_path).read_text()))
    case _:
        sys.exit(__doc__)

with pixmill.Client() as client:
    faces = client.warp(photo, pixmill.similarity(landmarks, TEMPLATE), 112, 112)

Image.fromarray(np.hstack(list(faces))).save("faces.png")
print("faces.png:", faces.shape)
