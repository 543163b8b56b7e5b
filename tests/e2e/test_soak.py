"""Many clients of mixed manners at once. PIXMILL_SOAK_SECONDS makes it longer; -s shows figures."""

import collections
import contextlib
import io
import itertools
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
from harness import Daemon
from PIL import Image
from raw import (
    TRANSPOSE,
    Connection,
    SharedMemory,
    array_of,
    eventually,
    message,
    noise,
    refused,
    request,
    span,
    tensor,
)

SECONDS = float(os.environ.get("PIXMILL_SOAK_SECONDS", "6"))
CLIENTS = 64
MIB = 1 << 20
PRIORITIES = ["LOW", "NORMAL", "HIGH"]


def png_of(x):
    file = io.BytesIO()
    Image.fromarray(x).save(file, "PNG", compress_level=0)
    return file.getvalue()


class Client:
    """Each method makes one kind of call, and checks the answer."""

    def __init__(self, connection, memory, number):
        self.rpc, self.memory = connection, memory
        self.random = random.Random(number)
        self.ids = (f"{number}-{i}" for i in itertools.count())
        # Those that must have been answered.
        self.answered = []

    def image(self):
        sides = [self.random.randint(20, 300) for _ in range(2)]
        return noise(*sides, 3, seed=self.random.getrandbits(32))

    def request(self, steps, x, **fields):
        self.answered.append(next(self.ids))
        return request(
            steps, x, id=self.answered[-1], priority=self.random.choice(PRIORITIES), **fields
        )

    def run(self, *arguments, **fields):
        return self.rpc.Run(self.request(*arguments, **fields), timeout=120).outputs[0]

    def inline(self):
        x = self.image()
        assert np.array_equal(array_of(self.run(TRANSPOSE, x)), x.swapaxes(0, 1))

    def file(self):
        x = self.image()
        output = self.run([{"decode": {}}, *TRANSPOSE], png_of(x))
        assert np.array_equal(array_of(output), x.swapaxes(0, 1))

    def stream(self):
        images = [self.image() for _ in range(4)]
        answers = self.rpc.RunStream(
            iter([self.request(TRANSPOSE, x) for x in images]), timeout=120
        )
        for x, answer in zip(images, answers, strict=True):
            assert np.array_equal(array_of(answer.outputs[0]), x.swapaxes(0, 1))

    def held(self):
        x = self.image()
        first = self.rpc.upload(x)
        second = self.run(TRANSPOSE, first, outputs=[{"keep": True}]).handle
        assert np.array_equal(array_of(self.run(TRANSPOSE, second)), x)
        self.rpc.Release(message("ReleaseRequest", handles=[first, second]))

    def shared(self):
        x, region = self.image(), self.rpc.register(self.memory)
        self.memory.bytes[: x.nbytes] = x.ravel()
        source = tensor(x, shared=span(region, 0, x.nbytes))
        self.run(TRANSPOSE, source, outputs=[{"shared": span(region, x.nbytes, x.nbytes)}])
        assert np.array_equal(self.memory.bytes[x.nbytes :][: x.nbytes], x.swapaxes(0, 1).ravel())
        self.rpc.unregister(region)

    def malformed(self):
        with refused("INVALID_ARGUMENT"):
            self.rpc.Run(b"\xff" + self.random.randbytes(99), timeout=120)
        with refused("INVALID_ARGUMENT", "step 0"):
            self.run([{"decode": {}}], png_of(self.image())[:-200])

    def oversized(self):
        with refused("INVALID_ARGUMENT", "max-"):
            self.run(
                [{"resize": {"filter": "LINEAR", "width": 10**6, "height": 10**6}}], self.image()
            )
        with refused("RESOURCE_EXHAUSTED"):
            self.rpc.Run(request(TRANSPOSE, np.zeros(MIB, np.uint8)), timeout=120)

    def cancelled(self):
        call = self.rpc.Run.future(request(TRANSPOSE, self.image(), id=next(self.ids)))
        time.sleep(self.random.random() / 200)
        call.cancel()
        with contextlib.suppress(grpc.RpcError):
            self.rpc.Run(request(TRANSPOSE, self.image(), id=next(self.ids)), timeout=0.002)


KINDS = ["inline", "file", "stream", "held", "shared", "malformed", "oversized", "cancelled"]


def behave(address, number, until):
    with Connection(address) as connection, SharedMemory(MIB) as memory:
        client = Client(connection, memory, number)
        for kind in client.random.sample(KINDS, len(KINDS)):
            getattr(client, kind)()
        while time.monotonic() < until:
            getattr(client, client.random.choice(KINDS))()
        return client.answered


def flood_until_killed(address):
    """Leaves behind a handle, a region, and a stream in full flow."""
    x = noise(300, 300, 3)
    with Connection(address) as connection, SharedMemory(MIB) as memory:
        connection.upload(x)
        source = tensor(x, shared=span(connection.register(memory), 0, x.nbytes))
        memory.unlink()
        requests = [request(TRANSPOSE, source), request(TRANSPOSE, x)] * 1000
        for _ in connection.RunStream(iter(requests), timeout=60):
            print(flush=True)


def kill_clients(address, until):
    for killed in itertools.count(1):
        with subprocess.Popen(
            [sys.executable, "-B", __file__, address], stdout=subprocess.PIPE
        ) as victim:
            assert victim.stdout.readline()
            victim.kill()
        if time.monotonic() >= until:
            return killed
    return None


def memory_of(daemon):
    pages = int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE"), daemon.metric("pixmill_device_memory_bytes")


def test_every_request_is_answered_once_and_rightly_and_memory_stays_flat():
    settings = {"allow_shared_memory": "true", "max_request_bytes": MIB, "idle_seconds": 30}
    # AddressSanitizer's store of freed memory would look like growth.
    sanitizer = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=16"}
    with (
        Daemon(log_level="debug", log_format="json", env=sanitizer, **settings) as daemon,
        ThreadPoolExecutor(CLIENTS + 1) as pool,
    ):
        answered, killed, memory, programs = [], 0, [], None
        for stretch in range(12):
            until = time.monotonic() + (SECONDS / 2 if memory else max(SECONDS / 10, 2))
            killing = pool.submit(kill_clients, daemon.address, until)
            numbers = range(stretch * CLIENTS, (stretch + 1) * CLIENTS)
            for client in [pool.submit(behave, daemon.address, n, until) for n in numbers]:
                answered += client.result()
            killed += killing.result()
            eventually(lambda: daemon.metric("pixmill_queued_bytes") == 0)
            # A driver's compiler takes memory and keeps it, so a new kernel starts the count again.
            if programs != (programs := daemon.metric("pixmill_programs")):
                memory.clear()
            memory.append(memory_of(daemon))
            if len(memory) == 3:
                break

        entries = [json.loads(line) for line in daemon.log().splitlines()]
        answers = collections.Counter(e["request_id"] for e in entries if e.get("request_id"))
        assert set(answers.values()) == {1}
        assert set(answered) <= set(answers)
        assert not [entry for entry in entries if entry["level"] == "error"]
        assert max(daemon.metric("pixmill_handles"), daemon.metric("pixmill_regions")) <= killed
        print(f"{daemon.metric('pixmill_requests_total'):.0f} requests, {killed} clients killed")
        print("host and device MiB at each stage:", [(h // MIB, d // MIB) for h, d in memory])
    # The pools grow in steps of this size, when a new peak needs it.
    for first, last in zip(memory[0], memory[2], strict=True):
        assert last <= 1.25 * first + 96 * MIB


if __name__ == "__main__":
    flood_until_killed(sys.argv[1])
