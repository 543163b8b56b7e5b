"""What a row is, and the state that rows share during one run."""

import sys
import traceback
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from daemon import Daemon, Installation
from peer import Peer, PeerAbsent, PeerTiming, check_peer
from rate_peers import PeerProcess
from report import Line, Verdict, judge, micros_text
from sources import HeldSources
from workload import Timing, Workload, WrongResult, check_and_time

if TYPE_CHECKING:
    from torch_peers import Cuda

FULL_FRAMES = 32

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    installation: Installation
    photos: Path | None
    device: str
    frames: int
    seconds: float
    conv_algorithm: str | None
    with_peers: bool
    daemon_flags: tuple[str, ...]
    echo: Path | None
    # In place of the end-to-end rows' own.
    concurrency: int | None
    connections: int | None


@dataclass(frozen=True)
class Case:
    """One line of the table. Its name is its row's, with any sub-case after a dot."""

    name: str
    work: str
    measure: Callable[["Bench"], Line]
    # What it will time, so that kernels can be compiled ahead and inputs released after.
    workloads: Sequence[Workload] = ()


@dataclass(frozen=True)
class Row:
    name: str
    cases: Sequence[Case]
    # A closing line from the ratios by case, and whether every case gave one.
    summarize: Callable[["Bench", Mapping[str, float], bool], Line] | None = None


class Bench:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.daemon = self.start_daemon()
        self.held = HeldSources(self.daemon)
        self.cuda: Cuda | None = None
        self.peer_process = PeerProcess()
        self.own_process = PeerProcess()  # For pixmill's Python client.
        # Bytes read and written per microsecond.
        self.copy_rate: float | None = None
        self.failures: list[str] = []
        self._timings: dict[Hashable, Timing] = {}
        self._peer_timings: dict[Hashable, PeerTiming | None] = {}

    def start_daemon(self, *flags: str) -> Daemon:
        options = self.options
        return Daemon(
            options.installation, ["--device", options.device, *options.daemon_flags, *flags]
        )

    @contextmanager
    def own_daemon(self, *flags: str) -> Iterator[Daemon]:
        """For a row that needs other flags."""
        daemon = self.start_daemon(*flags)
        try:
            yield daemon
        finally:
            if not daemon.alive():
                self.fail(f"pixmilld {' '.join(flags)} died:\n{daemon.log_tail()}")
            daemon.stop()

    def revive_daemon(self) -> None:
        """Replaces a daemon that has died, so that the other rows still run."""
        if not self.daemon.alive():
            self.fail(f"pixmilld died:\n{self.daemon.log_tail()}")
            self.daemon.stop()
            self.daemon = self.start_daemon()
            self.held = HeldSources(self.daemon)

    def fail(self, message: str) -> None:
        self.failures.append(message)
        print(message, file=sys.stderr, flush=True)

    def judge(self, *conditions: bool | None, device: str = "gpu") -> Verdict:
        """Targets hold at full size on the device that they were set for."""
        applies = self.options.device == device and self.options.frames == FULL_FRAMES
        return judge(*conditions) if applies else Verdict.NOT_JUDGED

    def time(self, workload: Workload) -> Timing:
        """Checks and times a workload, once per run."""
        key = workload.inputs, repr(workload.steps)
        if key not in self._timings:
            self._timings[key] = check_and_time(self.daemon, self.held, workload)
        return self._timings[key]

    def share_of_copy(self, workload: Workload) -> float | None:
        if self.copy_rate is None:
            return None
        return workload.bytes_moved / self.time(workload).micros / self.copy_rate

    def fastest_peer(self, peers: Sequence[Peer], workload: Workload) -> PeerTiming | None:
        """A peer that fails is reported and left out."""
        if not self.options.with_peers:
            return None
        timings = []
        for peer in peers:
            key = peer.name, workload.inputs, workload.work
            if key not in self._peer_timings:
                self._peer_timings[key] = self._time_peer(peer, workload)
            if timing := self._peer_timings[key]:
                timings.append(timing)
        return min(timings, key=lambda timing: timing.micros, default=None)

    def _time_peer(self, peer: Peer, workload: Workload) -> PeerTiming | None:
        where = f"{peer.name} on {workload.work}"

        def check_and_time_peer() -> PeerTiming | None:
            call = peer.prepare(workload)
            try:
                check_peer(call, workload)
            except WrongResult as error:
                micros = micros_text(call.median_micros())
                self.fail(f"{where} took {micros} but gave a wrong result: {error}")
                return None
            return PeerTiming(peer.name, call.median_micros())

        return self.try_peer(where, check_and_time_peer)

    def try_peer(self, where: str, measure: Callable[[], T]) -> T | None:
        """A peer that is absent or fails is reported, and gives None."""
        if not self.options.with_peers:
            return None
        try:
            return measure()
        except PeerAbsent as error:
            print(f"{where} is absent: {error}", file=sys.stderr, flush=True)
        except Exception:  # noqa: BLE001 (one peer must not stop the run)
            self.fail(f"{where} failed:\n{traceback.format_exc()}")
        return None


def peer_text(peer: PeerTiming | None) -> str:
    return f"{peer.name} {micros_text(peer.micros)}" if peer else "absent"
