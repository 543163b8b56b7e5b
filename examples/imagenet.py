"""Photos to the tensors that ImageNet models take, as torchvision makes them.

usage: imagenet.py [PHOTO...]
"""

import sys

import drawn
import numpy as np
import pixmill

photos: list[str | bytes] = [*sys.argv[1:]] or [drawn.jpeg(drawn.landscape())]

preprocess = (
    pixmill.Input()
    .resize(shorter_side=256, filter="linear_antialias")
    .crop(224, 224)
    .normalize(mean=(0.485, 0.456, 0.406), stddev=(0.229, 0.224, 0.225), scale=1 / 255)
    .transpose(2, 0, 1)
)

tensors = []
with pixmill.Client() as client:
    for item in client.map(preprocess, photos):
        if item.error:
            print(f"skipped {item.source!r}: {item.error}", file=sys.stderr)
        else:
            tensors.append(item.array)

batch = np.array(tensors, np.float32).reshape(-1, 3, 224, 224)
np.save("imagenet.npy", batch)
print("imagenet.npy:", batch.shape)
