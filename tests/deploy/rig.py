"""What the deployment tests share: tools, servers on loopback, and the main job."""

import contextlib
import functools
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from harness import BUILD, closed_port, environment, execute
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
T = TypeVar("T")


@functools.cache
def tools(name: str) -> Path:
    """The folder with this group's programs, which are fetched on first use."""
    subprocess.run([ROOT / "tests/deploy/tools.sh", BUILD / "tools", name], check=True)
    return BUILD / "tools/bin"


def output(*command: object, **options: Any) -> str:
    done = execute(*command, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as held:
        return [held.enter_context(closed_port()) for _ in range(count)]


def get(url: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=10) as page:
        return page.read().decode()


def eventually(what: str, probe: Callable[[], T], seconds: float = 120) -> T:
    """The probe's first true result. A server that does not answer yet counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if result := probe():
                return result
        time.sleep(0.2)
    raise AssertionError(f"waited {seconds} s for {what}")


@contextlib.contextmanager
def running(*command: object, env: dict[str, str] | None = None) -> Iterator[subprocess.Popen]:
    """A process for the length of the block. pytest shows the end of its log if a test fails."""
    with tempfile.TemporaryFile() as log:
        parts = [str(part) for part in command]
        process = subprocess.Popen(
            parts, env=environment(**(env or {})), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()
            process.wait()
            log.seek(0)
            print(f"--- {parts[0]}\n{log.read()[-4000:].decode(errors='replace')}")


def write_photo(path: Path) -> Path:
    y, x = np.mgrid[:480, :640]
    pixels = np.stack([x * 0.39, y * 0.53, 127 + 120 * np.sin(x / 9) * np.cos(y / 13)], axis=2)
    Image.fromarray(pixels.astype(np.uint8)).save(path, quality=90)
    return path


def assert_is_imagenet_tensor(tensor: np.ndarray, photo: Path) -> None:
    resized = Image.open(photo).resize((341, 256), Image.Resampling.BILINEAR)
    expected = np.asarray(resized)[16:240, 58:282]
    assert (tensor.shape, tensor.dtype) == ((3, 224, 224), np.float32)
    levels = (tensor.transpose(1, 2, 0) * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406]) * 255
    np.testing.assert_allclose(levels, expected, atol=1.01)
