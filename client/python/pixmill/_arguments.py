"""From the arguments of the generated methods to a step's fields and inputs."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._contract import enum_values
from ._errors import BadRequest
from ._holdings import Handle
from ._names import advice
from ._parameters import Parameter
from ._tensors import is_file, is_list_of_tensors, type_number

if TYPE_CHECKING:
    from ._graph import Operand

Scaling: TypeAlias = "tuple[float, int] | None"
Numbers: TypeAlias = "ArrayLike | Parameter | Sequence[float | Parameter]"
Integers: TypeAlias = "int | Parameter | Sequence[int | Parameter]"


class Node:
    """The base of graphs, for the code that they are built on."""


def choice(field: str, enum: str, value: str | None) -> int:
    """The number of an enum's value, or 0 for None."""
    values = enum_values(enum)
    if value is not None and str(value).lower() not in values:
        choices = ", ".join(values)
        raise BadRequest(f"{field}: {value!r} is not one of {choices}{advice(enum, value)}")
    return 0 if value is None else values[value.lower()]


def data_type(dtype: DTypeLike | None, default: str | None) -> int:
    dtype = default if dtype is None else dtype
    try:
        return 0 if dtype is None else type_number(dtype)
    except TypeError:  # NumPy does not know the name.
        return choice("dtype", "Tensor.DataType", str(dtype))


def floats(values: Numbers | None) -> list[float | Parameter]:
    entries = () if values is None else np.ravel(np.asarray(values))
    return [x if isinstance(x, Mapping) else float(x) for x in entries]


def ints(values: Integers | Sequence[Integers] | None) -> list[int | Parameter]:
    """Of f(1, 2) or f((1, 2)), as NumPy takes both."""
    groups = () if values is None else values if isinstance(values, Sequence) else (values,)
    entries = (x for group in groups for x in np.ravel(np.asarray(group)))
    return [x if isinstance(x, Mapping) else operator.index(x) for x in entries]


def repeated(values: list[Any], length: int) -> list[Any]:
    return values * (length // len(values)) if values and length % len(values) == 0 else values


def quantization(scaling: Scaling) -> dict[str, Any] | None:
    return None if scaling is None else {"scale": scaling[0], "zero_point": scaling[1]}


def given(operand: Operand | None) -> list[Operand]:
    return [] if operand is None else [operand]


def typed(operand: Operand | None, dtype: DTypeLike) -> list[Operand]:
    """An input that has only one possible type."""
    if operand is None or isinstance(operand, Node | Handle) or is_file(operand):
        return given(operand)
    return [np.asarray(operand).astype(dtype, casting="same_kind", copy=False)]


def listed(op: str, first: Node, others: tuple[Any, ...]) -> list[Operand]:
    """The inputs after the first, which may be in one list."""
    only = others[0] if len(others) == 1 else None
    is_empty = isinstance(only, list | tuple) and not only
    parts = others[0] if is_empty or is_list_of_tensors(only) else others
    if any(map(is_list_of_tensors, [getattr(first, "data", None), *parts])):
        raise BadRequest(f"{op}: give the tensors one by one or in one list, and axis= by name")
    return list(parts)


def first_and_rest(op: str, data: Any, others: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    """Of inputs that may all be in one list."""
    parts = data if isinstance(data, list | tuple) and not others else (data, *others)
    if not parts:
        raise BadRequest(f"{op}: the list is empty")
    return parts[0], tuple(parts[1:])


def kernel_width(kernel: Any) -> int:
    if np.ndim(kernel) != 2:
        raise BadRequest(f"filter2d: the kernel has {np.ndim(kernel)} axes, not 2")
    return np.shape(kernel)[1]


def _has_parameter(values: Sequence[Any]) -> bool:
    rows = (row if isinstance(row, list | tuple) else [row] for row in values)
    return any(isinstance(x, Mapping) for row in rows for x in row)


def matrix_inputs(matrix: Operand) -> list[Operand]:
    """A warp's matrices, unless they are one that the step itself can hold."""
    if matrix is None:  # As OpenCV's estimators return when they find none.
        raise BadRequest("warp: the matrix is None")
    if isinstance(matrix, list | tuple) and _has_parameter(matrix):
        return []
    (matrices,) = typed(matrix, np.float64)
    return [] if isinstance(matrices, np.ndarray) and matrices.ndim <= 2 else [matrices]


def inline_matrix(matrix: Operand) -> list[float | Parameter]:
    if matrix_inputs(matrix):
        return []
    values = np.asarray(matrix)
    if values.shape not in ((2, 3), (3, 3), (6,), (9,)):
        raise BadRequest(f"warp: a matrix is 2x3 or 3x3, not {values.shape}")
    return floats(values)
