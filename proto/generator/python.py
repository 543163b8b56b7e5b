"""The Python client's methods: those of Graph, and each operator as a call of its own."""

import dataclasses
import textwrap
from typing import Any

from . import other_names
from .declaration import DATA_TYPE, Contract, Field, Input, Operator, flattened
from .released import PYTHON, PythonForm

_HEADER = '''"""Generated from ops.proto."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypeVar

from numpy.typing import DTypeLike

from . import _arguments as convert
from ._arguments import Integers, Numbers, Scaling
from ._parameters import Parameter

if TYPE_CHECKING:
    from ._graph import Data, Graph, Operand

R = TypeVar("R")
'''

_NEVER_SKIPPED = ("decode", "encode")

_GRAPH_METHODS = """

class GraphMethods(convert.Node):
    def _then(self, others: Sequence[Operand], step: dict[str, Any]) -> Graph:
        raise NotImplementedError
"""

_CLIENT_METHODS = '''

class ClientMethods(Generic[R]):
    """R is an array, or what awaits one."""

    def _graph_of(self, data: Data) -> Graph:
        raise NotImplementedError

    def _run_alone(self, graph: Graph) -> R:
        raise NotImplementedError
'''


def _alias(field: Field) -> str:
    return field.type_name.replace(".", "")


def _type_and_default(field: Field) -> tuple[str, Any]:
    """A default of None leaves the field unset."""
    default = field.default
    if field.kind == "enum":
        name = "DTypeLike" if field.type_name == DATA_TYPE else _alias(field)
        return name, default and default.lower()
    if field.kind == "quantization":
        return "Scaling", None
    if field.kind == "bool":
        return "bool", None if field.optional else False
    number = int if field.kind in ("int32", "int64") else float
    if field.repeated:
        name = "Integers" if number is int else "Numbers"
    else:
        name = f"{number.__name__} | Parameter"
    may_be_unset = field.repeated or field.optional
    return name, None if default is None and may_be_unset else number(default or 0)


def _annotation(argument: Field | Input) -> str:
    if isinstance(argument, Input):
        if argument.repeated:
            return "Operand | Sequence[object]"  # mypy sees a mixed list as one of objects.
        return "Operand | None = None" if argument.optional else "Operand"
    name, default = _type_and_default(argument)
    if argument.required:
        return name
    return f"{name} | None = None" if default is None else f"{name} = {default!r}"


def _field_value(field: Field, name: str) -> str:
    if field.type_name == DATA_TYPE:
        return f"convert.data_type({name}, {_type_and_default(field)[1]!r})"
    if field.kind == "enum":
        return f"convert.choice({name!r}, {field.type_name!r}, {name})"
    if field.kind == "quantization":
        return f"convert.quantization({name})"
    if not field.repeated:
        return name
    values = f"convert.{'ints' if field.kind in ('int32', 'int64') else 'floats'}({name})"
    return f"convert.repeated({values}, {field.length})" if field.length else values


def _input_values(op: Operator, operand: Input) -> str:
    if operand.repeated:
        return f"convert.listed({op.name!r}, self, {operand.name})"
    if operand.dtype:
        return f"convert.typed({operand.name}, {operand.dtype.lower()!r})"
    return f"convert.given({operand.name})" if operand.optional else f"[{operand.name}]"


class _Method:
    def __init__(self, op: Operator, layout: Field) -> None:
        self._op, self._form = op, PYTHON.get(op.name, PythonForm())
        fields = [field for _, field in flattened(op.fields)]
        self._arguments: dict[str, Field | Input] = {x.name: x for x in op.inputs} | {
            x.name: dataclasses.replace(x, optional=True) if x.name in self._form.optional else x
            for x in fields
        }
        order = self._form.order
        if order is None:
            inputs = [f"*{x.name}" if x.repeated else x.name for x in op.inputs if not x.optional]
            first = [*inputs, *(x.name for x in fields if x.required)]
            first += [x.name for x in fields if x.positional]
            order = " ".join(first if op.most_inputs is None else [*first, "*"])
        named = [word.lstrip("*") for word in order.split()]
        rest = [x for x in self._arguments if x not in named and x not in self._form.computed]
        self._words = order.split() + rest
        if self._words[-1:] == ["*"]:
            self._words.pop()
        if op.images:
            self._arguments["layout"] = layout
            has_keywords = any(word.startswith("*") for word in self._words)
            self._words += ["layout"] if has_keywords else ["*", "layout"]

    def on_graph(self) -> str:
        op, computed = self._op, self._form.computed
        inputs = " + ".join(computed.get(x.name) or _input_values(op, x) for x in op.inputs)
        step, keywords = f"{op.name!r}: {self._values(op.fields)}", []
        if op.name not in _NEVER_SKIPPED:
            step += ", 'probability': probability"
            keywords = ["probability: float | None = None"]
        if op.images:
            step += ", 'layout': convert.choice('layout', 'Step.Layout', layout)"
        body = f"return self._then({inputs or '[]'}, {{{step}}})"
        return self._definition(op.name, "self", "Graph", body, keywords)

    def on_client(self) -> str:
        passed, by_name = [], False
        for word in self._words:
            name = self._name(word)
            if word != "*":
                passed.append(f"{name}={name}" if by_name else word.replace(word.lstrip("*"), name))
            by_name |= word.startswith("*")
        data, start, first = "Data", "", "data"
        if self._op.most_inputs is None:
            others = self._op.inputs[-1].name
            data, first = "Data | Sequence[object]", "first"
            start = f"first, {others} = convert.first_and_rest({self._op.name!r}, data, {others})\n"
        graph = f"self._graph_of({first}).{self._op.name}({', '.join(passed)})"
        body = f"{start}return self._run_alone({graph})"
        # A client's own close() disconnects it.
        name = "close_image" if self._op.name == "close" else self._op.name
        return self._definition(name, f"self, data: {data}, /", "R", body, [])

    def _name(self, word: str) -> str:
        name = word.lstrip("*")
        return self._form.renamed.get(name, name)

    def _values(self, fields: tuple[Field, ...]) -> str:
        values = {
            x.name: self._values(x.members)
            if x.kind == "group"
            else self._form.computed.get(x.name) or _field_value(x, self._name(x.name))
            for x in fields
        }
        return "{" + ", ".join(f"{name!r}: {value}" for name, value in values.items()) + "}"

    def _parameter(self, word: str) -> str:
        if word == "*":
            return word
        argument = self._arguments[word.lstrip("*")]
        if word.startswith("*") and isinstance(argument, Field):
            return f"{word}: {_type_and_default(argument)[0]}"
        annotation = self._form.spelled.get(word) or _annotation(argument)
        return f"{word if word.startswith('*') else self._name(word)}: {annotation}"

    def _docstring(self) -> str:
        lines = [*textwrap.wrap(f"{self._op.text} {self._form.note}", 90), ""]
        for word in self._words:
            if argument := self._arguments.get(word.lstrip("*")):
                text = argument.description if isinstance(argument, Input) else argument.text
                if isinstance(argument, Field) and argument.type_name != DATA_TYPE:
                    choices = ", ".join(f'"{x.lower()}"' for x in argument.accepted)
                    text = f"{text} One of {choices}.".strip() if choices else text
                line = f"{self._name(word)}: {text}" if text else ""
                lines += textwrap.wrap(line, 90, subsequent_indent="    ")
        return 'r"""' + "\n".join(lines) + '\n"""'

    def _definition(
        self, name: str, first: str, result: str, body: str, keywords: list[str]
    ) -> str:
        if keywords and not any(word.startswith("*") for word in self._words):
            keywords = ["*", *keywords]
        own = map(self._parameter, self._words)
        parameters = "".join(f"    {x},\n" for x in [first, *own, *keywords])
        block = textwrap.indent(f"{self._docstring()}\n{body}\n", "    ")
        return textwrap.indent(f"\ndef {name}(\n{parameters}) -> {result}:\n{block}", "    ")


def files(contract: Contract) -> dict[str, str]:
    operators, layout = contract.operators, contract.layout
    enums = {
        _alias(field): [name.lower() for name in field.choices]
        for op in operators
        for _, field in flattened((*op.fields, layout))
        if field.kind == "enum" and field.type_name != DATA_TYPE
    }
    source = _HEADER
    source += "".join(f"{name}: TypeAlias = Literal{values}\n" for name, values in enums.items())
    source += f"\nTAKE_IMAGES = {[op.name for op in operators if op.images]}\n"
    source += f"IN_PLACE = {[op.name for op in operators if op.in_place]}\n"
    source += f"KEEPS_ALPHA = {[(op.name, i) for op, i in contract.inputs_with_alpha()]}\n"
    source += f"\nOTHER_NAMES = {other_names.table(contract)}\n"
    source += _GRAPH_METHODS + "".join(_Method(op, layout).on_graph() for op in operators)
    # Each client has its own encode(), which gives bytes.
    calls = [op for op in operators if op.name != "encode"]
    source += _CLIENT_METHODS + "".join(_Method(op, layout).on_client() for op in calls)
    return {"_operators.py": source}
