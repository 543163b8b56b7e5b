"""Writes what is derived from ops.proto. Run it from proto/, as `python3 -m generator`."""

import argparse
import sys
from pathlib import Path

from . import command, cpp, other_names, python, reference, registry
from .declaration import Contract, DeclarationError

_PARTS = {
    "registry": registry.files,
    "cpp": cpp.files,
    "command": command.files,
    "names": other_names.files,
    "python": python.files,
    "reference": reference.files,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="generator", description=__doc__)
    parser.add_argument("descriptors", type=Path, help="the contract, with its source info")
    parser.add_argument("part", choices=_PARTS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    try:
        files = _PARTS[arguments.part](Contract(arguments.descriptors.read_bytes()))
    except DeclarationError as error:
        sys.exit(f"ops.proto: {error}")
    for name, text in files.items():
        path = arguments.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text() != text:  # So that nothing compiles again.
            path.write_text(text)


if __name__ == "__main__":
    main()
