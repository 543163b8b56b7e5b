"""What the tests of batches share."""

import os
import subprocess
import sys
import time

import numpy as np
import pixmill
from conftest import ROOT

SMALL = pixmill.Input().resize(16, 12, filter="linear").normalize(scale=1 / 255).transpose(2, 0, 1)
# Two rows of this are too large to be copied out of their region.
LARGE = pixmill.Input().resize(256, 256, filter="nearest").convert("float32")


def rows_of(client, work, sources):
    return np.stack([client.run(work, source) for source in sources])


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def with_pixmill():
    """The environment of a program that imports the package under test."""
    paths = [os.path.dirname(os.path.dirname(pixmill.__file__)), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def start_program(text, *arguments):
    """In a process group of its own, as a shell starts one."""
    return subprocess.Popen(
        [sys.executable, "-B", "-u", "-c", text, *arguments],
        env=with_pixmill(),
        cwd=ROOT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
