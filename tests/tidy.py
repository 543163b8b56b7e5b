"""Runs clang-tidy on the files of each build target together.

Reading the libraries' headers is most of its time, and this way it reads them once per target.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path


def group_by_target(files: list[Path], build: Path) -> list[list[Path]]:
    targets: dict[Path, str] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if target := re.search(r"CMakeFiles/([^/]+)\.dir/", entry["command"]):
            targets.setdefault(Path(entry["file"]).resolve(), target[1])
    groups: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        groups[targets.get(file, str(file))].append(file)
    return sorted(groups.values(), key=len, reverse=True)


def passes(command: list[str], files: list[Path]) -> bool:
    included = [f"--extra-arg=-include{file}" for file in files[1:]]
    result = subprocess.run(
        [*command, *included, str(files[0])],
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
    # Two files may use the same private name, so only a file that fails alone has failed.
    errors = [line for line in result.stdout.splitlines() if " error: " in line]
    blamed = [file for file in files if any(line.startswith(f"{file}:") for line in errors)]
    rest = [file for file in files if file not in blamed]
    parts = [[file] for file in blamed] + [rest] if blamed and rest else [[file] for file in files]
    results = [passes(command, part) for part in parts]
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    command = [args.program, "-p", str(args.build), "--quiet", "--extra-arg=-ferror-limit=0"]
    groups = group_by_target([file.resolve() for file in args.files], args.build)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(partial(passes, command), groups))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
