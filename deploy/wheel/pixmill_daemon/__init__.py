"""pixmill's programs. This folder holds them in bin/, and the libraries that they need in lib/."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these two, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("bin") / name, [name, *sys.argv[1:]])


def run_daemon() -> NoReturn:
    _become("pixmilld")


def run_command() -> NoReturn:
    _become("pixmill")
