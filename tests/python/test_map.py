"""map() through the daemon's streams. test_retries.py breaks them."""

import _thread
import contextlib
import itertools
import os
import queue
import sqlite3
import threading
import time
import types

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_array_equal
from stand_in import StandIn, eventually, failure

TURN = pixmill.Input().transpose()


def test_each_source_gets_its_own_result_or_error_in_order(client, image, png):
    bad = {
        3: (b"no image", pixmill.BadImage),
        20: (png.with_name("missing.png"), FileNotFoundError),
        21: (image.astype(np.uint64), pixmill.BadRequest),
        37: (np.zeros((4200, 4200), np.uint8), pixmill.OverLimit),  # It breaks its stream.
        38: ([[1, 2], [3]], pixmill.BadRequest),
    }
    sources = [bad[i][0] if i in bad else image[: 1 + i % 30] + i for i in range(100)]
    items = list(client.map(TURN, sources, window=24))
    for i, (source, item) in enumerate(zip(sources, items, strict=True)):
        assert item.source is source
        if i in bad:
            assert isinstance(item.error, bad[i][1])
            with pytest.raises(bad[i][1]):
                _ = item.array
        else:
            assert item.error is None
            assert_array_equal(item.array, source.swapaxes(0, 1))


@pytest.mark.parametrize("in_thread", [False, True])
def test_an_endless_source_is_read_no_further_than_the_window(client, image, in_thread):
    threads, taken = set(threading.enumerate()), itertools.count()
    items = client.map(TURN, (image for _ in taken), window=5, read_in_thread=in_thread)
    assert all(item.error is None for item in itertools.islice(items, 40))
    items.close()
    assert next(taken) < 40 + 5
    eventually(lambda: set(threading.enumerate()) <= threads)


def test_a_source_may_be_several_inputs_and_handles(client, image):
    graph = pixmill.Input("a").concat(pixmill.Input("b"))
    pairs = [{"a": image, "b": image[:1]}, {"a": client.upload(image[:2]), "b": image}]
    assert [len(item.array) for item in client.map(graph, pairs)] == [31, 32]


def test_what_would_fail_every_item_is_raised(client, png):
    assert not list(client.map(TURN, []))
    with pytest.raises(pixmill.UnknownPipeline):
        list(client.map("nowhere", [png, png]))
    with pytest.raises(TypeError, match="not one path"):
        list(client.map(TURN, str(png)))


def test_a_generator_stays_on_its_thread_and_a_window_of_one_lets_it_see_each_result(client):
    arrays, thread = [np.uint8([[1, 2]])], threading.current_thread()

    def sources():
        for turn in range(4):
            assert threading.current_thread() is thread
            yield arrays[turn]

    for item in client.map(TURN, sources(), window=1):
        arrays.append(item.array)
    assert [array.shape for array in arrays] == [(1, 2), (2, 1)] * 2 + [(1, 2)]


@pytest.mark.parametrize("in_thread", [False, True])
def test_finished_items_come_before_the_error_of_the_sources(client, in_thread):
    def sources():
        yield from ([[i]] for i in range(10))
        raise KeyError("of the sources")

    items = client.map(TURN, sources(), read_in_thread=in_thread)
    assert [item.array.item() for item in itertools.islice(items, 10)] == list(range(10))
    with pytest.raises(KeyError, match="of the sources"):
        next(items)


def from_a_queue(jobs):
    while True:
        yield jobs.get(timeout=20)


def from_an_attribute(jobs):
    holder = types.SimpleNamespace(inbox=jobs)
    return (holder.inbox.get(timeout=20) for _ in range(9))


class Taker:
    def __init__(self, jobs):
        self.jobs = jobs

    def __iter__(self):
        return self

    def __next__(self):
        return self.jobs.get(timeout=20)


def take_from(jobs):
    return jobs.get(timeout=20)


def through_a_function(jobs):
    while True:
        yield take_from(jobs)


class Inbox:
    def __init__(self, jobs):
        self.jobs = jobs

    def take(self):
        return take_from(self.jobs)

    def __iter__(self):
        while True:
            yield self.take()


def by_polling(jobs):
    take, is_empty = jobs.get_nowait, jobs.empty

    def sources():
        for _ in range(2000):
            if not is_empty():
                yield take()
            time.sleep(0.01)

    return sources()


@pytest.mark.parametrize("kind", [queue.Queue, queue.SimpleQueue])
@pytest.mark.parametrize(
    "sources",
    [
        from_a_queue,
        from_an_attribute,
        Taker,
        through_a_function,
        Inbox,
        by_polling,
        lambda jobs: iter(jobs.get, None),
        lambda jobs: iter(lambda: jobs.get(timeout=20), None),
        lambda jobs: (job for job, _ in zip(from_a_queue(jobs), range(9), strict=False)),
    ],
)
def test_a_source_that_waits_for_a_result_gets_it(client, sources, kind):
    jobs = kind()
    jobs.put([[0]])
    rescue = threading.Timer(30, jobs.put, [None])
    rescue.start()
    with contextlib.closing(client.map(TURN, sources(jobs))) as items:
        for turn in range(5):
            assert next(items).array == [[turn]]
            jobs.put([[turn + 1]])
    assert rescue.is_alive()
    rescue.cancel()


@pytest.fixture
def pipe():
    """Sources that are the bytes of a pipe, and its other end. They end after 30 seconds."""
    out, into = os.pipe()
    rescue = threading.Timer(30, os.write, [into, b"\xff"])
    rescue.start()
    yield ([[byte[0]]] for byte in iter(lambda: os.read(out, 1), b"\xff")), into
    rescued = not rescue.is_alive()
    rescue.cancel()
    os.write(into, b"\xff")
    os.close(into)
    assert not rescued


def test_a_source_read_in_a_thread_may_wait_for_a_result_in_any_way(client, pipe):
    sources, into = pipe
    os.write(into, bytes([0]))
    with contextlib.closing(client.map(TURN, sources, read_in_thread=True)) as items:
        for turn in range(5):
            assert next(items).array == [[turn]]
            os.write(into, bytes([turn + 1]))


def test_a_source_read_in_a_thread_is_read_ahead_and_all_on_that_thread():
    def sources():
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            yield from map(list, database.execute("VALUES (0), (1), (2)"))

    rows = sources()
    with StandIn("hang") as daemon, pixmill.Client(daemon.address) as client:
        next(client.map(TURN, rows, timeout=1, read_in_thread=True))
    assert next(rows, None) is None


def test_a_source_that_holds_a_finished_item_back_is_warned_of(pipe, monkeypatch, recwarn):
    monkeypatch.setattr("pixmill._sources._WARN_AFTER_SECONDS", 0.1)
    sources, into = pipe
    reading_ahead = threading.Event()

    class SlowerThanTheClient(StandIn):
        def _answer(self, *arguments):
            reading_ahead.wait(30)
            return super()._answer(*arguments)

    def one_and_then_the_pipe():
        yield [[0]]
        reading_ahead.set()
        yield from sources

    def end_once_warned():
        eventually(lambda: any("read_in_thread=True" in str(each.message) for each in recwarn))
        os.write(into, b"\xff")

    threading.Thread(target=end_once_warned, daemon=True).start()
    with SlowerThanTheClient() as daemon, pixmill.Client(daemon.address) as client:
        assert len(list(client.map(TURN, one_and_then_the_pipe()))) == 1


def test_a_ctrl_c_that_wakes_no_wait_still_ends_it():
    """interrupt_main() leaves a lock's wait asleep, as a signal just before that wait does."""
    with StandIn("hang") as daemon, pixmill.Client(daemon.address) as client:

        def interrupt():
            eventually(lambda: daemon.requests)
            time.sleep(0.2)
            _thread.interrupt_main()

        threading.Thread(target=interrupt, daemon=True).start()
        start = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            next(client.map(TURN, [[1]], timeout=20))
        assert time.monotonic() - start < 20


def test_a_cursor_and_a_queue_with_work_in_it_are_read_ahead():
    """The first request is never answered, so the others come only by reading ahead."""
    jobs = queue.Queue()
    for job in ([0], [1], [2], None):
        jobs.put(job)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        rows = (list(row) for row in database.execute("VALUES (0), (1), (2)"))
        for sources in (rows, iter(jobs.get, None)):
            with StandIn("hang") as daemon, pixmill.Client(daemon.address) as client:
                next(client.map(TURN, sources, timeout=0.2))
            assert next(sources, None) is None


def test_large_results_count_against_the_bytes_in_flight(client):
    enlarge = pixmill.Input().resize(width=4096, height=4096, filter="nearest")
    taken = []
    sources = (taken.append(i) or np.zeros((2, 2, 1), np.float32) for i in range(7))
    ahead = [len(taken) - i for i, item in enumerate(client.map(enlarge, sources)) if item.result]
    assert max(ahead) <= 4
    assert max(ahead[2:]) == 2  # Of 64 MiB each.


def test_the_window_opens_while_results_are_small(client):
    taken = []
    sources = (taken.append(i) or [[i]] for i in range(400))
    assert max(len(taken) - i for i, _ in enumerate(client.map(TURN, sources))) > 8


def test_a_daemon_that_stays_full_is_each_items_error():
    full = failure("RESOURCE_EXHAUSTED", retry_after_ms=1)
    with StandIn(*[full] * 99) as daemon, pixmill.Client(daemon.address, retry_seconds=0) as client:
        assert [type(item.error) for item in client.map(TURN, [[1]] * 9)] == [pixmill.Busy] * 9


def test_a_refused_source_is_sent_again_after_those_in_flight():
    full = failure("RESOURCE_EXHAUSTED", retry_after_ms=300)
    with StandIn(full, "hang", full, read_ahead=2) as daemon:
        with pixmill.Client(daemon.address, retry_seconds=0) as client:
            assert next(client.map(TURN, [[1], [2]], timeout=1)).array == [1]
        assert daemon.unary_calls == 2
