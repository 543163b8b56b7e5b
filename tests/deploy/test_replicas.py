"""Three replicas under load are restarted in turn, then one is killed. No request may be lost."""

import concurrent.futures
import contextlib
import json
import shutil
import signal
import socket
import subprocess
import threading
import time

import numpy as np
import pixmill
import pytest
from harness import BUILD, Daemon, environment
from rig import (
    DEPLOY,
    ROOT,
    addresses,
    assert_is_imagenet_tensor,
    eventually,
    running,
    tools,
    write_photo,
)

CALLERS = 12
LONGEST_LOAD_SECONDS = 180


class Fleet:
    def __init__(self, **settings):
        self.settings = settings
        self.replicas = []

    def start(self, **place):
        self.replicas.append(Daemon(**self.settings, **place))

    def await_traffic(self):
        for replica in self.replicas:
            enough = served(replica) + 5
            eventually("traffic at each replica", lambda r=replica, n=enough: served(r) >= n, 30)

    def restart_oldest(self):
        with self.replicas.pop(0) as old:  # Leaving sends SIGTERM, and wants exit code 0.
            pass
        self.start(listen=old.address, metrics_listen=old.http)

    def restart_each(self):
        for _ in range(len(self.replicas)):
            self.restart_oldest()
            self.await_traffic()

    def kill_busiest(self):
        self.replicas.sort(key=served)
        victim = self.replicas.pop().process
        victim.send_signal(signal.SIGSTOP)  # So that it surely dies with requests in flight.
        time.sleep(0.5)
        victim.kill()
        victim.wait()
        self.await_requests(50)

    def await_requests(self, count):
        count += sum(map(served, self.replicas))
        eventually("more requests", lambda: sum(map(served, self.replicas)) >= count, 30)

    def disturb(self):
        self.await_traffic()
        self.restart_each()
        self.kill_busiest()


def served(replica):
    return replica.metric("pixmill_requests_total", 'code="OK"')


@pytest.fixture
def photo(tmp_path):
    """Padded, since neither HAProxy nor gRPC itself sends a request of this size again."""
    path = write_photo(tmp_path / "photo.jpg")
    path.write_bytes(path.read_bytes().ljust(1 << 20, b"\0"))
    return path


@pytest.fixture
def fleet(tmp_path, request):
    (tmp_path / "pipelines").mkdir()
    shutil.copy(ROOT / "pipelines/imagenet.json", tmp_path / "pipelines")
    started = Fleet(
        pipelines=tmp_path / "pipelines", drain_seconds=3, **getattr(request, "param", {})
    )
    try:
        for _ in range(3):
            started.start()
        yield started
    finally:
        with contextlib.ExitStack() as stopping:
            for replica in started.replicas:
                stopping.enter_context(replica).process.terminate()


@pytest.fixture
def directly(fleet):
    return ",".join(replica.address for replica in fleet.replicas)


@pytest.fixture
def haproxy(fleet, tmp_path):
    """The example configuration, with only its addresses changed. Gives the two that it binds."""
    fronts = addresses(2)
    config = (DEPLOY / "haproxy.cfg").read_text()
    for port, front in zip((50050, 50052), fronts, strict=True):
        config = config.replace(f"127.0.0.1:{port}", front)
    for number, replica in enumerate(fleet.replicas, 1):
        config = config.replace(f"192.0.2.{number}:50051", replica.address)
        config = config.replace("port 9464", f"port {replica.http.partition(':')[2]}", 1)
    assert "192.0.2." not in config
    (tmp_path / "haproxy.cfg").write_text(config)
    with running(tools("haproxy") / "haproxy", "-db", "-f", tmp_path / "haproxy.cfg"):
        for host, port in (front.split(":") for front in fronts):
            eventually("HAProxy", lambda to=(host, port): not socket.create_connection(to).close())
        yield fronts


@pytest.fixture
def through_haproxy(haproxy):
    return haproxy[0]


@pytest.fixture
def pinned_by_haproxy(haproxy):
    return haproxy[1]


@pytest.fixture(params=["directly", "through_haproxy"])
def address(request):
    return request.getfixturevalue(request.param)


@contextlib.contextmanager
def python_load(client, photo):
    """Checks every result, and gives the list of errors."""
    expected = client.run("imagenet", photo)
    assert_is_imagenet_tensor(expected, photo)
    errors, stop = [], threading.Event()
    deadline = time.monotonic() + LONGEST_LOAD_SECONDS

    def call():
        while not stop.is_set():
            assert time.monotonic() < deadline, "the load ended too early"
            try:
                assert np.array_equal(client.run("imagenet", photo), expected)
            except pixmill.Error as error:
                errors.append(error)

    with concurrent.futures.ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(call) for _ in range(CALLERS)]
        try:
            yield errors
        finally:
            stop.set()
    for caller in callers:
        caller.result()


@contextlib.contextmanager
def cpp_load(address, *arguments):
    """Checks every result, and gives a report that is filled in at the end."""
    report = {}
    command = [BUILD / "bin/pixmill", "bench", "--json", "--verify", f"--address={address}"]
    load = [f"--concurrency={CALLERS}", f"--seconds={LONGEST_LOAD_SECONDS}", "--warmup-seconds=0"]
    with subprocess.Popen(
        [*command, *load, "--timeout=30", *arguments], env=environment(), stdout=subprocess.PIPE
    ) as bench:
        try:
            yield report
            assert bench.poll() is None, "the load ended too early"
            bench.terminate()
            report |= json.loads(bench.communicate(timeout=60)[0])
        finally:
            bench.kill()


def test_the_python_client_loses_nothing(fleet, address, photo):
    with pixmill.Client(address, timeout=30) as client, python_load(client, photo) as errors:
        fleet.disturb()
    assert errors == []


@pytest.mark.parametrize("calls", [[], ["--stream", "--connections=6"]], ids=["unary", "streams"])
def test_the_cpp_client_loses_nothing(fleet, address, photo, calls):
    with cpp_load(address, "--pipeline=imagenet", *calls, photo) as report:
        if calls:  # A stream stays where it is, so a replica that has restarted may get none.
            fleet.await_requests(50)
            for _ in range(3):
                fleet.restart_oldest()
                fleet.await_requests(50)
            fleet.kill_busiest()
        else:
            fleet.disturb()
    assert report["errors"] == 0, report
    assert report["retries"] > 0


def test_without_retries_a_restart_loses_nothing_but_a_death_does(fleet, through_haproxy, photo):
    with (
        pixmill.Client(through_haproxy, timeout=30, retry_seconds=0) as client,
        python_load(client, photo) as errors,
    ):
        fleet.await_traffic()
        fleet.restart_each()
        assert errors == []
        fleet.kill_busiest()
    assert {type(error) for error in errors} == {pixmill.Unavailable}


@pytest.mark.parametrize(
    ("fleet", "route"),
    [({"max_connection_seconds": 1}, "directly"), ({}, "pinned_by_haproxy")],
    ids=["directly, as the chart ends connections", "pinned by HAProxy"],
    indirect=["fleet"],
)
def test_a_handle_stays_with_its_replica(fleet, route, request, tmp_path):
    address, array = request.getfixturevalue(route), np.arange(12, dtype=np.float32).reshape(3, 4)
    np.save(file := tmp_path / "array.npy", array)
    steps = '--steps=[{"inputs": ["a", "b"], "subtract": {}}]'
    with (
        cpp_load(address, steps, "--rate=100", f"--hold=b={file}", f"a={file}") as report,
        pixmill.Client(address, timeout=30) as client,
    ):
        fleet.await_requests(10)
        held = client.upload(array)
        for _ in range(40):
            np.testing.assert_array_equal(client.transpose(held), array.T)
            time.sleep(0.1)
    assert report["errors"] == 0, report
