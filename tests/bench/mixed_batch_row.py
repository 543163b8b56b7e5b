"""Row K9: warps of many sizes as one batch."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import reference
from bench import Bench, Case, Options, Row
from daemon import Array, Daemon, Message
from image_workloads import Geometry, kernel_workloads, turn_matrix
from one_batch import one_batch_flags, time_as_one_batch
from report import Line, micros_text
from workload import Workload, require_close

REQUESTS = 256
SIDES = range(100, 301)
CHECKED_ROWS = 12
TARGET = 0.5
WORK = f"{REQUESTS} warps of {SIDES[0]} to {SIDES[-1]} pixels a side, as one batch"


def _images() -> list[Array]:
    random = np.random.default_rng(9)
    picks = random.choice(len(SIDES) ** 2, REQUESTS, replace=False)
    sizes = (divmod(int(pick), len(SIDES)) for pick in picks)
    return [random.integers(0, 256, (SIDES[h], SIDES[w], 3), dtype=np.uint8) for h, w in sizes]


def _check_and_time(daemon: Daemon, images: Sequence[Array]) -> tuple[float, Message]:
    matrices = [turn_matrix(image.shape[1], image.shape[0]) for image in images]
    requests = [
        daemon.contract.request(
            {"image": daemon.upload(image)}, [{"warp": {"matrix": matrix}}], keep=True
        )
        for image, matrix in zip(images, matrices, strict=True)
    ]

    def check(index: int, output: Array) -> None:
        rows = reference.spread_rows(len(output), CHECKED_ROWS)
        expected = reference.warp(images[index][None], matrices[index], rows)[0]
        require_close(output[rows], expected, 1, f"request {index}")

    return time_as_one_batch(daemon, requests, check)


def _measure(k6: Workload, bench: Bench) -> Line:
    k6_rate = math.prod(k6.output_shape[:3]) / bench.time(k6).micros
    images = _images()
    with bench.own_daemon(*one_batch_flags(REQUESTS)) as daemon:
        micros, stats = _check_and_time(daemon, images)
    rate = sum(image.shape[0] * image.shape[1] for image in images) / micros
    ratio = rate / k6_rate
    return Line(
        WORK,
        f"{micros_text(micros)}, {rate:,.0f} Mpixel/s",
        stats.launches,
        f"K6 {k6_rate:,.0f} Mpixel/s",
        f"{ratio:.2f}x K6",
        f"{TARGET:g}x K6",
        bench.judge(ratio >= TARGET),
        ratio,
        {"micros": micros, "batch_size": stats.batch_size, "kernels": list(stats.kernels)},
    )


def mixed_batch_row(options: Options) -> Row:
    k6 = kernel_workloads(Geometry(options.frames))["K6.plain"]
    return Row("K9", [Case("K9", WORK, partial(_measure, k6), [k6])])
