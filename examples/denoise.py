"""Adds noise to a photo, and removes it with four convolutions whose weights the daemon holds.

usage: denoise.py [PHOTO]

Like DnCNN, each pair of layers estimates the noise and subtracts it. The weights are worked out
and not trained: the first layer takes the cosine transform of every 3x3x3 block and clips it,
since small coefficients are mostly noise, and the second transforms that back.
"""

import sys

import drawn
import numpy as np
import pixmill
from PIL import Image

NOISE = 20  # Its standard deviation, of 255.

cosines = np.cos(np.outer(range(3), [1, 3, 5]) * np.pi / 6)
cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
basis = np.einsum("ac,br,ds->abdcrs", cosines, cosines, cosines).reshape(27, 3, 3, 3)
basis = np.delete(basis, [0, 9, 18], 0)  # The block's mean colour is kept whole.


def layers(limit: float) -> list[pixmill.Array]:
    """Two weights and biases. ReLU6 clips to 0..6, so the first maps -limit..limit to that."""
    back = basis.swapaxes(0, 1)[..., ::-1, ::-1] * limit / 3 / 9
    arrays = basis * 3 / limit, np.full(len(basis), 3), back, -3 * back.sum((1, 2, 3))
    return [array.astype(np.float32) for array in arrays]


def psnr(image: pixmill.Array) -> float:
    return float(10 * np.log10(255**2 / np.mean((image.astype(float) - clean) ** 2)))


clean = np.asarray(Image.open(sys.argv[1]).convert("RGB")) if sys.argv[1:] else drawn.landscape()
noisy = np.random.default_rng(0).normal(clean, NOISE).round().clip(0, 255).astype(np.uint8)

with pixmill.Client() as client:
    x = pixmill.Input().convert("float32")
    for dilation, limit in ((1, 1.4 * NOISE), (2, 0.4 * NOISE)):
        w1, b1, w2, b2 = (client.upload(array) for array in layers(limit))
        clipped = x.conv2d(
            w1, b1, padding=2 * dilation, dilation=dilation, activation="relu6", layout="nhwc"
        )
        x = x.subtract(clipped.conv2d(w2, b2, dilation=dilation, layout="nhwc"))
    network = x.convert("uint8")

    denoised = client.run(network, noisy[None])[0]  # Only the pixels travel.

Image.fromarray(noisy).save("noisy.png")
Image.fromarray(denoised).save("denoised.png")
print(f"noisy.png: {psnr(noisy):.1f} dB, denoised.png: {psnr(denoised):.1f} dB")
