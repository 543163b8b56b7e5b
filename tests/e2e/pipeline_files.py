"""Pipelines, photos and Pillow's results, for the tests of both protocols."""

import io
import json
import signal
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

ROOT = Path(__file__).resolve().parents[2]
SHIPPED = ROOT / "pipelines"


def write_adder(folder, name, amount):
    """(x + [amount, -amount]) * amount: one use is in its constant, the other in its steps."""
    np.save(folder / f"{name}.npy", np.array([amount, -amount], np.float32))
    write_pipeline(
        folder,
        name,
        inputs=[{"name": "x", "dtype": "FLOAT32", "shape": [-1, 2]}],
        constants=[{"name": "c", "file": f"{name}.npy"}],
        steps=[
            {"name": "sum", "inputs": ["x", "c"], "add": {}},
            {"name": "y", "normalize": {"scale": amount}},
        ],
    )


def added(x, amount):
    return (x + np.array([amount, -amount], np.float32)) * amount


def write_pipeline(folder, name, **fields):
    (folder / f"{name}.json").write_text(json.dumps({"format_version": 1} | fields, indent=1))


def reload(daemon):
    """Sends SIGHUP, and gives what the daemon logs until it has read the folder."""
    start = len(daemon.log())
    daemon.process.send_signal(signal.SIGHUP)
    deadline = time.monotonic() + 120
    while "pipelines: " not in daemon.log()[start:]:
        assert time.monotonic() < deadline, daemon.log()
        time.sleep(0.01)
    return daemon.log()[start:]


def photo(width, height, kind="JPEG", **options):
    """The bytes of an image file with detail at several scales."""
    coarse = np.random.default_rng(width).integers(0, 256, (height // 6, width // 6, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize((width, height), Image.BICUBIC).save(file, kind, **options)
    return file.getvalue()


def opened(file):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")


def as_torchvision(file, shorter_side, resampling, mean, stddev, rounding=round):
    image = opened(file)
    width, height = (shorter_side * side // min(image.size) for side in image.size)
    left, top = rounding((width - 224) / 2), rounding((height - 224) / 2)
    image = image.resize((width, height), resampling).crop((left, top, left + 224, top + 224))
    return ((np.asarray(image) / 255 - mean) / stddev).transpose(2, 0, 1)


def imagenet(file):
    return as_torchvision(file, 256, Image.BILINEAR, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def clip(file):
    mean, stddev = [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]
    return as_torchvision(file, 224, Image.BICUBIC, mean, stddev, rounding=int)  # As transformers.
