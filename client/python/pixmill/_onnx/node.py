"""One of a model's nodes, as the function that translates it sees it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from .._graph import Constant, Graph, Weights
from .._sizes import Size
from .._tensors import Array
from .tensor import Tensor

# The daemon makes a step's own numbers of an input this small, which then needs no launch.
MOST_SENT_VALUES = 64


@dataclasses.dataclass(frozen=True)
class Sizes:
    """An array of which some entries are a Size, and the others whole numbers or fractions."""

    entries: Array
    dtype: np.dtype[Any]


Value: TypeAlias = "Tensor | Sizes | Array"
Translator: TypeAlias = "Callable[[Node], Tensor | list[Tensor]]"


@dataclasses.dataclass
class Model:
    opset: int
    dtype: np.dtype[Any]
    precision: str
    values: dict[str, Value] = dataclasses.field(default_factory=dict)
    readers: dict[str, list[Node | None]] = dataclasses.field(default_factory=dict)
    """None stands for the model's outputs."""


@dataclasses.dataclass(eq=False)
class Node:
    model: Model
    label: str
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    unread: set[str] = dataclasses.field(default_factory=set)
    is_done: bool = False

    def get(self, attribute: str, default: Any = None) -> Any:
        self.unread.discard(attribute)
        return self.attributes.get(attribute, default)

    def need(self, attribute: str) -> Any:
        if attribute not in self.attributes:
            raise ValueError(f"it lacks the attribute {attribute}")
        return self.get(attribute)

    def choose(self, attribute: str, choices: dict[Any, Any]) -> Any:
        """The first choice is the default."""
        value = self.get(attribute, next(iter(choices)))
        if value not in choices:
            raise ValueError(f"{attribute} {value!r} is not supported")
        return choices[value]

    def value(self, index: int) -> Value | None:
        """None for an input that is left out, or not translated yet."""
        return self.model.values.get(self.inputs[index]) if index < len(self.inputs) else None

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and bool(self.inputs[index])

    def is_constant(self, *indices: int) -> bool:
        """Whether those of these inputs that it has are."""
        return all(isinstance(self.value(x), np.ndarray) for x in indices if self.has(x))

    def known(self, index: int) -> Array:
        """An input that is a constant, or follows from shapes."""
        value = self.value(index)
        if value is None:
            raise ValueError(f"it lacks input {index}")
        if isinstance(value, Tensor):
            raise ValueError(f"its input {self.inputs[index]!r} must not depend on pixels' values")
        return value.entries if isinstance(value, Sizes) else value

    def constant(self, index: int) -> Array:
        if not self.is_constant(index):
            raise ValueError(f"its input {self.inputs[index]!r} must be a constant")
        return self.known(index)

    def numbers(self, index: int, attribute: str = "") -> list[Any] | None:
        """From an input, or from the attribute that older opsets have in its place."""
        if not self.has(index):
            return self.get(attribute)
        entries = self.known(index).ravel().tolist()
        return [int(x) if isinstance(x, Fraction) and x.denominator == 1 else x for x in entries]

    def fixed_numbers(self, index: int, attribute: str = "") -> list[Any] | None:
        numbers = self.numbers(index, attribute)
        if any(isinstance(x, Size) for x in numbers or ()):
            raise ValueError(f"its input {self.inputs[index]!r} must be a constant")
        return numbers

    def tensor(self, index: int = 0) -> Tensor:
        value = self.value(index)
        if isinstance(value, Tensor):
            return value
        array = self.constant(index)
        return Tensor(self.weights(array), array.shape, tuple(range(array.ndim)))

    def weights(self, array: Array) -> Graph:
        with np.errstate(over="ignore"):
            stored = array.astype(self.model.dtype, order="C", copy=False)
        if np.isinf(stored).sum() > np.isinf(array).sum():
            raise ValueError(f"it has weights that are too large for {self.model.dtype}")
        return Weights(stored)

    def operand(self, array: Array) -> Graph:
        """For arithmetic."""
        small = array.size <= MOST_SENT_VALUES
        return Constant(array.astype(np.float32, order="C")) if small else self.weights(array)

    def only_reader(self) -> Node | None:
        """Of its first output."""
        readers = self.model.readers.get(self.outputs[0], [])
        return readers[0] if len(readers) == 1 else None

    def absorb(self, later: Node) -> None:
        """Takes on the work of a later node, and so its outputs."""
        later.is_done = True
        self.outputs = later.outputs
