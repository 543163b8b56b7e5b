"""Retries and balancing, against stand-ins that fail on cue."""

import socket

import grpc
import numpy as np
import pixmill
import pytest
from harness import closed_port
from numpy.testing import assert_array_equal
from stand_in import StandIn, eventually, failure

ECHO = pixmill.Input().transpose()
NUMBERS = [np.full(2, number, np.int32) for number in range(40)]


def firsts(items):
    return [type(item.error) if item.error else item.array[0] for item in items]


def test_no_daemon_is_a_plain_error_and_is_not_waited_for():
    with closed_port() as address, pixmill.Client(address, retry_seconds=3600) as client:
        for call in (client.describe, lambda: list(client.map(ECHO, NUMBERS))):
            with pytest.raises(pixmill.Unavailable) as raised:
                call()
            assert str(raised.value).startswith(
                f"no daemon answers at {address} (Connection refused"
            )


@pytest.mark.parametrize("address", ["localhost", "http://127.0.0.1:1", "127.0.0.1:99999", []])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(ValueError, match="HOST:PORT|empty"):
        pixmill.Client(address)


def test_a_large_request_is_sent_again_after_each_kind_of_break():
    array = np.arange(2_000_000, dtype=np.int32)
    codes = grpc.StatusCode
    breaks = [failure("UNAVAILABLE"), codes.UNAVAILABLE, codes.CANCELLED, codes.INTERNAL]
    breaks.append(codes.RESOURCE_EXHAUSTED)
    with StandIn(None, *breaks) as daemon, pixmill.Client(daemon.address) as client:
        client.run(ECHO, NUMBERS[0])
        assert_array_equal(client.run(ECHO, array, priority="high"), array)
    assert [request.priority for request in daemon.requests[1:]] == [3] * 6


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("INTERNAL", pixmill.InternalError),
        ("INVALID_ARGUMENT", pixmill.BadRequest),
        ("RESOURCE_EXHAUSTED", pixmill.Busy),
    ],
)
def test_what_waiting_cannot_mend_is_sent_once(code, kind):
    with StandIn(failure(code)) as daemon, pixmill.Client(daemon.address) as client:
        with pytest.raises(kind, match="on cue"):
            client.run(ECHO, NUMBERS[0])
        assert len(daemon.requests) == 1


@pytest.mark.parametrize("streamed", [False, True])
def test_a_full_daemons_hint_is_waited_out(streamed):
    full = failure("RESOURCE_EXHAUSTED", retry_after_ms=200)
    with StandIn(full, full) as daemon, pixmill.Client(daemon.address) as client:
        array = next(client.map(ECHO, [[7]])).array if streamed else client.run(ECHO, [7])
    assert array == [7]
    assert len(daemon.arrivals) == 3
    assert min(np.diff(daemon.arrivals)) >= 0.2


def test_retries_end():
    full = failure("RESOURCE_EXHAUSTED", retry_after_ms=20)
    with StandIn(*[full] * 1000) as daemon:
        with pixmill.Client(daemon.address, retry_seconds=0) as client, pytest.raises(pixmill.Busy):
            client.run(ECHO, [7])
        assert len(daemon.requests) == 1
        client = pixmill.Client(daemon.address, retry_seconds=0.2)
        with client, pytest.raises(pixmill.Busy) as raised:
            client.run(ECHO, [7])
        assert raised.value.retry_after == 0.02


def test_a_timeout_ends_the_call():
    with StandIn("hang") as daemon, pixmill.Client(daemon.address, timeout=0.5) as client:
        with pytest.raises(pixmill.DeadlineExceeded, match="within the timeout"):
            client.run(ECHO, [7])
        eventually(lambda: daemon.hang_ups == len(daemon.requests))


def test_map_outlives_a_broken_stream_and_an_item_that_hangs():
    broken = grpc.StatusCode.UNAVAILABLE
    with StandIn(None, None, broken) as daemon, pixmill.Client(daemon.address) as client:
        assert firsts(client.map(ECHO, NUMBERS)) == list(range(40))
        daemon.cues = [None, "hang"]
        items = client.map(ECHO, NUMBERS[:4], timeout=2)
        assert firsts(items) == [0, pixmill.DeadlineExceeded, 2, 3]


def test_leaving_map_cancels_what_is_in_flight():
    with StandIn(None, "hang") as daemon, pixmill.Client(daemon.address) as client:

        def sources():
            yield from NUMBERS[:2]
            eventually(lambda: len(daemon.requests) == 2)
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            list(client.map(ECHO, sources()))
        eventually(lambda: daemon.hang_ups == 1)


def test_calls_and_streams_go_to_every_healthy_replica_and_no_other():
    with StandIn() as a, StandIn() as b, StandIn(healthy=False) as sick, closed_port() as dead:
        with pixmill.Client([dead, sick.address, a.address, b.address]) as client:
            eventually(lambda: client.run(ECHO, [7]) and a.requests and b.requests)
            before = [(len(x.requests), x.unary_calls) for x in (a, b)]
            assert firsts(client.map(ECHO, NUMBERS)) == list(range(40))
        for replica, (requests, unary_calls) in zip((a, b), before, strict=True):
            assert len(replica.requests) > requests
            assert replica.unary_calls == unary_calls
        assert not sick.requests


def test_a_name_without_an_address_is_looked_up_again(monkeypatch):
    outcomes = [socket.gaierror(socket.EAI_NONAME, "no such name")] * 2
    look_up = socket.getaddrinfo

    def unsteady(*arguments, **options):
        if outcomes:
            raise outcomes.pop()
        return look_up(*arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", unsteady)
    with StandIn() as a, StandIn() as b, pixmill.Client([a.address, b.address]) as client:
        assert client.run(ECHO, [7]) == [7]


def test_with_no_healthy_replica_any_is_tried():
    with StandIn(healthy=False) as a, StandIn(healthy=False) as b:
        with pixmill.Client(f"{a.address},{b.address}", retry_seconds=0) as client:
            assert client.run(ECHO, [7]) == [7]
        assert len(a.requests + b.requests) == 1
