"""What `pixmill bench` and the library under it put on the wire, as stand-in servers see it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from harness import BUILD, TRANSPOSE, Daemon, closed_port, environment, pixmill

pytestmark = pytest.mark.usefixtures("pixels")


SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"
FULL_FOR_1_MS = b"\x22\x04\x08\x08\x28\x01"  # A RunResponse whose error has a hint.


@contextlib.contextmanager
def serving(run, stream=None, health=SERVING):
    def watch(_, context):
        ended = threading.Event()
        context.add_callback(ended.set)
        yield health
        ended.wait(60)

    server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.max_receive_message_length", -1)])
    one_at_a_time = threading.Lock()

    def locked_run(request, context):
        with one_at_a_time:
            return run(request, context)

    methods = {
        "Run": grpc.unary_unary_rpc_method_handler(locked_run),
        "RunStream": grpc.stream_stream_rpc_method_handler(stream),
    }
    service = grpc.method_handlers_generic_handler("pixmill.v1.Pixmill", methods)
    watches = {"Watch": grpc.unary_stream_rpc_method_handler(watch)}
    checks = grpc.method_handlers_generic_handler("grpc.health.v1.Health", watches)
    server.add_generic_rpc_handlers([service, checks])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def bench(address, flags):
    return pixmill(
        "bench", address, "-s", TRANSPOSE, "--warmup-seconds=0", "--json", *flags.split()
    )


def test_connections_are_separate_and_files_take_turns():
    calls = []

    def run(request, context):
        calls.append((context.peer(), request))
        return b""

    with serving(run) as address:
        bench(address, "--concurrency 6 --connections 3 --requests 60 in.png in.npy")
    peers, requests = zip(*calls[2:], strict=True)  # After one trial of each file.
    assert len(set(peers)) == 3
    assert list(Counter(requests).values()) == [30, 30]


def test_failures_are_counted_and_fail_the_command():
    calls = []

    def run(request, context):
        calls.append(request)
        if len(calls) % 4 == 0:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "full")
        return b"\x12\x00\x1a\x02\x10\x07"  # An output, then stats with a batch size of 7.

    with serving(run) as address:
        done = bench(address, "--requests 20 in.npy")
    report = json.loads(done.stdout)
    assert (report["requests"], report["errors"], report["mean_batch_size"]) == (20, 5, 7)
    assert report["rate"] == pytest.approx(15 / report["seconds"], rel=1e-2)
    assert done.returncode == 1
    assert re.fullmatch(
        r"pixmill: 5 requests failed; one said: full \(request \w+\)\n", done.stderr
    )


def report_of(done):
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def noting(calls):
    def run(request, _):
        calls.append(request)
        return b""

    return run


def test_a_full_daemons_hint_is_waited_out():
    times = []

    def run(_, context):
        times.append(time.monotonic())
        if len(times) % 2 == 1:
            context.set_trailing_metadata([("grpc-retry-pushback-ms", "150")])
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "full")
        return b""

    with serving(run) as address:
        assert report_of(bench(address, "--concurrency 1 --requests 2 in.npy"))["retries"] == 2
        assert min(np.diff(times)[::2]) >= 0.149
        assert bench(address, "--retry-seconds 0 in.npy").returncode == 3
    assert len(times) == 7


@pytest.mark.parametrize("code,repeated", [("UNAVAILABLE", True), ("INTERNAL", False)])
def test_a_large_request_is_sent_again_if_that_may_help(code, repeated):
    np.save("large.npy", np.zeros(6 << 20, np.uint8))
    sizes = []

    def run(request, context):
        sizes.append(len(request))
        if len(sizes) == 2:
            context.abort(grpc.StatusCode[code], "not this time")
        return b""

    with serving(run) as address:
        report = json.loads(bench(address, "--requests 1 large.npy").stdout)
    assert report["errors_by_code"] == ({} if repeated else {code: 1})
    assert len(sizes) == 2 + repeated
    assert min(sizes) > 6 << 20


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_calls_spread_over_the_healthy_replicas(host):
    first, second, sick = [], [], []
    with (
        serving(noting(first)) as a,
        serving(noting(second)) as b,
        serving(noting(sick), health=NOT_SERVING) as c,
        closed_port() as d,
    ):
        addresses = f"{a},{b},{c},{d}".replace("127.0.0.1", host)
        report_of(bench(addresses, "--requests 200 --rate 400 --concurrency 2 in.npy"))
    assert len(first) + len(second) == 201
    assert first and second and not sick


def test_a_replica_that_drains_is_better_than_none():
    with serving(noting([]), health=NOT_SERVING) as draining, closed_port() as gone:
        assert report_of(bench(f"{draining},{gone}", "--requests 5 in.npy"))["requests"] == 5


def test_a_stream_outlives_refusals_and_breaks():
    answered = []

    def stream(requests, context):
        for index, request in enumerate(requests):
            if index == 7:
                context.abort(grpc.StatusCode.UNAVAILABLE, "stopping")
            if index != 2:
                answered.append(request)
            yield FULL_FOR_1_MS if index == 2 else b""

    with serving(noting([]), stream) as address:
        report = report_of(bench(address, "--stream --concurrency 4 --requests 30 in.npy"))
    assert len(answered) >= report["requests"] == 30
    assert report["retries"] >= 8


def test_a_stream_that_hangs_ends_at_the_timeout():
    def stream(requests, _):
        yield from (b"" for _ in requests if False)

    with serving(noting([]), stream) as address:
        done = bench(address, "--stream --timeout 2 --requests 1 in.npy")
    assert json.loads(done.stdout)["errors_by_code"] == {"DEADLINE_EXCEEDED": 1}


def test_verify_notices_a_different_answer():
    answers = iter(b"aaba")
    with serving(lambda *_: b"\x12\x03\x2a\x01" + bytes([next(answers)])) as address:
        done = bench(address, "--verify --requests 3 in.npy")
    assert json.loads(done.stdout)["errors_by_code"] == {"DATA_LOSS": 1}


def test_priority_and_rate():
    calls = []
    with serving(noting(calls)) as address:
        report = report_of(bench(address, "--priority high --rate 20 --requests 6 in.npy"))
    assert all(call.endswith(b"\x30\x03") for call in calls)
    assert report["seconds"] >= 0.249


@pytest.fixture(scope="module")
def sharing():
    with Daemon(allow_shared_memory=True) as running:
        yield running


@pytest.mark.parametrize(
    "flags", ["--stream", "--shared inputs", "--shared outputs", "--shared both --stream"]
)
def test_each_transport_gives_the_same_answers(sharing, pixels, flags):
    np.save("other.npy", pixels[:20])
    load = "--verify --concurrency 5 --connections 2 --requests 40 in.npy other.npy"
    assert report_of(bench(sharing.address, f"{flags} {load}"))["requests"] == 40
    assert sharing.metric("pixmill_regions") == 0


def test_a_signal_ends_the_load_with_a_report_and_no_shared_memory(sharing):
    flags = ["-s", TRANSPOSE, "--shared=both", "--seconds=60", "--warmup-seconds=0", "--json"]
    command = [BUILD / "bin/pixmill", "bench", "--address", sharing.address, *flags, "in.npy"]
    enough = sharing.metric("pixmill_requests_total") + 5
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as process:

        def its_regions():
            return [n for n in os.listdir("/dev/shm") if n.startswith(f"pixmill-{process.pid}-")]

        while process.poll() is None and sharing.metric("pixmill_requests_total") < enough:
            time.sleep(0.02)
        assert len(its_regions()) == 1
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate(timeout=30)[0])
    assert (process.returncode, report["errors"], its_regions()) == (0, 0, [])
