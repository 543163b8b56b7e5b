"""Rows K1 to K8, their neighbours (N), the other operators (O), and P1."""

import statistics
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial

from bench import Bench, Case, Options, Row, peer_text
from image_workloads import Geometry, kernel_workloads, other_workloads
from opencv_peers import OPENCV_PEERS
from peer import PeerTiming
from report import Line, at_least, micros_text
from workload import Workload


@dataclass(frozen=True)
class Target:
    share_of_copy: float | None = None
    # None where no library does the work.
    times_peer: float | None = 1
    max_launches: int | None = None

    def __str__(self) -> str:
        parts = [
            self.share_of_copy and f"{self.share_of_copy:.0%} of copy",
            self.times_peer and f"{self.times_peer:g}x peer",
            self.max_launches and f"{self.max_launches} launches at most",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))


TARGETS = {
    "K1": Target(0.90),
    "K2": Target(0.70),
    "K3": Target(0.85),
    "K4.width": Target(0.92),
    "K4.channel": Target(0.75),
    "K4.requantize": Target(0.70, times_peer=None),
    "K5.float": Target(0.98, times_peer=0.95),
    "K5.frames": Target(0.98, times_peer=None),
    "K6.plain": Target(times_peer=3),
    "K6.quantized": Target(times_peer=3),
    "K7": Target(times_peer=3),
    "K8": Target(0.25, max_launches=2),
}
P1_TARGET = 0.7


def timed_line(bench: Bench, workload: Workload) -> Line:
    timing, share = bench.time(workload), bench.share_of_copy(workload)
    return Line(
        workload.work,
        micros_text(timing.micros),
        timing.launches,
        result="-" if share is None else f"{share:.1%} of copy",
        details={**asdict(timing), "bytes": workload.bytes_moved, "share_of_copy": share},
    )


def _lead_with_ratio(line: Line, ratio: float, yardstick: str) -> None:
    line.ratio = ratio
    line.result = f"{ratio:.2f}x {yardstick}" + ("" if line.result == "-" else f", {line.result}")


def add_peer(line: Line, peer: PeerTiming | None) -> None:
    line.peer = peer_text(peer)
    if peer:
        line.details["peer"] = asdict(peer)
        _lead_with_ratio(line, peer.micros / line.details["micros"], "peer")


def _measure_kernel(name: str, workload: Workload, bench: Bench) -> Line:
    line, target = timed_line(bench, workload), TARGETS[name]
    conditions = []
    if target.share_of_copy:
        conditions.append(at_least(bench.share_of_copy(workload), target.share_of_copy))
    if target.times_peer:
        peers = bench.cuda.kernel_peers(name) if bench.cuda else []
        add_peer(line, bench.fastest_peer(peers, workload))
        conditions.append(at_least(line.ratio, target.times_peer))
    if target.max_launches:
        conditions.append(bench.time(workload).launches <= target.max_launches)
    line.target, line.verdict = str(target), bench.judge(*conditions)
    return line


def kernel_rows(options: Options) -> list[Row]:
    cases: dict[str, list[Case]] = {}
    for name, workload in kernel_workloads(Geometry(options.frames)).items():
        case = Case(name, workload.work, partial(_measure_kernel, name, workload), [workload])
        cases.setdefault(name.partition(".")[0], []).append(case)
    return [Row(name, row_cases) for name, row_cases in cases.items()]


def measure_neighbour(work: str, workload: Workload, base: Workload, bench: Bench) -> Line:
    line = timed_line(bench, workload)
    rate, base_rate = (each.bytes_moved / bench.time(each).micros for each in (workload, base))
    line.work = work
    _lead_with_ratio(line, rate / base_rate, "the usual size's bytes/s")
    return line


def worst_neighbour(_bench: Bench, ratios: Mapping[str, float], _complete: bool) -> Line:
    worst = min(ratios, key=lambda name: ratios[name])
    result = f"{ratios[worst]:.2f}x the usual size's bytes/s"
    return Line(f"Worst of {len(ratios)}: {worst}", result=result, ratio=ratios[worst])


def neighbour_row(options: Options) -> Row:
    count = options.frames
    geometries = {
        "odd": ("one pixel less each way", Geometry(count, 1079, 1919, side=8191)),
        "c1": ("1 channel", Geometry(count, channels=1)),
        "c4": ("4 channels", Geometry(count, channels=4)),
        "offset": ("cropped at (1, 1)", Geometry(count, margin=1)),
    }
    bases = kernel_workloads(Geometry(count))
    cases = []
    for variant, (label, geometry) in geometries.items():
        for name, workload in kernel_workloads(geometry).items():
            base = bases[name]
            if workload.inputs == base.inputs:  # The matrices have no channels to vary.
                continue
            if name == "K3" and geometry.channels == 1:  # NHWC is already NCHW: nothing moves.
                continue
            work = f"{base.work}; {label}"
            measure = partial(measure_neighbour, work, workload, base)
            cases.append(Case(f"N.{name}.{variant}", work, measure, [workload, base]))
    return Row("N", sorted(cases, key=lambda case: case.name), worst_neighbour)


def other_operators_row(options: Options) -> Row:
    cases = [
        Case(f"O.{name}", workload.work, partial(timed_line, workload=workload), [workload])
        for name, workload in other_workloads(options.frames).items()
    ]
    return Row("O", cases)


def _measure_against_opencv(name: str, workload: Workload, bench: Bench) -> Line:
    line = timed_line(bench, workload)
    add_peer(line, bench.fastest_peer([OPENCV_PEERS[name]], workload))
    return line


def _mean_against_opencv(bench: Bench, ratios: Mapping[str, float], complete: bool) -> Line:
    mean = statistics.geometric_mean(ratios.values())
    return Line(
        f"Geometric mean of {len(ratios)}",
        result=f"{mean:.2f}x peer",
        target=f"{P1_TARGET:g}x peer",
        verdict=bench.judge(mean >= P1_TARGET if complete else None, device="cpu"),
        ratio=mean,
    )


def opencv_row(options: Options) -> Row:
    cases = [
        Case(f"P1.{name}", each.work, partial(_measure_against_opencv, name, each), [each])
        for name, each in kernel_workloads(Geometry(options.frames)).items()
        if name in OPENCV_PEERS
    ]
    return Row("P1", cases, _mean_against_opencv)
