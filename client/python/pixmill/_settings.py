"""A processor's settings, read with errors that name the key."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

_LARGEST = 2**31 - 1


class Settings:
    def __init__(self, owner: str, values: Mapping[str, Any]) -> None:
        self._owner, self._values = owner, values

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def refusal(self, key: str, reason: str) -> ValueError:
        return ValueError(f"{self._owner}: {key} is {self.get(key)!r}, but {reason}")

    def flag(self, key: str) -> bool:
        if self.get(key) not in (None, False, True):
            raise self.refusal(key, "must be true or false")
        return bool(self.get(key))

    def number(self, key: str, default: float | None = None) -> float:
        """Above 0."""
        value: Any = default if self.get(key) is None else self.get(key)
        if not (_is_number(value) and value > 0):
            raise self.refusal(key, "must be a number above 0")
        return float(value)

    def count(self, key: str, default: int | None = None) -> int:
        return self.counts(key, [default if self.get(key) is None else self.get(key)], 1)[0]

    def counts(self, key: str, values: Any, length: int) -> list[int]:
        """`values` is all or a part of that key's."""
        if not _is_list(values) or len(values) != length:
            raise self.refusal(key, f"needs {length} numbers there")
        if not all(_is_number(x) and x == int(x) and 0 < x <= _LARGEST for x in values):
            raise self.refusal(key, f"takes only whole numbers from 1 to {_LARGEST}")
        return [int(x) for x in values]

    def per_channel(self, key: str) -> list[float]:
        values = self.get(key) if _is_list(self.get(key)) else [self.get(key)]
        if len(values) not in (1, 3) or not all(map(_is_number, values)):
            raise self.refusal(key, "must be one number, or one each for red, green and blue")
        if key.endswith("std") and not all(values):
            raise self.refusal(key, "cannot be 0")
        floats = [float(x) for x in values]
        return floats[:1] if len(set(floats)) == 1 else floats

    def size(self, key: str, square: bool = True) -> dict[str, int]:
        """As a dict. Older files have one number, or a height and a width."""
        value = self.get(key)
        if hasattr(value, "shortest_edge"):  # transformers' SizeDict, which is no Mapping.
            value = vars(value)
        if isinstance(value, Mapping):
            given = {name: side for name, side in value.items() if side is not None}
        elif _is_list(value):
            given = dict(zip(("height", "width"), self.counts(key, value, 2), strict=True))
        else:
            given = dict.fromkeys(("height", "width") if square else ("shortest_edge",), value)
        return dict(zip(given, self.counts(key, list(given.values()), len(given)), strict=True))

    def sides(self, key: str, square: bool = True) -> dict[str, Any]:
        """A size that must be a height and a width."""
        if set(size := self.size(key, square)) != {"height", "width"}:
            raise self.refusal(key, "here it needs a height and a width")
        return size


def _is_list(value: object) -> bool:
    is_array = getattr(value, "ndim", 0) > 0
    return is_array or (isinstance(value, Sequence) and not isinstance(value, str))


def _is_number(value: Any) -> bool:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_real and abs(value) < math.ldexp(1, 127)  # It fits FLOAT32.
