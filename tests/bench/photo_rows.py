"""Row E1: photographs to model inputs, end to end."""

import io
import json
import multiprocessing
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import reference
from bench import Bench, Case, Row
from daemon import Array, Step
from image_workloads import MODEL_SIDE, normalize_step
from peer import core_count
from PIL import Image
from report import Line, at_least
from workload import require_close

SHORTER_SIDE = 256
PHOTO_STEPS: list[Step] = [
    {"decode": {"ignore_orientation": True}},  # As Pillow's open() does.
    {"resize": {"filter": "LINEAR_ANTIALIAS", "shorter_side": SHORTER_SIDE}},
    {"crop": {"width": MODEL_SIDE, "height": MODEL_SIDE, "center": True}},
    normalize_step(3),
    {"transpose": {"perm": [2, 0, 1]}},
]
REQUESTS_PER_CONNECTION = 4
WARM_UP_SECONDS = 0.5
GRACE_SECONDS = 60
E1_TARGET = 1.5
E1_WORK = "Photos to 224x224 tensors, results inline"


def pillow_tensor(file: bytes) -> Array:
    image: Image.Image = Image.open(io.BytesIO(file))
    if image.mode != "RGB":
        image = image.convert("RGB")
    width, height = (side * SHORTER_SIDE // min(image.size) for side in image.size)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    left, top = round((width - MODEL_SIDE) / 2), round((height - MODEL_SIDE) / 2)
    image = image.crop((left, top, left + MODEL_SIDE, top + MODEL_SIDE))
    return reference.normalize_planes(np.asarray(image).transpose(2, 0, 1))


def _pillow_worker_rate(files: Sequence[bytes], seconds: float) -> float:
    for file in files:
        pillow_tensor(file)
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        pillow_tensor(files[count % len(files)])
        count += 1
    return count / elapsed


def _pillow_rate(files: Sequence[bytes], seconds: float) -> float:
    context = multiprocessing.get_context("spawn")  # Neither gRPC nor CUDA survives a fork.
    cores = core_count()
    all_started = context.Barrier(cores)
    with context.Pool(cores, all_started.wait) as pool:
        rates = pool.starmap_async(_pillow_worker_rate, [(files, seconds)] * cores, chunksize=1)
        return sum(rates.get(seconds + GRACE_SECONDS))


def _photos(bench: Bench) -> list[Path]:
    folder = bench.options.photos
    photos = sorted(folder.absolute().glob("*_640.jpg")) if folder else []
    if not photos:
        raise FileNotFoundError("--photos must name a folder with *_640.jpg files")
    return photos


def _generate_load(bench: Bench, photos: Sequence[Path], seconds: float) -> dict[str, Any]:
    connections = core_count()
    with tempfile.NamedTemporaryFile("w", suffix=".json") as steps:
        json.dump(PHOTO_STEPS, steps)
        steps.flush()
        command = [
            *(str(bench.options.installation.find("bin/pixmill").absolute()), "bench"),
            *("--address", bench.daemon.address),
            *("--steps", steps.name),
            *("--concurrency", str(connections * REQUESTS_PER_CONNECTION)),
            *("--connections", str(connections)),
            *("--seconds", f"{seconds:g}"),
            "--json",
            *map(str, photos),
        ]
        client = subprocess.run(
            command, capture_output=True, text=True, timeout=seconds + GRACE_SECONDS, check=False
        )
    if client.returncode:
        raise RuntimeError(f"pixmill bench failed: {client.stderr} {client.stdout}")
    load: dict[str, Any] = json.loads(client.stdout)
    if load["errors"]:
        raise RuntimeError(f"pixmill bench saw {load['errors']} errors: {client.stderr}")
    return load


def _measure_inline(bench: Bench) -> Line:
    daemon, seconds, photos = bench.daemon, bench.options.seconds, _photos(bench)
    files = [photo.read_bytes() for photo in photos]
    for photo, file in zip(photos, files, strict=True):
        actual = daemon.compute({"file": np.frombuffer(file, np.uint8)}, PHOTO_STEPS)
        require_close(actual, pillow_tensor(file), 1e-5, photo.name)

    _generate_load(bench, photos, WARM_UP_SECONDS)
    # The daemon's own count takes in the client's warm-up, as its CPU time does.
    cpu_before, served_before = daemon.cpu_seconds(), daemon.requests_served()
    load = _generate_load(bench, photos, seconds)
    served = daemon.requests_served() - served_before
    cpu_millis = (daemon.cpu_seconds() - cpu_before) * 1000 / served

    line = Line(
        E1_WORK,
        f"{load['rate']:,.0f}/s, p50 {load['p50_ms']:.1f} ms, p99 {load['p99_ms']:.1f} ms,"
        f" mean batch {load['mean_batch_size']:.1f}, daemon CPU {cpu_millis:.2f} ms per image",
        peer="absent",
        target=f"{E1_TARGET:g}x peer",
        details={**load, "daemon_cpu_ms_per_image": cpu_millis},
    )
    if bench.options.with_peers:
        peer_rate = line.details["peer_rate"] = _pillow_rate(files, seconds)
        line.peer = f"Pillow in {core_count()} processes {peer_rate:,.0f}/s"
        line.ratio = load["rate"] / peer_rate
        line.result = f"{line.ratio:.2f}x peer"
    line.verdict = bench.judge(at_least(line.ratio, E1_TARGET))
    return line


def photo_rows() -> list[Row]:
    return [Row("E1", [Case("E1", E1_WORK, _measure_inline)])]
