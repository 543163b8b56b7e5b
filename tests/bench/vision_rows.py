"""Group V, the kernels beside CV-CUDA, and the same work on unusual pixels (U)."""

import statistics
from collections.abc import Mapping
from functools import partial

from bench import Bench, Case, Options, Row
from image_workloads import Geometry
from kernel_rows import add_peer, measure_neighbour, timed_line, worst_neighbour
from report import Line, at_least
from vision_workloads import narrow_concat, vision_workloads
from workload import Workload

MEAN_TARGET = 2
# A row meets its target by either.
TIMES_PEER, SHARE_OF_COPY = 1.2, 0.85


def _measure(name: str, workload: Workload, bench: Bench) -> Line:
    line, peers = timed_line(bench, workload), []
    if bench.cuda:
        from cvcuda_peers import cvcuda_peers

        peers = cvcuda_peers(name)
    add_peer(line, bench.fastest_peer(peers, workload))
    near_copy = at_least(bench.share_of_copy(workload), SHARE_OF_COPY)
    line.target = f"{TIMES_PEER:g}x peer, or {SHARE_OF_COPY:.0%} of copy"
    line.verdict = bench.judge(near_copy or at_least(line.ratio, TIMES_PEER))
    return line


def _mean(bench: Bench, ratios: Mapping[str, float], complete: bool) -> Line:
    mean = statistics.geometric_mean(ratios.values())
    return Line(
        f"Geometric mean of {len(ratios)}",
        result=f"{mean:.2f}x peer",
        target=f"{MEAN_TARGET:g}x peer",
        verdict=bench.judge(mean >= MEAN_TARGET if complete else None),
        ratio=mean,
    )


def cvcuda_row(options: Options) -> Row:
    cases = [
        Case(f"V.{name}", each.work, partial(_measure, name, each), [each])
        for name, each in vision_workloads(Geometry(options.frames)).items()
    ]
    return Row("V", cases, _mean)


def unusual_row(options: Options) -> Row:
    count = options.frames
    geometries = {
        "odd": ("one pixel less each way", Geometry(count, 1079, 1919)),
        "c1": ("1 channel", Geometry(count, channels=1)),
        "c4": ("4 channels", Geometry(count, channels=4)),
        "f32": ("FLOAT32", Geometry(count, dtype="float32")),
    }
    bases = vision_workloads(Geometry(count))
    cases = []
    for variant, (label, geometry) in geometries.items():
        for name, workload in vision_workloads(geometry).items():
            base = bases[name]
            if workload.inputs != base.inputs:  # The NV12 frame has one size.
                work = f"{base.work}; {label}"
                measure = partial(measure_neighbour, work, workload, base)
                cases.append(Case(f"U.{name}.{variant}", work, measure, [workload, base]))
    for inputs in (3, 16, 64):
        each = narrow_concat(count, inputs)
        alone = partial(timed_line, workload=each)
        cases.append(Case(f"U.concat.{inputs}", each.work, alone, [each]))
    return Row("U", sorted(cases, key=lambda case: case.name), worst_neighbour)
