"""Numbers that differ from item to item. Each is a dict, in the contract's JSON form.

A draw depends only on the seed, the epoch and the item's position in the sources.
"""

import operator
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

Parameter: TypeAlias = float | Mapping[str, Any]
"""A plain number, or what one of the functions below gives."""


def uniform(low: float, high: float) -> Parameter:
    """Drawn for each item, from low up to high."""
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
