"""Row K9: warps of many sizes as one batch."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import reference
from bench import Bench, Case, Options, Row
from daemon import CALL_TIMEOUT_SECONDS, Array, Daemon, Message
from image_workloads import Geometry, kernel_workloads, turn_matrix
from report import Line, micros_text
from workload import Workload, median_of, require_close

REQUESTS = 256
SIDES = range(100, 301)
CHECKED_ROWS = 12
# Long enough for every request to arrive. A full batch does not wait it out.
BATCH_DELAY_MICROS = 1_000_000
TARGET = 0.5
WORK = f"{REQUESTS} warps of {SIDES[0]} to {SIDES[-1]} pixels a side, as one batch"


def _images() -> list[Array]:
    random = np.random.default_rng(9)
    picks = random.choice(len(SIDES) ** 2, REQUESTS, replace=False)
    sizes = (divmod(int(pick), len(SIDES)) for pick in picks)
    return [random.integers(0, 256, (SIDES[h], SIDES[w], 3), dtype=np.uint8) for h, w in sizes]


@contextmanager
def _run_together(daemon: Daemon, requests: Sequence[Message]) -> Iterator[list[Message]]:
    calls = [daemon.run.future(request, timeout=CALL_TIMEOUT_SECONDS) for request in requests]
    responses = [call.result() for call in calls]
    yield responses
    daemon.release(response.outputs[0].handle for response in responses)


def _batch_stats(responses: Sequence[Message]) -> Message:
    sizes = Counter(response.stats.batch_size for response in responses)
    if set(sizes) != {REQUESTS}:
        raise RuntimeError(f"not one batch; requests by stats.batch_size: {dict(sizes)}")
    return responses[0].stats


def _check_and_time(daemon: Daemon, images: Sequence[Array]) -> tuple[float, Message]:
    matrices = [turn_matrix(image.shape[1], image.shape[0]) for image in images]
    requests = [
        daemon.contract.request(
            {"image": daemon.upload(image)}, [{"warp": {"matrix": matrix}}], keep=True
        )
        for image, matrix in zip(images, matrices, strict=True)
    ]
    with _run_together(daemon, requests):
        pass  # The compile may split this first batch.
    with _run_together(daemon, requests) as responses:
        stats = _batch_stats(responses)
        for index, (image, matrix) in enumerate(zip(images, matrices, strict=True)):
            rows = reference.spread_rows(len(image), CHECKED_ROWS)
            actual = daemon.download(responses[index].outputs[0].handle)[rows]
            expected = reference.warp(image[None], matrix, rows)[0]
            require_close(actual, expected, 1, f"request {index}")

    def kernel_micros() -> float:
        with _run_together(daemon, requests) as responses:
            return float(_batch_stats(responses).kernel_micros)

    return median_of(kernel_micros), stats


def _measure(k6: Workload, bench: Bench) -> Line:
    k6_rate = math.prod(k6.output_shape[:3]) / bench.time(k6).micros
    images = _images()
    flags = "--batch-delay-us", str(BATCH_DELAY_MICROS), "--max-batch-size", str(REQUESTS)
    with bench.own_daemon(*flags) as daemon:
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
