"""Rows E1 to E3: photographs to model inputs, end to end."""

import io
import itertools
import multiprocessing
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rate_peers
import reference
from bench import Bench, Case, Row
from daemon import Array, Daemon, Step
from image_workloads import MODEL_SIDE, normalize_step
from load import GRACE_SECONDS, Load, Report, load_text, measure_load, rate_line
from peer import core_count
from PIL import Image
from report import Line
from workload import require_close

SHORTER_SIDE = 256
PHOTO_STEPS: list[Step] = [
    {"decode": {"ignore_orientation": True}},  # As Pillow's open() does.
    {"resize": {"filter": "LINEAR_ANTIALIAS", "shorter_side": SHORTER_SIDE}},
    {"crop": {"width": MODEL_SIDE, "height": MODEL_SIDE, "center": True}},
    normalize_step(3),
    {"transpose": {"perm": [2, 0, 1]}},
]
REQUESTS_PER_CORE = 4
E1_WORK = "Photos to 224x224 tensors, results inline"
E2_WORK = "Photos to tensors, results in shared memory, decoded on the host"
E3_WORK = "{} by RunStream, files and results in shared memory, decoded on the device"
# By case: what to call them, their size unless they are the photos themselves, and how many a GPU
# gets at once.
E3_CASES = {
    "E3.640": ("Photos", None, 512),
    "E3.1080p": ("1080p photos", (1920, 1080), 256),
    "E3.12mp": ("12-megapixel photos", (4000, 3000), 64),
}
MOSAICS = 4
MOSAIC_QUALITY = 90


def pillow_tensor(file: bytes) -> Array:
    image: Image.Image = Image.open(io.BytesIO(file))
    if image.mode != "RGB":
        image = image.convert("RGB")
    width, height = (side * SHORTER_SIDE // min(image.size) for side in image.size)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    left, top = round((width - MODEL_SIDE) / 2), round((height - MODEL_SIDE) / 2)
    image = image.crop((left, top, left + MODEL_SIDE, top + MODEL_SIDE))
    return reference.normalize_planes(np.asarray(image).transpose(2, 0, 1))


def _worker_rate(work: Callable[[Any], object], inputs: Sequence[Any], seconds: float) -> float:
    for each in inputs:
        work(each)
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        work(inputs[count % len(inputs)])
        count += 1
    return count / elapsed


def pillow_rate(work: Callable[[Any], object], inputs: Sequence[Any], seconds: float) -> float:
    """With a process for each core."""
    context = multiprocessing.get_context("spawn")  # Neither gRPC nor CUDA survives a fork.
    cores = core_count()
    all_started = context.Barrier(cores)
    with context.Pool(cores, all_started.wait) as pool:
        rates = pool.starmap_async(_worker_rate, [(work, inputs, seconds)] * cores, chunksize=1)
        return sum(rates.get(seconds + GRACE_SECONDS))


def photo_paths(bench: Bench) -> list[Path]:
    folder = bench.options.photos
    photos = sorted(folder.glob("*_640.jpg")) if folder else []
    if not photos:
        raise FileNotFoundError("--photos must name a folder with *_640.jpg files")
    return photos


def _photos(bench: Bench) -> list[bytes]:
    return [path.read_bytes() for path in photo_paths(bench)]


def mosaics(photos: Sequence[bytes], size: tuple[int, int]) -> list[bytes]:
    """Large photos made of the small ones side by side, since enlarging would remove detail."""
    images = [Image.open(io.BytesIO(photo)).convert("RGB") for photo in photos]
    width, height = (min(image.size[axis] for image in images) for axis in (0, 1))
    tiles, files = itertools.cycle(images), []
    for _ in range(MOSAICS):
        mosaic, file = Image.new("RGB", size), io.BytesIO()
        for y, x in itertools.product(range(0, size[1], height), range(0, size[0], width)):
            mosaic.paste(next(tiles), (x, y))
        mosaic.save(file, "JPEG", quality=MOSAIC_QUALITY, subsampling="4:2:0")
        files.append(file.getvalue())
        next(tiles)  # So that no two are alike.
    return files


def _check_and_measure(bench: Bench, daemon: Daemon, files: Sequence[bytes], load: Load) -> Report:
    for index, file in enumerate(files):
        require_close(load.answer(daemon, index), pillow_tensor(file), 1e-5, f"photo {index}")
    report = measure_load(bench, daemon, load.sized_by(bench))
    on_host = daemon.metric("pixmill_images_decoded_total", 'decoder="host"')
    on_device = daemon.metric("pixmill_images_decoded_total", 'decoder="device"')
    return {**report, "decoded_on_device": on_device / max(on_host + on_device, 1)}


def _photo_text(report: Report) -> str:
    return (
        f"{load_text(report)}, host CPU per image {report['daemon_cpu_ms_per_image']:.2f} ms"
        f" in the daemon and {report['client_cpu_ms_per_image']:.2f} ms in the client,"
        f" {report['decoded_on_device']:.1%} decoded on the device"
    )


def torch_device(bench: Bench) -> tuple[str, str]:
    """With the name of the JPEG library that torchvision uses there."""
    return ("cuda", "nvJPEG") if bench.options.device == "gpu" else ("cpu", "libjpeg")


def _measure_inline(bench: Bench) -> Line:
    files, cores = _photos(bench), core_count()
    load = Load(PHOTO_STEPS, files, cores * REQUESTS_PER_CORE, cores)
    report = _check_and_measure(bench, bench.daemon, files, load)
    name = f"Pillow in {cores} processes"
    peer_rate = bench.try_peer(
        name, lambda: pillow_rate(pillow_tensor, files, bench.options.seconds)
    )
    return rate_line(
        bench, Line(E1_WORK, _photo_text(report), details=report), name, peer_rate, 1.5
    )


def _measure_shared(bench: Bench) -> Line:
    files, cores = _photos(bench), core_count()
    load = Load(PHOTO_STEPS, files, cores * REQUESTS_PER_CORE, min(cores, 4), ["--shared=outputs"])
    with bench.own_daemon("--allow-shared-memory", "--jpeg-decoder=host") as daemon:
        report = _check_and_measure(bench, daemon, files, load)
    device, decoder = torch_device(bench)
    name = f"torchvision with {decoder}"
    batch_sizes = (64, 256) if device == "cuda" else (16,)
    arguments = device, files, batch_sizes, pillow_tensor(files[0]), SHORTER_SIDE
    peer_rate = bench.try_peer(
        name,
        lambda: bench.peer_process.call(rate_peers.tensor_rate, bench.options.seconds, *arguments),
    )
    return rate_line(bench, Line(E2_WORK, _photo_text(report), details=report), name, peer_rate, 1)


def _at_once(bench: Bench, case: str) -> int:
    return E3_CASES[case][2] if bench.options.device == "gpu" else 2 * core_count()


def load_on_device(bench: Bench, files: Sequence[bytes], case: str) -> Report:
    at_once = _at_once(bench, case)
    load = Load(PHOTO_STEPS, files, at_once, min(at_once, 4), ["--stream", "--shared=both"])
    with bench.own_daemon("--allow-shared-memory", "--jpeg-decoder=device") as daemon:
        return _check_and_measure(bench, daemon, files, load)


def _measure_on_device(case: str, bench: Bench) -> Line:
    what, size, _ = E3_CASES[case]
    files = mosaics(_photos(bench), size) if size else _photos(bench)
    device, decoder = torch_device(bench)
    at_once = _at_once(bench, case)
    report = load_on_device(bench, files, case)
    report["mean_file_bytes"] = sum(map(len, files)) / len(files)
    line = Line(E3_WORK.format(what), _photo_text(report), details=report)
    all_on_device = report["decoded_on_device"] == 1

    name = f"{decoder}'s decode alone, through torchvision,"
    planes = np.asarray(Image.open(io.BytesIO(files[0])).convert("RGB")).transpose(2, 0, 1)
    arguments = device, files, (max(at_once // 8, 1), at_once // 2), planes
    peer_rate = bench.try_peer(
        name,
        lambda: bench.peer_process.call(rate_peers.decode_rate, bench.options.seconds, *arguments),
    )
    return rate_line(bench, line, name, peer_rate, None if size else 2, all_on_device)


def photo_rows() -> list[Row]:
    on_device = [
        Case(name, E3_WORK.format(what), partial(_measure_on_device, name))
        for name, (what, _, _) in E3_CASES.items()
    ]
    return [
        Row("E1", [Case("E1", E1_WORK, _measure_inline)]),
        Row("E2", [Case("E2", E2_WORK, _measure_shared)]),
        Row("E3", on_device),
    ]
