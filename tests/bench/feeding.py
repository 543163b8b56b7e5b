"""One side of the B rows: a loader of photos, checked and then timed, alone or feeding a model.

These functions run in that side's own process, which alone imports PyTorch, DALI and pixmill.
"""

import functools
import gc
import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import augmenting
import numpy as np
import reference
from daemon import Array, Step
from rate_peers import TOLERANCE, import_peer, import_torch
from workload import WrongResult, require_close

Tensor = Any  # PyTorch's, or a NumPy array.

BATCHES_PER_EPOCH = 1000
# More than any loader here prefetches, so that no batch made before the clock starts is counted.
WARM_UP_BATCHES = 8
DALI_PREFETCH_DEPTH = 3
# DALI's crop may lie a pixel beside Pillow's, so its check is of the means of blocks this wide.
DALI_CHECKED_BLOCK = 32
CLASSES = 1000


@dataclass(frozen=True)
class Feed:
    paths: Sequence[str]  # Taken in turn, over and over.
    expected: Array  # For each path.
    batch_size: int
    device: str  # PyTorch's name for it.
    as_numpy: bool = False
    model: str | None = None  # "inference" or "training"
    # If so, `expected` is of the photos as they are, and only shows roughly what to expect.
    augmented: bool = False


@dataclass(frozen=True)
class DaliSettings:
    hw_decoder_load: float
    threads: int
    # Whether the decoder is told of the crop, and not the resize.
    crop_in_decoder: bool = False

    def __str__(self) -> str:
        where = "decoder" if self.crop_in_decoder else "resize"
        return f"load {self.hw_decoder_load:g}, {self.threads} threads, crop in the {where}"


@dataclass(frozen=True)
class Speed:
    rate: float
    cpu_ms: float  # For each photo, as is the next.
    daemon_cpu_ms: float  # A part of cpu_ms.


def _child_cpu_seconds() -> float:
    """Of the pixmilld that this process has started, if any."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # It has ended.
            fields = stat.read_text().rpartition(")")[2].split()
            if int(fields[1]) == os.getpid():
                ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


@functools.cache
def _resnet(device: str) -> Any:
    torch = import_torch(device)
    # Timing the algorithms could give the two sides different ones.
    torch.backends.cudnn.benchmark = False
    dtype = torch.float16 if device == "cuda" else torch.float32
    model = import_peer("torchvision.models").resnet50(num_classes=CLASSES)
    return model.to(device, dtype).to(memory_format=torch.channels_last)


def _consumer(feed: Feed) -> Callable[[Tensor], object]:
    if feed.model is None:
        return lambda x: None
    torch, training = import_torch(feed.device), feed.model == "training"
    model = _resnet(feed.device).train(training)
    dtype = next(model.parameters()).dtype
    labels = torch.randint(CLASSES, (feed.batch_size,), device=feed.device)

    def step(x: Tensor) -> None:
        with torch.set_grad_enabled(training):
            scores = model(x.to(dtype=dtype, memory_format=torch.channels_last))
        if training:
            model.zero_grad()
            torch.nn.functional.cross_entropy(scores.float(), labels).backward()

    return step


def time_batches(feed: Feed, batches: Iterator[Tensor], seconds: float, windows: int) -> Speed:
    """The median rate of the windows, each of which ends when the device has finished."""
    consume = _consumer(feed)
    on_gpu = feed.device == "cuda" and not feed.as_numpy
    finish = import_torch("cuda").cuda.synchronize if on_gpu else lambda: None
    for x in itertools.islice(batches, WARM_UP_BATCHES):
        consume(x)
    finish()
    daemon_before, own_before = _child_cpu_seconds(), time.process_time()
    consume(next(batches))  # It was made while /proc was read.
    finish()
    rates, photos = [], feed.batch_size
    for _ in range(windows):
        start, count = time.perf_counter(), 0
        while count == 0 or time.perf_counter() - start < seconds / windows:
            x = next(batches)
            consume(x)
            count += len(x)
        finish()
        rates.append(count / (time.perf_counter() - start))
        photos += count
    own, daemon = time.process_time() - own_before, _child_cpu_seconds() - daemon_before
    return Speed(statistics.median(rates), (own + daemon) * 1000 / photos, daemon * 1000 / photos)


def _checked_rows(feed: Feed, x: Tensor, first_item: int, step: int) -> tuple[Array, Array]:
    """Every `step`th row of the batch, and what it should be."""
    kind = "NumPy" if isinstance(x, np.ndarray) else x.device.type
    wanted = "NumPy" if feed.as_numpy else feed.device
    if (len(x), kind) != (feed.batch_size, wanted) or "float32" not in str(x.dtype):
        raise WrongResult(f"a batch has {len(x)} rows of {x.dtype} in {kind}")
    items = first_item + np.arange(0, len(x), step)
    actual = x[::step] if feed.as_numpy else x[::step].cpu().numpy()
    return actual, feed.expected[items % len(feed.paths)]


def load_libraries(seconds: float, device: str, *names: str) -> None:
    import_torch(device).zeros(1, device=device)
    for name in names:
        import_peer(name)


def unfed_speed(seconds: float, feed: Feed, windows: int) -> Speed:
    """The model on one batch that is on the device already."""
    rows = feed.expected[np.arange(feed.batch_size) % len(feed.paths)]
    x = import_torch(feed.device).from_numpy(rows).to(feed.device)
    return time_batches(feed, itertools.repeat(x), seconds, windows)


def pixmill_speed(
    seconds: float, feed: Feed, windows: int, steps: list[Step], program: Path, flags: Sequence[str]
) -> Speed:
    import pixmill

    os.environ["PIXMILLD"] = str(program)
    items = feed.batch_size * BATCHES_PER_EPOCH
    sources = list(itertools.islice(itertools.cycle(feed.paths), items))
    device = "cpu" if feed.as_numpy else feed.device
    take = np.asarray if feed.as_numpy else import_torch(device).from_dlpack
    first_item = 0

    def epochs(loader: Any) -> Iterator[Tensor]:
        nonlocal first_item
        for epoch in itertools.count():
            loader.set_epoch(0 if feed.augmented else epoch)  # The one that client.batch() has.
            for number, batch in enumerate(loader):
                if batch.errors:
                    raise WrongResult(f"photos failed: {list(batch.errors.values())[:3]}")
                first_item = number * feed.batch_size
                yield take(batch.array)

    def check_next(where: str) -> None:
        actual, expected = _checked_rows(feed, next(batches), first_item, 1)
        if not feed.augmented:
            require_close(actual, expected, 1e-5, where)
            return
        # The timed loader does not return its draws, so another call gives those of these rows.
        end = first_item + len(actual)
        again = client.batch([*steps, augmenting.ONE_VALUE], sources[:end], draws=True)
        rows = zip(sources[first_item:end], (again.draws or [])[first_item:], strict=True)
        expected = np.stack([augmenting.replayed(path, draws) for path, draws in rows])
        require_close(actual, expected, augmenting.TOLERANCE, where)

    with pixmill.local(*flags) as client:
        batches: Any = epochs(
            pixmill.Loader(steps, sources, batch_size=feed.batch_size, device=device, client=client)
        )
        try:
            check_next("the first batch")
            speed = time_batches(feed, batches, seconds, windows)
            check_next("a batch made under load")
        finally:
            batches.close()
    if speed.daemon_cpu_ms == 0:
        raise ProcessLookupError("pixmilld is not this process's child, so its CPU time is unknown")
    return speed


def _dali_pipeline(feed: Feed, settings: DaliSettings, shorter_side: int) -> Any:
    dali, on_gpu = import_peer("nvidia.dali"), feed.device == "cuda"
    fn, side = dali.fn, feed.expected.shape[-1]
    decoding = {
        "device": "mixed" if on_gpu else "cpu",
        "hw_decoder_load": settings.hw_decoder_load,
        "adjust_orientation": False,
    }
    resizing = {"interp_type": dali.types.INTERP_LINEAR, "antialias": True}
    pipeline = dali.Pipeline(
        batch_size=feed.batch_size,
        num_threads=settings.threads,
        device_id=0 if on_gpu else None,
        prefetch_queue_depth=DALI_PREFETCH_DEPTH,
    )
    with pipeline:
        files, _ = fn.readers.file(files=list(feed.paths), prefetch_queue_depth=DALI_PREFETCH_DEPTH)
        mirror = fn.random.coin_flip() if feed.augmented else 0
        if feed.augmented:
            images = augmenting.by_dali(dali, files, settings.crop_in_decoder, decoding, resizing)
        elif settings.crop_in_decoder:
            shape = fn.peek_image_shape(files, dtype=dali.types.FLOAT, adjust_orientation=False)
            window = dali.math.min(shape[0], shape[1]) * (side / shorter_side)
            images = fn.decoders.image_crop(files, crop_h=window, crop_w=window, **decoding)
            images = fn.resize(images, size=[side, side], **resizing)
        else:
            images = fn.decoders.image(files, **decoding)
            images = fn.resize_crop_mirror(
                images, resize_shorter=shorter_side, crop=[side, side], **resizing
            )
        mean, stddev = (
            [255 * value for value in values[:3]] for values in (reference.MEAN, reference.STDDEV)
        )
        pipeline.set_outputs(
            fn.crop_mirror_normalize(
                images,
                mean=mean,
                std=stddev,
                mirror=mirror,
                dtype=dali.types.FLOAT,
                output_layout="CHW",
            )
        )
    return pipeline


def _block_means(planes: Array) -> Array:
    *rest, height, width = planes.shape
    side = DALI_CHECKED_BLOCK
    return np.asarray(
        planes.reshape(*rest, height // side, side, width // side, side).mean((-3, -1))
    )


def dali_speed(
    seconds: float, feed: Feed, windows: int, settings: DaliSettings, shorter_side: int
) -> Speed:
    import_torch(feed.device)
    iterator_class = import_peer("nvidia.dali.plugin.pytorch").DALIGenericIterator
    iterator = iterator_class(_dali_pipeline(feed, settings, shorter_side), ["x"])
    batches = (outputs[0]["x"] for outputs in iterator)
    # Rows from all over the batch, since the GPU's two decoders each take a part.
    rows = _checked_rows(feed, next(batches), 0, 1 if feed.batch_size < 64 else 7)
    if feed.augmented:
        augmenting.require_alike(*rows)
    else:
        actual, expected = map(_block_means, rows)
        require_close(actual, expected, TOLERANCE, "the first batch", relative=True)
    speed = time_batches(feed, batches, seconds, windows)
    del batches, iterator
    gc.collect()  # Ends the pipeline, which would prefetch while the other side is timed.
    return speed
