"""Keeps a fork from deadlocking in gRPC.

gRPC 1.51's own handler first stops all new work and then joins its threads, so it waits for ever
for one that was still tidying up after a call.
"""

import contextlib
import os
import time
from pathlib import Path

_GRPC_THREADS = ("default-executo", "resolver-execut", "event_engine", "timer_manager")
_LONGEST_WAIT_SECONDS = 2


def _grpc_is_busy() -> bool:
    for thread in Path("/proc/self/task").glob("*/stat"):
        with contextlib.suppress(OSError):  # The thread has ended.
            name, _, fields = thread.read_text(errors="replace").partition("(")[2].rpartition(") ")
            if name in _GRPC_THREADS and not fields.startswith("S"):
                return True
    return False


def _await_quiet() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    quiet_looks = 0
    # Several, since the threads hand work to each other.
    while quiet_looks < 3 and time.monotonic() < deadline:
        quiet_looks = 0 if _grpc_is_busy() else quiet_looks + 1
        time.sleep(0.001)


def guard_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_await_quiet)
