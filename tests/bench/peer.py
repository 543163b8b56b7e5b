"""What all peers share: a prepared call, its loose check, and timing on the host."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from daemon import Array
from workload import Workload, WrongResult, median_of, relative_error

COPY_BYTES = 256 << 20


class PeerAbsent(Exception):
    """The peer's library is not installed."""


@dataclass(frozen=True)
class PeerCall:
    """A peer with its inputs in place."""

    # Runs it, and returns a span of its output's first axis in the workload's terms.
    output: Callable[[range], Array]
    median_micros: Callable[[], float]
    # A relative L2 error. Loose, since peers round and treat borders in their own ways.
    tolerance: float = 0.1


@dataclass(frozen=True)
class Peer:
    name: str
    prepare: Callable[[Workload], PeerCall]


@dataclass(frozen=True)
class PeerTiming:
    name: str
    micros: float


def check_peer(call: PeerCall, workload: Workload) -> None:
    for span in workload.spans():
        actual, expected = call.output(span)[workload.checked], workload.expected(span)
        if actual.shape != expected.shape:
            raise WrongResult(f"shape {actual.shape}, expected {expected.shape}")
        error = relative_error(actual, expected)
        if not error <= call.tolerance:
            raise WrongResult(f"relative error {error:.2g}, over {call.tolerance:g}")


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def host_micros(call: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return (time.perf_counter() - start) * 1e6

    return median_of(once)


def host_copy_rate() -> float:
    """Bytes read and written per microsecond by memcpy on all cores."""
    cores = core_count()
    source = np.resize(np.frombuffer(os.urandom(1 << 20), np.uint8), COPY_BYTES)
    sources, targets = np.array_split(source, cores), np.array_split(np.empty_like(source), cores)
    with ThreadPoolExecutor(cores) as pool:
        return 2 * COPY_BYTES / host_micros(lambda: list(pool.map(np.copyto, targets, sources)))
