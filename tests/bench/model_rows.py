"""Rows B7 and B8: a model's imported preprocessing, beside transformers and hand-written steps."""

import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

import importing
import numpy as np
from bench import Bench, Case, Row
from feeding import Feed
from loader_rows import CPU_BATCH_SIZE, WINDOWS, photo_files, speed_text
from report import Line, at_least

QWEN_TARGET, IMPORTED_TARGET = 3, 0.95
# The most pixels, as Qwen2-VL's own files and transformers' class have them, and the batch size.
QWEN_CASES = {"B7.full": (12845056, 16), "B7.1mp": (1003520, 32)}
IMPORTED_CASES = {
    "pretrained": "DINOv2's processor, imported",
    "evaluation": "torchvision's evaluation transforms, imported",
    "training": "torchvision's crop, flip and colour jitter, imported",
}


def _feed(bench: Bench, paths: list[Path], batch_size: int) -> Feed:
    on_gpu = bench.options.device == "gpu"
    size, device = (batch_size, "cuda") if on_gpu else (CPU_BATCH_SIZE, "cpu")
    return Feed([str(path.absolute()) for path in paths], np.empty(0), size, device)


def _daemon(bench: Bench) -> tuple[Path, list[str]]:
    options = bench.options
    program = options.installation.find("bin/pixmilld").absolute()
    return program, [f"--device={options.device}", *options.daemon_flags]


def _judge(bench: Bench, line: Line, ratio: float, target: float) -> None:
    line.ratio, line.result = ratio, f"{ratio:.2f}x peer"
    line.verdict = bench.judge(at_least(ratio, target))


def _qwen(work: str, most_pixels: int, batch_size: int, bench: Bench) -> Line:
    line = Line(work, peer="absent", target=f"{QWEN_TARGET}x peer")
    with tempfile.TemporaryDirectory() as folder:
        feed = _feed(bench, photo_files(bench, folder, (1920, 1080)), batch_size)
        arguments = bench.options.seconds, feed, WINDOWS, most_pixels
        own = bench.own_process.call(importing.qwen_speed, *arguments, *_daemon(bench))
        line.pixmill, line.launches, line.details = speed_text(own.speed), own.launches, asdict(own)
        peer = bench.try_peer(
            "transformers",
            lambda: bench.peer_process.call(importing.transformers_speed, *arguments),
        )
    if peer:
        speed, size = peer
        line.peer = f"transformers {speed_text(speed)}; batches of {size}"
        line.details["peer"] = asdict(speed)
        _judge(bench, line, own.speed.rate / speed.rate, QWEN_TARGET)
    return line


def _imported(name: str, bench: Bench) -> Line:
    feed = _feed(bench, photo_files(bench), 256)
    arguments = bench.options.seconds, feed, WINDOWS, name, *_daemon(bench)
    imported, written = bench.own_process.call(importing.paired_speeds, *arguments)
    line = Line(IMPORTED_CASES[name], target=f"{IMPORTED_TARGET}x peer")
    line.pixmill, line.launches = speed_text(imported.speed), imported.launches
    line.peer = f"hand-written {speed_text(written.speed)}, in {written.launches} launches"
    line.details = asdict(imported) | {"peer": asdict(written)}
    _judge(bench, line, imported.speed.rate / written.speed.rate, IMPORTED_TARGET)
    return line


def model_rows() -> list[Row]:
    qwen = []
    for name, (most_pixels, batch_size) in QWEN_CASES.items():
        work = f"Qwen2-VL's preprocessing of 1080p photos, up to {most_pixels:,} pixels"
        qwen.append(Case(name, work, partial(_qwen, work, most_pixels, batch_size)))
    imported = [
        Case(f"B8.{name}", work, partial(_imported, name)) for name, work in IMPORTED_CASES.items()
    ]
    return [Row("B7", qwen), Row("B8", imported)]
