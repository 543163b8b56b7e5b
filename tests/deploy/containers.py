"""Containers under buildah's chroot isolation. They share the host's network and process ids."""

import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import BUILD, execute
from rig import DEPLOY, addresses, eventually, get, output, running

BUILDAH = DEPLOY / "buildah.sh"
STORE = {"PIXMILL_BUILD": str(BUILD)}


def buildah(*arguments: object) -> str:
    return output(BUILDAH, *arguments, env=STORE).strip()


def image_config(image: str) -> dict:
    return json.loads(buildah("inspect", "--type", "image", image))["Docker"]["config"]


def descendants(pid: int) -> Iterator[int]:
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            yield child
            yield from descendants(child)


class Container:
    """A throwaway root, whose daemon would listen on free loopback ports."""

    def __init__(self, image: str, *options: str) -> None:
        self.name = buildah("from", "--pull-never", image)
        self.root = Path(buildah("mount", self.name))
        self.address, self.http = addresses(2)
        self.options = [
            *options,
            f"--env=PIXMILL_LISTEN={self.address}",
            f"--env=PIXMILL_METRICS_LISTEN={self.http}",
            f"--env=PIXMILL_ADDRESS={self.address}",
        ]

    def _command(self, *command: object, options: Sequence[str] = ()) -> list[object]:
        return [BUILDAH, "run", *self.options, *options, self.name, "--", *command]

    def execute(self, *command: object) -> subprocess.CompletedProcess:
        return execute(*self._command(*command), env=STORE)

    def output(self, *command: object) -> str:
        return output(*self._command(*command), env=STORE)

    @contextlib.contextmanager
    def serving(self, *command: str, options: Sequence[str] = ()) -> Iterator[int]:
        """Gives the id of the command's process once it is ready. SIGTERM must end it with 0."""
        with running(*self._command(*command, options=options), env=STORE) as outer:
            try:
                url = f"http://{self.http}/readyz"
                eventually("readiness", lambda: outer.poll() is not None or get(url), 600)
                assert outer.poll() is None, "the daemon did not start"
                pid = next(
                    pid
                    for pid in descendants(outer.pid)
                    if Path(f"/proc/{pid}/comm").read_text().strip() == Path(command[0]).name
                )
                yield pid
                os.kill(pid, signal.SIGTERM)
                assert outer.wait(60) == 0
            finally:
                if outer.poll() is None:  # buildah passes no signal on.
                    for left in reversed(list(descendants(outer.pid))):
                        with contextlib.suppress(ProcessLookupError):
                            os.kill(left, signal.SIGKILL)

    def __enter__(self) -> "Container":
        return self

    def __exit__(self, *_: object) -> None:
        buildah("rm", self.name)
