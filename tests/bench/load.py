"""Load from `pixmill bench`, and what it costs the host."""

import json
import resource
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from bench import Bench
from daemon import Array, Daemon, Step
from report import Line, at_least
from workload import WrongResult

CHECK_SECONDS = 0.5
WARM_UP_SECONDS = 0.5
GRACE_SECONDS = 60

Report = dict[str, Any]  # What `pixmill bench --json` prints.


@dataclass(frozen=True)
class Load:
    steps: Sequence[Step]
    # One for each request, in turn, as the input "x": an image file or an array.
    inputs: Sequence[bytes | Array]
    concurrency: int
    connections: int
    flags: Sequence[str] = ()
    held: Mapping[str, Array] = field(default_factory=dict)

    def with_flags(self, *flags: str) -> "Load":
        return replace(self, flags=(*self.flags, *flags))

    def sized_by(self, bench: Bench) -> "Load":
        """With the run's --concurrency and --connections, if it has them."""
        concurrency = bench.options.concurrency or self.concurrency
        connections = min(bench.options.connections or self.connections, concurrency)
        return replace(self, concurrency=concurrency, connections=connections)

    def answer(self, daemon: Daemon, index: int) -> Array:
        """The daemon's inline result for one of the inputs."""
        data = self.inputs[index]
        x = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data
        return daemon.compute({"x": x, **self.held}, self.steps)


def _save(data: bytes | Array, path: Path) -> Path:
    if isinstance(data, bytes):
        path.write_bytes(data)
        return path
    np.save(path.with_suffix(".npy"), data)
    return path.with_suffix(".npy")


class Running:
    def __init__(self, process: "subprocess.Popen[str]", seconds: float) -> None:
        self._process, self._seconds = process, seconds

    def ended(self) -> bool:
        return self._process.poll() is not None

    def end_early(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def report(self, allowed_errors: Sequence[str] = ()) -> Report:
        """Waits for the end."""
        out, errors = self._process.communicate(timeout=self._seconds + GRACE_SECONDS)
        if not out:
            raise RuntimeError(f"pixmill bench ended with {self._process.returncode}: {errors}")
        report: Report = json.loads(out)
        if "DATA_LOSS" in report["errors_by_code"]:
            raise WrongResult(f"under load, answers differ from the checked ones: {out}")
        if set(report["errors_by_code"]) - set(allowed_errors) or not report["rate"]:
            raise RuntimeError(f"pixmill bench failed: {errors} {out}")
        return report


@contextmanager
def started(
    bench: Bench, address: str, load: Load, seconds: float, warm_up: float = WARM_UP_SECONDS
) -> Iterator[Running]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "steps.json").write_text(json.dumps(load.steps))
        command = [
            *(str(bench.options.installation.find("bin/pixmill").absolute()), "bench", "--json"),
            *(f"--address={address}", f"--steps={folder / 'steps.json'}"),
            *(f"--concurrency={load.concurrency}", f"--connections={load.connections}"),
            *(f"--seconds={seconds:g}", f"--warmup-seconds={warm_up:g}", *load.flags),
            *(f"--hold={key}={_save(data, folder / key)}" for key, data in load.held.items()),
            *(f"x={_save(data, folder / str(i))}" for i, data in enumerate(load.inputs)),
        ]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
            try:
                yield Running(process, seconds)
            finally:
                process.terminate()  # Before a kill, so that it removes its shared memory.
                try:
                    process.wait(5)
                except subprocess.TimeoutExpired:
                    process.kill()


def time_load(bench: Bench, address: str, load: Load) -> Report:
    with started(bench, address, load, bench.options.seconds) as running:
        return running.report()


def verify_load(bench: Bench, address: str, load: Load) -> None:
    """That each answer, on the load's own transport and in its batches, equals the inline one."""
    with started(bench, address, load.with_flags("--verify"), CHECK_SECONDS, 0) as running:
        running.report()


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_load(bench: Bench, daemon: Daemon, load: Load) -> Report:
    """Verifies and times it. The caller has checked the inline answers against a reference."""
    shared = any(flag.startswith("--shared") for flag in load.flags)
    address = daemon.socket_address if shared else daemon.address
    verify_load(bench, address, load)
    # The daemon's own count takes in the client's warm-up, as the CPU times do.
    before = daemon.cpu_seconds(), _children_cpu_seconds(), daemon.requests_served()
    report = time_load(bench, address, load)
    served = daemon.requests_served() - before[2]
    return {
        **report,
        "concurrency": load.concurrency,
        "connections": load.connections,
        "daemon_resident_bytes": daemon.resident_bytes(),
        "daemon_cpu_ms_per_image": (daemon.cpu_seconds() - before[0]) * 1000 / served,
        "client_cpu_ms_per_image": (_children_cpu_seconds() - before[1]) * 1000 / served,
    }


def rate_text(rate: float) -> str:
    return f"{rate:,.0f}/s" if rate >= 100 else f"{rate:.1f}/s"


def load_text(report: Report) -> str:
    return (
        f"{rate_text(report['rate'])}, p50 {report['p50_ms']:.2f} ms,"
        f" p99 {report['p99_ms']:.2f} ms, mean batch {report['mean_batch_size']:.1f}"
    )


def rate_line(
    bench: Bench,
    line: Line,
    peer: str,
    peer_rate: float | None,
    target: float | None,
    *conditions: bool,
) -> Line:
    """Completes a line whose details are a load's report."""
    line.peer = "absent"
    if peer_rate:
        line.details["peer_rate"] = peer_rate
        line.peer = f"{peer} {rate_text(peer_rate)}"
        line.ratio = line.details["rate"] / peer_rate
        line.result = f"{line.ratio:.2f}x peer"
    if target is not None:
        line.target = f"{target:g}x peer"
        line.verdict = bench.judge(at_least(line.ratio, target), *conditions)
    return line
