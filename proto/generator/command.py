"""The command's subcommand for each operator: its files, flags and help."""

import json
from collections.abc import Iterator

from .declaration import Contract, Field, Operator, flattened


def dashed(name: str) -> str:
    return name.lower().replace("_", "-")


def _value(field: Field) -> str:
    if field.kind == "enum":
        return "|".join(map(dashed, field.accepted))
    names = {"bool": "", "int32": "INT", "int64": "INT"}
    return names.get(field.kind, "NUMBER") + (",..." if field.repeated else "")


def _help(field: Field) -> str:
    default = field.default and f"{dashed(field.default)} by default."
    shorter = "A shorter list is repeated." if field.length else None
    required = "Required." if field.required else None
    return " ".join(filter(None, [field.text, shorter, default, required]))


def _initializer(*values: str | int) -> str:
    return ", ".join(map(json.dumps, values))


def _flags(op: Operator, layout: Field) -> Iterator[str]:
    """As the members of OperatorFlag."""
    for operand in op.inputs:
        if operand.optional:
            yield _initializer(dashed(operand.name), "FILE", f"A .npy file. {operand.description}")
    for path, field in flattened(op.fields):
        if field.kind == "quantization":
            for x in field.members:
                name = dashed(f"{field.name}_{x.name}")
                yield _initializer(name, _value(x), x.text or field.text, f"{path}.{x.name}")
        else:
            name = dashed(field.name)
            yield _initializer(name, _value(field), _help(field), path, field.length or 0)
    if op.images:
        yield _initializer("layout", _value(layout), "Of .npy images; hwc by default.")


def _command(op: Operator, layout: Field) -> str:
    """As the members of OperatorCommand."""
    names = ["IN..." if x.repeated else x.name.upper() for x in op.inputs if not x.optional]
    files = "A B OUT" if names == ["OTHER"] else " ".join(["IN", *names, "OUT"])
    optional = next((dashed(x.name) for x in op.inputs if x.optional), "")
    summary = op.summary.replace("`", "")
    head = _initializer(
        dashed(op.name), summary, op.details, files, 1 + len(names), optional, op.example
    )
    flags = "".join(f"        {{{flag}}},\n" for flag in _flags(op, layout))
    return f"      {{{head}, {{\n{flags}      }}}},\n"


def files(contract: Contract) -> dict[str, str]:
    with_alpha = " || ".join(
        f"(step.has_{op.name}() && input == {i})" for op, i in contract.inputs_with_alpha()
    )
    source = f"""// Generated from ops.proto.
#include "client/cli/operator_flags.h"

namespace pixmill::cli {{

std::vector<OperatorCommand> DeclaredCommands() {{
  return {{
{"".join(_command(op, contract.layout) for op in contract.operators)}  }};
}}

bool KeepsAlpha(const v1::Step& step, int input) {{ return {with_alpha}; }}

}}  // namespace pixmill::cli
"""
    return {"declared_commands.cc": source}
