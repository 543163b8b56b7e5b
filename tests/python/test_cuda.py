"""Batches for a GPU, against fake_cuda.c and a daemon whose PoCL imports its memory.

test_torch.py has the same with a real one.
"""

import ctypes
import gc
import threading
import time
import warnings

import numpy as np
import pixmill
import pytest
from batch_support import LARGE, SMALL, assert_same, rows_of
from harness import BUILD, Daemon
from pixmill import _cuda, _dlpack

ON_DEVICE = 1 << 60
SHIM = {
    "LD_PRELOAD": str(BUILD / "tests/libopencl_faults.so"),
    "PIXMILL_FAULT_IMPORT_UUID": "a0" * 16,
    "ASAN_OPTIONS": "verify_asan_link_order=0",
}


class Driver:
    def __init__(self, path):
        self.library = ctypes.CDLL(path)

    def __getitem__(self, name):
        return ctypes.c_int.in_dll(self.library, f"fake_{name}")


@pytest.fixture
def driver(request, monkeypatch):
    path = str(BUILD / f"tests/lib{getattr(request, 'param', 'fake_cuda')}.so")
    monkeypatch.setattr(_cuda, "_DRIVER", path)
    fake = Driver(path)
    fake["total_allocations"].value = 0
    yield fake
    fake.library.fake_finish_work()
    gc.collect()
    for ordinal in range(2):
        _cuda._gpu(ordinal).free_garbage(wait=True)
    _cuda._gpu.cache_clear()
    _cuda._driver.cache_clear()
    assert [fake[x].value for x in ("allocations", "pinned", "calls_off_main_thread")] == [0, 0, 0]


@pytest.fixture(scope="module")
def importing_daemon():
    with Daemon(as_variables=True, allow_shared_memory="true", env=SHIM) as running:
        yield running


@pytest.fixture
def client(driver, importing_daemon):
    with pixmill.Client(importing_daemon.address) as connected:
        yield connected


def tensor_of(capsule):
    return _dlpack._Tensor.from_address(_dlpack._pointer_of(capsule, b"dltensor"))


def read(address, like):
    """As a kernel would, without waiting for anything."""
    assert address & ON_DEVICE
    content = ctypes.string_at(address ^ ON_DEVICE, like.nbytes)
    return np.frombuffer(content, like.dtype).reshape(like.shape)


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


def test_rows_are_written_where_the_consumer_reads_them(client, photos):
    work = {"tensor": SMALL, "odd": pixmill.Input().crop(3, 3)}
    work["file"] = pixmill.Input().encode("png")
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        batch = client.batch(work, [b"junk", *photos], device="cuda")
    assert (batch.transport, batch.transport_reason, list(batch.errors)) == ("device", "", [0])
    assert batch["file"] == [client.run(work["file"], path).tobytes() for path in photos]
    for name, code in (("tensor", 2), ("odd", 1)):
        array, expected = batch[name], rows_of(client, work[name], photos)
        assert (array.shape, array.dtype, array.device) == (
            expected.shape,
            expected.dtype,
            "cuda:0",
        )
        capsule = array.__dlpack__(stream=5, max_version=(1, 0))
        tensor = tensor_of(capsule)
        assert (tensor.device_type, tensor.device_id) == array.__dlpack_device__() == (2, 0)
        assert (tensor.code, tensor.bits, tensor.lanes) == (code, 8 * expected.itemsize, 1)
        assert tuple(tensor.shape[: tensor.ndim]) == expected.shape
        assert tensor.strides[:4] == [stride // expected.itemsize for stride in expected.strides]
        assert tensor.data == address_of(array)
        assert_same(read(tensor.data, expected), expected)
        assert_same(array.numpy(), expected)
    with pytest.raises(TypeError, match="numpy"):
        np.asarray(batch.array)
    assert client.batch(work, [b"junk"], device="cuda").array.shape == (0, 3, 12, 16)


@pytest.mark.parametrize(
    ("name", "code", "bits"), [("bfloat16", 4, 16), ("int64", 0, 64), ("bool", 6, 8)]
)
def test_types(client, image, name, code, bits):
    work = pixmill.Input().convert(name)
    array = client.batch(work, [image], device="cuda").array
    capsule = array.__dlpack__()
    assert (tensor_of(capsule).code, tensor_of(capsule).bits) == (code, bits)
    assert_same(array.numpy()[0], client.run(work, image))


@pytest.mark.parametrize(
    ("transport", "device", "settings", "reason"),
    [
        ("host", "cuda:1", {"allow_shared_memory": "true", "env": SHIM}, "GPU"),
        ("host", "cuda", {"allow_shared_memory": "true"}, "GPU"),
        ("inline", "cuda", {}, "allow-shared-memory"),
    ],
)
def test_detours_give_the_same_and_warn_once(driver, photos, transport, device, settings, reason):
    work = {"large": LARGE, "small": SMALL}
    with Daemon(as_variables=True, **settings) as daemon, pixmill.Client(daemon.address) as client:
        with pytest.warns(RuntimeWarning, match=reason) as caught:
            batches = [client.batch(work, [b"", *photos[i:][:2]], device) for i in range(3)]
        assert [x.filename for x in caught if x.category is RuntimeWarning] == [__file__]
        assert (driver["pinned"].value > 0) == (transport == "host")
        for i, batch in enumerate(batches):
            assert batch.transport == transport
            assert reason in batch.transport_reason
            for name, graph in work.items():
                expected = rows_of(client, graph, photos[i:][:2])
                assert_same(read(address_of(batch[name]), expected), expected)
        again = client.batch(pixmill.Input().flip(), batch["small"], device)
        assert_same(again.array.numpy(), expected[:, :, ::-1])


def test_a_batch_on_the_gpu_is_the_source_of_another(client, photos):
    class Foreign:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    first = client.batch(LARGE, photos[:3], device="cuda").array
    flip, expected = pixmill.Input().flip(), rows_of(client, LARGE, photos[:3])[:, :, ::-1]
    for sources in (first, Foreign(first)):
        assert_same(client.batch(flip, sources, device="cuda").array.numpy(), expected)
        assert_same(client.batch(flip, sources).array, expected)
    (batch,) = pixmill.Loader(flip, first, client=client)
    assert_same(batch.array.numpy(), expected)


def test_a_capsule_keeps_the_memory(client, photos):
    expected = rows_of(client, SMALL, photos[:2])
    capsule = client.batch(SMALL, photos[:2], device="cuda").array.__dlpack__()
    address = tensor_of(capsule).data
    assert address_of(client.batch(SMALL, photos[2:4], device="cuda").array) != address
    assert_same(read(address, expected), expected)
    del capsule
    kept = [client.batch(SMALL, photos[2:4], device="cuda").array for _ in range(4)]
    assert address in map(address_of, kept)


@pytest.mark.parametrize("driver", ["fake_cuda", "fake_old_cuda"], indirect=True)
def test_a_consumer_that_runs_ahead_of_its_gpu(driver, client, photos):
    """The GPU reads each batch long after the consumer has dropped it."""
    expected = rows_of(client, SMALL, photos)
    queued, results, lock, done = [], [], threading.Lock(), threading.Event()

    def gpu():
        while not done.wait(0.15) or queued:
            with lock:
                results.extend(np.array_equal(read(address, x), x) for address, x in queued)
                queued.clear()
                driver.library.fake_finish_work()

    thread = threading.Thread(target=gpu)
    thread.start()
    with pixmill.Loader(SMALL, photos * 5, 1, shuffle=True, client=client) as loader:
        try:
            for batch in loader:
                with lock:
                    queued.append((address_of(batch.array), expected[batch.indices % 12]))
                    driver.library.fake_queue_work()
        finally:
            done.set()
            thread.join()
    assert results == [True] * 60
    assert driver["total_allocations"].value <= 16


def test_memory_is_freed_only_after_the_gpu_is_done(driver, client, photos):
    expected = rows_of(client, SMALL, photos)
    kept = list(pixmill.Loader(SMALL, photos * 4, 1, client=client))
    for batch in kept:
        assert_same(batch.array.numpy(), expected[batch.indices % 12])
    driver.library.fake_queue_work()
    del kept, batch
    client.batch(SMALL, photos[:1], device="cuda")
    time.sleep(0.05)
    assert driver["allocations"].value >= 48
    driver.library.fake_finish_work()
    client.close()
    assert driver["allocations"].value == 0


def test_a_private_daemon_uses_only_the_loaders_gpu(driver, photos, monkeypatch):
    for name, value in SHIM.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PIXMILL_DEVICE", raising=False)
    with pixmill.Loader(SMALL, photos) as loader:
        assert f"--device=uuid:{'a0' * 16}" in loader._client._daemon.process.args
        assert [batch.transport for batch in loader] == ["device"]
    with pixmill.Loader(SMALL, photos, device="cuda:1") as loader, pytest.warns(RuntimeWarning):
        assert [batch.transport for batch in loader] == ["host"]


def test_what_is_missing_is_named(driver, client, photos, monkeypatch):
    with pytest.raises(pixmill.FailedPrecondition, match="no cuda:2"):
        client.batch(SMALL, photos, device="cuda:2")
    driver["is_full"].value = 1
    with pytest.raises(MemoryError, match="CUDA_ERROR_OUT_OF_MEMORY"):
        client.batch(SMALL, photos, device="cuda")
    driver["is_full"].value = 0
    monkeypatch.setattr(_cuda, "_DRIVER", "libmissing.so")
    with pytest.raises(pixmill.FailedPrecondition, match='try device="cpu"'):
        _cuda._Driver()
