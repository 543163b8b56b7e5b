"""Real daemons that share the work, and die under it."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pixmill
import pytest
from harness import Daemon
from numpy.testing import assert_array_equal
from stand_in import eventually

TURN = pixmill.Input().transpose()
LARGE = np.random.default_rng(1).integers(0, 256, (1500, 1000), np.uint8)


def kill(daemon):
    daemon.process.kill()
    daemon.process.wait()


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:

        def start(**settings):
            daemon = Daemon(**settings)
            stack.callback(kill, daemon)
            return daemon

        yield start


def served(daemon):
    return daemon.metric("pixmill_requests_total", 'code="OK"')


def test_handles_stay_on_one_replica_and_new_ones_move_when_it_dies(start, image):
    replicas = [start(), start()]
    with pixmill.Client([replica.address for replica in replicas], retry_seconds=1) as client:
        eventually(lambda: client.run(TURN, image).any() and all(map(served, replicas)))
        held = [client.upload(image) for _ in range(3)] + [client.keep(TURN, image.swapaxes(0, 1))]
        joined = pixmill.Input().concat(*held)
        for array in [
            client.run(joined, image),
            *(x.array for x in client.map(joined, [image] * 40)),
        ]:
            assert_array_equal(array, np.vstack([image] * 5))
        other, home = sorted(replicas, key=lambda replica: replica.metric("pixmill_handles"))
        assert home.metric("pixmill_handles") == 4

        kill(home)
        with pytest.raises(pixmill.Unavailable):
            client.download(held[0])
        fresh = client.upload(image)
        assert other.metric("pixmill_handles") == 1
        assert_array_equal(client.run(TURN, fresh), image.swapaxes(0, 1))
        with pytest.raises(pixmill.UnknownHandle, match="different replicas"):
            client.concat(fresh, held[0])


@pytest.mark.parametrize("streamed", [False, True])
def test_large_requests_outlive_the_replica_that_had_them(start, streamed):
    # The delay keeps requests waiting in the first until it is killed.
    doomed, survivor = start(batch_delay_us=1_000_000), start()

    def work(client):
        if streamed:
            return [item.array for item in client.map(TURN, (LARGE + i for i in range(40)))]
        return [client.run(TURN, LARGE + i) for i in range(40)]

    with pixmill.Client([doomed.address, survivor.address]) as client, ThreadPoolExecutor() as pool:
        eventually(lambda: client.describe() and doomed.metric("pixmill_connections"))
        results = pool.submit(work, client)
        eventually(lambda: doomed.metric("pixmill_queue_depth") > 0)
        kill(doomed)
        assert_array_equal(results.result(), [(LARGE + i).T for i in range(40)])


def test_a_restart_is_bridged_and_ends_the_handles(start, image):
    first = start()
    with pixmill.Client(first.address, retry_seconds=60) as client, ThreadPoolExecutor() as pool:
        held = client.upload(image)
        kill(first)
        turned = pool.submit(client.run, TURN, LARGE)
        start(listen=first.address)
        assert_array_equal(turned.result(), LARGE.T)
        with pytest.raises(pixmill.UnknownHandle):
            client.download(held)


def test_a_full_daemon_only_slows_map_down(start):
    daemon = start(max_queued_bytes="8MiB", batch_delay_us=20_000)
    with pixmill.Client(daemon.address) as client, ThreadPoolExecutor(12) as pool:
        alone = pool.map(lambda i: client.run(TURN, LARGE + i), range(12))
        streamed = [item.array for item in client.map(TURN, (LARGE + i for i in range(12)))]
        assert_array_equal([list(alone), streamed], [[(LARGE + i).T for i in range(12)]] * 2)
    assert daemon.metric("pixmill_requests_total", "RESOURCE_EXHAUSTED") > 0
