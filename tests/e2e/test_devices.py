"""Other vendors' devices and drivers, as tests/faults/shim.cc plays them, and PoCL's own ways."""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, Daemon, environment, failed_start
from raw import (
    TRANSPOSE,
    Connection,
    SharedMemory,
    eventually,
    message,
    noise,
    refused,
    request,
    span,
    tensor,
)
from test_faults import ALWAYS, LAUNCH, NO_RESOURCES, SHIFT, Faults, X, faulty, losses

TYPE, COMPUTE_UNITS, GROUP_SIZE, MEMORY, LOCAL_MEMORY = 0x1000, 0x1002, 0x1004, 0x101F, 0x1023
UNIFIED_MEMORY, GPU = 0x1035, 4
TWO = {"POCL_DEVICES": "pthread pthread"}
CONVOLUTION = "conv_product_simd"


@pytest.fixture
def faults(tmp_path):
    return Faults(tmp_path)


@pytest.fixture
def new_cache(tmp_path, daemon):
    """It has the self-test's kernels, which `daemon` has compiled, but no record of a pass."""
    folder = tmp_path / "cache/self-test"
    folder.mkdir(parents=True)
    for file in (BUILD / "tests/cache/self-test").glob("*.clbin"):
        if file.stat().st_size > 100:
            shutil.copy(file, folder)
    return folder.parent


def claiming(claims):
    return {"PIXMILL_FAULT_DEVICE_INFO": " ".join(f"{k}={v}" for k, v in claims.items())}


def shim(faults):
    return {"LD_PRELOAD": BUILD / "tests/libopencl_faults.so", "OPENCL_FAULTS": faults.folder}


def children_of(daemon):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{daemon.process.pid}\n" in status.read_text():
                yield int(status.parent.name)


def has_ended(process):
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{process}/status").read_text()
        return "(zombie)" in status and "\nThreads:\t1\n" in status
    return True


def serving(daemon):
    return sorted(re.findall(r'pixmill_device_info{device="(\d)"', daemon.get("/metrics")))


@pytest.mark.parametrize("unified", [0, 1])
def test_an_integrated_gpu_gets_half_of_the_hosts_memory(faults, unified):
    claims = claiming({TYPE: GPU, MEMORY: 10 << 40, UNIFIED_MEMORY: unified})
    with faulty(faults, claims, device="gpu") as (daemon, _):
        half_of_the_host = 2 * daemon.metric("pixmill_queued_limit_bytes")
        limit = daemon.metric("pixmill_device_memory_limit_bytes")
    assert limit == pytest.approx(half_of_the_host if unified else 8 << 40)


def test_work_is_limited_by_measured_speed_and_not_by_compute_units(faults):
    def max_work(env):
        with faulty(faults, env) as (_, client):
            return client.Describe(message("DescribeRequest")).limits["max-work"]

    # By their number alone, these would get 400 times the work of two cores.
    weak_units = claiming({TYPE: GPU, COMPUTE_UNITS: 100, UNIFIED_MEMORY: 1})
    assert 0 < max_work(weak_units) <= 4 * max_work({})


@pytest.mark.parametrize(
    "claims,why",
    [({GROUP_SIZE: 128}, "work-groups hold 128"), ({LOCAL_MEMORY: 16384}, "16384 bytes of local")],
)
def test_an_unfit_device_is_left_out(faults, claims, why):
    with faulty(faults, TWO | claiming(claims)) as (daemon, client):
        client.check()
        assert serving(daemon) == ["1"]
        assert re.search(f"device 0 .* is left out: .*{why}", daemon.log())
    said = failed_start(env=shim(faults) | claiming(claims))
    assert why in said
    assert "no device is left" in said


def test_auto_takes_the_cpu_if_no_gpu_works_and_gpu_does_not(faults):
    env = TWO | claiming({TYPE: GPU, GROUP_SIZE: 128})
    with faulty(faults, env) as (daemon, _):
        assert serving(daemon) == ["1"]
        assert "no GPU works" in daemon.log()
    assert "no device is left" in failed_start("--device", "gpu", env=shim(faults) | env)


def test_a_device_that_has_passed_but_does_not_open_is_left_out(faults):
    with faulty(faults, TWO) as (daemon, _):
        assert serving(daemon) == ["0", "1"]
    faults.inject("clCreateContext", "fail", NO_RESOURCES)
    with faulty(faults, TWO) as (daemon, client):
        client.check()
        assert len(serving(daemon)) == 1
        assert re.search("is left out: .* creating a context", daemon.log())


@pytest.mark.parametrize(
    "action,kernel,why",
    [
        ("skip", "resize_down", "Resize with Normalize: element"),
        ("skip", CONVOLUTION, "Conv2d: element"),
        ("die", CONVOLUTION, f"ended by signal {int(signal.SIGUSR1)}"),
        ("hang", CONVOLUTION, "has hung"),
    ],
)
def test_a_device_that_fails_its_self_test_is_left_out(faults, new_cache, action, kernel, why):
    faults.inject(LAUNCH, action, int(signal.SIGUSR1), kernel=kernel)
    patience = 1 if action == "hang" else 60
    with faulty(faults, TWO, cache_dir=new_cache, hang_seconds=patience) as (daemon, client):
        client.check()
        assert len(serving(daemon)) == 1
        assert why in daemon.log()


def test_a_pass_is_remembered_a_failure_is_not_and_neither_is_counted(faults, new_cache):
    faults.inject(LAUNCH, "skip", kernel=CONVOLUTION)
    with pytest.raises(RuntimeError, match="no device is"), faulty(faults, cache_dir=new_cache):
        pass
    with faulty(faults, cache_dir=new_cache) as (daemon, _):
        assert "testing device" in daemon.log()
        for name in ("programs", "program_builds_total", "kernel_launches_total", "bytes_total"):
            assert daemon.metric(f"pixmill_{name}") == 0
        assert daemon.metric("pixmill_device_memory_bytes") == 0
    with faulty(faults, cache_dir=new_cache) as (daemon, _):
        assert "testing device" not in daemon.log()


def test_a_signal_stops_a_daemon_in_its_self_test(faults, new_cache):
    faults.inject(LAUNCH, "hang")
    command = [BUILD / "bin/pixmilld", "--cache-dir", new_cache, "--metrics-listen=off"]
    command += [f"--listen=unix:{new_cache}/socket"]
    process = subprocess.Popen(command, env=environment(**shim(faults)))
    try:
        eventually(lambda: not faults.pending(LAUNCH))
        process.terminate()
        assert process.wait(30) == 0
    finally:
        process.kill()


def test_out_of_resources_from_an_allocation_means_a_full_device(faults):
    with faulty(faults) as (daemon, client):
        faults.inject("clCreateBuffer", "fail", NO_RESOURCES, ALWAYS)
        for call in (client.check, lambda: client.upload(X)):
            with refused("RESOURCE_EXHAUSTED", "no memory"):
                call()
        faults.clear("clCreateBuffer")
        faults.inject("clEnqueueFillBuffer", "fail", NO_RESOURCES, 2)  # The usual size, the least.
        with refused("RESOURCE_EXHAUSTED", "no memory"):
            client.upload(X)
        client.run(TRANSPOSE, client.upload(X))
        assert losses(daemon) == 0


@pytest.mark.parametrize("unit,pinned", [(64, True), (1 << 40, False)])
def test_a_driver_that_copies_host_memory_undoes_no_write(faults, unit, pinned):
    x = noise(401, 301)
    env = {"PIXMILL_FAULT_COPY_UNLESS_MULTIPLE_OF": str(unit)}
    with (
        faulty(faults, env, allow_shared_memory="true") as (daemon, client),
        SharedMemory(x.nbytes) as memory,
    ):
        region = client.register(memory)
        memory.bytes[:] = x.ravel()
        source = tensor(x, shared=span(region, 0, x.nbytes))
        np.testing.assert_array_equal(client.run(TRANSPOSE, source), x.T)
        client.unregister(region)
        np.testing.assert_array_equal(memory.bytes, x.ravel())
        assert ("is not pinned" not in daemon.log()) == pinned


def test_a_compile_is_another_process_and_its_crash_costs_only_its_request(faults, new_cache):
    with faulty(faults, cache_dir=new_cache) as (daemon, client):
        client.check()
        for number, code in [(signal.SIGKILL, "UNAVAILABLE"), (signal.SIGUSR1, "INTERNAL")]:
            faults.inject("compiler", "die", int(number))
            with refused(code, f"signal {int(number)}"):
                client.run(SHIFT, X)
        faults.inject("compiler", "hang")
        waiting = client.Run.future(request(SHIFT, X))
        eventually(lambda: not faults.pending("compiler"))
        client.check()
        assert not waiting.done()
        [hung] = children_of(daemon)
        os.kill(hung, signal.SIGKILL)
        assert losses(daemon) == 0


def test_a_compiler_stays_for_the_next_kernel_and_is_replaced_if_it_dies_idle(new_cache):
    with Daemon(cache_dir=new_cache) as daemon, Connection(daemon.address) as client:
        client.check()
        [first] = children_of(daemon)
        client.run(TRANSPOSE, X.astype(np.uint16))
        assert daemon.metric("pixmill_program_builds_total", "compiled") == 2
        assert list(children_of(daemon)) == [first]
        os.kill(first, signal.SIGKILL)
        eventually(lambda: has_ended(first))
        client.run(TRANSPOSE, X.astype(np.float32))
        [second] = children_of(daemon)
        assert second != first
    eventually(lambda: has_ended(second))


def test_pocl_gets_another_cache_folder_if_its_own_will_not_do(tmp_path, new_cache):
    # Nothing can be made under a file, not even by root.
    env = {"POCL_CACHE_DIR": f"{__file__}/pocl", "TMPDIR": str(tmp_path)}
    spare = tmp_path / f"pixmill-pocl-{os.geteuid()}"
    with Daemon(env=env, cache_dir=new_cache) as daemon, Connection(daemon.address) as client:
        client.check()
    assert list(spare.rglob("*.so"))

    spare.chmod(0o777)  # Anyone could have put a library there.
    said = failed_start(env=env)
    assert f"{__file__}/pocl (Not a directory)" in said
    assert "install PoCL" not in said


def test_a_request_is_told_when_pocls_cache_has_no_room():
    with Daemon() as running, Connection(running.address) as client:
        client.check()
        limits = resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (1 << 16, limits[1]))
        with refused("UNAVAILABLE", "PoCL cannot keep kernels"):
            client.run(SHIFT, X)
        client.check()
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, limits)
        assert client.run(SHIFT, X).shape == X.shape
