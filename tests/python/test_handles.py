"""Tensors that the daemon holds."""

import sys

import numpy as np
import pixmill
import pytest
from conftest import ROOT
from harness import execute
from numpy.testing import assert_array_equal
from pixmill import Input
from stand_in import eventually


def is_held(client, name):
    try:
        client.download(pixmill.Handle(name))
    except pixmill.UnknownHandle:
        return False
    return True


def test_a_tensor_larger_than_a_request_goes_up_and_down(client):
    array = np.random.default_rng(1).random((2100, 2100), np.float32)
    held = client.upload(array)
    assert (held.shape, held.dtype) == (array.shape, array.dtype)
    assert_array_equal(client.download(held), array)
    client.release(held)
    assert not is_held(client, held.name)
    client.release(held)


def test_a_file_is_held_as_pixels_and_an_output_can_stay(client, image, png):
    turned = client.keep(Input().transpose(), client.upload(png))
    assert turned.shape == (44, 30, 3)
    graphs = {"back": Input().transpose(), "flipped": Input().flip(vertical=True)}
    result = client.execute(graphs, turned, keep=["back"])
    assert_array_equal(client.download(result.handles["back"]), image)
    assert_array_equal(result.array, image.swapaxes(0, 1)[::-1])


def test_a_handle_lasts_while_anything_uses_it(client, image):
    held = client.upload(image)
    name, graph = held.name, Input().concat(held)
    del held
    with client.upload(image) as marker:
        pass
    eventually(lambda: not is_held(client, marker.name))
    assert client.run(graph, image).shape == (60, 44, 3)
    del graph
    eventually(lambda: not is_held(client, name))


def test_closing_releases_and_ends_the_client(daemon, client, image):
    with pixmill.Client(daemon.address) as other:
        held = other.upload(image)
        assert is_held(client, held.name)
    assert not is_held(client, held.name)
    with pytest.raises(ValueError, match="closed"):
        other.describe()


def test_a_program_that_ends_releases_in_silence(daemon, client):
    program = "import pixmill; held = pixmill.Client().upload([1, 2]); print(held.name)"
    variables = {"PIXMILL_ADDRESS": daemon.address}
    ended = execute(sys.executable, "-B", "-c", program, env=variables, cwd=ROOT / "client/python")
    assert (ended.returncode, ended.stderr) == (0, "")
    assert ended.stdout
    assert not is_held(client, ended.stdout.strip())


FORKING = """
import multiprocessing, pixmill
client = pixmill.Client()
held = client.upload([[1, 2]])

def work():
    with client:
        own = client.keep(pixmill.Input().transpose(), held)
        print(own.name, client.download(own).shape)

worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join()
print(client.download(held).shape)
"""


def test_a_forked_worker_releases_its_own_handles_and_not_its_parents(daemon, client):
    variables = {"PIXMILL_ADDRESS": daemon.address}
    ended = execute(sys.executable, "-B", "-c", FORKING, env=variables, cwd=ROOT / "client/python")
    name, _, shapes = ended.stdout.partition(" ")
    assert shapes == "(2, 1)\n(1, 2)\n", ended.stderr
    assert not is_held(client, name)
