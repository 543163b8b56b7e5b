"""The operator reference."""

import string
import textwrap
from pathlib import Path

from .command import dashed
from .declaration import DATA_TYPE, Contract, Field, Operator, flattened

_BANNER = "<!-- Generated from ops.proto by `./dev.sh generate`. Do not edit. -->\n\n"


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False, subsequent_indent=indent) + "\n"


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def _sentence(text: str) -> str:
    return text if text.endswith(".") else f"{text}."


def _type(field: Field) -> str:
    if field.kind == "enum":
        return "data type" if field.type_name == DATA_TYPE else ", ".join(field.accepted)
    if field.kind == "quantization":
        return ", ".join(f"`{x.name}`" for x in field.members)
    names = {"int32": "integer", "int64": "integer", "float": "number", "double": "number"}
    name = names.get(field.kind, field.kind)
    return f"{name}s" if field.repeated else name


def _section(ops: list[Operator], explained: set[str]) -> str:
    """Of operators that share a message. `explained` has the enums of earlier sections."""
    op = ops[-1]
    text = f"\n## {', '.join(x.name for x in ops)}\n\n"
    if len(ops) == 1:
        text += _paragraph(op.text)
    else:
        shared = op.message_text
        for x in ops:
            own = x.text.removesuffix(shared).strip()
            text += _paragraph(f"- `{x.name}`: {own}", indent="  ")
        text += "\n" + _paragraph(shared)
    text += f"\n    pixmill {dashed(op.name)} {op.example}\n"
    if op.inputs or op.fields or op.images:
        text += "\n| Name | Type | Meaning |\n|---|---|---|\n"
    for each in op.inputs:
        kind = "more inputs" if each.repeated else "optional input" if each.optional else "input"
        text += _row(f"*{each.name}*", kind, each.description)
    values = ""
    for path, field in flattened(op.fields):
        text += _row(f"`{path}`", _type(field), field.description)
        takes_all = len(field.accepted) == len(field.choices)
        if takes_all and field.type_name not in (*explained, DATA_TYPE):
            explained.add(field.type_name)
            values += "".join(f"- {x}: {_sentence(y)}\n" for x, y in field.choices.items() if y)
    if op.images:
        text += _row("*layout*", "HWC, CHW", "See [Layout](#layout).")
    return f"{text}\n{values}" if values else text


def files(contract: Contract) -> dict[str, str]:
    by_message: dict[str, list[Operator]] = {}
    for op in sorted(contract.operators, key=lambda op: op.name):
        by_message.setdefault(op.message, []).append(op)
    _, conventions = textwrap.dedent(contract.comment("Step")).split("\n\n", 1)
    explained: set[str] = set()
    text = string.Template(Path(__file__).with_suffix(".md").read_text()).substitute(
        conventions=conventions.replace(":\n-", ":\n\n-").rstrip() + "\n",
        sources="".join(
            f"- `{name}`: {' '.join(contract.comment(f'Parameter.{name}').split())}\n"
            for name in contract.field_names("Parameter")
            if name != "field"
        ),
        operators="".join(_section(ops, explained) for ops in by_message.values()),
    )
    return {"operators.md": _BANNER + text}
