"""tests/tidy.py must find what clang-tidy finds in each file alone. `./dev.sh lint` runs this."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

TIDY = Path(__file__).parents[1] / "tidy.py"
CLEAN = "namespace {\n\nint Half(int x) { return x / 2; }\n\n}  // namespace\n"
FINDING = "double Mean(int sum, int count) { return 1.0 + sum / count; }\n"


@pytest.fixture
def tidy(tmp_path):
    """Gives the exit status, and the files that have errors."""
    commands = [{"file": "a.cc", "command": "g++ -std=c++20 -DFROM_THE_BUILD=1 -c a.cc"}]
    (tmp_path / "compile_commands.json").write_text(json.dumps(commands))

    def run(**sources):
        for name, text in sources.items():
            (tmp_path / f"{name}.cc").write_text(text)
        options = ["--program", os.environ["PIXMILL_TIDY"], "--build", tmp_path, "--jobs", "1"]
        command = [sys.executable, TIDY, *options, *sorted(tmp_path.glob("*.cc"))]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.stderr == ""
        errors = [line for line in result.stdout.splitlines() if " error: " in line]
        return result.returncode, {Path(line.partition(":")[0]).stem for line in errors}

    return run


@pytest.mark.parametrize("faulty", ["a", "b", "c", "ac", "abc"])
def test_each_file_with_a_finding_is_named(tidy, faulty):
    sources = {name: CLEAN + (FINDING if name in faulty else "") for name in "abc"}
    assert tidy(**sources) == (1, set(faulty))


def test_files_that_only_get_in_each_others_way_pass(tidy):
    twice = CLEAN + "static int count = FROM_THE_BUILD;\n"
    assert tidy(a=twice, b=CLEAN, c=twice) == (0, set())


def test_a_file_that_does_not_compile_fails(tidy):
    assert tidy(a=CLEAN, b="int broken = ;\n") == (1, {"b"})
