"""Rows T1 and T2: JPEG files for a Python program, beside nvJPEG and Pillow."""

import io
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import encoding
import numpy as np
from bench import Bench, Case, Row
from load import rate_line, rate_text
from loader_rows import CPU_BATCH_SIZE, speed_text
from peer import core_count
from photo_rows import mosaics, photo_paths, pillow_rate, torch_device
from PIL import Image
from report import Line

T1_WORK = "Photos to JPEG thumbnails 512 wide"
T2_WORK = "Held 1080p frames to JPEG"


def _batch_size(bench: Bench, on_gpu: int) -> int:
    return bench.options.concurrency or (
        on_gpu if bench.options.device == "gpu" else CPU_BATCH_SIZE
    )


def _measure(bench: Bench, work: str, job: encoding.Job, target: float) -> Line:
    options = bench.options
    program = options.installation.find("bin/pixmilld").absolute()
    flags = [f"--device={options.device}", *options.daemon_flags]
    speed = bench.own_process.call(encoding.pixmill_speed, options.seconds, job, program, flags)
    device, library = torch_device(bench)
    name = f"{library}'s encode alone, through torchvision,"
    peer_rate = bench.try_peer(
        name,
        lambda: bench.peer_process.call(encoding.torchvision_rate, options.seconds, job, device),
    )
    line = Line(work, speed_text(speed), details=asdict(speed))
    return rate_line(bench, line, name, peer_rate, target)


def _with_pillow(
    bench: Bench, line: Line, work: Callable[[Any], bytes], inputs: Sequence[Any]
) -> Line:
    name = f"Pillow in {core_count()} processes"
    if rate := bench.try_peer(name, lambda: pillow_rate(work, inputs, bench.options.seconds)):
        line.details["pillow_rate"] = rate
        line.peer += f"; {name} {rate_text(rate)}"
    return line


def _measure_thumbnails(bench: Bench) -> Line:
    paths = photo_paths(bench)
    files = [path.read_bytes() for path in paths]
    images = [np.asarray(encoding.shrunk(file)) for file in files]
    job = encoding.Job(images, [str(path.absolute()) for path in paths], _batch_size(bench, 256))
    line = _measure(bench, T1_WORK, job, 2.5)
    return _with_pillow(bench, line, encoding.pillow_thumbnail, files)


def _measure_frames(bench: Bench) -> Line:
    files = mosaics([path.read_bytes() for path in photo_paths(bench)], (1920, 1080))
    frames = [Image.open(io.BytesIO(file)).convert("RGB") for file in files]
    job = encoding.Job([np.asarray(frame) for frame in frames], [], _batch_size(bench, 64))
    return _with_pillow(bench, _measure(bench, T2_WORK, job, 2), encoding.pillow_jpeg, frames)


def encoder_rows() -> list[Row]:
    return [
        Row("T1", [Case("T1", T1_WORK, _measure_thumbnails)]),
        Row("T2", [Case("T2", T2_WORK, _measure_frames)]),
    ]
