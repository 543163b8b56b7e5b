"""One side of rows B7 and B8: imported preprocessing, its hand-written form, or transformers'.

These functions run in that side's own process, like those of feeding.py.
"""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import reference
from daemon import Array
from feeding import BATCHES_PER_EPOCH, Feed, Speed, Tensor, time_batches
from PIL import Image
from rate_peers import TOLERANCE, import_peer, import_torch
from workload import WrongResult, require_close

QWEN_MEAN, QWEN_STDDEV = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
PATCH, MERGE, FRAMES, LEAST_PIXELS = 14, 2, 2, 3136
MEAN, STDDEV = tuple(reference.MEAN[:3]), tuple(reference.STDDEV[:3])
PEER_BATCH_SIZES = (1, 4, 16, 32)


@dataclass(frozen=True)
class Timed:
    speed: Speed
    launches: int  # For one photo.


def qwen_patches(path: str, most_pixels: int) -> Array:
    """By Pillow and NumPy, for a photo that is not tiny."""
    image, block = Image.open(path).convert("RGB"), PATCH * MERGE
    blocks = np.round(np.array(image.size) / block)
    if blocks.prod() * block**2 > most_pixels:
        blocks = np.array(image.size) / np.sqrt(np.prod(image.size) / most_pixels) // block
    across, down = blocks.astype(int).tolist()
    pixels = np.asarray(image.resize((across * block, down * block), Image.Resampling.BICUBIC))
    values = ((pixels / 255 - QWEN_MEAN) / QWEN_STDDEV).astype(np.float32)
    patches = values.reshape(down, MERGE, PATCH, across, MERGE, PATCH, 3, 1).repeat(FRAMES, -1)
    return patches.transpose(0, 3, 1, 4, 6, 7, 2, 5).reshape(-1, 3 * FRAMES * PATCH**2)


def _qwen_settings(most_pixels: int) -> dict[str, Any]:
    return {"size": {"shortest_edge": LEAST_PIXELS, "longest_edge": most_pixels}}


def _loader_speed(
    seconds: float,
    feed: Feed,
    windows: int,
    work: Any,
    client: Any,
    check: Callable[[Any, int], None],
) -> Timed:
    """`check` gets a batch, and the index of its first photo's path."""
    import pixmill

    sources = list(
        itertools.islice(itertools.cycle(feed.paths), feed.batch_size * BATCHES_PER_EPOCH)
    )
    take = import_torch(feed.device).from_dlpack
    loader = pixmill.Loader(
        work, sources, batch_size=feed.batch_size, device=feed.device, client=client
    )

    def batches() -> Iterator[Any]:
        while True:
            for batch in loader:
                if batch.errors:
                    raise WrongResult(f"photos failed: {list(batch.errors.values())[:3]}")
                take(batch.array)
                yield batch

    stream: Any = batches()
    try:
        check(batch := next(stream), batch.indices[0] % len(feed.paths))
        speed = time_batches(feed, stream, seconds, windows)
        check(batch := next(stream), batch.indices[0] % len(feed.paths))
    finally:
        stream.close()
        loader.close()
    return Timed(speed, client.execute(work, feed.paths[0]).stats.launches)


def _on_host(feed: Feed, array: Any, rows: int) -> Array:
    return np.asarray(import_torch(feed.device).from_dlpack(array)[:rows].cpu().numpy())


def _local(program: Path, flags: Sequence[str]) -> Any:
    import pixmill

    os.environ["PIXMILLD"] = str(program)
    return pixmill.local(*flags)


def qwen_speed(
    seconds: float, feed: Feed, windows: int, most_pixels: int, program: Path, flags: Sequence[str]
) -> Timed:
    import pixmill

    def check(batch: Any, photo: int) -> None:
        expected = qwen_patches(feed.paths[photo], most_pixels)
        require_close(
            _on_host(feed, batch["pixel_values"], len(expected)), expected, 1e-5, "patches"
        )
        if (grid := _on_host(feed, batch["image_grid_thw"], len(batch))).prod(1).sum() != (
            len(batch) * len(expected)
        ):
            raise WrongResult(f"the grids are {grid[:2]}")

    config = {"image_processor_type": "Qwen2VLImageProcessor", **_qwen_settings(most_pixels)}
    with _local(program, flags) as client:
        return _loader_speed(seconds, feed, windows, pixmill.from_pretrained(config), client, check)


def transformers_speed(
    seconds: float, feed: Feed, windows: int, most_pixels: int
) -> tuple[Speed, int]:
    """Of its torchvision back end, with nvJPEG on a GPU, and the batch size that was best."""
    torch, io = import_torch(feed.device), import_peer("torchvision.io")
    processor = import_peer("transformers").Qwen2VLImageProcessor(**_qwen_settings(most_pixels))

    def batches(size: int) -> Iterator[Mapping[str, Tensor]]:
        paths = itertools.cycle(feed.paths)
        while True:
            files = [io.read_file(path) for path in itertools.islice(paths, size)]
            images = io.decode_jpeg(files, mode=io.ImageReadMode.RGB, device=feed.device)
            yield processor(images, device=feed.device, return_tensors="pt")

    def speed(size: int, seconds: float, windows: int) -> Speed:
        grids = (batch["image_grid_thw"] for batch in batches(size))
        return time_batches(replace(feed, batch_size=size), grids, seconds, windows)

    actual = next(batches(1))["pixel_values"]
    if actual.device.type != feed.device:
        raise WrongResult(f"its patches are on {actual.device}")
    expected = qwen_patches(feed.paths[0], most_pixels)
    require_close(actual.cpu().numpy(), expected, TOLERANCE, "its patches", relative=True)
    sizes = PEER_BATCH_SIZES if feed.device == "cuda" else PEER_BATCH_SIZES[:1]
    best = max(sizes, key=lambda size: speed(size, seconds / 6, 1).rate)
    result = speed(best, seconds, windows), best
    if feed.device == "cuda":
        torch.cuda.empty_cache()  # The next row's daemon needs the memory.
    return result


def _both_forms(name: str) -> tuple[Any, Any]:
    """The imported graph, and the same as the manual would write it."""
    import pixmill

    image: pixmill.Graph = pixmill.Input()
    if name == "pretrained":
        config = {"image_processor_type": "BitImageProcessor", "size": 256}
        imported: Any = pixmill.from_pretrained(config, image_mean=MEAN, image_std=STDDEV)
        image = image.resize(shorter_side=256, filter="cubic_antialias")
        image = image.crop(224, 224, round_down=True)
    else:
        t = import_peer("torchvision.transforms")
        if name == "evaluation":
            steps = [t.Resize(256), t.CenterCrop(224)]
            image = image.resize(shorter_side=256, filter="linear_antialias").crop(224, 224)
        else:
            steps = [
                t.RandomResizedCrop(224),
                t.RandomHorizontalFlip(),
                t.ColorJitter(0.4, 0.4, 0.4),
            ]
            image = image.random_resized_crop(224).flip(probability=0.5)
            image = image.color_jitter(brightness=0.4, contrast=0.4, saturation=0.4)
        steps += [t.ToTensor(), t.Normalize(MEAN, STDDEV)]
        imported = pixmill.from_torchvision(t.Compose(steps))
    return imported, image.normalize(MEAN, STDDEV, scale=1 / 255).transpose(2, 0, 1)


def paired_speeds(
    seconds: float, feed: Feed, windows: int, name: str, program: Path, flags: Sequence[str]
) -> tuple[Timed, Timed]:
    """Of the imported form and the hand-written one, which take turns on one daemon."""
    forms = _both_forms(name)
    with _local(program, flags) as client:
        imported, written = (client.batch(form, feed.paths).array for form in forms)
        # The two may take Pillow's passes in another order, which moves a few levels.
        require_close(imported, written, 0.01, "the imported form", relative=True)

        def timed(form: Any) -> Timed:
            return _loader_speed(seconds / windows, feed, 1, form, client, lambda *_: None)

        turns = [[timed(form) for form in forms] for _ in range(windows)]
    ours, theirs = (sorted(each, key=lambda x: x.speed.rate) for each in zip(*turns, strict=True))
    return ours[windows // 2], theirs[windows // 2]
