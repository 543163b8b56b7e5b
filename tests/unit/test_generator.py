"""What is derived from ops.proto follows that file alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

BLEND = """
// Mixes two images. Nothing else names it.
// @input other: The second image.
// @input mask optional FLOAT32: A weight for each pixel.
// @image other
// @in_place
// @example a.png b.png out.png --amount 0.5
message SoftBlend {
  enum Mode {
    MODE_UNSPECIFIED = 0;
    SCREEN = 1;
    DARKEN = 2; // takes the lesser
  }
  // @required
  double amount = 1;
  // @default SCREEN
  Mode mode = 2;
  // @length 2
  repeated int32 shift = 3;
}
"""

PROGRAM = """
import pixmill
from google.protobuf.text_format import MessageToString
graph = pixmill.Input().soft_blend([1], pixmill.uniform(1, 2), mask=[0.5], shift=3)
print(MessageToString(pixmill._contract.Step.FromString(graph._step), as_one_line=True))
print(graph._operands[2].data.dtype, "soft_blend" in pixmill._layout.TAKE_IMAGES)
print(pixmill.Client.soft_blend.__doc__)
"""


def python(*arguments, cwd):
    command = [sys.executable, "-B", *map(str, arguments)]
    variables = os.environ | {"PYTHONPATH": ""}
    return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)


def generate(proto, part, folder):
    flags = ["--include_imports", "--include_source_info", "-o", folder / "contract.desc"]
    subprocess.run(["protoc", "-I.", *flags, "pixmill/v1/ops.proto"], cwd=proto, check=True)
    return python("-m", "generator", folder / "contract.desc", part, folder, cwd=proto)


def checkout_with(message, root):
    shutil.copytree(ROOT / "proto", root / "proto")
    shutil.copytree(ROOT / "client/python", root / "client/python")
    ops = root / "proto/pixmill/v1/ops.proto"
    field = "oneof op {\n    SoftBlend soft_blend = 999;"
    ops.write_text(ops.read_text().replace("oneof op {", field) + message)
    return root


def test_the_reference_is_up_to_date(tmp_path):
    assert generate(ROOT / "proto", "reference", tmp_path).stderr == ""
    fresh, kept = (folder / "operators.md" for folder in (tmp_path, ROOT / "docs"))
    assert kept.read_text() == fresh.read_text(), "run ./dev.sh generate"


@pytest.mark.parametrize(
    "part,file,text",
    [
        ("registry", "operators.cc", "add(999, SoftBlendOperator(), 2, 3, 3, InPlace);"),
        (
            "cpp",
            "pixmill/client/graph_methods.inc",
            "Graph SoftBlend(const Graph& other, double amount,"
            " const std::optional<Graph>& mask = std::nullopt,"
            " const SoftBlendOptions& options = {}) const;",
        ),
        ("command", "declared_commands.cc", '{"mode", "screen|darken", "screen by default."'),
        ("reference", "operators.md", "- DARKEN: takes the lesser."),
    ],
)
def test_a_new_operator_needs_only_its_declaration(part, file, text, tmp_path):
    assert generate(checkout_with(BLEND, tmp_path) / "proto", part, tmp_path).stderr == ""
    assert text in (tmp_path / file).read_text()


def test_python_has_a_new_operator_at_once_in_a_checkout(tmp_path):
    done = python("-c", PROGRAM, cwd=checkout_with(BLEND, tmp_path) / "client/python")
    assert done.stdout.splitlines()[:3] == [
        'parameters { uniform { low: 1.0 high: 2.0 } field: "amount" }'
        " soft_blend { mode: SCREEN shift: 3 shift: 3 }",
        "float32 True",
        "Mixes two images. Nothing else names it.",
    ], done.stderr


@pytest.mark.parametrize(
    "right,wrong,cause",
    [
        ("@required", "@requierd", "SoftBlend.amount: @requierd is not one of"),
        ("@default SCREEN", "@default LIGHTEN", "SoftBlend.mode: @default LIGHTEN is no value"),
        ("@length 2", "@default 0.5", "SoftBlend.shift: @default 0.5 is no value"),
        ("@default SCREEN", "@length 2", "SoftBlend.mode: @length"),
        ("@default SCREEN", "@only SCREAM", "SoftBlend.mode: @only SCREAM is no value"),
        ("@input other:", "@input other", "SoftBlend: expected @input NAME"),
        ("@input other:", "@input other optional:", "SoftBlend: only the last @input"),
        ("@input other:", "@input mode:", "SoftBlend: two inputs or fields are named mode"),
        ("@image other", "@image another", "SoftBlend: @image another is not an @input"),
        ("@example", "", "SoftBlend: an operator needs a comment with an @example"),
        ("repeated int32", "repeated string", "SoftBlend.shift: the builders have no argument"),
        ("int32 shift", "int32 lambda", "SoftBlend: lambda cannot be an argument's name"),
    ],
)
def test_a_wrong_declaration_is_named(right, wrong, cause, tmp_path):
    root = checkout_with(BLEND.replace(right, wrong), tmp_path)
    done = generate(root / "proto", "registry", tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith(f"ops.proto: {cause}")
