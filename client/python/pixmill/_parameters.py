"""Numbers that differ from item to item. Each is a dict, in the contract's JSON form.

A draw depends only on the seed, the epoch and the item's position in the sources.
"""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._contract import Message, Step, message_to_dict

Parameter: TypeAlias = Mapping[str, Any]
"""What one of the functions below gives. It stands for any number of a step."""


@dataclass(frozen=True)
class Drawn:
    """What one random step did to one item."""

    step: int
    """Its number in the request."""
    ran: list[dict[str, Any]]
    """What ran in its place, as steps in JSON form that can run again. Empty if it was skipped."""
    chosen: int | None
    """Which of its choices a one_of took."""


def uniform(low: float, high: float) -> Parameter:
    """Drawn for each item, from low up to high. An integer is drawn with both ends included."""
    return {"uniform": {"low": float(low), "high": float(high)}}


def log_uniform(low: float, high: float) -> Parameter:
    """Drawn for each item so that its logarithm is uniform. Both ends are above 0."""
    return {"log_uniform": {"low": float(low), "high": float(high)}}


def normal(mean: float, stddev: float) -> Parameter:
    """Drawn for each item from a normal distribution."""
    return {"normal": {"mean": float(mean), "stddev": float(stddev)}}


def choice(values: Iterable[float]) -> Parameter:
    """One of these for each item, each as likely."""
    return {"choice": {"values": list(map(float, values))}}


def per_item(values: Iterable[float]) -> Parameter:
    """The entry at the item's position in the sources."""
    return {"per_item": {"values": list(map(float, values))}}


def draws_of(seed: int, epoch: int = 0) -> dict[str, Any]:
    """The fields of a Draws. Any integer will do, as for the order of a Loader."""
    return {"seed": operator.index(seed) % 2**64, "epoch": operator.index(epoch) % 2**64}


def drawn_steps(messages: Iterable[Message]) -> list[Drawn]:
    return [
        Drawn(x.step, list(map(message_to_dict, x.ran)), x.chosen if x.HasField("chosen") else None)
        for x in messages
    ]


def with_parameters(step: Any) -> Any:
    """Moves each parameter that stands in place of a number into the step's `parameters`."""
    found: list[dict[str, Any]] = []

    def plain(value: Any, field: Any, path: str) -> Any:
        if isinstance(value, list):
            return [plain(x, field, f"{path}[{i}]") for i, x in enumerate(value)]
        if not isinstance(value, Mapping) or field.enum_type:
            return value
        if field.message_type:
            return members(value, field.message_type, f"{path}.")
        found.append({"field": path.partition(".")[2], **value})
        return False if field.type == field.TYPE_BOOL else 0

    def members(fields: Mapping[str, Any], message: Any, prefix: str) -> dict[str, Any]:
        result = dict(fields)
        for key, value in fields.items():
            field = message.fields_by_name.get(key) or message.fields_by_camelcase_name.get(key)
            if field and (prefix or field.message_type and field.containing_oneof):
                result[key] = plain(value, field, prefix + field.name)
        return result

    if not isinstance(step, Mapping):
        return step
    spelt = members(step, Step.DESCRIPTOR, "")
    return spelt | {"parameters": [*spelt.get("parameters", []), *found]} if found else spelt
