"""A driver that fails, through tests/faults/shim.cc, and a program cache that does."""

import contextlib
import time

import numpy as np
import pytest
from batches import Lent
from harness import BUILD, Daemon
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

BUILD_FAILURE, NO_HOST_MEMORY, NO_RESOURCES, NO_DEVICE_MEMORY = -11, -6, -5, -4
NO_STAMP = -7
ALWAYS = 1_000_000
LAUNCH = "clEnqueueNDRangeKernel"
X = noise(6, 8, 3)
# The only request here whose kernel is `warp`.
SHIFT = [{"warp": {"matrix": [1, 0, 1, 0, 1, 0]}}]


class Faults:
    def __init__(self, folder):
        self.folder = folder

    def inject(self, function, action, value=0, times=1, kernel=""):
        (self.folder / "new").write_text(f"{action} {value} {times} {kernel}")
        (self.folder / "new").rename(self.folder / function)

    def pending(self, function):
        return (self.folder / function).exists()

    def clear(self, function):
        (self.folder / function).unlink()


@pytest.fixture
def faults(tmp_path):
    return Faults(tmp_path)


@contextlib.contextmanager
def faulty(faults, env=None, **settings):
    shim = {"LD_PRELOAD": BUILD / "tests/libopencl_faults.so", "OPENCL_FAULTS": faults.folder}
    with Daemon(env=shim | (env or {}), **settings) as daemon, Connection(daemon.address) as client:
        yield daemon, client


def losses(daemon):
    return daemon.metric("pixmill_device_losses_total")


def test_a_passing_fault_costs_nothing_and_a_lasting_one_only_its_request(faults):
    with faulty(faults) as (daemon, client):
        handle = client.upload(X)
        for function in (LAUNCH, "clEnqueueWriteBuffer", "clEnqueueReadBuffer", "clFinish"):
            faults.inject(function, "fail", NO_RESOURCES)
            client.check()
            assert not faults.pending(function)

        faults.inject(LAUNCH, "fail", NO_RESOURCES, ALWAYS, "warp")
        with refused("INTERNAL", "warp"):
            client.run(SHIFT, X)
        faults.inject("clEnqueueWriteBuffer", "fail", NO_RESOURCES)
        with refused("UNAVAILABLE", "uploading"):
            client.upload(X)
        np.testing.assert_array_equal(client.run(TRANSPOSE, handle), X.swapaxes(0, 1))
        assert losses(daemon) == 0


@pytest.mark.parametrize("times", [1, ALWAYS])
def test_a_missing_time_stamp_is_left_out_or_bounded_by_the_hosts_clock(faults, times):
    with faulty(faults) as (daemon, client):
        faults.inject("clGetEventProfilingInfo", "fail", NO_STAMP, times)
        start = time.monotonic()
        micros = client.Run(request(TRANSPOSE, X)).stats.kernel_micros
        assert 0 < micros / 1e6 < time.monotonic() - start
        assert daemon.metric("pixmill_stage_duration_seconds_count", 'stage="upload"') == 0


@pytest.mark.parametrize(
    "error,code", [(BUILD_FAILURE, "INTERNAL"), (NO_HOST_MEMORY, "RESOURCE_EXHAUSTED")]
)
def test_a_failed_build_fails_only_those_that_need_it_and_is_tried_again(faults, error, code):
    with faulty(faults) as (_, client):
        client.check()
        faults.inject("clBuildProgram", "fail", error, ALWAYS)
        with refused(code, "building"):
            client.run(SHIFT, X)
        client.check()
        faults.clear("clBuildProgram")
        assert client.run(SHIFT, X).shape == X.shape


# A driver may refuse a buffer when it is made, or at its first use.
@pytest.mark.parametrize("function", ["clCreateBuffer", "clEnqueueFillBuffer"])
def test_a_batch_that_does_not_fit_is_split(faults, function):
    x = noise(1000, 1000)
    with faulty(faults, batch_delay_us=60_000_000, max_batch_size=8, queues=1) as (_, client):
        faults.inject(function, "cap", 5 << 20, ALWAYS)
        calls = [client.Run.future(request(TRANSPOSE, x)) for _ in range(8)]
        for call in calls:
            np.testing.assert_array_equal(array_of(call.result(120).outputs[0]), x.T)
            assert call.result().stats.batch_size == 2
        with refused("RESOURCE_EXHAUSTED", "no memory"):
            client.upload(noise(3000, 3000))
        client.upload(x)  # Although there is no room for a slab of the usual size.


def test_a_full_device_is_kept_and_a_dead_one_that_claims_to_be_full_is_not(faults):
    with faulty(faults) as (daemon, client):
        faults.inject("clCreateBuffer", "fail", NO_DEVICE_MEMORY, ALWAYS)
        with refused("RESOURCE_EXHAUSTED", "no memory"):
            client.check()
        assert losses(daemon) == 0
        faults.clear("clCreateBuffer")

        faults.inject("clEnqueueReadBuffer", "fail", NO_DEVICE_MEMORY, 2)  # The batch, the test.
        client.check()
        assert losses(daemon) == 1


@pytest.mark.parametrize("action", ["lose", "hang"])
def test_after_a_loss_requests_run_again_alone_and_handles_are_gone(faults, action):
    settings = {"batch_delay_us": 60_000_000, "max_batch_size": 3, "hang_seconds": 2}
    with faulty(faults, **settings) as (daemon, client):
        handle = client.upload(X)
        faults.inject("clFinish", action)
        *inline, held = [client.Run.future(request(TRANSPOSE, x)) for x in (X, X, handle)]
        for call in inline:
            np.testing.assert_array_equal(array_of(call.result(120).outputs[0]), X.swapaxes(0, 1))
            assert call.result().stats.batch_size == 1
        with refused("NOT_FOUND", "lost"):
            held.result()
        with refused("NOT_FOUND"):
            list(client.Download(message("DownloadRequest", handle=handle)))
        assert (losses(daemon), daemon.metric("pixmill_handles")) == (1, 0)
        assert daemon.ready()


@pytest.mark.parametrize("action", ["lose", "hang"])
def test_a_request_that_fails_the_device_twice_is_blamed_and_no_other(faults, action):
    with faulty(faults, hang_seconds=2) as (daemon, client):
        client.check()
        faults.inject(LAUNCH, action, 0, ALWAYS, "warp")
        poison = client.Run.future(request(SHIFT, X))
        while not poison.done():
            other = client.Run.future(request(TRANSPOSE, X))
            if other.code().name != "UNAVAILABLE":
                np.testing.assert_array_equal(array_of(other.result().outputs[0]), X.swapaxes(0, 1))
        with refused("INTERNAL", "do not send it again"):
            poison.result()
        eventually(lambda: daemon.metric("pixmill_device_healthy") == 1)
        client.check()
        assert losses(daemon) == 2


def test_a_loss_outside_a_batch_is_found_too(faults):
    with faulty(faults) as (daemon, client):
        faults.inject("clCreateBuffer", "lose")
        with refused("UNAVAILABLE"):
            client.upload(X)
        eventually(lambda: "works again" in daemon.log())
        client.run(TRANSPOSE, client.upload(X))


@pytest.mark.parametrize("action", ["lose", "hang"])
def test_a_region_outlives_a_loss_but_not_a_hang(faults, action):
    x = noise(400, 300)
    with (
        faulty(faults, allow_shared_memory="true", hang_seconds=2) as (_, client),
        SharedMemory(2 * x.nbytes) as memory,
    ):
        region = client.register(memory)
        memory.bytes[: x.nbytes] = x.ravel()
        source = tensor(x, shared=span(region, 0, x.nbytes))
        shared = request(TRANSPOSE, source, outputs=[{"shared": span(region, x.nbytes, x.nbytes)}])
        faults.inject(LAUNCH, action)
        if action == "hang":
            with refused("FAILED_PRECONDITION", "hung"):
                client.Run(shared)
        else:
            client.Run(shared)
            np.testing.assert_array_equal(memory.bytes[x.nbytes :], x.T.ravel())
        client.unregister(region, timeout=10)


def test_a_region_is_pinned_again_on_a_rebuilt_device(faults):
    x = noise(2000, 2000)
    with (
        faulty(faults, allow_shared_memory="true", max_queued_bytes="3MiB") as (daemon, client),
        SharedMemory(2 * x.nbytes) as memory,
    ):
        region = client.register(memory)
        outputs = [{"shared": span(region, x.nbytes, x.nbytes)}]
        shared = request(TRANSPOSE, tensor(x, shared=span(region, 0, x.nbytes)), outputs=outputs)
        faults.inject(LAUNCH, "lose")
        client.check()
        assert losses(daemon) == 1
        # Unpinned, its bytes would have to be copied, which the limit has no room for.
        eventually(lambda: client.Run.future(shared).code().name == "OK", 20)


def test_two_devices_that_hang_together_are_both_rebuilt(faults):
    two = {"POCL_DEVICES": "pthread pthread"}
    settings = {"device": "cpu", "allow_shared_memory": "true", "hang_seconds": 2}
    with faulty(faults, two, **settings) as (daemon, client):
        with Lent(client, 4096) as lent:
            source = lent.put(0, X)
            client.run(TRANSPOSE, source)
            faults.inject(LAUNCH, "hang")
            faults.inject("clEnqueueUnmapMemObject", "hang")
            call = client.Run.future(request(TRANSPOSE, source), timeout=60)
            eventually(lambda: not faults.pending(LAUNCH))
        # The region's last user is now the hung request, so the supervisor must unpin it.
        with refused("FAILED_PRECONDITION", "hung"):
            call.result()
        eventually(lambda: losses(daemon) == 2 and daemon.metric("pixmill_device_healthy") == 2)
        client.check()


@pytest.mark.parametrize("action,cause", [("fail", "cannot be rebuilt"), ("hang", "has hung")])
def test_a_device_that_cannot_be_rebuilt_ends_the_daemon(faults, action, cause):
    with faulty(faults, hang_seconds=3, exit_status=1) as (daemon, client):
        faults.inject("clCreateContext", action, NO_RESOURCES, ALWAYS)
        faults.inject("clFinish", "lose")
        parked = client.Run.future(request(TRANSPOSE, X))
        eventually(lambda: not daemon.ready())
        assert not client.serving()
        assert not client.Describe(message("DescribeRequest")).devices[0].healthy
        with refused("UNAVAILABLE", "no device"):
            client.check()
        with refused("UNAVAILABLE", "lost"):
            parked.result(60)
        daemon.process.wait(60)
        assert cause in daemon.log()


def test_the_other_device_serves_while_one_is_rebuilt(faults):
    two = {"POCL_DEVICES": "pthread pthread"}
    with faulty(faults, two, device="cpu") as (daemon, client):
        faults.inject("clCreateContext", "hang")
        faults.inject("clFinish", "lose")
        client.check()
        assert daemon.ready()
        assert (losses(daemon), daemon.metric("pixmill_device_healthy")) == (1, 1)


def test_a_corrupt_or_unwritable_cache_costs_only_time(tmp_path):
    def builds(folder):
        with Daemon(cache_dir=folder) as daemon, Connection(daemon.address) as client:
            client.check()
            return daemon.metric("pixmill_program_builds_total", "compiled")

    assert [builds(tmp_path), builds(tmp_path)] == [1, 0]
    [binary] = (tmp_path / "programs").iterdir()
    intact = binary.read_bytes()
    binary.write_bytes(intact[:99] + b"damage" + intact[105:])
    assert builds(tmp_path) == 1
    # Nothing can be made under a file, not even by root.
    assert builds(binary / "cache") == 1


def test_a_hang_while_making_memory_is_found_with_handles_about(faults):
    x = noise(2000, 2000)
    with faulty(faults, hang_seconds=2) as (daemon, client):
        client.run(TRANSPOSE, client.upload(X))
        faults.inject("clCreateBuffer", "hang")
        np.testing.assert_array_equal(client.run(TRANSPOSE, x), x.T)
        assert (losses(daemon), daemon.metric("pixmill_handles")) == (1, 0)


@contextlib.contextmanager
def hanging_in(faults, daemon, client, function):
    """The body must meet the hang, and the daemon must then recover with nothing left in hand."""
    before = losses(daemon)
    faults.inject(function, "hang")
    yield
    eventually(lambda: daemon.metric("pixmill_device_healthy") == 1)
    client.check()
    assert losses(daemon) == before + 1
    eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0)


def test_calls_on_handles_that_meet_a_hang_are_answered(faults):
    keeping = request(TRANSPOSE, X, outputs=[{"keep": True}])
    with faulty(faults, hang_seconds=2) as (daemon, client):
        client.check()
        for function, call in [
            ("clCreateBuffer", lambda: client.Run(keeping, timeout=60)),
            ("clEnqueueFillBuffer", lambda: client.upload(X, timeout=60)),
            ("clEnqueueWriteBuffer", lambda: client.upload(X, timeout=60)),
        ]:
            with hanging_in(faults, daemon, client, function), refused("UNAVAILABLE", "lost"):
                call()
        wanted = message("DownloadRequest", handle=client.upload(X))
        with (
            hanging_in(faults, daemon, client, "clEnqueueReadBuffer"),
            refused("UNAVAILABLE", "lost"),
        ):
            list(client.Download(wanted, timeout=60))


def test_calls_that_meet_a_hang_while_pinning_succeed(faults):
    beyond_the_pool = noise(6000, 6000)
    with (
        faulty(faults, allow_shared_memory="true", hang_seconds=2) as (daemon, client),
        SharedMemory(4096) as memory,
    ):
        client.check()
        with hanging_in(faults, daemon, client, "clCreateBuffer"):
            np.testing.assert_array_equal(client.run(TRANSPOSE, beyond_the_pool), beyond_the_pool.T)
        with hanging_in(faults, daemon, client, "clCreateBuffer"):
            unpinned = client.register(memory, timeout=60)
        memory.bytes[: X.nbytes] = X.ravel()
        source = tensor(X, shared=span(unpinned, 0, X.nbytes))
        np.testing.assert_array_equal(client.run(TRANSPOSE, source), X.swapaxes(0, 1))
        client.unregister(unpinned)

        pinned, outliving = client.register(memory), client.register(memory)
        with hanging_in(faults, daemon, client, "clFinish"):
            client.unregister(pinned, timeout=60)
        faults.inject("clReleaseMemObject", "hang")
        client.unregister(outliving, timeout=60)
        eventually(lambda: not faults.pending("clReleaseMemObject"))


def test_a_retried_request_does_not_wait_for_the_old_contexts_pinned_memory(faults):
    x = noise(2000, 2000)
    with faulty(faults, hang_seconds=2) as (daemon, client):
        client.check()
        faults.inject("clEnqueueUnmapMemObject", "hang")
        faults.inject(LAUNCH, "lose")
        np.testing.assert_array_equal(client.run(TRANSPOSE, x), x.T)
        eventually(lambda: not faults.pending("clEnqueueUnmapMemObject"))
        assert losses(daemon) == 1


def test_a_hung_compiler_is_found_too(faults):
    with Daemon() as daemon, Connection(daemon.address) as client:
        client.check()  # So that the second build, from the cache, is quick.
    with faulty(faults, hang_seconds=1) as (daemon, client):
        faults.inject("clBuildProgram", "hang")
        client.check()
        assert losses(daemon) == 1
