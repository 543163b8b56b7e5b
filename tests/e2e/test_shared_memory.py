"""Regions and spans, with clients that misbehave."""

import io
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from harness import Daemon
from PIL import Image
from raw import (
    TRANSPOSE,
    Connection,
    SharedMemory,
    array_of,
    eventually,
    message,
    noise,
    refused,
    request,
    span,
    tensor,
)

MIB = 1 << 20


@pytest.fixture(scope="module")
def client():
    with Daemon(allow_shared_memory="true") as daemon, Connection(daemon.address) as connection:
        yield connection


@pytest.fixture
def memory():
    with SharedMemory(16 * MIB) as made:
        yield made


def through(region, x, source, target, steps=TRANSPOSE, room=None):
    return request(
        steps,
        tensor(x, shared=span(region, source, x.nbytes)),
        outputs=[{"shared": span(region, target, x.nbytes if room is None else room)}],
    )


@pytest.mark.parametrize("shape", [(0, 5, 5, 3), (7, 9, 3), (700, 900, 3)])
def test_only_the_output_is_written_at_any_offset(client, memory, shape):
    x = noise(*shape)
    region = client.register(memory, offset=4099)
    inside = memory.bytes[4099:]
    memory.bytes[:] = 7
    inside[1 : 1 + x.nbytes] = x.ravel()
    expected = memory.bytes.copy()
    expected[4099 + 3 * MIB + 5 :][: x.nbytes] = x.swapaxes(0, 1).ravel()
    [output] = client.Run(through(region, x, 1, 3 * MIB + 5, room=4 * MIB)).outputs
    assert (output.shared.offset, output.shared.size) == (3 * MIB + 5, x.nbytes)
    np.testing.assert_array_equal(memory.bytes, expected)


def test_a_batch_joins_its_transfers_and_writes_nothing_between_spans(memory):
    size = 301 * 299
    places = [3, 3 + size, 3 + 2 * size, MIB, MIB + 100_001, MIB + 200_002, MIB + 300_003, 2 * MIB]
    settings = {"max_batch_size": len(places), "batch_delay_us": 60_000_000}
    with (
        Daemon(allow_shared_memory="true", **settings) as daemon,
        Connection(daemon.address) as client,
    ):
        region = client.register(memory)
        memory.bytes[:] = 7
        expected, requests = memory.bytes.copy(), []
        for at in reversed(places):
            x = noise(301, 299, seed=at)
            expected[at:][:size] = x.T.ravel()
            requests.append(request(TRANSPOSE, x, outputs=[{"shared": span(region, at, size)}]))
        answers = client.RunStream(iter(requests), timeout=120)
        assert [answer.stats.batch_size for answer in answers] == [len(places)] * len(places)
        np.testing.assert_array_equal(memory.bytes, expected)


def test_one_step_can_go_to_two_spans_inline_and_a_handle(client, memory):
    x, region = noise(400, 300), client.register(memory)
    spans = [{"shared": span(region, at, x.nbytes)} for at in (0, MIB)]
    outputs = client.Run(request(TRANSPOSE, x, outputs=[*spans, {}, {"keep": True}])).outputs
    for at in (0, MIB):
        np.testing.assert_array_equal(memory.bytes[at:][: x.nbytes], x.T.ravel())
    np.testing.assert_array_equal(array_of(outputs[2]), x.T)
    np.testing.assert_array_equal(client.run(TRANSPOSE, outputs[3].handle), x)


def test_strided_inputs_and_steps_that_launch_nothing(client, memory):
    x, region = noise(600, 500), client.register(memory)
    memory.bytes[: x.nbytes] = x.ravel()
    window = tensor(x[:, :300], shared=span(region, 0, x.nbytes), strides=[500, 1])
    np.testing.assert_array_equal(client.run(TRANSPOSE, window), x[:, :300].T)
    flatten = [{"reshape": {"shape": [-1]}}]
    np.testing.assert_array_equal(
        client.run(flatten, tensor(x, shared=span(region, 0, MIB))), x.ravel()
    )
    client.Run(through(region, x, 0, MIB, flatten))
    np.testing.assert_array_equal(memory.bytes[MIB:][: x.nbytes], x.ravel())


def test_a_span_that_comes_back_inline_counts_against_the_queue(memory):
    settings = {"allow_shared_memory": "true", "max_queued_bytes": "8MiB"}
    with Daemon(**settings) as daemon, Connection(daemon.address) as client:
        whole = tensor(memory.bytes, shared=span(client.register(memory), 0, memory.size))
        with refused("INVALID_ARGUMENT", "max-queued-bytes"):
            client.run([{"reshape": {"shape": [1, -1]}}], whole)


def test_a_file_in_and_a_file_out(client, memory):
    x, region, file = noise(200, 300, 3), client.register(memory), io.BytesIO()
    Image.fromarray(x).save(file, "PNG")
    png = np.frombuffer(file.getvalue(), np.uint8)
    memory.bytes[: png.size] = png
    steps = [{"decode": {}}, *TRANSPOSE, {"encode": {"format": "PNG"}}]
    with refused("INVALID_ARGUMENT", "needs"):
        client.Run(through(region, png, 0, MIB, steps, room=1000))
    assert not memory.bytes[MIB:].any()
    size = client.Run(through(region, png, 0, MIB, steps, room=MIB)).outputs[0].shared.size
    written = Image.open(io.BytesIO(memory.bytes[MIB:][:size].tobytes()))
    np.testing.assert_array_equal(written, x.swapaxes(0, 1))


def test_bad_spans_are_refused_with_nothing_written(client, memory):
    x = noise(400, 300)
    region, again = client.register(memory), client.register(memory, offset=100)
    good = {"shared": span(region, 2 * MIB, x.nbytes)}
    for bad, cause in [
        (span(region, MIB, x.nbytes - 1), "needs"),
        (span(region, x.nbytes - 1, MIB), "overlaps input"),
        (span(again, x.nbytes - 101, MIB), "overlaps input"),
        (span(region, 2 * MIB + 1, MIB), "overlaps outputs[0]"),
        (span(region, -1, MIB), "outside"),
        (span(region, 2**63 - 1, 2**63 - 1), "outside"),
    ]:
        source = tensor(x, shared=span(region, 0, x.nbytes))
        memory.bytes[: x.nbytes] = 1
        with refused("INVALID_ARGUMENT", cause):
            client.Run(request(TRANSPOSE, source, outputs=[good, {"shared": bad}]))
        assert not memory.bytes[x.nbytes :].any()
    with refused("INVALID_ARGUMENT", "shared.size"):
        client.run(TRANSPOSE, tensor(x, shared=span(region, 0, 5)))
    with refused("INVALID_ARGUMENT", "not both"):
        client.Run(request(TRANSPOSE, x, outputs=[good | {"keep": True}]))
    with refused("NOT_FOUND", "region"):
        client.Run(through("unknown", x, 0, MIB))


@pytest.mark.parametrize(
    "fields,code",
    [
        ({"key": "/../../etc/hostname"}, "INVALID_ARGUMENT"),
        ({"key": "/a\0b"}, "INVALID_ARGUMENT"),
        ({"key": ""}, "INVALID_ARGUMENT"),
        ({"key": "/pixmill-test-absent"}, "NOT_FOUND"),
        ({"size": 0}, "INVALID_ARGUMENT"),
        ({"offset": -4096}, "INVALID_ARGUMENT"),
        ({"offset": 16 * MIB}, "INVALID_ARGUMENT"),
        ({"offset": 2**63 - 1}, "INVALID_ARGUMENT"),
    ],
)
def test_bad_registrations_are_refused(client, memory, fields, code):
    with refused(code):
        client.RegisterRegion(
            message("RegisterRegionRequest", **({"key": memory.key, "size": 1} | fields))
        )


def test_an_unlinked_region_goes_on_working_and_a_shrunk_one_never_again(client, memory):
    x, region = noise(400, 300), client.register(memory)
    memory.unlink()
    memory.bytes[: x.nbytes] = x.ravel()
    client.Run(through(region, x, 0, MIB))
    np.testing.assert_array_equal(memory.bytes[MIB:][: x.nbytes], x.T.ravel())
    for size in (4096, memory.size):
        os.ftruncate(memory.file, size)
        with refused("FAILED_PRECONDITION", "shrunk"):
            client.Run(through(region, x, 0, MIB))
    client.unregister(region)


@pytest.mark.parametrize("shrunk", [0, MIB])
def test_a_region_that_shrank_and_grew_again_between_requests_is_noticed(client, memory, shrunk):
    x, region = noise(400, 300), client.register(memory)
    client.Run(through(region, x, 0, MIB))
    os.ftruncate(memory.file, shrunk)
    os.ftruncate(memory.file, memory.size)
    with refused("FAILED_PRECONDITION", "shrunk"):
        client.Run(through(region, x, 0, MIB))
    client.unregister(region)


@pytest.mark.parametrize("side", [20, 1500])
def test_shrinking_after_the_check_harms_nobody_else(side):
    """The batch's delay puts the shrinking between the request's check and its copies."""
    x = noise(side, side)
    with (
        Daemon(allow_shared_memory="true", batch_delay_us=60_000_000, max_batch_size=2) as daemon,
        Connection(daemon.address) as client,
        SharedMemory(16 * MIB) as memory,
    ):
        doomed = client.Run.future(through(client.register(memory), x, 0, 8 * MIB))
        eventually(lambda: daemon.metric("pixmill_queue_depth") == 1)
        os.ftruncate(memory.file, 0)
        neighbour = client.Run(request(TRANSPOSE, x), timeout=120)
        assert neighbour.stats.batch_size == 2
        np.testing.assert_array_equal(array_of(neighbour.outputs[0]), x.T)
        with refused("FAILED_PRECONDITION", "shrunk"):
            doomed.result()


def test_shrinking_at_any_moment_never_crashes_the_daemon(client):
    x = noise(2000, 2000)
    for attempt in range(25):
        with SharedMemory(16 * MIB) as memory:
            region = client.register(memory)
            threading.Timer(attempt * 0.001, os.ftruncate, (memory.file, 0)).start()
            with pytest.raises(grpc.RpcError) as failure:
                for _ in range(10_000):
                    client.Run(through(region, x, 0, 8 * MIB))
            assert failure.value.code().name == "FAILED_PRECONDITION"
            client.unregister(region)
    client.check()


def test_unregistering_waits_for_requests_and_regions_are_limited_and_expire(memory):
    x = noise(400, 300)
    limits = {"max_regions": 2, "max_region_bytes": 20 * MIB, "idle_seconds": 2}
    with (
        Daemon(
            allow_shared_memory="true", batch_delay_us=60_000_000, max_batch_size=2, **limits
        ) as daemon,
        Connection(daemon.address) as client,
        ThreadPoolExecutor() as pool,
    ):
        region = client.register(memory)
        memory.bytes[: x.nbytes] = x.ravel()
        call = client.Run.future(through(region, x, 0, MIB))
        eventually(lambda: daemon.metric("pixmill_queue_depth") == 1)
        with refused("RESOURCE_EXHAUSTED", "max-region-bytes"):
            client.register(memory)
        with refused("INVALID_ARGUMENT", "max-region-bytes"):
            client.register(memory, size=21 * MIB)
        idle = client.register(memory, size=1)
        with refused("RESOURCE_EXHAUSTED", "max-regions"):
            client.register(memory, size=1)
        eventually(lambda: daemon.metric("pixmill_regions") == 1)
        with refused("NOT_FOUND", "idle-seconds"):
            client.unregister(idle)

        with refused("DEADLINE_EXCEEDED"):
            client.unregister(region, timeout=0.2)
        leaving = pool.submit(client.unregister, region)
        time.sleep(0.2)
        assert not leaving.done()
        client.run(TRANSPOSE, x)
        leaving.result()
        np.testing.assert_array_equal(memory.bytes[MIB:][: x.nbytes], x.T.ravel())
        call.result()
        assert daemon.metric("pixmill_region_bytes") == 0


def test_a_unix_socket_counts_as_local(tmp_path, memory):
    with (
        Daemon(allow_shared_memory="true", listen=f"unix:{tmp_path}/socket") as daemon,
        Connection(daemon.address) as client,
    ):
        assert client.register(memory)
    assert not (tmp_path / "socket").exists()
