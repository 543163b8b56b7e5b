"""RunStream."""

import queue
import signal
import time

import numpy as np
import pytest
from harness import Daemon
from raw import TRANSPOSE, Connection, array_of, eventually, noise, refused, request


def test_answers_come_in_order_with_an_error_for_each_bad_request(daemon):
    # Large ones first, so that the small ones after them are done sooner.
    images = [noise(900 if i % 10 == 0 else 9, 700 + i, 3, seed=i) for i in range(60)]
    requests = [request(TRANSPOSE, x, id=str(i)) for i, x in enumerate(images)]
    requests[7] = request([{"decode": {}}], b"plain text", id="7")
    requests[8] = b"\xff\xff"
    with Connection(daemon.address) as client:
        answers = list(client.RunStream(iter(requests), timeout=120))
    assert [a.id for a in answers] == ["" if i == 8 else str(i) for i in range(60)]
    bad_image, malformed = answers[7].error, answers[8].error
    assert (bad_image.code, bad_image.reason, bad_image.step) == (3, bad_image.BAD_IMAGE, 0)
    assert (malformed.code, malformed.reason) == (3, malformed.BAD_REQUEST)
    for i in set(range(60)) - {7, 8}:
        np.testing.assert_array_equal(array_of(answers[i].outputs[0]), images[i].swapaxes(0, 1))


# Two large answers must fit, since gRPC may free one a moment after it reports it written.
@pytest.mark.parametrize("limit", ["40MiB", "8GiB"])
def test_large_requests_after_a_backlog_of_small_ones_wait_for_room(limit):
    enlarge = {"resize": {"filter": "NEAREST", "width": 3600, "height": 3600}}
    images = [noise(6, 8, seed=i) for i in range(40)]
    requests = [request(TRANSPOSE, x) for x in images] + [request([enlarge], noise(1, 1))] * 4
    with (
        Daemon(max_queued_bytes=limit, batch_delay_us=200_000) as daemon,
        Connection(daemon.address) as client,
    ):
        answers = list(client.RunStream(iter(requests), timeout=120))
    assert [answer.error.message for answer in answers] == [""] * len(requests)
    for x, answer in zip(images, answers, strict=False):
        np.testing.assert_array_equal(array_of(answer.outputs[0]), x.T)


def test_small_answers_that_wait_behind_a_slow_one_all_arrive(daemon):
    enlarge = {"resize": {"filter": "NEAREST", "width": 3000, "height": 3000}}
    slow = request(
        [enlarge, {"encode": {}}, {"decode": {}}, {"crop": {"width": 1, "height": 1}}], noise(2, 2)
    )
    with Connection(daemon.address) as client:
        answers = client.RunStream(iter([slow, *[request([], noise(1))] * 12]), timeout=120)
        assert [answer.error.code for answer in answers] == [0] + [3] * 12


def test_each_answer_comes_without_waiting_for_another_request(daemon):
    outgoing = queue.Queue()
    with Connection(daemon.address) as client:
        answers = client.RunStream(iter(outgoing.get, None), timeout=120)
        for burst in (1, 5, 1):
            for i in range(burst):
                outgoing.put(request(TRANSPOSE, noise(4, 4), id=str(i)))
            assert [next(answers).id for _ in range(burst)] == [str(i) for i in range(burst)]
        outgoing.put(None)
        assert list(answers) == []


def test_a_client_that_stops_reading_is_made_to_wait_and_harms_nobody():
    large = request([{"resize": {"filter": "NEAREST", "width": 1024, "height": 1024}}], noise(2, 2))
    count = 150
    with (
        Daemon(max_queued_bytes="64MiB") as daemon,
        stalled_connection(daemon) as stalled,
        Connection(daemon.address) as other,
    ):
        answers = stalled.RunStream(iter([large] * count), timeout=200)
        eventually(lambda: daemon.metric("pixmill_requests_total") > 0)
        answered = -1
        while answered != (answered := daemon.metric("pixmill_requests_total")):
            time.sleep(0.3)
        assert answered < 30
        assert 0 < daemon.metric("pixmill_queued_bytes") < 8 << 20
        other.check()
        assert [len(a.outputs[0].data) for a in answers] == [1 << 20] * count
        eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0)


def test_a_cancelled_streams_requests_do_not_run():
    with Daemon(batch_delay_us=1_500_000) as daemon, Connection(daemon.address) as client:
        outgoing = queue.Queue()
        for _ in range(5):
            outgoing.put(request(TRANSPOSE, noise(6, 8, 3)))
        answers = client.RunStream(iter(outgoing.get, None))
        eventually(lambda: daemon.metric("pixmill_queue_depth") == 5)
        answers.cancel()
        outgoing.put(None)
        eventually(lambda: daemon.metric("pixmill_requests_total", "CANCELLED") == 5)
        assert daemon.metric("pixmill_batch_size_count") == 0
        eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0)


@pytest.mark.parametrize("waiting", [0, 3])
def test_sigterm_answers_what_was_accepted_and_ends_the_stream(waiting):
    outgoing = queue.Queue()
    with (
        Daemon(batch_delay_us=60_000_000, grace_seconds=600) as daemon,
        Connection(daemon.address) as client,
    ):
        answers = client.RunStream(iter(outgoing.get, None), timeout=120)
        outgoing.put(request([], noise(1)))
        assert next(answers).error.code == 3
        for i in range(waiting):
            outgoing.put(request(TRANSPOSE, noise(6, 8, 3), id=str(i)))
        eventually(lambda: daemon.metric("pixmill_queue_depth") == waiting)
        daemon.process.send_signal(signal.SIGTERM)
        assert [len(next(answers).outputs) for _ in range(waiting)] == [1] * waiting
        with refused("UNAVAILABLE", "stopping"):
            next(answers)
        outgoing.put(None)


def stalled_connection(daemon):
    return Connection(daemon.address, options=[("grpc.http2.bdp_probe", 0)])


def test_unread_answers_count_once_and_errors_count_too():
    with Daemon() as daemon, stalled_connection(daemon) as client:
        with refused("INVALID_ARGUMENT", "id is over"):
            client.Run(request(TRANSPOSE, noise(6, 8, 3), id="i" * 1025))
        repeated = request(TRANSPOSE, noise(1024, 1024), outputs=[{}] * 100)
        answers = client.RunStream(iter([repeated]))
        eventually(lambda: daemon.metric("pixmill_requests_total", '"OK"') == 1)
        assert 1 << 20 <= daemon.metric("pixmill_queued_bytes") < 2 << 20
        answers.cancel()
        eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0)

        answers = client.RunStream(iter([request([], noise(1), id="i" * 1024)] * 9999))
        eventually(lambda: daemon.metric("pixmill_queued_bytes") >= 1 << 20)
        answers.cancel()


def test_a_stalled_stream_is_cut_off_only_when_room_is_short():
    def enlarge(side):
        steps = [{"resize": {"filter": "NEAREST", "width": side, "height": side}}]
        return iter([request(steps, noise(2, 2))] * 2)

    with (
        Daemon(max_queued_bytes="32MiB", stall_seconds=1) as daemon,
        stalled_connection(daemon) as client,
    ):
        modest = client.RunStream(enlarge(1000))
        eventually(lambda: daemon.metric("pixmill_requests_total") == 2)
        time.sleep(1.5)
        assert len(list(modest)) == 2
        greedy = client.RunStream(enlarge(4000), timeout=120)
        eventually(lambda: daemon.metric("pixmill_requests_total") > 2)
        eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0, 20)
        with refused("CANCELLED"):
            list(greedy)


def test_an_unread_answer_to_run_is_cut_off_too():
    steps = [{"resize": {"filter": "NEAREST", "width": 4000, "height": 4000}}]
    with (
        Daemon(max_queued_bytes="32MiB", stall_seconds=1) as daemon,
        stalled_connection(daemon) as client,
    ):
        # Called as a stream, so that gRPC reads nothing until it is asked to.
        run = client.channel.stream_stream("/pixmill.v1.Pixmill/Run")
        answers = run(iter([request(steps, noise(2, 2)).SerializeToString()]), timeout=120)
        eventually(lambda: daemon.metric("pixmill_requests_total", '"OK"') == 1)
        eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0, 20)
        with refused("CANCELLED"):
            list(answers)
