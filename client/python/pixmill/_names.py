"""What to tell someone who gave another library's name for one of the contract's enum values."""

import enum
import importlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def advice(type_name: str, value: object, spelt: Callable[[str], str] = str.lower) -> str:
    """The end of an error's message, or nothing for a name that is nobody's."""
    # Not at the top, since the generated module imports this one.
    known = importlib.import_module("._operators", __package__).OTHER_NAMES.get(type_name, {})
    typed = value.name if isinstance(value, enum.Enum) else str(value)
    text = known.get(typed.rpartition(".")[2].lower().replace("-", "_"))
    return "; use " + re.sub(r"`(\w+)`", lambda x: repr(spelt(x[1])), text) if text else ""


def advice_for_json(value: object, descriptor: Any) -> Iterator[str]:
    """For each name in a message, or in a list of them, that is no value of its enum."""
    if isinstance(value, list | tuple):
        for entry in value:
            yield from advice_for_json(entry, descriptor)
    for key, inner in value.items() if isinstance(value, Mapping) else ():
        field = descriptor.fields_by_name.get(key) or descriptor.fields_by_camelcase_name.get(key)
        if field and field.message_type:
            yield from advice_for_json(inner, field.message_type)
        elif field and field.enum_type and isinstance(inner, str):
            values = field.enum_type.values_by_name
            if inner not in values:
                name = field.enum_type.full_name.removeprefix("pixmill.v1.")
                own = f"; use {inner.upper()!r}" if inner.upper() in values else ""
                hint = own or advice(name, inner, str)
                yield f"{key}: {inner!r} is not one of {', '.join(list(values)[1:])}{hint}"
