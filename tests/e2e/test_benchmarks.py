"""That the end-to-end benchmark still runs. It asserts no speed."""

import json
import sys
from pathlib import Path

import pytest
from harness import BUILD, execute
from pipeline_files import ROOT, photo

FOLDER = Path(__file__).parents[1] / "bench"
CRASH_THEN_ANSWER = """
import os
from concurrent.futures.process import BrokenProcessPool
from rate_peers import PeerProcess

peers = PeerProcess()
try:
    peers.call(os._exit, 9)
except BrokenProcessPool:
    print(peers.call(max, 1, 7))
peers.stop()
"""


def test_a_row_is_checked_and_timed_beside_its_peer(tmp_path):
    flags = "--pixmill", BUILD, "--device=cpu", "--seconds=0.1", "--json", tmp_path / "rows.json"
    cache = f"--daemon-flag=--cache-dir={BUILD / 'tests/cache'}"
    done = execute(sys.executable, "-B", FOLDER / "run.py", *flags, cache, "E6")
    assert done.returncode == 0, done.stderr
    (row,) = json.loads((tmp_path / "rows.json").read_text())["rows"]
    assert min(row["details"]["requests"], row["details"]["echo"]["requests"]) > 0


@pytest.mark.parametrize("name", ["B3", "T1"])
def test_the_loader_is_checked_and_timed_with_its_daemon(tmp_path, name):
    for width in (300, 420, 640):
        (tmp_path / f"{width}_640.jpg").write_bytes(photo(width, 400))
    flags = "--pixmill", BUILD, "--device=cpu", "--seconds=0.2", "--json", tmp_path / "rows.json"
    cache = f"--daemon-flag=--cache-dir={BUILD / 'tests/cache'}"
    row = "--photos", tmp_path, "--no-peers", name
    client = {"PYTHONPATH": str(ROOT / "client/python")}
    done = execute(sys.executable, "-B", FOLDER / "run.py", *flags, cache, *row, env=client)
    assert done.returncode == 0, done.stderr
    (line,) = json.loads((tmp_path / "rows.json").read_text())["rows"]
    assert line["details"]["cpu_ms"] > line["details"]["daemon_cpu_ms"] > 0


def test_a_peers_crash_spares_the_next_peer():
    assert execute(sys.executable, "-B", "-c", CRASH_THEN_ANSWER, cwd=FOLDER).stdout == "7\n"
