"""The sides of the T rows, which write JPEG. Each runs in its own process."""

import io
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from daemon import Array, Step
from feeding import BATCHES_PER_EPOCH, Feed, Speed, time_batches
from PIL import Image
from rate_peers import TOLERANCE, import_peer, import_torch, rounds_per_second
from workload import WrongResult, require_close

QUALITY = 85
THUMBNAIL_WIDTH = 512
WINDOWS = 3
ENCODE: Step = {"encode": {"format": "JPEG", "quality": QUALITY}}
THUMBNAIL_STEPS: list[Step] = [
    {"decode": {"ignore_orientation": True}},  # As Pillow's open() does.
    {"resize": {"filter": "LANCZOS_ANTIALIAS", "width": THUMBNAIL_WIDTH}},
    ENCODE,
]


@dataclass(frozen=True)
class Job:
    images: Sequence[Array]  # What the encoder gets.
    paths: Sequence[str]  # Of the photos that they are thumbnails of. Without any, they are held.
    batch_size: int


def shrunk(file: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(file)).convert("RGB")
    size = THUMBNAIL_WIDTH, int(image.height * THUMBNAIL_WIDTH / image.width + 0.5)
    return image.resize(size, Image.Resampling.LANCZOS)


def pillow_jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=QUALITY)
    return file.getvalue()


def pillow_thumbnail(file: bytes) -> bytes:
    return pillow_jpeg(shrunk(file))


def pixmill_speed(seconds: float, job: Job, program: Path, flags: Sequence[str]) -> Speed:
    import pixmill

    os.environ["PIXMILLD"] = str(program)
    with pixmill.local(*flags) as client:
        distinct: Sequence[Any] = job.paths or [client.upload(image) for image in job.images]
        steps = THUMBNAIL_STEPS if job.paths else [ENCODE]
        images = job.images
        if job.paths:  # Pillow's versions differ in the order of their two passes.
            images = [client.run(steps[:-1], path) for path in job.paths]
            for own, pillows in zip(images, job.images, strict=True):
                require_close(own, pillows, 0.01, "a thumbnail's pixels", relative=True)
        expected = [pillow_jpeg(Image.fromarray(image)) for image in images]
        items = job.batch_size * BATCHES_PER_EPOCH
        sources = list(itertools.islice(itertools.cycle(distinct), items))
        loader = pixmill.Loader(
            steps, sources, batch_size=job.batch_size, device="cpu", client=client
        )
        first_item = 0

        def epochs() -> Iterator[list[bytes]]:
            nonlocal first_item
            while True:
                for number, batch in enumerate(loader):
                    if batch.errors:
                        raise WrongResult(f"items failed: {list(batch.errors.values())[:3]}")
                    first_item = number * job.batch_size
                    yield batch.array

        def check_next(where: str) -> None:
            files = next(batches)
            if files != [expected[(first_item + i) % len(expected)] for i in range(job.batch_size)]:
                raise WrongResult(f"the files of {where} are not libjpeg-turbo's")

        batches: Any = epochs()
        try:
            check_next("the first batch")
            feed = Feed(job.paths, np.empty(0), job.batch_size, "cpu", as_numpy=True)
            speed = time_batches(feed, batches, seconds, WINDOWS)
            check_next("a batch made under load")
        finally:
            batches.close()
    return speed


def torchvision_rate(seconds: float, job: Job, device: str) -> float:
    """Of its encoding alone, at the better of two batch sizes. The files stay on the device."""
    torch, encode = import_torch(device), import_peer("torchvision.io").encode_jpeg
    planes = [torch.tensor(x).permute(2, 0, 1).contiguous().to(device) for x in job.images]

    def rate(size: int) -> float:
        batch = list(itertools.islice(itertools.cycle(planes), size))
        first = Image.open(io.BytesIO(encode(batch, QUALITY)[0].cpu().numpy().tobytes()))
        require_close(np.asarray(first), job.images[0], TOLERANCE, "the first file", relative=True)
        return size * rounds_per_second(lambda: encode(batch, QUALITY), seconds / 2, device)

    return max(rate(job.batch_size), rate(max(job.batch_size // 4, 1)))
