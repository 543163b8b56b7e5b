"""Rows F1 to F3: fairness under a flood, and overload without and with deadlines."""

import statistics
import time
from dataclasses import replace

from bench import Bench, Case, Row
from daemon import CALL_TIMEOUT_SECONDS, Daemon, Step
from load import (
    GRACE_SECONDS,
    Load,
    Report,
    measure_load,
    rate_text,
    started,
    time_load,
    verify_load,
)
from report import Line
from transport_rows import checked_warps, noise_images
from workload import require_close

SEED_IMAGE = 72, 128, 3
# PoCL takes seconds over one 4K frame.
FRAME_SIZES = {"gpu": (3840, 2160), "cpu": (640, 360)}
F1_WORK = "64x64 HIGH warps under a flood of LOW 4K warps"
F1_RATE = 300
F1_FLOOD = {"gpu": 256, "cpu": 16}
BATCH_SAMPLES = 5
F2_WORK = "Ten times the device-bound load that the daemon serves"
F2_FACTOR = 10
# Enough that the device, and not gRPC, bounds ten times the rate.
F2_WARPS = {"gpu": 32, "cpu": 2}
# About half a second's work.
F2_QUEUED_BYTES = {"gpu": 8 << 20, "cpu": 2 << 20}
F2_PEAK_CONCURRENCY = {"gpu": 64, "cpu": 8}
F2_CONCURRENCY = 2048
F2_TARGET = 0.9
FLAT_MEMORY = 1.1
F3_WORK = "The same, with deadlines and room to queue it all"
F3_REQUESTS_IN_DEADLINE = 20
F3_TARGET = 0.8
SAMPLE_SECONDS = 0.05


def _checked_frame_work(bench: Bench, daemon: Daemon, warps: int, concurrency: int) -> Load:
    """Small images in and out, and between them an even number of half turns of a whole frame."""
    width, height = FRAME_SIZES[bench.options.device]
    matrix = [-1, 0, width - 1, 0, -1, height - 1]
    turn: Step = {"warp": {"matrix": matrix, "sampling": {"interpolation": "CUBIC"}}}
    steps: list[Step] = [
        {"resize": {"filter": "NEAREST", "width": width, "height": height}},
        *[turn] * warps,
        {"resize": {"filter": "NEAREST", "width": SEED_IMAGE[1], "height": SEED_IMAGE[0]}},
    ]
    images = noise_images(2, SEED_IMAGE)
    load = Load(steps, images, concurrency, 4)
    for index, image in enumerate(images):
        require_close(load.answer(daemon, index), image, 1, f"image {index}")
    return load


def _batch_millis(daemon: Daemon, flood: Load) -> float:
    """The kernels' time of the batches that one more of the flood's requests lands in."""
    request = daemon.contract.request({"x": noise_images(1, SEED_IMAGE)[0]}, flood.steps)
    request.priority = daemon.contract.classes["RunRequest"].Priority.Value("LOW")
    stats = (daemon.run(request, timeout=CALL_TIMEOUT_SECONDS).stats for _ in range(BATCH_SAMPLES))
    return float(statistics.median(each.kernel_micros for each in stats)) / 1000


def _measure_fairness(bench: Bench) -> Line:
    daemon = bench.daemon
    urgent = checked_warps(daemon, 4, (64, 64, 3))
    urgent = urgent.with_flags("--priority=high", f"--rate={F1_RATE}")
    flood = _checked_frame_work(bench, daemon, 2, F1_FLOOD[bench.options.device])
    flood = flood.with_flags("--priority=low")
    verify_load(bench, daemon.address, flood)
    idle = measure_load(bench, daemon, urgent)

    flowing = daemon.requests_served() + flood.concurrency
    with started(bench, daemon.address, flood, bench.options.seconds + GRACE_SECONDS, 0) as running:
        while daemon.requests_served() < flowing and not running.ended():
            time.sleep(SAMPLE_SECONDS)
        busy = time_load(bench, daemon.address, urgent)
        batch_ms = _batch_millis(daemon, flood)
        lasted = not running.ended()
        running.end_early()
        low = running.report()
    if not lasted:
        raise RuntimeError("the flood ended before the measurement did")

    more = busy["p99_ms"] - idle["p99_ms"]
    return Line(
        F1_WORK.replace("4K", "{}x{}".format(*FRAME_SIZES[bench.options.device])),
        f"p50 {busy['p50_ms']:.2f} ms, p99 {busy['p99_ms']:.2f} ms; the flood ran at"
        f" {rate_text(low['rate'])}, mean batch {low['mean_batch_size']:.1f}",
        peer=f"idle p99 {idle['p99_ms']:.2f} ms; one large batch {batch_ms:.2f} ms",
        result=f"{more / batch_ms:.2f} batches more at p99",
        target="at most 1 batch more",
        verdict=bench.judge(more <= batch_ms),
        details={"idle": idle, "flooded": busy, "flood": low, "batch_ms": batch_ms},
    )


def _too_much(load: Load, peak: Report) -> Load:
    return replace(load, concurrency=F2_CONCURRENCY, connections=8).with_flags(
        f"--rate={F2_FACTOR * peak['rate']:.3f}", "--retry-seconds=0", "--verify"
    )


def _against_peak(over: Report, peak: Report, seconds: float) -> tuple[float, float, bool | None]:
    """The multiples of the peak that were offered and answered, and whether that was overload."""
    offered, kept = over["requests"] / seconds / peak["rate"], over["rate"] / peak["rate"]
    # A client that fell behind proves nothing.
    return offered, kept, True if offered >= 0.9 * F2_FACTOR else None


def _measure_overload(bench: Bench) -> Line:
    device, seconds = bench.options.device, 2 * bench.options.seconds
    with bench.own_daemon(f"--max-queued-bytes={F2_QUEUED_BYTES[device]}") as daemon:
        load = _checked_frame_work(bench, daemon, F2_WARPS[device], F2_PEAK_CONCURRENCY[device])
        peak = measure_load(bench, daemon, load)
        at_peak = daemon.resident_bytes()
        too_much = _too_much(load, peak)
        resident = [at_peak]
        with started(bench, daemon.address, too_much, seconds, 0) as running:
            deadline = time.monotonic() + seconds + GRACE_SECONDS
            while not running.ended() and time.monotonic() < deadline:
                resident.append(daemon.resident_bytes())
                time.sleep(SAMPLE_SECONDS)
            over = running.report(allowed_errors=["RESOURCE_EXHAUSTED"])

    middle = len(resident) // 2
    early, late = max(resident[: middle + 1]), max(resident[middle:])
    offered, kept, overloaded = _against_peak(over, peak, seconds)
    return Line(
        F2_WORK,
        f"{rate_text(over['rate'])} with {offered:.1f}x peak offered, {over['errors']:,} refused;"
        f" resident {early >> 20:,} MiB in the first half, {late >> 20:,} MiB in the second",
        peer=f"its peak, {rate_text(peak['rate'])} in {at_peak >> 20:,} MiB",
        result=f"{kept:.2f}x peak",
        target=f"{F2_TARGET:g}x peak, flat memory",
        verdict=bench.judge(overloaded, kept >= F2_TARGET, late <= FLAT_MEMORY * early),
        ratio=kept,
        details={"peak": peak, "overloaded": over, "resident_bytes": resident},
    )


def _measure_deadlines(bench: Bench) -> Line:
    device, seconds, daemon = bench.options.device, 2 * bench.options.seconds, bench.daemon
    load = _checked_frame_work(bench, daemon, F2_WARPS[device], F2_PEAK_CONCURRENCY[device])
    peak = measure_load(bench, daemon, load)
    deadline = F3_REQUESTS_IN_DEADLINE / peak["rate"]
    too_much = _too_much(load, peak).with_flags(f"--timeout={deadline:.4f}")
    with started(bench, daemon.address, too_much, seconds, 0) as running:
        over = running.report(allowed_errors=["RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"])
    offered, kept, overloaded = _against_peak(over, peak, seconds)
    return Line(
        F3_WORK,
        f"{rate_text(over['rate'])} within {deadline * 1000:.0f} ms, with {offered:.1f}x peak"
        f" offered; {over['errors_by_code'].get('DEADLINE_EXCEEDED', 0):,} expired",
        peer=f"its peak, {rate_text(peak['rate'])}",
        result=f"{kept:.2f}x peak",
        target=f"{F3_TARGET:g}x peak",
        verdict=bench.judge(overloaded, kept >= F3_TARGET),
        ratio=kept,
        details={"peak": peak, "overloaded": over},
    )


def scheduler_rows() -> list[Row]:
    return [
        Row("F1", [Case("F1", F1_WORK, _measure_fairness)]),
        Row("F2", [Case("F2", F2_WORK, _measure_overload)]),
        Row("F3", [Case("F3", F3_WORK, _measure_deadlines)]),
    ]
