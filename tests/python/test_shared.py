"""Arrays in shared memory."""

import re
from multiprocessing import shared_memory
from pathlib import Path

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_array_equal
from stand_in import eventually

TURN = pixmill.Input().transpose()


def test_views_go_in_and_out_by_reference(client, daemon):
    frames, results = client.shared((2, 2, 300, 300), np.int16)
    frames[...] = np.random.default_rng(1).integers(0, 999, frames.shape)
    before = daemon.metric("pixmill_bytes_total", 'flow="received"')
    for view in (frames[1], frames[1, 7:200, 5:250:2], frames[0].T):
        turned = client.run(TURN, view, out=results[1])
        assert_array_equal(turned, view.T)
        assert np.shares_memory(turned, results[1])
    assert daemon.metric("pixmill_bytes_total", 'flow="received"') - before < 5000
    assert not results[0].any()
    assert_array_equal(client.run(TURN, frames[0, ::-1]), frames[0, ::-1].T)


def test_an_output_must_fit_and_be_contiguous(client, image):
    out = client.shared(image.shape)
    with pytest.raises(pixmill.BadRequest):
        client.run(TURN, image, out=out[1:])
    with pytest.raises(pixmill.BadRequest, match="contiguous"):
        client.run(TURN, image[:2], out=out[:, ::2])
    assert not out.any()


def test_map_fills_the_rows_in_turn(client, image):
    out = client.shared((3, 44, 30, 3))
    for i, item in enumerate(client.map(TURN, (image + i for i in range(40)), out=out)):
        assert_array_equal(item.array, (image + i).swapaxes(0, 1))
        assert np.shares_memory(item.array, out[i % 3])
    assert i == 39


def test_memory_lasts_as_long_as_a_view_of_it_and_leaves_no_file(client, daemon, image):
    view = client.shared((2, *image.shape))[1]
    files = re.findall(r"/dev/shm/pixmill-\w+", Path("/proc/self/maps").read_text())
    assert files
    assert not any(Path(file).exists() for file in files)
    assert daemon.metric("pixmill_regions") == 1
    del view
    eventually(lambda: daemon.metric("pixmill_regions") == 0)

    array = client.shared(image.shape)
    array[...] = image
    client.release(array)
    assert daemon.metric("pixmill_regions") == 0
    assert_array_equal(client.run(TURN, array), image.swapaxes(0, 1))


def test_another_programs_memory_is_used_in_place(client, image):
    theirs = shared_memory.SharedMemory(create=True, size=image.nbytes)
    try:
        client.run(TURN, image, out=client.shared(image.nbytes, key=theirs.name))
        assert bytes(theirs.buf) == image.swapaxes(0, 1).tobytes()
    finally:
        theirs.close()
        theirs.unlink()
