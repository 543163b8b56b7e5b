"""Starts the built programs, on loopback ports that nothing else has."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

BUILD = Path(os.environ.get("PIXMILL_BUILD", "build")).resolve()
TRANSPOSE = '[{"transpose": {}}]'


@contextlib.contextmanager
def closed_port():
    """An address that refuses connections for as long as it is held."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def free_addresses():
    with closed_port() as first, closed_port() as second:
        return first, second


def environment(**extra):
    """The caller's, without its settings for pixmill."""
    return {k: v for k, v in os.environ.items() if not k.startswith("PIXMILL_")} | extra


def execute(*command, env=None, **options):
    return subprocess.run(
        [str(part) for part in command],
        env=environment(**(env or {})),
        capture_output=True,
        text=True,
        timeout=240,
        check=False,
        **options,
    )


def pixmill(subcommand, address, *arguments, root=BUILD, **options):
    return execute(root / "bin/pixmill", subcommand, "--address", address, *arguments, **options)


def failed_start(*flags, listen=None, env=None):
    address, http = free_addresses()
    listeners = ["--listen", listen or address, "--metrics-listen", http]
    cache = ["--cache-dir", BUILD / "tests/cache"]
    done = execute(BUILD / "bin/pixmilld", *listeners, *cache, *flags, env=env)
    assert done.returncode > 0
    return done.stdout + done.stderr


def certify(folder, name):
    """A self-signed certificate for loopback, and its key."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    made = execute("openssl", "req", "-x509", *kind, *names, "-out", cert, "-keyout", key)
    assert made.returncode == 0, made.stderr
    return cert, key


class Daemon:
    """A running pixmilld, which must end cleanly. Its settings can go in as flags or variables."""

    def __init__(self, *, root=BUILD, as_variables=False, env=None, exit_status=0, **settings):
        self._exit_status = exit_status
        self.address, self.http = free_addresses()
        settings = {
            "listen": self.address,
            "metrics_listen": self.http,
            "cache_dir": BUILD / "tests/cache",
        } | settings
        self.address, self.http = settings["listen"], settings["metrics_listen"]
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        variables = {f"PIXMILL_{name.upper()}": str(value) for name, value in settings.items()}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [root / "bin/pixmilld", *([] if as_variables else flags)],
            env=environment(**(variables if as_variables else {}), **(env or {})),
            stdout=self._log,
            stderr=self._log,
        )
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            if self.ready():
                return
            time.sleep(0.02)
        self.process.kill()
        raise RuntimeError(f"pixmilld did not become ready:\n{self.log()}")

    def ready(self):
        with contextlib.suppress(OSError):
            return bool(self.get("/readyz"))
        return False

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.http}{path}", timeout=10) as page:
            return page.read().decode()

    def metric(self, name, label=""):
        """The sum of the series that have this name and label."""
        samples = (line.rpartition(" ") for line in self.get("/metrics").splitlines())
        return sum(float(v) for s, _, v in samples if s.partition("{")[0] == name and label in s)

    def peak_kib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0])

    def log(self):
        file = self._log.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            assert self.process.wait(40) == self._exit_status, self.log()
        finally:
            self.process.kill()
            self._log.close()
