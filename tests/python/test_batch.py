"""client.batch on the host. test_cuda.py has the GPU's side."""

import asyncio
import gc
import os
import signal
from pathlib import Path

import numpy as np
import pixmill
import pytest
from batch_support import LARGE, SMALL, assert_same, eventually, rows_of
from harness import Daemon
from PIL import Image
from pixmill import _reader

FLIP = pixmill.Input().flip()


@pytest.fixture(scope="module")
def plain_daemon():
    with Daemon(max_request_bytes="256KiB", max_response_bytes="2MiB") as running:
        yield running


@pytest.fixture(params=["host", "inline"])
def either(request):
    """A client, and the transport that it must take."""
    daemon = request.getfixturevalue("daemon" if request.param == "host" else "plain_daemon")
    with pixmill.Client(daemon.address) as client:
        yield client, request.param


@pytest.fixture(params=["compiled", "python"])
def reader(request, monkeypatch):
    _reader._compiled.cache_clear()
    assert _reader._compiled()
    if request.param == "python":
        monkeypatch.setattr(_reader, "_compiled", lambda: None)


def test_rows_are_those_of_run(either, photos, image, reader):
    client, transport = either
    contents = [Path(path).read_bytes() for path in photos]
    mixed = [photos[0], contents[1], image, Path(photos[2]), bytearray(contents[3])]
    mixed += [Image.fromarray(image), image[::2, ::-1], client.upload(image[:20])]
    for sources in (photos, contents, list(map(Path, photos)), mixed, [image, image[:9]]):
        batch = client.batch(SMALL, sources)
        assert_same(batch.array, rows_of(client, SMALL, sources))
        assert batch.indices.tolist() == list(range(len(sources)))
        assert (batch.errors, batch.transport) == ({}, transport)
        assert ("allow-shared-memory" in batch.transport_reason) == (transport == "inline")
        assert batch.array.flags.writeable


def test_sources_of_any_kind_of_list(client, photos):
    expected = rows_of(client, SMALL, photos)
    for sources in (tuple(photos), iter(photos), np.array(photos), np.array(photos, object)):
        assert_same(client.batch(SMALL, sources).array, expected)
    with pytest.raises(TypeError, match="not one path"):
        client.batch(SMALL, photos[0])
    with pytest.raises(ValueError, match="cuda:N"):
        client.batch(SMALL, photos, device="gpu")


def test_an_array_stands_for_its_rows(either, image):
    client, transport = either
    frames = np.stack([image, image + 1, image + 2]).astype(">i2")
    assert_same(client.batch(FLIP, frames).array, frames[:, :, ::-1].astype(np.int16))
    assert_same(client.batch(FLIP, list(frames)).array, frames[:, :, ::-1].astype(np.int16))
    assert_same(client.batch(FLIP, client.batch(FLIP, frames).array).array, frames.astype(np.int16))
    if transport == "host":
        shared = client.shared(frames.shape, np.int16)
        shared[:] = frames
        assert_same(client.batch(FLIP, shared[1:]).array, shared[1:, :, ::-1])


def test_bad_items_have_errors_and_no_rows(either, photos, image, tmp_path, reader):
    client, _ = either
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "cut.jpg").write_bytes(Path(photos[0]).read_bytes()[:900])
    with open(tmp_path / "film.mp4", "wb") as film:
        film.truncate(1 << 33)
    odd_name = os.fsdecode(os.fsencode(tmp_path) + b"/caf\xe9.jpg")
    os.symlink(photos[0], odd_name)
    bad = {
        1: (str(tmp_path / "missing.jpg"), pixmill.UnreadableFile, "missing.jpg: No such file"),
        2: (str(tmp_path), pixmill.UnreadableFile, "Is a directory"),
        4: (str(tmp_path / "pipe"), pixmill.UnreadableFile, "pipe: Not a regular file"),
        5: (str(tmp_path / "empty.jpg"), pixmill.BadImage, "empty.jpg: "),
        7: (str(tmp_path / "cut.jpg"), pixmill.BadImage, "cut.jpg: "),
        8: (str(tmp_path / "film.mp4"), pixmill.OverLimit, "film.mp4: .*max-request-bytes"),
    }
    worse = {
        9: ("a\0b", pixmill.UnreadableFile, "no path"),
        10: (b"no image", pixmill.BadImage, ""),
        12: (image.astype(np.uint64), pixmill.BadRequest, "no uint64 tensor"),
        13: (None, pixmill.BadRequest, "NoneType"),
        14: (image.ravel().astype(np.float32), pixmill.BadRequest, "resize"),
    }
    for faults in (bad, bad | worse):
        sources = [faults[i][0] if i in faults else photos[i % 12] for i in range(16)] + [odd_name]
        batch = client.batch(SMALL, sources)
        assert list(batch.errors) == list(faults)
        for position, (_, kind, text) in faults.items():
            with pytest.raises(kind, match=text or None):
                raise batch.errors[position]
        assert batch.indices.tolist() == [i for i in range(17) if i not in faults]
        assert_same(batch.array, rows_of(client, SMALL, [sources[i] for i in batch.indices]))
    assert isinstance(batch.errors[1].__cause__, FileNotFoundError)


def test_a_batch_without_good_items_is_empty(either, photos):
    client, _ = either
    assert len(client.batch(SMALL, [b"junk"]).array) == 0
    client.batch(SMALL, photos[:1])
    for sources in ([], [b"junk", b"junk"], ["missing.jpg"]):
        batch = client.batch(SMALL, sources)
        assert_same(batch.array, np.empty((0, 3, 12, 16), np.float32))
        assert (len(batch), list(batch.errors)) == (0, list(range(len(sources))))


def test_faults_of_the_work_are_raised(client, photos, image):
    with pytest.raises(pixmill.BadRequest, match="normalize"):
        client.batch(SMALL.normalize(mean=[1, 2]), photos)
    with pytest.raises(pixmill.OverLimit, match="max-steps"):
        client.batch([{"flip": {}}] * 5000, photos)
    with pytest.raises(pixmill.UnknownPipeline):
        client.batch("nothing", photos)
    with pytest.raises(pixmill.BadRequest, match="stack"):
        client.batch(FLIP, photos)
    with pytest.raises(pixmill.BadRequest, match="stack"):
        client.batch(pixmill.Input(), [image, image.transpose(1, 0, 2)])
    with pytest.raises(pixmill.BadRequest, match="needs a dtype"):
        client.batch(pixmill.Input().add(1).convert("float32"), [image, image.astype(np.int16)])


def test_pipelines_steps_and_several_outputs(either, client, photos):
    assert_same(client.batch("imagenet", photos[:2]).array, rows_of(client, "imagenet", photos[:2]))
    thumbnails = [client.run("thumbnail", path).tobytes() for path in photos[:2]]
    assert client.batch("thumbnail", photos[:2]).array == thumbnails
    client, _ = either
    steps = [{"decode": {}}, {"crop": {"width": 5, "height": 3}}]
    assert_same(client.batch(steps, photos).array, rows_of(client, steps, photos))
    quantized = SMALL.convert("int8", quantization=(0.01, -3))
    work = {"file": FLIP.encode("png"), "odd": pixmill.Input().crop(3, 3), "bytes": quantized}
    batch = client.batch(work, [*photos, "missing.jpg"])
    assert batch["file"] == [client.run(work["file"], path).tobytes() for path in photos]
    for name in ("odd", "bytes"):
        assert_same(batch[name], rows_of(client, work[name], photos))
    assert batch.quantizations == {"bytes": (np.float32(0.01), -3)}
    assert list(client.batch(work, photos, outputs=["odd"]).arrays) == ["odd"]


def test_several_inputs_and_constants(either, photos, image):
    client, _ = either
    held = client.upload(image[:8, :8])
    window = pixmill.Input("photo").crop(window=pixmill.Input("window"))
    work = window.add(held).abs_diff(image[8:16, :8])
    windows = np.array([[i, 2 * i, 8, 8] for i in range(12)], np.int32)
    items = [{"photo": path, "window": x} for path, x in zip(photos, windows, strict=True)]
    expected = rows_of(client, work, items)
    assert_same(client.batch(work, items).array, expected)
    assert_same(client.batch(work, {"photo": photos, "window": windows}).array, expected)
    batch = client.batch(work, {"photo": ["missing.jpg", *photos[1:]], "window": windows})
    assert_same(batch.array, expected[1:])
    batch = client.batch(work, [{"photo": photos[0]}, photos[1], *items[2:]])
    assert_same(batch.array, expected[2:])
    assert "the item has ['photo']" in str(batch.errors[0])
    assert "as a dict" in str(batch.errors[1])
    with pytest.raises(ValueError, match="equally many"):
        client.batch(work, {"photo": photos, "window": windows[1:]})


def test_a_batch_over_the_limits_of_a_call_is_split(plain_daemon, photos, image):
    with pixmill.Client(plain_daemon.address) as client:
        expected = rows_of(client, SMALL, photos)
        batch = client.batch(SMALL, [*photos * 6, np.zeros((400, 400, 3), np.uint8)])
        assert_same(batch.array, np.tile(expected, (6, 1, 1, 1)))
        assert isinstance(batch.errors[72], pixmill.OverLimit)
        assert_same(client.batch(LARGE, photos[:5]).array, rows_of(client, LARGE, photos[:5]))


def test_more_items_than_one_call_takes(client, monkeypatch, photos):
    monkeypatch.setattr(pixmill._batch_job, "_ITEMS_PER_CALL", 3)
    batch = client.batch(LARGE, [b""] * 4 + photos[:7])
    assert_same(batch.array, rows_of(client, LARGE, photos[:7]))
    with pytest.raises(pixmill.BadRequest, match="stack"):
        client.batch(FLIP, [photos[0]] * 3 + [photos[1]])


def test_files_that_outgrow_their_buffer(client, reader):
    arrays = np.random.default_rng(3).integers(0, 256, (20, 300_001), np.uint8)
    steps = [{"reshape": {"shape": [-1]}}]
    for count in (2, 20):
        assert_same(
            client.batch(steps, [x.tobytes() for x in arrays[:count]]).array, arrays[:count]
        )


def test_memory_is_reused_only_when_nothing_refers_to_it(client, photos):
    expected = rows_of(client, LARGE, photos[:4])
    gc.disable()  # No cycle may be what holds it.
    try:
        first = client.batch(LARGE, photos[:2]).array
        address, view = first.ctypes.data, first[1, 5:]
        del first
        other = client.batch(LARGE, photos[2:4]).array
        assert_same(view, expected[1, 5:])
        del view
        assert client.batch(LARGE, photos[2:4]).array.ctypes.data == address != other.ctypes.data
    finally:
        gc.enable()


@pytest.mark.parametrize("limit", [{}, {"max_regions": 3}, {"max_region_bytes": "8MiB"}])
def test_every_batch_may_be_kept(limit, photos):
    with Daemon(as_variables=True, allow_shared_memory="true", **limit) as daemon:
        with pixmill.Client(daemon.address) as client:
            expected = rows_of(client, LARGE, photos)
            descriptors = len(os.listdir("/proc/self/fd"))
            kept = [client.batch(LARGE, photos[i % 11 :][:2]) for i in range(30)]
            assert {batch.transport for batch in kept} == {"host"}
            assert daemon.metric("pixmill_regions") < 22
            assert len(os.listdir("/proc/self/fd")) < descriptors + 22
        eventually(lambda: daemon.metric("pixmill_regions") == 0)
    for i, batch in enumerate(kept):
        assert_same(batch.array, expected[i % 11 :][:2])


def test_a_restarted_daemon_is_lent_memory_again(photos, tmp_path):
    settings = {"listen": f"unix:{tmp_path}/socket", "allow_shared_memory": "true"}
    with pixmill.Client(settings["listen"]) as client:
        with Daemon(as_variables=True, **settings):
            kept = client.batch(LARGE, photos[:2])
            client.batch(LARGE, photos[:2])
        with Daemon(as_variables=True, **settings):
            again = client.batch(LARGE, photos[:2])
    assert (kept.transport, again.transport) == ("host", "host")
    assert_same(again.array, kept.array)


def test_regions_that_were_idle_too_long_are_replaced(photos, tmp_path):
    (tmp_path / "tokens").write_text("secret")
    flags = "--idle-seconds=1", "--token-file", tmp_path / "tokens"
    with pixmill.local(*flags, token="secret") as client:
        expected = client.batch(LARGE, photos[:2]).array.copy()
        (pool,) = client._session._pools.values()
        pool.settle()
        eventually(lambda: not any(block.region.is_alive() for block in pool._free))
        with pytest.MonkeyPatch.context() as patch:  # As if they ended just after the check.
            answers = iter([True, True])
            patch.setattr(pixmill._blocks.Region, "is_alive", lambda _: next(answers, False))
            batch = client.batch(LARGE, photos[:2])
    assert batch.transport == "host"
    assert_same(batch.array, expected)


def test_without_room_for_a_region_the_rows_come_inline(photos):
    with pixmill.local("--max-regions=1") as client:
        for _ in range(2):
            batch = client.batch(LARGE, photos[:2])
            assert_same(batch.array, rows_of(client, LARGE, photos[:2]))
            assert batch.transport == "inline"
            assert "max-regions" in batch.transport_reason


def test_memory_of_a_call_that_timed_out_is_not_used_again(photos):
    with pixmill.local() as client:
        expected = rows_of(client, LARGE, photos[:4])
        client.batch(LARGE, photos[:2])
        (pool,) = client._session._pools.values()
        pool.settle()
        regions = {block.region.name for block in pool._free}
        os.kill(client.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, client.pid, os.WSTOPPED)
        try:
            with pytest.raises(pixmill.DeadlineExceeded):
                client.batch(LARGE, photos[:2], timeout=0.2)
        finally:
            os.kill(client.pid, signal.SIGCONT)
        assert len(regions - {block.region.name for block in pool._free}) == 2
        assert_same(client.batch(LARGE, photos[2:4]).array, expected[2:])


def test_a_forked_child_keeps_its_batch(client, photos):
    batch = client.batch(LARGE, photos[:2])
    expected, (wait, go) = batch.array.copy(), os.pipe()
    if (child := os.fork()) == 0:
        os.read(wait, 1)
        os._exit(0 if np.array_equal(batch.array, expected) else 1)
    del batch
    client.batch(LARGE, photos[2:4])
    os.write(go, b"!")
    assert os.waitpid(child, 0)[1] == 0
    os.close(wait)
    os.close(go)


def test_asyncio(daemon, client, photos):
    async def main():
        async with pixmill.AsyncClient(daemon.address) as other:
            cancelled = asyncio.create_task(other.batch(LARGE, photos * 20))
            await asyncio.sleep(0.01)
            cancelled.cancel()
            return await asyncio.gather(*(other.batch(LARGE, photos[i:][:2]) for i in range(6)))

    expected = rows_of(client, LARGE, photos[:7])
    for i, batch in enumerate(asyncio.run(main())):
        assert_same(batch.array, expected[i:][:2])
