"""Runs clang-tidy on many files at a time.

Reading the libraries' headers is most of its time, and this way it reads them once for each group.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

CONFIG = Path(__file__).parents[1] / ".clang-tidy"
PRIVATE_PART = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.M | re.S)
HEADER = re.compile(r'^#include .*(?<!\.cl")\n', re.M)
KERNEL = re.compile(r'^#include "(.*\.cl)"', re.M)
DEFINITION = re.compile(
    r"^(?!TEST|namespace)\w[^(={\n]*?[ *&](\w+)(?:\[\w*\])?(?: [={:]|[({;])", re.M
)


@dataclass
class Group:
    folder: Path
    files: list[Path] = field(default_factory=list)
    kernels: set[str] = field(default_factory=set)


def private_names(file: Path) -> set[str]:
    """A guess from how the file is formatted. A name that it misses costs only time."""
    text = file.read_text()
    names = {name for part in PRIVATE_PART.findall(text) for name in DEFINITION.findall(part)}
    return names | set(re.findall(r"^int (main)\(", text, re.M))


def groups_of(files: list[Path]) -> list[list[Path]]:
    """Files of one folder, no two of which include the same kernel, since that has no guard."""
    groups: list[Group] = []
    for file in sorted(files):
        kernels = set(KERNEL.findall(file.read_text()))
        for group in groups:
            if group.folder == file.parent and group.kernels.isdisjoint(kernels):
                break
        else:
            groups.append(group := Group(file.parent))
        group.files.append(file.resolve())
        group.kernels |= kernels
    return sorted((group.files for group in groups), key=len, reverse=True)


def joined(files: list[Path]) -> str:
    """Includes the files, and renames the private names that several of them define."""
    names = [private_names(file) for file in files]
    counts = Counter(name for own in names for name in own)
    # The headers come first, so that nothing in them is renamed.
    lines = [line for file in files for line in HEADER.findall(file.read_text())]
    for number, (file, own) in enumerate(zip(files, names, strict=True)):
        shared = sorted(name for name in own if counts[name] > 1)
        lines += [f"#define {name} {name}{number}\n" for name in shared]
        lines.append(f'#include "{file}"\n')
        lines += [f"#undef {name}\n" for name in shared]
    return "".join(lines)


def flags_of(build: Path) -> list[str]:
    """Every target's folders and macros, without the precompiled headers that only g++ can read."""
    flags = {"-ferror-limit=0": None}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if not entry["file"].endswith(".c"):
            words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
            flags |= {word: None for word in words if re.match("-(I|isystem|D|std=)", word)}
    return list(flags)


def passes(program: str, flags: list[str], files: list[Path]) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as whole:
        print(joined(files), file=whole, flush=True)
        source = whole.name if len(files) > 1 else str(files[0])
        result = subprocess.run(
            [program, "--quiet", f"--config-file={CONFIG}", source, "--", *flags],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
    if result.returncode == 0:
        return True
    if len(files) == 1:
        print(result.stdout, flush=True)
        return False
    # Files may still get in each other's way, so only a file that fails alone has failed.
    errors = [line for line in result.stdout.splitlines() if " error: " in line]
    blamed = [file for file in files if any(line.startswith(f"{file}:") for line in errors)]
    rest = [file for file in files if file not in blamed]
    halves = [files[: len(files) // 2], files[len(files) // 2 :]]
    parts = [[file] for file in blamed] + [rest] if blamed and rest else halves
    results = [passes(program, flags, part) for part in parts]
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    check = partial(passes, args.program, flags_of(args.build))
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(check, groups_of(args.files)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
