"""The C++ client's option structs, and the methods of Graph."""

import dataclasses
import textwrap

from .declaration import Contract, Field, Input, Operator, camel_case
from .released import CPP, CppForm

_BANNER = "// Generated from ops.proto.\n"
_SCALARS = {
    "int32": "int",
    "int64": "int64_t",
    "float": "float",
    "double": "double",
    "bool": "bool",
}


def _comment(text: str, indent: str) -> str:
    return "".join(f"{indent}// {line}\n" for line in textwrap.wrap(text, 96 - len(indent)))


def _may_be_unset(field: Field) -> bool:
    has_presence = field.optional or field.kind == "quantization"
    return has_presence and not field.required and field.default is None


def _type(field: Field) -> str:
    if field.kind == "enum":
        name = "v1::" + field.type_name.replace(".", "::")
    elif field.kind == "group":
        name = f"{field.type_name.replace('.', '')}Options"
    else:
        name = _SCALARS.get(field.kind, field.type_name)
    if field.repeated:
        return f"std::vector<{name}>"
    return f"std::optional<{name}>" if _may_be_unset(field) else name


def _default(field: Field) -> str:
    if field.default is None or field.repeated:
        return "{}"
    return (
        f"{_type(field).rpartition('::')[0]}::{field.default}" if field.choices else field.default
    )


def _assignments(field: Field, owner: str, value: str) -> list[str]:
    """`owner` ends in . or ->."""
    place = f"{owner}mutable_{field.name}()"
    if field.kind == "group":
        return [
            line
            for x in field.members
            for line in _assignments(x, f"{place}->", f"{value}.{x.name}")
        ]
    condition, value = (f"if ({value}) ", f"*{value}") if _may_be_unset(field) else ("", value)
    if field.repeated:
        line = f"Append({value}, *{place});"
        return [line, f"RepeatUpTo({field.length}, *{place});"] if field.length else [line]
    if field.kind == "quantization":
        return [f"{condition}*{place} = MessageOf({value});"]
    return [f"{condition}{owner}set_{field.name}({value});"]


def _struct(name: str, members: list[Field], renamed: dict[str, str]) -> str:
    text = f"struct {name} {{\n"
    for field in members:
        # Without an initializer where it can be, as an aggregate's member of a class type.
        plain = _default(field) == "{}" and (
            field.repeated or field.kind == "group" or _may_be_unset(field)
        )
        value = "" if plain else f" = {_default(field)}"
        text += _comment(field.text, "  ")
        text += f"  {_type(field)} {renamed.get(field.name, field.name)}{value};\n"
    return text + "};\n\n"


class _Methods:
    """Those of one operator."""

    def __init__(self, op: Operator) -> None:
        self._op = op
        form = self._form = CPP.get(op.name, CppForm())
        self._inputs = {x.name: x for x in op.inputs}
        self._fields = {
            x.name: dataclasses.replace(x, optional=True) if x.name in form.optional else x
            for x in op.fields
        }
        first = [x.name for x in op.inputs if not x.optional]
        first += [x.name for x in op.fields if x.required]
        first += [x.name for x in op.inputs if x.optional]
        methods = form.methods or {camel_case(op.name): " ".join(first)}
        self._methods = [(name, words.split()) for name, words in methods.items()]
        main_name, main = self._methods[0]
        taken = {word.rstrip("!") for word in main} | set(form.computed)
        members = dict.fromkeys([*form.order.split(), *self._fields])
        self._members = [self._fields[name] for name in members if name not in taken]
        self._options = form.options or f"{op.message}Options"
        if self._members and "options" not in taken:
            if form.methods:  # An overload, so that the released method keeps its type.
                self._methods.append((main_name, [f"{word}!" for word in (*main, "options")]))
            else:
                main.append("options")

    def structs(self) -> dict[str, str]:
        """By name, each after those that it holds."""
        structs = {}

        def add_groups(fields: tuple[Field, ...]) -> None:
            for field in fields:
                if field.kind == "group":
                    add_groups(field.members)
                    structs[_type(field)] = _struct(_type(field), list(field.members), {})

        add_groups(self._op.fields)
        if self._members:
            structs[self._options] = _struct(self._options, self._members, self._form.renamed)
        return structs

    def declarations(self) -> str:
        text = _comment(f"{self._op.text} {self._form.note}", "")
        for name, words in self._methods:
            for word in words:
                argument = (self._inputs | self._fields).get(word.rstrip("!"))
                if argument and argument.text:
                    text += _comment(f"`{argument.name}`: {argument.description}", "")
            parameters = (
                f"{declared} = {default}" if default and not word.endswith("!") else declared
                for word in words
                for declared, default in [self._parameter(word)]
            )
            text += f"Graph {name}({', '.join(parameters)}) const;\n"
        return text + "\n"

    def definitions(self) -> str:
        text = ""
        for name, words in self._methods:
            parameters = ", ".join(self._parameter(word)[0] for word in words)
            body = "".join(f"  {line}\n" for line in self._body(words))
            text += f"Graph Graph::{name}({parameters}) const {{\n{body}}}\n\n"
        return text

    def _parameter(self, word: str) -> tuple[str, str | None]:
        """Its declaration and its default."""
        name = word.rstrip("!")
        if name == "options":
            return f"const {self._options}& options", "{}"
        if operand := self._inputs.get(name):
            if self._is_optional(operand, word):
                return f"const std::optional<Graph>& {name}", "std::nullopt"
            return f"const {'std::vector<Graph>' if operand.repeated else 'Graph'}& {name}", None
        field = self._fields[name]
        by_reference = field.repeated or field.kind == "group"
        derived = f"const {_type(field)}&" if by_reference else _type(field)
        default = None if field.required else _default(field)
        return f"{self._form.types.get(name, derived)} {name}", default

    @staticmethod
    def _is_optional(operand: Input, word: str) -> bool:
        return operand.optional and not word.endswith("!")

    def _body(self, words: list[str]) -> list[str]:
        form, op = self._form, self._op
        lines = ["v1::Step step;", f"[[maybe_unused]] auto& op = *step.mutable_{op.name}();"]
        lines.append("std::vector<Graph> operands;")
        for word in words:
            name = word.rstrip("!")
            if name == "options":
                for x in self._members:
                    lines += _assignments(x, "op.", f"options.{form.renamed.get(x.name, x.name)}")
                lines += [f"op.set_{field}({value});" for field, value in form.computed.items()]
            elif name in self._fields:
                lines += _assignments(self._fields[name], "op.", name)
            elif self._inputs[name].repeated:
                lines.append(f"operands.insert(operands.end(), {name}.begin(), {name}.end());")
            elif self._is_optional(self._inputs[name], word):
                lines.append(f"if ({name}) operands.push_back(*{name});")
            else:
                lines.append(f"operands.push_back({name});")
        return [*lines, "return Then(std::move(step), operands);"]


def _predicate(name: str, operators: list[Operator]) -> str:
    terms = " ||\n         ".join(f"op == {op.number} /* {op.name} */" for op in operators)
    return f"bool internal::{name}(v1::Step::OpCase op) {{\n  return {terms};\n}}\n\n"


def files(contract: Contract) -> dict[str, str]:
    operators = [_Methods(op) for op in contract.operators]
    structs = {name: text for op in operators for name, text in op.structs().items()}
    options = f"""{_BANNER}#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "pixmill/client/arguments.h"
#include "pixmill/v1/ops.pb.h"

namespace pixmill::client {{

{"".join(structs.values())}}}  // namespace pixmill::client
"""
    predicates = _predicate("TakesImage", [op for op in contract.operators if op.images])
    predicates += _predicate("IsInPlace", [op for op in contract.operators if op.in_place])
    definitions = f"""{_BANNER}#include <utility>

#include "pixmill/client/graph.h"
#include "pixmill/client/internal/fields.h"
#include "pixmill/client/internal/layout.h"

namespace pixmill::client {{

using internal::Append;
using internal::MessageOf;
using internal::RepeatUpTo;

{predicates}{"".join(op.definitions() for op in operators)}}}  // namespace pixmill::client
"""
    declarations = _BANNER + "\n" + "".join(op.declarations() for op in operators)
    return {
        "pixmill/client/graph_options.h": options,
        "pixmill/client/graph_methods.inc": declarations,
        "pixmill/client/graph_methods.cc": definitions,
    }
