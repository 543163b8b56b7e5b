"""Finds the daemon's program, and the library that is installed with it."""

import importlib.util
import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def _daemons() -> Iterator[Path]:
    if named := os.environ.get("PIXMILLD"):
        yield Path(shutil.which(named) or named)
    if wheel := importlib.util.find_spec("pixmill_daemon"):
        for folder in wheel.submodule_search_locations or ():
            yield Path(folder, "bin/pixmilld")
    if on_path := shutil.which("pixmilld"):
        yield Path(on_path)


def find_daemon() -> Path:
    program = next(_daemons(), None)
    if program is None:
        raise FileNotFoundError(
            "there is no pixmilld: install the pixmill-daemon wheel, name the program in"
            " $PIXMILLD, or put it on the PATH"
        )
    if not program.is_file():
        raise FileNotFoundError(f"pixmilld should be at {program}, but there is no such file")
    return program.absolute()


def find_reader() -> Path | None:
    libraries = (path.resolve().parent.parent / "lib/libpixmill_reader.so" for path in _daemons())
    return next((library for library in libraries if library.is_file()), None)
