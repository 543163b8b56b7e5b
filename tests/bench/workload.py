"""A request on held inputs: how it is checked against its reference, and timed."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import grpc
import numpy as np
from daemon import Array, Daemon, Message, Step
from sources import HeldSources, Source

CHECKED_ROWS = 64
WARM_UP_SECONDS = 0.03
MIN_SAMPLES = 3
MAX_SAMPLES = 25
SAMPLING_SECONDS = 1.0


class WrongResult(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Workload:
    work: str
    # All of them go to the first step.
    inputs: tuple[Source, ...]
    steps: list[Step]
    output_shape: tuple[int, ...]
    # output[span][checked], for a span of the first axis.
    reference: Callable[[range], Array]
    checked: tuple[Any, ...] = (...,)
    output_dtype: str = "uint8"
    # The largest difference allowed or, if `relative`, the relative L2 error.
    tolerance: float = 0
    relative: bool = False
    # For a step that needs only part of its input.
    bytes_read: int | None = None
    _expected: dict[range, Array] = field(default_factory=dict, init=False)

    @property
    def bytes_moved(self) -> int:
        read = self.bytes_read or sum(source.nbytes for source in self.inputs)
        return read + math.prod(self.output_shape) * np.dtype(self.output_dtype).itemsize

    def spans(self) -> list[range]:
        """What is checked: a batch's first and last image, or an image's top and bottom rows."""
        count = self.output_shape[0]
        size = 1 if len(self.output_shape) == 4 else min(count, CHECKED_ROWS)
        return [range(start, start + size) for start in sorted({0, count - size})]

    def expected(self, span: range) -> Array:
        if span not in self._expected:
            self._expected[span] = self.reference(span)
        return self._expected[span]

    def forget_expected(self) -> None:
        self._expected.clear()


@dataclass(frozen=True)
class Timing:
    micros: float
    launches: int
    kernels: tuple[str, ...]
    # As Workload.tolerance.
    error: float


def median_of(measure: Callable[[], float]) -> float:
    """Warms up, then takes the median of as many samples as fit in about a second."""
    deadline = time.monotonic() + WARM_UP_SECONDS
    measure()
    while time.monotonic() < deadline:
        measure()
    deadline = time.monotonic() + SAMPLING_SECONDS
    samples = [measure() for _ in range(MIN_SAMPLES)]
    while len(samples) < MAX_SAMPLES and time.monotonic() < deadline:
        samples.append(measure())
    return statistics.median(samples)


def relative_error(actual: Array, expected: Array) -> float:
    exact = expected.astype(np.float64)
    return math.sqrt(np.square(actual - exact).sum() / np.square(exact).sum())


def require_close(
    actual: Array, expected: Array, tolerance: float, where: str, relative: bool = False
) -> float:
    """Returns the error, or raises WrongResult. NaN never passes."""
    if actual.shape != expected.shape:
        raise WrongResult(f"{where}: shape {actual.shape}, expected {expected.shape}")
    if relative:
        error = relative_error(actual, expected)
        if not error <= tolerance:
            raise WrongResult(f"{where}: relative error {error:.2g}, over {tolerance:g}")
        return error
    if np.array_equal(actual, expected):
        return 0
    difference = np.abs(np.subtract(actual, expected, dtype=np.float32))
    wrong = ~(difference <= tolerance)
    if wrong.any():
        first = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
        raise WrongResult(
            f"{where}: {wrong.sum()} of {wrong.size} checked values are off by over {tolerance:g};"
            f" the one at {first} is {actual[first]}, expected {expected[first]}"
        )
    return float(difference.max())


def run_kept(daemon: Daemon, held: HeldSources, workload: Workload) -> Message:
    """Runs it once. The caller releases the output."""
    handles, crops, operands = {}, [], []
    for index, source in enumerate(workload.inputs):
        name = f"input{index}"
        handles[name] = held.handle(source)
        if source.margin:
            height, width = source.shape if len(source.shape) == 2 else source.shape[1:3]
            window = {"x": source.margin, "y": source.margin, "width": width, "height": height}
            crops.append({"inputs": [name], "name": f"window{index}", "crop": window})
            name = f"window{index}"
        operands.append(name)
    first, *rest = workload.steps
    return daemon.keep(handles, [*crops, {"inputs": operands, **first}, *rest])


def _check(daemon: Daemon, workload: Workload, output: Message) -> float:
    shape = tuple(output.shape)
    if shape != workload.output_shape:
        raise WrongResult(f"shape {shape}, expected {workload.output_shape}")
    width = math.prod(shape[1:])
    errors = []
    for span in workload.spans():
        steps: list[Step] = [
            {"reshape": {"shape": [shape[0], width]}},
            {"crop": {"y": span.start, "width": width, "height": len(span)}},
        ]
        part = daemon.compute({"output": output.handle}, steps).reshape(len(span), *shape[1:])
        if part.dtype != workload.output_dtype:
            raise WrongResult(f"type {part.dtype}, expected {workload.output_dtype}")
        where = f"{workload.work}, output[{span.start}:{span.stop}]"
        actual, expected = part[workload.checked], workload.expected(span)
        errors.append(require_close(actual, expected, workload.tolerance, where, workload.relative))
    return max(errors)


def check_and_time(daemon: Daemon, held: HeldSources, workload: Workload) -> Timing:
    first = run_kept(daemon, held, workload)
    try:
        error = _check(daemon, workload, first.outputs[0])
    finally:
        daemon.release([first.outputs[0].handle])

    def kernel_micros() -> float:
        response = run_kept(daemon, held, workload)
        # Not waited for, so that requests follow each other as closely as a peer's calls can.
        releases.append(daemon.start_release([response.outputs[0].handle]))
        return float(response.stats.kernel_micros)

    releases: list[grpc.Future] = []
    micros = median_of(kernel_micros)
    for release in releases:
        release.result()
    if micros <= 0:
        raise WrongResult("stats.kernel_micros is 0, so there is nothing to compare")
    return Timing(micros, first.stats.launches, tuple(first.stats.kernels), error)
