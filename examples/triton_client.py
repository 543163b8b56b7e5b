"""Photos through the daemon's `imagenet` pipeline, with tritonclient alone.

usage: triton_client.py [PHOTO...]

It needs `pip install 'tritonclient[grpc]'`, and a daemon with `--pipelines pipelines`.
"""

import os
import sys
from pathlib import Path

import drawn
import numpy as np
import tritonclient.grpc as triton

photos = [Path(path).read_bytes() for path in sys.argv[1:]] or [drawn.jpeg(drawn.landscape())]

images = triton.InferInput("image", [len(photos)], "BYTES")
images.set_data_from_numpy(np.array(photos, object))

with triton.InferenceServerClient(os.environ.get("PIXMILL_ADDRESS", "127.0.0.1:50051")) as client:
    batch = client.infer("imagenet", [images]).as_numpy("tensor")

np.save("triton.npy", batch)
print("triton.npy:", batch.shape)
