"""Sizes that only the daemon will know, and arithmetic on them. Steps take them as formulas."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, TypeAlias

from ._graph import Graph, Operand

Number: TypeAlias = "int | Fraction | Size"
Dim: TypeAlias = "int | Size"

_DIVIDE, _MINIMUM, _MAXIMUM = 3, 4, 5  # As in Formula.Operation.
_MOST_TERMS = 1024
_LONGEST_TRIED_PERIOD = 256
_serials = itertools.count()


@dataclass(frozen=True)
class _Measured:
    serial: int
    graph: Graph = field(compare=False)
    axis: int = field(compare=False)
    is_side: bool = field(compare=False)


@dataclass(frozen=True)
class _Operation:
    kind: int
    a: Dim
    b: Dim


_Factor: TypeAlias = "_Measured | _Operation"
_Terms: TypeAlias = "dict[tuple[_Factor, ...], Fraction]"


class Size:
    """A polynomial, so that what cancels is seen to. Arithmetic gives a plain number if it can."""

    def __init__(self, terms: _Terms) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self._hash == other._hash and self.terms == other.terms

    def __repr__(self) -> str:
        return "?"

    def __add__(self, other: Number) -> Any:
        terms = dict(self.terms)
        for factors, times in _terms_of(other).items():
            terms[factors] = terms.get(factors, 0) + times
        return _number_of(terms)

    def __mul__(self, other: Number) -> Any:
        terms: _Terms = {}
        for (a, m), (b, n) in itertools.product(self.terms.items(), _terms_of(other).items()):
            factors = tuple(sorted(a + b, key=hash))
            terms[factors] = terms.get(factors, 0) + m * n
        if len(terms) > _MOST_TERMS:
            raise ValueError("its arithmetic on sizes is too long")
        return _number_of(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Number) -> Any:
        return self + -other

    def __rsub__(self, other: Number) -> Any:
        return -self + other

    def __floordiv__(self, other: Number) -> Any:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: Number) -> Any:
        return floor_divide(other, self)


def _terms_of(number: Number) -> _Terms:
    return number.terms if isinstance(number, Size) else {(): Fraction(number)}


def _number_of(terms: _Terms) -> Any:
    terms = {factors: times for factors, times in terms.items() if times}
    if any(terms):
        return Size(terms)
    constant = terms.get((), Fraction(0))
    return int(constant) if constant.denominator == 1 else constant


def _factor(factor: _Factor) -> Size:
    return Size({(factor,): Fraction(1)})


def measured(graph: Graph, axis: int, is_side: bool = False) -> Size:
    """`is_side` marks the height and the width of what tiles are cut from."""
    return _factor(_Measured(next(_serials), graph, axis, is_side))


def _denominator(*numbers: Number) -> int:
    return math.lcm(*(times.denominator for x in numbers for times in _terms_of(x).values()))


def ratio(a: Number, b: Number) -> Fraction | None:
    """a / b, if that is a constant."""
    factors, times = next(iter(_terms_of(b).items()))
    found = _terms_of(a).get(factors, 0) / times
    return found if b * found == a else None


def floor_divide(a: Number, b: Number) -> Any:
    if (exact := ratio(a, b)) is not None:
        return math.floor(exact)
    scale = _denominator(a, b) * (1 if isinstance(b, Size) or b > 0 else -1)
    top: Any = a * scale
    bottom: Any = b * scale
    if isinstance(bottom, Size):
        return _factor(_Operation(_DIVIDE, _number_of(_terms_of(top)), bottom))
    bottom = int(bottom)
    whole = _number_of({x: Fraction(times // bottom) for x, times in top.terms.items()})
    rest = top - whole * bottom
    if not isinstance(rest, Size):
        return whole
    # One division for a chain of them, such as a network's strides make.
    constant = int(rest.terms.get((), 0))
    (factors, times), *others = (rest - constant).terms.items()
    inner = factors[0]
    is_division = isinstance(inner, _Operation) and inner.kind == _DIVIDE
    if is_division and isinstance(inner.b, int) and (len(factors), times, others) == (1, 1, []):
        return whole + floor_divide(inner.a + constant * inner.b, inner.b * bottom)
    return whole + _factor(_Operation(_DIVIDE, rest, bottom))


def is_not_negative(number: Number) -> bool:
    """False if that is not certain."""

    def holds(factor: _Factor) -> bool:
        if isinstance(factor, _Measured):
            return True
        known = map(is_not_negative, (factor.a, factor.b))
        return any(known) if factor.kind == _MAXIMUM else all(known)

    if all(times >= 0 and all(map(holds, x)) for x, times in _terms_of(number).items()):
        return True
    # Divisions of one side repeat themselves, so one period shows all.
    growth = slope(number) if len(origins(number)) == 1 and not _has_extremes(number) else None
    if growth is None or growth < 0 or period(number) > _LONGEST_TRIED_PERIOD:
        return False
    return all(value_at(number, 1 + rest) >= 0 for rest in range(period(number)))


def _has_extremes(number: Number) -> bool:
    operations = (x for x in itertools.chain(*_terms_of(number)) if isinstance(x, _Operation))
    return any(x.kind != _DIVIDE or _has_extremes(x.a) for x in operations)


def _extreme(kind: int, a: Any, b: Any) -> Any:
    for greater, lesser in ((a, b), (b, a)):
        if is_not_negative(greater - lesser):
            return greater if kind == _MAXIMUM else lesser
    scale = _denominator(a, b)
    whole = (_number_of(_terms_of(x * scale)) for x in (a, b))
    return _factor(_Operation(kind, *whole)) * Fraction(1, scale)


def minimum(a: Number, b: Number) -> Any:
    return _extreme(_MINIMUM, a, b)


def maximum(a: Number, b: Number) -> Any:
    return _extreme(_MAXIMUM, a, b)


def is_less(a: Any, b: Any) -> Any:
    """1 or 0."""
    return minimum(maximum((b - a) * _denominator(a, b), 0), 1)


def slope(number: Number) -> Fraction | None:
    """How much it grows for each pixel of a large image's side. None if it depends on more."""

    def of_factor(factor: _Factor) -> Fraction | None:
        if isinstance(factor, _Measured):
            return Fraction(1) if factor.is_side else None
        a, b = slope(factor.a), slope(factor.b)
        if a is None or b is None:
            return None
        if factor.kind == _DIVIDE:
            return a / factor.b if isinstance(factor.b, int) else None
        return min(a, b) if factor.kind == _MINIMUM else max(a, b)

    total = Fraction(0)
    for factors, times in _terms_of(number).items():
        if not factors:
            continue
        own = of_factor(factors[0])
        if own is None or len(factors) > 1:
            return None
        total += times * own
    return total


def origins(number: Number) -> set[int]:
    """Tells apart the measured sizes that it depends on."""
    found = set()
    for factor in itertools.chain(*_terms_of(number)):
        if isinstance(factor, _Measured):
            found.add(factor.serial)
        else:
            found |= origins(factor.a) | origins(factor.b)
    return found


def period(number: Number) -> int:
    """By how many pixels a side must grow for all the divisions to round as before."""
    found = 1
    for factor in itertools.chain(*_terms_of(number)):
        if isinstance(factor, _Operation):
            own = (slope(_factor(factor)) or Fraction(1)).denominator
            found = math.lcm(found, own, period(factor.a), period(factor.b))
    return found


def value_at(number: Number, side: int) -> Fraction:
    """Of a number that has a slope."""

    def of_factor(factor: _Factor) -> Fraction | int:
        if isinstance(factor, _Measured):
            return side
        a, b = value_at(factor.a, side), value_at(factor.b, side)
        return {_MINIMUM: min(a, b), _MAXIMUM: max(a, b)}.get(factor.kind, b and a // b)

    terms = _terms_of(number).items()
    return Fraction(sum(times * math.prod(map(of_factor, factors)) for factors, times in terms))


def _postfix(number: Number, place_of: Callable[[Graph], int]) -> Iterator[dict[str, Any]]:
    for index, (factors, times) in enumerate(_terms_of(number).items()):
        if times.denominator != 1 or abs(times) >= 2**63:
            raise ValueError("one of its sizes is not a whole number of 64 bits")
        has_number = times != 1 or not factors
        if has_number:
            yield {"number": int(times)}
        for count, factor in enumerate(factors, has_number):
            if isinstance(factor, _Measured):
                yield {"size": {"input": place_of(factor.graph), "axis": factor.axis}}
            else:
                yield from _postfix(factor.a, place_of)
                yield from _postfix(factor.b, place_of)
                yield {"operation": factor.kind}
            if count:
                yield {"operation": "MULTIPLY"}
        if index:
            yield {"operation": "ADD"}


def length(number: Number) -> int:
    """Of its formula, up to a little over the limit."""
    return sum(1 for _ in itertools.islice(_postfix(number, lambda _: 0), _MOST_TERMS + 1))


def sized_step(op: str, operands: Sequence[Operand], fields: Mapping[str, Any]) -> Graph:
    """A step whose fields, or their entries, may be sizes."""
    inputs = list(operands)
    formulas = []

    def place_of(graph: Graph) -> int:
        if not any(x is graph for x in inputs):
            inputs.append(graph)
        return next(index for index, x in enumerate(inputs) if x is graph)

    def plain(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [plain(f"{name}[{index}]", entry) for index, entry in enumerate(value)]
        if not isinstance(value, Size):
            return value
        if length(value) > _MOST_TERMS:
            raise ValueError("its arithmetic on sizes is too long")
        formulas.append({"field": name, "terms": list(_postfix(value, place_of))})
        return 0

    step = {op: {name: plain(name, value) for name, value in fields.items()}}
    extra = {"formulas": formulas, "measured_inputs": len(inputs) - len(operands)}
    return Graph(step | extra, inputs)
