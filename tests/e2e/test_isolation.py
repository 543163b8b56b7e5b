"""One client's long, late or abandoned work does not take the daemon from the others."""

import time

import grpc
import pytest
from harness import Daemon
from raw import TRANSPOSE, Connection, error_of, eventually, noise, refused, request

X = noise(8, 8, 3)


def blur(side):
    """One launch, whose work grows with the square of `side`. At 8,000 it is many minutes."""
    resize = {"resize": {"filter": "NEAREST", "width": side, "height": side}}
    filter2d = {"filter2d": {"kernel": [0] + [1 / 6560] * 6560, "kernel_width": 81}}
    return [resize, filter2d, {"resize": {"filter": "NEAREST", "width": 8, "height": 8}}]


def busy_seconds(daemon):
    return daemon.metric("pixmill_device_busy_seconds_total")


def is_idle(daemon):
    before = busy_seconds(daemon)
    time.sleep(0.1)
    return busy_seconds(daemon) == before


@pytest.fixture(scope="module")
def daemon():
    settings = {"device": "cpu", "queues": 1, "max_work": 10**15, "hang_seconds": 4}
    with Daemon(**settings) as running, Connection(running.address) as client:
        client.check()
        client.run(blur(16), X)
        yield running


@pytest.fixture
def client(daemon):
    with Connection(daemon.address) as connected:
        yield connected


def test_a_deadline_ends_work_that_has_begun(daemon, client):
    with refused("DEADLINE_EXCEEDED"):
        client.Run(request(blur(8000), X), timeout=1)
    eventually(lambda: is_idle(daemon), 30)
    client.check()


def test_long_work_lets_higher_priorities_by_is_no_hang_and_can_be_cancelled(daemon, client):
    before = busy_seconds(daemon)
    long = client.Run.future(request(blur(8000), X, priority="LOW"))
    eventually(lambda: busy_seconds(daemon) > before + 0.5)
    while busy_seconds(daemon) < before + 5.5:
        for priority in ("HIGH", "NORMAL"):
            client.Run(request(TRANSPOSE, X, priority=priority), timeout=30)
    assert not long.done()
    long.cancel()
    eventually(lambda: is_idle(daemon), 30)
    assert daemon.metric("pixmill_device_losses_total") == 0


def test_long_work_that_overtakes_other_long_work_is_no_hang(daemon, client):
    before, calls = busy_seconds(daemon), []
    for priority, seconds in [("LOW", 0.5), ("HIGH", 6)]:
        calls.append(client.Run.future(request(blur(8000), X, priority=priority)))
        eventually(lambda: busy_seconds(daemon) > before + seconds)  # noqa: B023
    for call in calls:
        call.cancel()
    eventually(lambda: is_idle(daemon), 30)
    assert daemon.metric("pixmill_device_losses_total") == 0


def test_work_in_slices_gives_the_result_of_one_launch(client):
    steps = blur(400)[:2]
    response = client.Run(request(steps, X))
    assert response.stats.launches > len(response.stats.kernels)
    corner = client.run([*steps, {"crop": {"x": 390, "y": 390, "width": 10, "height": 10}}], X)
    assert client.run(steps, X)[390:, 390:].tobytes() == corner.tobytes()


def test_once_deadlines_are_missed_what_cannot_finish_is_refused_on_arrival():
    with Daemon(batch_delay_us=60_000_000) as daemon, Connection(daemon.address) as client:
        wanted = request(TRANSPOSE, X)
        with refused("DEADLINE_EXCEEDED"):
            client.Run(wanted, timeout=0.5)
        refusals = []

        def one_is_refused():
            calls = [client.Run.future(wanted, timeout=0.5) for _ in range(4)]
            refusals.extend(x for x in calls if x.code() == grpc.StatusCode.RESOURCE_EXHAUSTED)
            return refusals

        eventually(one_is_refused)
        assert "before its deadline" in refusals[0].details()
        assert error_of(refusals[0]).retry_after_ms > 0


def test_a_cancelled_stream_leaves_no_handle_of_an_unsent_answer():
    with (
        Daemon(batch_delay_us=60_000_000, max_batch_size=2) as daemon,
        Connection(daemon.address) as client,
    ):
        # The first waits for company that never comes, and holds the others' answers back.
        alone = request(TRANSPOSE, X, priority="LOW")
        keeping = request(TRANSPOSE, X, outputs=[{"keep": True}])
        call = client.RunStream(iter([alone, keeping, keeping]))
        eventually(lambda: daemon.metric("pixmill_handles") == 2)
        call.cancel()
        eventually(lambda: daemon.metric("pixmill_handles") == 0)


def test_a_call_cancelled_while_its_answer_is_unread_leaves_no_handle(daemon):
    # A large inline output beside the kept one, and a window too small to take it.
    steps = [{"resize": {"filter": "NEAREST", "width": 4000, "height": 4000}}]
    wanted = request(steps, X, outputs=[{"keep": True}, {}])
    slow = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    with Connection(daemon.address, options=slow) as client:
        method = client.channel.unary_stream("/pixmill.v1.Pixmill/Run")
        call = method(wanted.SerializeToString())
        eventually(lambda: daemon.metric("pixmill_handles") == 1)
        call.cancel()
        eventually(lambda: daemon.metric("pixmill_handles") == 0)
