"""Row L6, which has no target: small convolutions that share their weights, as one batch."""

import tempfile
from functools import partial

import numpy as np
import reference
from bench import Bench, Case, Row
from conv_rows import MODES, Mode, random_weights
from daemon import Array, Daemon
from one_batch import one_batch_flags, time_as_one_batch
from report import Line, micros_text
from workload import require_close

REQUESTS = 96
CHECKED_EVERY = 7
# C = K, and H = W.
SHAPES = [(512, 7), (128, 28)]


def _micros(daemon: Daemon, mode: Mode, channels: int, side: int) -> float:
    shape = (REQUESTS, 1, side, side, channels)
    images = np.random.default_rng(3).standard_normal(shape, np.float32).astype(mode.dtype)
    weights = random_weights((channels, channels, 3, 3), mode.dtype).distinct
    held = daemon.upload(weights)
    steps = [
        {
            "inputs": ["x", "weights"],
            "conv2d": {"layout": "NHWC", "pads": [1] * 4, "precision": mode.precision},
        }
    ]
    requests = [
        daemon.contract.request({"x": daemon.upload(x), "weights": held}, steps, keep=True)
        for x in images
    ]

    def check(index: int, output: Array) -> None:
        if index % CHECKED_EVERY == 0:
            expected = reference.convolve(images[index], weights, np.arange(side))
            require_close(output, expected, mode.tolerance, f"request {index}", relative=True)

    return time_as_one_batch(daemon, requests, check)[0]


def _measure(work: str, mode: Mode, shape: tuple[int, int], bench: Bench) -> Line:
    flags = one_batch_flags(REQUESTS)
    with bench.own_daemon(*flags) as daemon:
        micros = _micros(daemon, mode, *shape)
    with tempfile.NamedTemporaryFile("w") as tuning:
        print("[any]\nconv.wgmma_team = 1", file=tuning, flush=True)
        with bench.own_daemon(*flags, f"--tuning-file={tuning.name}") as daemon:
            apart = _micros(daemon, mode, *shape)
    line = Line(work, micros_text(micros), peer=f"without shared tiles {micros_text(apart)}")
    line.result, line.details = f"{apart / micros:.2f}x", {"micros": micros, "apart": apart}
    return line


def team_row() -> Row:
    cases = []
    for channels, side in SHAPES:
        for name, mode in MODES.items():
            work = f"{REQUESTS} requests, {mode.dtype.upper()} {mode.precision}"
            work += f", C={channels} H={side}"
            measure = partial(_measure, work, mode, (channels, side))
            cases.append(Case(f"L6.{channels}x{side}.{name}", work, measure))
    return Row("L6", cases)
