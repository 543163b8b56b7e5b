"""Graphs. Their methods, one for each operator, are generated from ops.proto."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from ._arguments import Numbers, first_and_rest
from ._contract import Step
from ._errors import BadRequest
from ._holdings import Handle
from ._indexing import Index, indexed
from ._operators import ClientMethods, GraphMethods, R
from ._parameters import with_parameters
from ._tensors import ArrayInterface, File, Quantized

Data: TypeAlias = (
    "ArrayLike | ArrayInterface | Sequence[ArrayInterface] | File | Handle | Quantized"
)
Operand: TypeAlias = "Graph | Data"


class Graph(GraphMethods):
    """A tensor that steps will compute. Each method returns a new graph, one step longer.

    Start from an Input. Any other operand may be a graph too, or data: an array, a number,
    a Handle, or an image file as a path or as bytes. Files are decoded to RGB unless the step
    that reads them is a decode(), or needs their alpha as composite() does.

    Any number may be a parameter such as uniform(0, 1). With `probability`, that share of the
    items takes the step and the others skip it.

    + - * / are add(), subtract(), multiply() and divide(), so integers saturate. < <= > >= are
    compare(); == is not, so that a graph can be a dict's key. Indexing is NumPy's basic kind.
    """

    def __init__(
        self, step: dict[str, Any] | str, operands: Sequence[Operand], /, **fields: Any
    ) -> None:
        """`step` has the operator as its first key, or is the name of one with these `fields`."""
        if isinstance(step, str):
            step = {step: fields} if step else {}
        self._op = next(iter(step), "")
        self._set_operands([x if isinstance(x, Graph) else Constant(x) for x in operands])
        try:
            # As bytes, which can be pickled.
            self._step: bytes = Step(**with_parameters(step)).SerializeToString()
        except (TypeError, ValueError) as error:
            raise BadRequest(f"{self._op}: {error}") from None

    def _set_operands(self, operands: list[Graph]) -> None:
        self._operands = operands
        self._has_weights: bool = any(x._has_weights for x in operands)

    def __repr__(self) -> str:
        node, steps = self, ""
        while node._operands:  # A network may be deeper than Python's stack.
            node, steps = node._operands[0], f".{node._op}(...){steps}"
        return f"{node!r}{steps}"

    def _then(self, others: Sequence[Operand], step: dict[str, Any]) -> Graph:
        return Graph(step, [self, *others])

    # So that `array - graph` comes here, and indexing does not pass for an endless sequence.
    __array_ufunc__ = __iter__ = None

    def __add__(self, other: Operand) -> Graph:
        return self.add(other)

    def __sub__(self, other: Operand) -> Graph:
        return self.subtract(other)

    def __mul__(self, other: Operand) -> Graph:
        return self.multiply(other)

    def __truediv__(self, other: Operand) -> Graph:
        return self.divide(other)

    def __radd__(self, other: Data) -> Graph:
        return Constant(other).add(self)

    def __rsub__(self, other: Data) -> Graph:
        return Constant(other).subtract(self)

    def __rmul__(self, other: Data) -> Graph:
        return Constant(other).multiply(self)

    def __rtruediv__(self, other: Data) -> Graph:
        return Constant(other).divide(self)

    def __neg__(self) -> Graph:
        return self.multiply(-1)

    def __lt__(self, other: Operand) -> Graph:
        return self.compare(other, "less")

    def __le__(self, other: Operand) -> Graph:
        return self.compare(other, "less_equal")

    def __gt__(self, other: Operand) -> Graph:
        return self.compare(other, "greater")

    def __ge__(self, other: Operand) -> Graph:
        return self.compare(other, "greater_equal")

    def __bool__(self) -> bool:
        if self._op == "compare":  # Or `0 < x < 5` would drop its first half.
            raise TypeError("a comparison has no value yet; minimum() is `and`, maximum() is `or`")
        return True

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Graph:
        return indexed(self, index)


class Input(Graph):
    """Stands for data that comes with each request. Several inputs need a name each."""

    def __init__(self, name: str = "input") -> None:
        super().__init__({}, [])
        self.name = name

    def __repr__(self) -> str:
        return f"Input({self.name!r})"


class Constant(Graph):
    """Data that is part of a graph. Unless it is a Handle, it is sent with every request."""

    def __init__(self, data: Data) -> None:
        super().__init__({}, [])
        self.data = data

    def __repr__(self) -> str:
        return f"Constant(<{type(self.data).__name__}>)"


class Weights(Constant):
    """An array that each client uploads on first use, and holds for as long as this lives."""

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        self._has_weights = True


def one_of(choices: Sequence[Graph], weights: Numbers | None = None) -> Graph:
    """Gives each item one of these graphs, drawn at random. The others do not run for it."""
    first, others = first_and_rest("one_of", list(choices), ())
    return (first if isinstance(first, Graph) else Constant(first)).one_of(*others, weights=weights)


class Operators(ClientMethods[R]):
    """Each operator as a call of its own: client.warp(image, matrix)."""

    def _graph_of(self, data: Data) -> Graph:
        return Constant(data)
