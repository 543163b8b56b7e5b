"""A private daemon, for the life of a client."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from ._client import Client
from ._errors import Unavailable
from ._installation import find_daemon

# The first are for clients. The others would lock this one out, open the daemon to others, or keep
# it from serving.
_NOT_INHERITED = (
    "PIXMILL_ADDRESS",
    "PIXMILL_TOKEN",
    "PIXMILL_TLS",
    "PIXMILL_LISTEN",
    "PIXMILL_HTTP_LISTEN",
    "PIXMILL_TUNE",
    "PIXMILL_CHECK",
)
_LONGEST_FOLDER_BYTES = 60  # A socket's path may have 107.
_STOP_SECONDS = 10
_LOG_LINES_SHOWN = 12

_daemons: "weakref.WeakSet[_Daemon]" = weakref.WeakSet()


def _private_folder() -> Path:
    parent = tempfile.gettempdir()
    # gRPC reads the address as a URL, and the daemon splits it at commas.
    usable = len(os.fsencode(parent)) <= _LONGEST_FOLDER_BYTES and not set(parent) & set(",%?#")
    return Path(tempfile.mkdtemp(prefix="pixmill-", dir=parent if usable else "/tmp"))


def _stop(process: subprocess.Popen[bytes], log: IO[bytes], folder: Path, owner: int) -> None:
    if process.stdin:
        process.stdin.close()
    if os.getpid() != owner:
        process.returncode = 0  # It is not this process's child, to be waited for.
    else:
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        shutil.rmtree(folder, ignore_errors=True)
    log.close()


class _Daemon:
    """It exits when its stdin closes, which the kernel sees to however this process ends."""

    def __init__(self, flags: list[str]) -> None:
        program, given = find_daemon(), {flag.partition("=")[0] for flag in flags}
        defaults = ["--exit-on-stdin-close", "--allow-shared-memory", "--metrics-listen=off"]
        flags = [*(x for x in defaults if x.partition("=")[0] not in given), *flags]
        folder = _private_folder()
        self.socket = folder / "socket"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                [program, f"--listen=unix:{self.socket}", *flags],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                env={k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)},
                start_new_session=True,  # Out of the reach of the terminal's Ctrl-C.
            )
        except OSError:
            self._log.close()
            folder.rmdir()
            raise
        self.stop = weakref.finalize(self, _stop, self.process, self._log, folder, os.getpid())
        _daemons.add(self)
        try:
            self._wait_until_listening()
        except BaseException:
            self.process.kill()
            self.stop()
            raise

    def _wait_until_listening(self) -> None:
        while self.process.poll() is None:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
                probe.connect(str(self.socket))
                return
            time.sleep(0.01)
        raise Unavailable(self.why_gone())

    def log(self) -> str:
        if self._log.closed:
            return ""
        file = self._log.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    def why_gone(self) -> str | None:
        if not self.stop.alive or (status := self.process.poll()) is None:
            return None
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        last_lines = self.log().splitlines()[-_LOG_LINES_SHOWN:]
        return "\n".join([f"the private pixmilld {how}; its log ends:", *last_lines])


def _let_go_in_child() -> None:
    for daemon in list(_daemons):
        daemon.stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)


class LocalClient(Client):
    """Its daemon stops when it is closed or collected, or when the program ends."""

    def __init__(self, flags: list[str], token: str, timeout: float | None) -> None:
        self._daemon = _Daemon(flags)
        self.address = f"unix:{self._daemon.socket}"
        """For other clients of the same user."""
        self.pid = self._daemon.process.pid
        super().__init__(self.address, token=token, tls=False, timeout=timeout)
        why_gone = weakref.WeakMethod(self._daemon.why_gone)
        self._session._connection.why_gone = lambda: (method := why_gone()) and method()

    def __enter__(self) -> "LocalClient":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Client,), {"_session": self._session}

    def log(self) -> str:
        """What the daemon has logged."""
        return self._daemon.log()

    def close(self) -> None:  # type: ignore[override, unused-ignore]
        try:
            super().close()
        finally:
            self._daemon.stop()


def local(
    *flags: str | os.PathLike[str] | Sequence[str], token: str = "", timeout: float | None = 300
) -> LocalClient:
    """Starts a daemon for this program alone, and returns its client.

    flags: the daemon's, as in local("--pipelines", "pipelines").
    token: for a daemon that is given --token-file.
    """
    words = [word for x in flags for word in (x if isinstance(x, list | tuple) else [x])]
    return LocalClient([str(word) for word in words], token, timeout)
