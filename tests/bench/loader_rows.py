"""Rows B1 to B6: photographs from disk to a Python program and its model, beside DALI."""

import io
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import augmenting
import feeding
import numpy as np
from bench import Bench, Case, Row
from feeding import DaliSettings, Feed, Speed
from load import rate_text
from peer import core_count
from photo_rows import (
    PHOTO_STEPS,
    SHORTER_SIDE,
    load_on_device,
    mosaics,
    photo_paths,
    pillow_tensor,
)
from PIL import Image
from report import Line, Verdict, at_least
from workload import WrongResult

HW_DECODER_LOADS = (0.65, 0.9, 1.0)
WINDOWS = 3
# Each of DALI's settings is tried for this share of --seconds, and the best is then timed anew.
TRIAL_SHARE = 1 / 6
CPU_BATCH_SIZE = 4


@dataclass(frozen=True)
class Task:
    work: str
    target: float
    size: tuple[int, int] | None = None  # Of mosaics, in place of the photos themselves.
    batch_size: int = 256
    as_numpy: bool = False
    model: str | None = None
    most_cpu: float | None = None  # As a multiple of the peer's.
    augmented: bool = False
    progressive: bool = False


TASKS = {
    "B1": Task("Photos to CUDA tensors", 2, most_cpu=1.5),
    "B2.1080p": Task("1080p photos to CUDA tensors", 3, (1920, 1080)),
    "B2.12mp": Task("12-megapixel photos to CUDA tensors", 3, (4000, 3000), 64),
    "B3": Task("Photos to NumPy arrays", 0.8, as_numpy=True),
    "B4.inference": Task("ResNet-50's inference, fed with photos", 1, model="inference"),
    "B4.training": Task("ResNet-50 forward and backward, fed with photos", 1, model="training"),
    "B5": Task("Photos with a random crop, flip, colour jitter and blur", 1.5, augmented=True),
    "B6": Task("Progressive photos to CUDA tensors", 1.2, progressive=True),
}


def speed_text(speed: Speed) -> str:
    text = f"{rate_text(speed.rate)}, {speed.cpu_ms:.3f} ms of CPU each"
    return text + (f" ({speed.daemon_cpu_ms:.3f} in the daemon)" if speed.daemon_cpu_ms else "")


def _announce(who: str, speed: Speed) -> Speed:
    print(f"{who}: {speed_text(speed)}", file=sys.stderr, flush=True)
    return speed


def _as_progressive(photo: bytes) -> bytes:
    file = io.BytesIO()
    Image.open(io.BytesIO(photo)).save(file, "JPEG", quality=90, progressive=True)
    return file.getvalue()


def photo_files(
    bench: Bench, folder: str = "", size: tuple[int, int] | None = None, progressive: bool = False
) -> list[Path]:
    """The photos. Mosaics of that size, or progressive copies, are written to the folder."""
    paths = photo_paths(bench)
    if size or progressive:
        files = [path.read_bytes() for path in paths]
        files = mosaics(files, size) if size else list(map(_as_progressive, files))
        paths = [Path(folder, f"{number}.jpg") for number in range(len(files))]
        for path, file in zip(paths, files, strict=True):
            path.write_bytes(file)
    return paths


@contextmanager
def _feed(bench: Bench, task: Task) -> Iterator[Feed]:
    on_gpu = bench.options.device == "gpu"
    with tempfile.TemporaryDirectory() as folder:
        paths = photo_files(bench, folder, task.size, task.progressive)
        yield Feed(
            [str(path.absolute()) for path in paths],
            np.stack([pillow_tensor(path.read_bytes()) for path in paths]).astype(np.float32),
            task.batch_size if on_gpu else CPU_BATCH_SIZE,
            "cuda" if on_gpu else "cpu",
            task.as_numpy,
            task.model,
            task.augmented,
        )


def _load_libraries(bench: Bench, feed: Feed) -> None:
    """In both processes at once, since it takes seconds. A failure comes again when it matters."""
    models = ["torchvision.models"] if feed.model else []
    with ThreadPoolExecutor() as pool:
        pool.submit(bench.own_process.call, feeding.load_libraries, 0, feed.device, *models)
        if bench.options.with_peers:
            names = "nvidia.dali.plugin.pytorch", *models
            pool.submit(bench.peer_process.call, feeding.load_libraries, 0, feed.device, *names)


def _pixmill_speed(bench: Bench, name: str, feed: Feed) -> Speed:
    options = bench.options
    program = options.installation.find("bin/pixmilld").absolute()
    flags = [f"--device={options.device}", *options.daemon_flags]
    steps = augmenting.STEPS if feed.augmented else PHOTO_STEPS
    arguments = feed, WINDOWS, steps, program, flags
    speed = bench.own_process.call(feeding.pixmill_speed, options.seconds, *arguments)
    return _announce(f"{name}, pixmill", speed)


def _dali_speed(
    bench: Bench, name: str, feed: Feed, settings: DaliSettings, trial: bool
) -> Speed | None:
    who = f"{name}, DALI{' tried' if trial else ''} with {settings}"
    seconds = bench.options.seconds * (TRIAL_SHARE if trial else 1)
    arguments = seconds, feed, 1 if trial else WINDOWS, settings, SHORTER_SIDE
    return bench.try_peer(
        who, lambda: _announce(who, bench.peer_process.call(feeding.dali_speed, *arguments))
    )


def _best_dali_settings(bench: Bench, name: str, feed: Feed) -> DaliSettings | None:
    """Varies one setting at a time, and stops at a failure, which costs a new process."""
    cores = core_count()
    best, best_rate = DaliSettings(HW_DECODER_LOADS[0], max(cores // 2, 1)), 0.0
    changes: list[dict] = [{"hw_decoder_load": load} for load in HW_DECODER_LOADS]
    if not feed.model:  # A model leaves DALI's threads idle most of the time.
        changes += [{"threads": max(cores // 4, 1)}, {"threads": cores}]
    for change in [*changes, {"crop_in_decoder": True}]:
        settings = replace(best, **change)
        speed = _dali_speed(bench, name, feed, settings, trial=True)
        if speed is None:
            break
        if speed.rate > best_rate:
            best, best_rate = settings, speed.rate
    return best if best_rate else None


def _add_dali(bench: Bench, name: str, feed: Feed, line: Line) -> Speed | None:
    settings = _best_dali_settings(bench, name, feed)
    speed = _dali_speed(bench, name, feed, settings, trial=False) if settings else None
    if settings and speed:
        line.peer = f"DALI {speed_text(speed)}; {settings}"
        line.details["dali"] = asdict(settings)
    return speed


def _add_command(bench: Bench, name: str, line: Line) -> Speed | None:
    def measure() -> Speed:
        report = load_on_device(bench, [path.read_bytes() for path in photo_paths(bench)], "E3.640")
        daemon, client = report["daemon_cpu_ms_per_image"], report["client_cpu_ms_per_image"]
        return _announce(f"{name}, pixmill bench", Speed(report["rate"], daemon + client, daemon))

    speed = bench.try_peer("pixmill bench", measure)
    if speed:
        line.peer = f"`pixmill bench` through shared memory {speed_text(speed)}"
    return speed


def _add_unfed(bench: Bench, name: str, feed: Feed, line: Line) -> None:
    arguments = bench.options.seconds / 2, feed, WINDOWS
    speed = bench.try_peer(
        "The unfed model", lambda: bench.own_process.call(feeding.unfed_speed, *arguments)
    )
    if speed:
        line.details["unfed_rate"] = _announce(f"{name}, unfed", speed).rate
        line.peer += f"; unfed {rate_text(speed.rate)}"


def _measure(name: str, bench: Bench) -> Line:
    task = TASKS[name]
    line = Line(task.work, peer="absent", target=f"{task.target:g}x peer")
    with _feed(bench, task) as feed:
        if not task.as_numpy:
            _load_libraries(bench, feed)
        own = None
        try:
            own = _pixmill_speed(bench, name, feed)
            line.pixmill = speed_text(own)
            line.details |= asdict(own)
        except Exception as error:  # noqa: BLE001 (the peer's figure is still worth having)
            bench.fail(f"{name} failed: {error!r}\n{error.__cause__ or ''}")
            line.verdict = Verdict.WRONG if isinstance(error, WrongResult) else Verdict.ERROR
        if task.as_numpy:
            peer = _add_command(bench, name, line)
        else:
            peer = _add_dali(bench, name, feed, line)
        if task.model:
            _add_unfed(bench, name, feed, line)
    if peer:
        line.details["peer"] = asdict(peer)
    if own and peer:
        _compare(bench, task, own, peer, line)
    return line


def _compare(bench: Bench, task: Task, own: Speed, peer: Speed, line: Line) -> None:
    line.ratio, cpu_ratio = own.rate / peer.rate, own.cpu_ms / peer.cpu_ms
    line.result = f"{line.ratio:.2f}x peer, with {cpu_ratio:.2f}x its CPU time"
    conditions = [at_least(line.ratio, task.target)]
    if task.most_cpu:
        line.target += f", with at most {task.most_cpu:g}x its CPU time"
        conditions.append(cpu_ratio <= task.most_cpu)
    line.verdict = bench.judge(*conditions)


def loader_rows() -> list[Row]:
    cases = [Case(name, task.work, partial(_measure, name)) for name, task in TASKS.items()]
    names = dict.fromkeys(case.name[:2] for case in cases)
    return [Row(name, [case for case in cases if case.name[:2] == name]) for name in names]
