"""What `pixmill bench` puts on the wire, as seen by a server that only keeps notes."""

import contextlib
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from harness import TRANSPOSE, pixmill

pytestmark = pytest.mark.usefixtures("pixels")


@contextlib.contextmanager
def serving(run):
    server = grpc.server(ThreadPoolExecutor(1))
    methods = {"Run": grpc.unary_unary_rpc_method_handler(run)}
    service = grpc.method_handlers_generic_handler("pixmill.v1.Pixmill", methods)
    server.add_generic_rpc_handlers([service])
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
    assert (done.returncode, done.stderr) == (1, "pixmill: 5 requests failed; one said: full\n")
