"""map() through the daemon's streams. test_retries.py breaks them."""

import itertools
import threading

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_array_equal
from stand_in import eventually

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


def test_an_endless_source_is_read_no_further_than_the_window(client, image):
    threads, taken = set(threading.enumerate()), itertools.count()
    items = client.map(TURN, (image for _ in taken), window=5)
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
