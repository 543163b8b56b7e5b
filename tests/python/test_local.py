"""pixmill.local()"""

import os
import pickle
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import pixmill
import pytest
from batch_support import eventually, is_running, start_program
from harness import BUILD
from pixmill import _installation


def test_it_takes_flags_and_cleans_up(monkeypatch, tmp_path):
    deep = tmp_path / ("deep" * 25)
    deep.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    listeners = ("LISTEN", "HTTP_LISTEN", "METRICS_LISTEN")
    for name in ("ADDRESS", "TOKEN", "TOKEN_FILE", "TLS", "TLS_CA", "CHECK", *listeners):
        monkeypatch.setenv(f"PIXMILL_{name}", "for another daemon")
    with pixmill.local("--max-steps", "7", "--max-handles=9", "--allow-shared-memory") as client:
        limits = client.describe().limits
        assert (limits["max-steps"], limits["max-handles"]) == (7, 9)
        assert client.batch(pixmill.Input().flip(), [[[1, 2]]]).transport == "host"
        folder = Path(client.address.removeprefix("unix:")).parent
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        with pickle.loads(pickle.dumps(client)) as copy:
            assert copy.transpose([[1, 2]]).tolist() == [[1], [2]]
        assert "is ready" in client.log()
    assert not is_running(client.pid)
    assert not folder.exists()


def test_a_daemon_that_does_not_start_says_why(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(pixmill.Unavailable, match="(?s)status 2.*--no-such-flag"):
        pixmill.local("--no-such-flag")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    with pytest.raises(pixmill.Unavailable, match="(?s)status 1.*OpenCL"):
        pixmill.local("--device", "cpu")
    assert not list(tmp_path.iterdir())


def test_where_the_daemon_is_found(monkeypatch, tmp_path):
    program = tmp_path / "pixmill_daemon/bin/pixmilld"
    library = tmp_path / "pixmill_daemon/lib/libpixmill_reader.so"
    for file in (program, library, tmp_path / "pixmill_daemon/__init__.py"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    monkeypatch.setenv("PIXMILLD", "/nowhere")
    with pytest.raises(FileNotFoundError, match="/nowhere"):
        pixmill.local()
    monkeypatch.delenv("PIXMILLD")
    monkeypatch.setattr(sys, "path", [])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(FileNotFoundError, match="pixmill-daemon"):
        pixmill.local()
    monkeypatch.setenv("PATH", str(BUILD / "bin"))
    assert _installation.find_daemon() == BUILD / "bin/pixmilld"
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert (_installation.find_daemon(), _installation.find_reader()) == (program, library)


PARENT = """
import os, sys, pixmill
client = pixmill.local()
client.batch(pixmill.Input().flip(), [[[1, 2]]])
if os.fork() == 0:  # It outlives its parent.
    sys.stdin.read()
    os._exit(0)
print(client.pid, client.address, client.transpose([[1, 2]]).shape[0])
sys.stdin.read()
"""


def test_the_daemon_ends_with_a_parent_that_is_killed():
    with start_program(PARENT) as program:
        pid, address, rows = program.stdout.readline().split()
        assert rows == "2"
        assert is_running(pid)
        program.kill()
        eventually(lambda: not is_running(pid))
    shutil.rmtree(os.path.dirname(address.removeprefix("unix:")), ignore_errors=True)
