"""Regions made from descriptors: a memfd on the host, and a stand-in for a GPU's memory."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from batches import IMPORTING, UUID, Lent, attach, batch, connect, reserve, rows_of
from harness import BUILD, Daemon, failed_start
from raw import TRANSPOSE, Connection, array_of, eventually, noise, refused, request

MIB = 1 << 20
NOT_FOUND = 5
BOTH = pytest.mark.parametrize("uuid", [b"", UUID], ids=["host", "device"])


def sharing(env=None, **settings):
    env = IMPORTING | (env or {})
    return Daemon(env=env, as_variables=True, allow_shared_memory="true", **settings)


@pytest.fixture(scope="module")
def daemon():
    with sharing(max_regions=4, max_region_bytes="64MiB") as running:
        yield running


@pytest.fixture
def client(daemon):
    eventually(lambda: daemon.metric("pixmill_regions") == 0)
    with Connection(daemon.address) as connected:
        yield connected


def open_files(daemon):
    links = Path(f"/proc/{daemon.process.pid}/fd").iterdir()
    return sum("memfd:lent" in os.path.realpath(link) for link in links)


def test_kernels_read_and_write_a_gpus_memory_where_it_lies(daemon, client):
    x = noise(300, 200, 3)
    assert client.Describe(b"").devices[0].uuid == UUID
    with Lent(client, MIB, UUID) as lent:
        moved = daemon.metric("pixmill_bytes_total", "loaded")
        outputs = [{"shared": lent.span(256_000, x.nbytes)}]
        client.Run(request(TRANSPOSE, lent.put(7, x), outputs=outputs))
        assert lent.bytes[256_000:][: x.nbytes].tobytes() == x.swapaxes(0, 1).tobytes()
        assert daemon.metric("pixmill_bytes_total", "loaded") - moved < 1000

        outputs = [{"shared": lent.span(500_001, x.nbytes)}, {}]
        response = client.Run(request(TRANSPOSE, lent.put(0, x), outputs=outputs))
        assert lent.bytes[500_001:][: x.nbytes].tobytes() == x.swapaxes(0, 1).tobytes()
        np.testing.assert_array_equal(array_of(response.outputs[1]), x.swapaxes(0, 1))


def test_a_handle_never_shares_a_gpus_lent_memory(client):
    x, flat = noise(16, 16), [{"reshape": {"shape": [-1]}}]
    with Lent(client, MIB, UUID) as lent:
        outputs = [{"shared": lent.span(1024, 256)}, {"keep": True}]
        handle = client.Run(request(flat, lent.put(0, x), outputs=outputs)).outputs[1].handle
        assert lent.bytes[1024:1280].tobytes() == x.tobytes()
        lent.bytes[:] = 0
        client.unregister(lent.region, timeout=30)
    assert client.download(handle) == x.tobytes()


def test_spans_on_a_gpu_leave_room_for_wide_reads_and_are_aligned(client):
    with Lent(client, 4096, UUID) as lent:
        client.run(TRANSPOSE, lent.put(4096 - 48, noise(4, 4)))
        with refused("INVALID_ARGUMENT", "last 32"):
            client.run(TRANSPOSE, lent.put(4096 - 47, noise(4, 4)))
        with refused("INVALID_ARGUMENT", "multiple of the element size"):
            client.run(TRANSPOSE, lent.put(2, np.ones((2, 2), np.float32)))


@BOTH
def test_a_region_ends_with_its_socket_and_the_socket_with_its_region(daemon, client, uuid):
    with Lent(client, MIB, uuid) as lent:
        x = lent.put(0, noise(4, 4))
        assert daemon.metric("pixmill_region_bytes") == MIB
    eventually(lambda: daemon.metric("pixmill_regions") == 0 and open_files(daemon) == 0)
    with refused("NOT_FOUND"):
        client.run(TRANSPOSE, x)
    with Lent(client, MIB, uuid) as lent:
        client.unregister(lent.region)
        assert lent.link.recv(100) == b""


@BOTH
def test_a_client_that_goes_in_mid_batch_harms_nobody(daemon, client, uuid):
    items = noise(64, 200, 200)
    for _ in range(5):
        with Connection(daemon.address) as doomed, Lent(doomed, 8 * MIB, uuid) as lent:
            outputs = [{"shared": lent.span(0, items.nbytes)}]
            call = doomed.RunBatch.future(batch(TRANSPOSE, items, outputs=outputs))
            eventually(lambda: call.done() or daemon.metric("pixmill_queued_bytes") > 0)  # noqa: B023
        client.check()
    eventually(lambda: daemon.metric("pixmill_regions") == 0)
    eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0)


def test_a_memfd_that_shrinks_fails_only_its_own_call(client):
    with Lent(client, MIB) as lent:
        x = lent.put(0, noise(4, 4))
        os.ftruncate(lent.file, 0)
        with refused("FAILED_PRECONDITION", "shrunk"):
            client.RunBatch(batch(TRANSPOSE, [x, noise(4, 4)]))
    client.check()


def test_a_wrong_descriptor_or_name_is_refused_and_nothing_stays_open(daemon, client):
    small = os.memfd_create("lent")
    os.ftruncate(small, 100)
    reading, writing = os.pipe()
    for uuid, descriptors, cause in [
        (b"", [], "not a memfd"),
        (b"", [reading], "not a memfd"),
        (b"", [small, small, small], "reach past the 100 bytes"),
        (UUID, [], "cannot import"),
        (UUID, [small], "cannot import"),
    ]:
        reserved = reserve(client, MIB, uuid)
        with connect(reserved.sockets[0]) as link:
            assert cause in attach(link, reserved.region, descriptors).message
        with connect(reserved.sockets[0]) as link:
            assert attach(link, reserved.region, [small]).code == NOT_FOUND
    with Lent(client, MIB) as lent:
        with connect(reserved.sockets[0]) as link:
            assert attach(link, lent.region, [small]).code == NOT_FOUND
        client.run(TRANSPOSE, lent.put(0, noise(4, 4)))
    eventually(lambda: open_files(daemon) == 0)
    for descriptor in (small, reading, writing):
        os.close(descriptor)


def test_reservations_count_against_the_limits_until_they_expire(daemon, client):
    with refused("INVALID_ARGUMENT", "max-region-bytes"):
        reserve(client, 65 * MIB, UUID)
    with refused("FAILED_PRECONDITION", "does not run on the GPU with UUID 0101"):
        reserve(client, MIB, b"\1" * 16)
    with refused("INVALID_ARGUMENT", "device_uuid has 2 bytes"):
        reserve(client, MIB, b"ab")
    with refused("INVALID_ARGUMENT", "at least 1"):
        reserve(client, 0)
    reserved = [reserve(client, MIB) for _ in range(4)]
    with refused("RESOURCE_EXHAUSTED", "max-regions"):
        reserve(client, MIB)
    with connect(reserved[0].sockets[0]) as silent:
        assert silent.recv(100) == b""
    eventually(lambda: daemon.metric("pixmill_regions") == 0)


def test_it_needs_the_opt_in_and_a_token_of_its_own(tmp_path):
    with (
        Daemon() as daemon,
        Connection(daemon.address) as client,
        refused("FAILED_PRECONDITION", "--allow-shared-memory"),
    ):
        reserve(client, MIB)
    (tmp_path / "tokens").write_text("one\ntwo\n")
    one, two = ({"metadata": [("authorization", f"Bearer {x}")]} for x in ("one", "two"))
    with sharing(token_file=tmp_path / "tokens") as daemon, Connection(daemon.address) as client:
        with refused("UNAUTHENTICATED"):
            reserve(client, MIB)
        with refused("UNAUTHENTICATED"):
            client.RunBatch(batch(TRANSPOSE, noise(2, 2, 2)))
        with Lent(client, MIB, UUID, **one) as lent, Lent(client, MIB, **two):
            wanted = batch(TRANSPOSE, [lent.put(0, noise(4, 4))])
            client.RunBatch(wanted, **one)
            with refused("NOT_FOUND"):
                client.RunBatch(wanted, **two)


def test_a_lost_device_ends_its_regions_but_a_batch_on_the_host_goes_on(tmp_path):
    items = noise(6, 8, 8)
    with (
        tempfile.TemporaryDirectory() as folder,
        sharing({"OPENCL_FAULTS": tmp_path}, listen=f"unix:{folder}/grpc") as daemon,
        Connection(daemon.address) as client,
        Lent(client, MIB, UUID) as on_device,
        Lent(client, MIB) as on_host,
    ):
        assert on_host.link.getpeername() == f"{folder}/grpc.memory"
        (tmp_path / "clEnqueueNDRangeKernel").write_text("lose 0 1")
        with refused("NOT_FOUND", "device was lost"):
            client.RunBatch(batch(TRANSPOSE, items, outputs=[{"shared": on_device.span(0, 999)}]))
        assert on_device.link.recv(100) == b""
        eventually(daemon.ready)
        (tmp_path / "clEnqueueNDRangeKernel").write_text("lose 0 1")
        wanted = batch(TRANSPOSE, items, outputs=[{"shared": on_host.span(0, 999)}])
        rows = rows_of(client.RunBatch(wanted), lent=on_host)
        np.testing.assert_array_equal(rows, items.swapaxes(1, 2))
        assert daemon.metric("pixmill_device_losses_total") == 2


def test_a_device_is_chosen_by_its_uuid():
    with sharing(device="uuid:GPU-00010203-0405-0607-0809-0A0B0C0D0E0F") as daemon:
        assert daemon.ready()
    assert "no device has that UUID" in failed_start("--device", "uuid:" + "f" * 32)


def test_a_private_daemon_ends_with_its_input_and_leaves_no_socket():
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--listen", f"unix:{folder}/grpc", "--metrics-listen", "off"]
        command = [BUILD / "bin/pixmilld", *flags, "--allow-shared-memory", "--exit-on-stdin-close"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            eventually(lambda: len(os.listdir(folder)) == 2)
            assert process.poll() is None
        assert process.returncode == 0
        assert os.listdir(folder) == []
