"""pixmill.Loader on the host."""

import gc
import itertools
import os
import signal
import threading
import warnings

import numpy as np
import pixmill
import pytest
from batch_support import LARGE, SMALL, assert_same, eventually, is_running, rows_of, start_program
from pixmill._order import Order


@pytest.fixture
def load(client):
    def make(work, sources, batch_size, **options):
        return pixmill.Loader(work, sources, batch_size, device="cpu", client=client, **options)

    return make


def threads():
    return [thread for thread in threading.enumerate() if thread.name == "pixmill-loader"]


def test_epochs(load, client, photos):
    expected = rows_of(client, SMALL, photos)
    labels = np.arange(100, 112, dtype=np.uint8)

    def order(loader, epoch):
        loader.set_epoch(epoch)
        batches = list(loader)
        assert [len(batch) for batch in batches] == [5, 5, 2][: len(loader)]
        for batch in batches:
            assert_same(batch.array, expected[batch.indices])
            assert_same(batch.labels, batch.indices + 100)
        return np.concatenate([batch.indices for batch in batches]).tolist()

    assert order(load(SMALL, photos, 5, labels=labels), 3) == list(range(12))
    assert order(load(SMALL, photos, 5, labels=labels, drop_last=True), 0) == list(range(10))
    loader = load(SMALL, photos, 5, labels=labels.tolist(), shuffle=True, seed=7)
    first = order(loader, 0)
    assert sorted(first) == list(range(12)) != first
    assert order(loader, 1) != first == order(loader, 0)
    assert order(load(SMALL, photos, 5, labels=labels, shuffle=True, seed=7), 0) == first
    assert order(load(SMALL, photos, 5, labels=labels, shuffle=True, seed=-7), 0) != first


def test_arrays_dicts_and_labels_of_other_kinds(load, image):
    frames = np.stack([image + i for i in range(5)])
    work = pixmill.Input("a").abs_diff(pixmill.Input("b"))
    boxes = [np.ones((i, 4)) for i in range(5)]
    items = [{"a": frame, "b": image} for frame in frames]
    for sources in (items, {"a": frames, "b": [image] * 5}):
        for batch in load(work, sources, 2, labels=boxes, shuffle=True):
            difference = abs(frames[batch.indices].astype(int) - image)
            assert_same(batch.array, difference.astype(np.uint8))
            assert [len(x) for x in batch.labels] == batch.indices.tolist()
    (batch,) = load(SMALL, frames, 8, labels=list("abcde"))
    assert batch.labels.tolist() == list("abcde")
    assert list(load(SMALL, [], 8)) == []


def test_ranks_get_equally_many_batches_and_every_item_once():
    for count, size, world in itertools.product(range(20), (1, 2, 5), (1, 2, 3, 8)):
        for drop_last in (False, True):
            orders = [Order(count, size, True, 1, drop_last, rank, world) for rank in range(world)]
            batches = [x.batch(x.positions(2), i) for x in orders for i in range(len(x))]
            seen = sorted(position for batch in batches for position in batch)
            if drop_last:
                assert all(len(batch) == size for batch in batches)
                assert len(set(seen)) == len(seen) > count - size * world
            else:
                assert seen == list(range(count))
                least = 1 if count >= len(batches) else 0
                assert all(least <= len(batch) <= size for batch in batches)


def test_ranks(load, photos):
    ranks = [list(load(SMALL, photos[:9], 4, rank=i, world_size=2)) for i in range(2)]
    indices = [[batch.indices.tolist() for batch in batches] for batches in ranks]
    assert indices == [[[0, 2, 4, 6], [8]], [[1, 3, 5], [7]]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 2, "world_size": 2}, "no rank 2"),
        ({"world_size": 2}, "needs a rank"),
        ({"rank": 1}, "needs a world_size"),
        ({"labels": [1]}, "1 labels for 12 sources"),
        ({"prefetch": 0}, "at least 1"),
    ],
)
def test_bad_arguments(load, photos, options, message):
    with pytest.raises(ValueError, match=message):
        load(SMALL, photos, 4, **options)


def test_bad_files_warn_once_and_have_no_label(load, photos):
    sources = [photos[0], "missing.jpg", b"junk", b"junk", photos[1], "missing.jpg"]
    loader = load(SMALL, sources, 2, labels=range(10, 16))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            batches = list(loader)
    assert [batch.labels.tolist() for batch in batches] == [[10], [], [14]]
    assert [list(batch.errors) for batch in batches] == [[1], [2, 3], [5]]
    assert sorted(loader.errors) == [1, 2, 3, 5]
    texts = [str(x.message).split(":")[0] for x in caught if x.filename == __file__]
    assert texts == ["pixmill skips missing.jpg", "pixmill skips item 2", "pixmill skips item 3"]


def test_a_fault_of_every_item_is_raised_only_at_first(load, photos, image):
    crop = pixmill.Input().crop(20, 20)
    with pytest.raises(pixmill.BadRequest, match="crop"):
        list(load(crop, [image[:5], photos[0]], 1))
    with pytest.warns(RuntimeWarning, match="item 1"):
        assert [len(batch) for batch in load(crop, [photos[0], image[:5]], 1)] == [1, 0]


def test_kept_batches_stay_right(load, client, photos):
    expected = rows_of(client, LARGE, photos)
    with load(LARGE, photos * 3, 2, shuffle=True) as loader:
        kept = [batch for _ in range(2) for batch in loader]
    for batch in kept:
        assert_same(batch.array, expected[batch.indices % 12])
    with pytest.raises(ValueError, match="closed"):
        iter(loader)


def test_a_slow_consumer_is_ahead_by_the_prefetch_and_no_more(load, client, daemon, photos):
    expected = rows_of(client, LARGE, photos)
    client.batch(LARGE, photos[:2])  # To learn the rows' size, which takes a call of its own.
    before, addresses = daemon.metric("pixmill_images_decoded_total"), set()
    for number, batch in enumerate(load(LARGE, photos * 3, 2, prefetch=2)):
        made = before + 2 * min(number + 3, 18)
        eventually(lambda made=made: daemon.metric("pixmill_images_decoded_total") >= made)
        assert_same(batch.array, expected[batch.indices % 12])
        addresses.add(batch.array.ctypes.data)
        assert daemon.metric("pixmill_images_decoded_total") == made
    assert len(addresses) <= 5


def test_leaving_an_epoch_early(load, client, daemon, photos):
    expected = rows_of(client, LARGE, photos)
    gc.collect()
    loader = load(LARGE, photos * 50, 2, shuffle=True)
    for epoch in range(5):
        loader.set_epoch(epoch)
        for batch in itertools.islice(loader, 3):
            assert_same(batch.array, expected[batch.indices % 12])
    eventually(lambda: not threads())
    batches = iter(loader)
    next(batches)
    loader.close()
    assert not threads()
    with pytest.raises(ValueError, match="closed"):
        next(batches)
    eventually(lambda: daemon.metric("pixmill_regions") == 0)


def test_a_fork_in_the_middle_of_an_epoch(photos):
    with pixmill.Loader(LARGE, photos * 3, 2, device="cpu") as loader:
        expected = rows_of(loader._client, LARGE, photos)
        for number, batch in enumerate(loader):
            if number % 6 == 0:
                if (child := os.fork()) == 0:
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            assert_same(batch.array, expected[batch.indices % 12])


def test_the_default_client(daemon, photos, monkeypatch):
    train, check = (pixmill.Loader(SMALL, photos, 12, device="cpu") for _ in range(2))
    pid = train._client.pid
    train.close()
    assert [len(batch) for batch in check] == [12]
    assert check._client.pid == pid
    del check
    assert not is_running(pid)
    monkeypatch.setenv("PIXMILL_ADDRESS", daemon.address)
    monkeypatch.setenv("PIXMILLD", "/nowhere")
    with pixmill.Loader(SMALL, photos, 12, device="cpu") as loader:
        assert [len(batch) for batch in loader] == [12]


def test_a_daemon_that_dies(photos):
    loader = pixmill.Loader(LARGE, photos * 50, 2, device="cpu")
    batches = iter(loader)
    first = next(batches)
    expected = first.array.copy()
    os.kill(loader._client.pid, signal.SIGKILL)
    with pytest.raises(pixmill.Unavailable, match="killed by signal 9"):
        list(batches)
    assert_same(first.array, expected)
    with pixmill.Loader(LARGE, photos[:2], device="cpu") as another:
        assert_same(next(iter(another)).array, expected)


INTERRUPTED = """
import os, signal, sys, time, pixmill
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
work = pixmill.Input().resize(8, 8, filter="linear")
loader = pixmill.Loader(work, sys.argv[1:] * 1000, 2, device="cpu")
pid = loader._client.pid
try:
    for number, batch in enumerate(loader):
        if number == 1:
            os.kill(pid, signal.SIGSTOP)  # So that the loader waits.
            os.waitid(os.P_PID, pid, os.WSTOPPED)
            print(pid)
except KeyboardInterrupt:
    os.kill(pid, signal.SIGCONT)
batches = iter(loader)
print(len(next(batches)))
while True:  # One long wait would miss a signal that comes just as it begins.
    time.sleep(0.05)
"""


def test_ctrl_c_stops_the_wait_and_spares_the_daemon(photos):
    with start_program(INTERRUPTED, *photos) as program:
        pid = int(program.stdout.readline())
        os.killpg(program.pid, signal.SIGINT)
        assert program.stdout.readline() == "2\n"
        os.killpg(program.pid, signal.SIGINT)
        assert program.wait(20) == -signal.SIGINT
        assert program.stderr.read().count("Traceback") == 1
    assert not is_running(pid)
