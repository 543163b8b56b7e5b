"""Rows E4 to E7: what the bus, the wire and batching allow."""

import os
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import rate_peers
import reference
from bench import Bench, Case, Row
from daemon import Array, Daemon, Step
from image_workloads import turn_matrix
from load import Load, Report, load_text, measure_load, rate_line, time_load
from peer import PeerAbsent
from report import Line, micros_text
from workload import require_close

FRAME = 1080, 1920, 3
CHECKED_ROWS = 24
CONNECTIONS = 16
E4_WORK = "1080p frames warped, both ways through shared memory"
E5_WORK = f"{{}} transposes, inline, {CONNECTIONS} connections"
E5_CASES = {"E5.600k": ("600 KB", (400, 500, 3)), "E5.6m": ("6 MB", FRAME)}
E6_WORK = "One client, a 64x64 warp at a time"
E6_TARGET_MICROS = 100
E7_WORK = f"Ten convolutions on [1,32,16,16], held weights, shared memory, {CONNECTIONS} streams"
E7_SHAPE = 1, 32, 16, 16
E7_LAYERS = 10
E7_REQUESTS_PER_STREAM = 16


def noise_images(count: int, shape: tuple[int, ...]) -> list[Array]:
    return list(np.random.default_rng(4).integers(0, 256, (count, *shape), dtype=np.uint8))


def checked_warps(daemon: Daemon, count: int, shape: tuple[int, int, int]) -> Load:
    """One at a time, inline."""
    images, matrix = noise_images(count, shape), turn_matrix(shape[1], shape[0])
    load = Load([{"warp": {"matrix": matrix}}], images, 1, 1)
    rows = reference.spread_rows(shape[0], CHECKED_ROWS)
    for index, image in enumerate(images):
        expected = reference.warp(image[None], matrix, rows)[0]
        require_close(load.answer(daemon, index)[rows], expected, 1, f"image {index}")
    return load


def _time_echo(bench: Bench, load: Load) -> Report:
    root = bench.options.installation.root.absolute()
    program = bench.options.echo or root / "bin/pixmill-echo"
    if not program.is_file():
        raise PeerAbsent(f"there is no {program}; build the target pixmill-echo and give --echo")
    # A package's own gRPC and allocator, which the host may lack.
    environment = {**os.environ, "LD_LIBRARY_PATH": str(root / "lib")}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [program.absolute()], stdin=pipe, stdout=pipe, text=True, env=environment
    ) as server:
        try:
            address = server.stdout.readline().strip() if server.stdout else ""
            if not address:
                raise ChildProcessError(f"{program} did not start")
            return time_load(bench, address, load)
        finally:
            server.kill()


def _measure_frames(bench: Bench) -> Line:
    on_gpu = bench.options.device == "gpu"
    with bench.own_daemon("--allow-shared-memory") as daemon:
        load = replace(
            checked_warps(daemon, 4, FRAME), concurrency=32 if on_gpu else 4, connections=2
        )
        load = load.with_flags("--stream", "--shared=both").sized_by(bench)
        report = measure_load(bench, daemon, load)
    frame_bytes = int(np.prod(FRAME))
    gigabytes = 2 * frame_bytes / 1e9
    line = Line(
        E4_WORK, f"{report['rate'] * gigabytes:.1f} GB/s, {load_text(report)}", details=report
    )
    bus = partial(bench.peer_process.call, rate_peers.bus_rate, 1, frame_bytes)
    peer_rate = bench.try_peer("The bus", bus) if on_gpu else None
    return rate_line(
        bench, line, f"the bus, {(peer_rate or 0) * gigabytes:.0f} GB/s,", peer_rate, 0.7
    )


def _measure_inline(case: str, bench: Bench) -> Line:
    size, shape = E5_CASES[case]
    images = noise_images(2, shape)
    load = Load([{"transpose": {}}], images, 2 * CONNECTIONS, CONNECTIONS).sized_by(bench)
    for index, image in enumerate(images):
        require_close(load.answer(bench.daemon, index), image.swapaxes(0, 1), 0, f"image {index}")
    report = measure_load(bench, bench.daemon, load)
    echo = bench.try_peer("The echo", lambda: _time_echo(bench, load))
    line = Line(E5_WORK.format(size), load_text(report), details={**report, "echo": echo})
    return rate_line(bench, line, "a bare gRPC echo", echo["rate"] if echo else None, 0.9)


def _measure_latency(bench: Bench) -> Line:
    def text(report: Report) -> str:
        p50, p99 = (micros_text(report[key] * 1000) for key in ("p50_ms", "p99_ms"))
        return f"p50 {p50}, p99 {p99}"

    load = checked_warps(bench.daemon, 4, (64, 64, 3))
    report = measure_load(bench, bench.daemon, load)
    echo = bench.try_peer("The echo", lambda: _time_echo(bench, load))
    line = Line(E6_WORK, text(report), peer="absent", details={**report, "echo": echo})
    line.target = f"at most {micros_text(E6_TARGET_MICROS)} more at p50"
    if echo:
        more = (report["p50_ms"] - echo["p50_ms"]) * 1000
        line.peer, line.result = f"a bare gRPC echo, {text(echo)}", f"{micros_text(more)} more"
        line.verdict = bench.judge(more <= E6_TARGET_MICROS)
    return line


def _time_chain(bench: Bench, *daemon_flags: str) -> Report:
    random, channels = np.random.default_rng(7), E7_SHAPE[1]
    inputs = list(random.standard_normal((4, *E7_SHAPE), np.float32))
    # Scaled so that values keep their size from layer to layer.
    weights = random.standard_normal((E7_LAYERS, channels, channels, 3, 3), np.float32)
    weights *= np.float32(np.sqrt(2 / (9 * channels)))
    steps: list[Step] = [
        {
            "inputs": [f"y{i - 1}" if i else "x", f"w{i}"],
            "name": f"y{i}",
            "conv2d": {"pads": [1, 1, 1, 1], "activation": "RELU"},
        }
        for i in range(E7_LAYERS)
    ]
    load = Load(
        steps,
        inputs,
        CONNECTIONS * (E7_REQUESTS_PER_STREAM if bench.options.device == "gpu" else 2),
        CONNECTIONS,
        ["--stream", "--shared=both"],
        {f"w{i}": layer for i, layer in enumerate(weights)},
    )
    with bench.own_daemon("--allow-shared-memory", *daemon_flags) as daemon:
        for index, x in enumerate(inputs):
            y = x.transpose(0, 2, 3, 1)
            for layer in weights:
                y = reference.convolve(y, layer, np.arange(E7_SHAPE[2])).clip(0)
            expected = y.transpose(0, 3, 1, 2)
            require_close(load.answer(daemon, index), expected, 1e-4, f"input {index}", True)
        return measure_load(bench, daemon, load.sized_by(bench))


def _measure_chain(bench: Bench) -> Line:
    report, name = _time_chain(bench), "pixmill with --max-batch-size 1"
    alone = bench.try_peer(name, lambda: _time_chain(bench, "--max-batch-size=1"))
    line = Line(E7_WORK, load_text(report), details={**report, "unbatched": alone})
    return rate_line(bench, line, name, alone["rate"] if alone else None, 3)


def transport_rows() -> list[Row]:
    inline = [
        Case(name, E5_WORK.format(size), partial(_measure_inline, name))
        for name, (size, _) in E5_CASES.items()
    ]
    return [
        Row("E4", [Case("E4", E4_WORK, _measure_frames)]),
        Row("E5", inline),
        Row("E6", [Case("E6", E6_WORK, _measure_latency)]),
        Row("E7", [Case("E7", E7_WORK, _measure_chain)]),
    ]
