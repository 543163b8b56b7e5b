"""Admission, cancellation, limits on connections, idleness and several devices."""

import contextlib
import functools
import io
import os
import socket
import threading
import time
from pathlib import Path

import grpc
import numpy as np
from harness import Daemon
from PIL import Image
from raw import (
    TRANSPOSE,
    Connection,
    array_of,
    error_of,
    eventually,
    message,
    noise,
    refused,
    request,
)

MIB = 1 << 20
HOLD = {"batch_delay_us": 60_000_000}


def waiting(daemon):
    return daemon.metric("pixmill_queue_depth")


def test_a_full_daemon_refuses_at_once_but_keeps_room_for_others():
    x = noise(1024, 1024)
    with (
        Daemon(max_queued_bytes="32MiB", **HOLD) as daemon,
        Connection(daemon.address) as flooder,
        Connection(daemon.address) as other,
    ):

        def fill(client, priority):
            """Sends until one is refused, and gives those that were not."""
            accepted = []
            for _ in range(32):
                before = waiting(daemon)
                call = client.Run.future(request(TRANSPOSE, x, priority=priority))
                eventually(lambda: call.done() or waiting(daemon) > before)  # noqa: B023
                if call.done():
                    with refused("RESOURCE_EXHAUSTED", "max-queued-bytes") as failure:
                        call.result()
                    hint = dict(failure.value.trailing_metadata())["grpc-retry-pushback-ms"]
                    assert int(hint) == error_of(failure.value).retry_after_ms > 0
                    return accepted
                accepted.append(call)
            raise AssertionError("nothing was refused")

        shares = [
            fill(flooder, "LOW"),
            fill(other, "LOW"),
            fill(other, "NORMAL"),
            fill(other, "HIGH"),
        ]
        assert all(shares)
        assert 24 * MIB < daemon.metric("pixmill_queued_bytes") <= 32 * MIB
        daemon.process.terminate()
        for call in sum(shares, []):
            np.testing.assert_array_equal(array_of(call.result().outputs[0]), x.T)


def test_admission_counts_what_a_request_decodes_to_and_returns():
    file = io.BytesIO()
    Image.new("L", (4000, 4000)).save(file, "PNG")
    corner = [{"decode": {}}, {"crop": {"width": 1, "height": 1}}]
    enlarge = [{"resize": {"filter": "NEAREST", "width": 6000, "height": 6000}}]
    with Daemon(max_queued_bytes="32MiB") as daemon, Connection(daemon.address) as client:
        for steps, x in [(corner, file.getvalue()), (enlarge, noise(2, 2))]:
            with refused("INVALID_ARGUMENT", "max-queued-bytes"):
                client.run(steps, x)
        assert daemon.metric("pixmill_stage_duration_seconds_count") == 0
        assert daemon.metric("pixmill_queued_bytes") == 0


def test_expired_and_cancelled_requests_leave_without_running():
    small = request(TRANSPOSE, noise(6, 8, 3), outputs=[{"keep": True}])
    with Daemon(max_batch_size=3, **HOLD) as daemon, Connection(daemon.address) as client:
        cancelled = client.Run.future(small)
        eventually(lambda: waiting(daemon) == 1)
        with refused("DEADLINE_EXCEEDED"):
            client.Run(small, timeout=0.5)
        cancelled.cancel()
        time.sleep(0.2)
        calls = [client.Run.future(small) for _ in range(3)]
        assert [call.result(60).stats.batch_size for call in calls] == [3] * 3
        assert daemon.metric("pixmill_batch_size_sum") == daemon.metric("pixmill_handles") == 3
        assert daemon.metric("pixmill_requests_total") == 5


def test_connections_and_calls_are_capped():
    with (
        Daemon(max_connections=2, max_streams=2, **HOLD) as daemon,
        contextlib.ExitStack() as stack,
    ):

        def connects():
            client = stack.enter_context(Connection(daemon.address))
            with contextlib.suppress(grpc.RpcError):
                return client.Describe(message("DescribeRequest"), timeout=10) and client
            return None

        first, second = connects(), connects()
        assert daemon.metric("pixmill_connections") == 2
        assert not connects()
        assert "max-connections" in daemon.log()
        first.channel.close()
        eventually(connects)

        calls = [second.Run.future(request(TRANSPOSE, noise(6, 8, 3))) for _ in range(3)]
        eventually(lambda: waiting(daemon) == 2)
        time.sleep(0.2)
        assert waiting(daemon) == 2
        assert all(call.cancel() for call in calls)


def test_compressed_messages_are_refused_unless_allowed(daemon):
    with Connection(daemon.address) as client, refused("UNIMPLEMENTED", "gzip"):
        client.run(TRANSPOSE, np.zeros((99, 99), np.uint8), compression=grpc.Compression.Gzip)
    with Daemon(allow_compression="true") as lenient, Connection(lenient.address) as client:
        client.check(compression=grpc.Compression.Gzip)


def test_handles_are_limited_and_end_when_idle():
    x = noise(6, 8, 3)
    with Daemon(idle_seconds=2, max_handles=3) as daemon, Connection(daemon.address) as client:
        client.check()
        used, unused = client.upload(x), client.upload(x)
        with refused("RESOURCE_EXHAUSTED", "max-handles"):
            client.Run(request(TRANSPOSE, x, outputs=[{"keep": True}] * 2))
        assert daemon.metric("pixmill_handles") == 2
        eventually(
            lambda: client.run(TRANSPOSE, used).size and daemon.metric("pixmill_handles") == 1
        )
        with refused("NOT_FOUND", "idle-seconds"):
            client.run(TRANSPOSE, unused)
        eventually(lambda: daemon.metric("pixmill_held_bytes") == 0)


def test_an_idle_daemon_uses_no_processor_time(daemon):
    def seconds():
        fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    with Connection(daemon.address) as client:
        client.check()
        before = seconds()
        time.sleep(2)
        assert seconds() - before < 0.05


def test_two_devices_share_the_work_and_the_handles():
    x = noise(60, 80, 3)
    with (
        Daemon(device="cpu", env={"POCL_DEVICES": "pthread pthread"}, **HOLD) as daemon,
        Connection(daemon.address) as client,
    ):
        assert len(client.Describe(message("DescribeRequest")).devices) == 2
        handle = client.upload(x)
        calls = [client.Run.future(request(TRANSPOSE, handle)) for _ in range(20)]
        eventually(lambda: waiting(daemon) == 20)
        page = daemon.get("/metrics").splitlines()
        for series, least in [("pixmill_queue_depth{", 5), ("pixmill_held_bytes{", x.nbytes)]:
            values = [float(line.split()[-1]) for line in page if line.startswith(series)]
            assert len(values) == 2
            assert min(values) >= least
        client.Release(message("ReleaseRequest", handles=[handle]))
        daemon.process.terminate()
        for call in calls:
            np.testing.assert_array_equal(array_of(call.result().outputs[0]), x.swapaxes(0, 1))


def test_a_draining_daemon_is_not_ready_but_still_serves():
    with Daemon(drain_seconds=3) as daemon, Connection(daemon.address) as client:
        client.check()
        assert client.serving()
        daemon.process.terminate()
        eventually(lambda: not client.serving())
        assert not daemon.ready()
        with Connection(daemon.address) as newcomer:
            newcomer.check()


def test_no_call_has_a_flood_of_tiny_fields_parsed(daemon):
    """Each would take twenty times its size in memory."""
    flood = b"\x0a\x00" * (4 * MIB)
    with Connection(daemon.address) as client:
        for name in ("Run", "Upload", "Download", "Release", "RegisterRegion", "Describe"):
            with refused("INVALID_ARGUMENT", "fixed limit"):
                list(client.channel.stream_stream(f"/pixmill.v1.Pixmill/{name}")(iter([flood])))


def test_silent_uploads_are_capped_and_cut_off():
    silence = threading.Event()

    def announce_only():
        yield message("UploadRequest", tensor={"dtype": "UINT8", "shape": [MIB]})
        silence.wait()

    with (
        Daemon(stall_seconds=3) as daemon,
        Connection(daemon.address) as silent,
        Connection(daemon.address) as other,
    ):
        calls = [silent.Upload.future(announce_only()) for _ in range(40)]
        try:
            other.run(TRANSPOSE, handle := other.upload(noise(6, 8, 3)))
            other.release(handle)
            assert {call.code().name for call in calls} == {"RESOURCE_EXHAUSTED", "CANCELLED"}
        finally:
            silence.set()
        eventually(lambda: daemon.metric("pixmill_held_bytes") == 0)


def test_connections_that_say_nothing_give_their_places_up():
    with Daemon(stall_seconds=1) as daemon, contextlib.ExitStack() as stack:
        host, _, port = daemon.address.rpartition(":")
        connect = functools.partial(socket.create_connection, (host, int(port)), timeout=30)
        for silent in [stack.enter_context(connect()) for _ in range(200)]:
            while silent.recv(999):
                pass
        eventually(lambda: daemon.metric("pixmill_connections") == 0)


def test_a_health_watch_does_not_hold_up_the_exit():
    with Daemon(grace_seconds=600) as daemon, Connection(daemon.address) as client:
        states = client.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(states) == b"\x08\x01"
        daemon.process.terminate()
        assert next(states) == b"\x08\x02"
        assert daemon.process.wait(30) == 0
