"""Nodes on constants and shapes, which are worked out here and become no step."""

import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from .. import _sizes
from .._sizes import Size
from .._tensors import Array
from . import moves
from .node import Node, Sizes
from .tensor import Tensor

_MOST_VALUES = 1 << 28


def _exact(number: Any) -> Any:
    """A float in shape arithmetic stands for a simple fraction, as 0.7 does."""
    if isinstance(number, float):
        return Fraction(number).limit_denominator(1 << 16)
    return int(number) if isinstance(number, bool) else number


def _entries(array: Array) -> Array:
    return np.array(np.frompyfunc(_exact, 1, 1)(array), dtype=object)


def _inputs(node: Node) -> list[Array]:
    arrays = [node.known(index) for index in range(len(node.inputs))]
    return list(map(_entries, arrays)) if any(x.dtype == object for x in arrays) else arrays


def _dtype(node: Node, index: int = 0) -> np.dtype[Any]:
    value = node.value(index)
    return node.model.dtype if value is None or isinstance(value, Tensor) else value.dtype


def _shape(sizes: Any) -> tuple[int, ...]:
    if any(isinstance(x, Size) for x in sizes):
        raise ValueError("it makes a constant whose shape depends on the input's")
    if math.prod(sizes) > _MOST_VALUES:
        raise ValueError(f"it makes a constant of shape {list(sizes)}, which is too large")
    return tuple(sizes)


def _each(on_numbers: Callable[..., Any], on_sizes: Callable[..., Any]) -> Callable[[Node], Any]:
    def fold(node: Node) -> Any:
        arrays = _inputs(node)
        _shape(np.broadcast_shapes(*(x.shape for x in arrays)))
        symbolic = arrays[0].dtype == object
        return (np.frompyfunc(on_sizes, len(arrays), 1) if symbolic else on_numbers)(*arrays)

    return fold


def _reducing(on_numbers: Any, on_sizes: Any) -> Callable[[Node], Any]:
    return _each(*(lambda *x, f=f: functools.reduce(f, x) for f in (on_numbers, on_sizes)))


def _truncated(a: Any, b: Any = 1) -> Any:
    """Of a division by what is not negative, if it is a size."""
    if not isinstance(b, Size) and b < 0:
        a, b = -a, -b
    return _sizes.maximum(a, 0) // b - _sizes.maximum(-a, 0) // b


def _quotient(a: Any, b: Any) -> Any:
    if not isinstance(b, Size):
        return a * (1 / Fraction(b))
    if (ratio := _sizes.ratio(a, b)) is None:
        raise ValueError("a fraction of two of the input's sizes is not supported")
    return ratio


def _divide(node: Node) -> Any:
    if _dtype(node).kind == "f":
        return _each(np.divide, _quotient)(node)
    return _each(lambda a, b: (a - np.fmod(a, b)) // b, _truncated)(node)


def _modulo(node: Node) -> Any:
    if node.get("fmod", 0):
        return _each(np.fmod, lambda a, b: a - b * _truncated(a, b))(node)
    return _each(np.mod, lambda a, b: a - b * (a // b))(node)


def _differs(a: Any, b: Any = 0) -> Any:
    return _sizes.is_less(a, b) + _sizes.is_less(b, a)


def _clip(node: Node) -> Any:
    array = node.known(0)
    for index, name, extreme in ((1, "min", _sizes.maximum), (2, "max", _sizes.minimum)):
        bound = node.known(index) if node.has(index) else node.get(name)
        if bound is None:
            continue
        bound = np.asarray(bound)
        if object in (array.dtype, bound.dtype):
            array = np.array(np.frompyfunc(extreme, 2, 1)(_entries(array), _entries(bound)), object)
        else:
            array = np.maximum(array, bound) if index == 1 else np.minimum(array, bound)
    return array


def _cast(node: Node) -> Any:
    array, kind = node.known(0), _result_type(node).kind
    if array.dtype != object or kind == "f":
        return array
    if kind != "b" and _dtype(node).kind != "f":
        return array
    return np.frompyfunc(_differs if kind == "b" else _truncated, 1, 1)(array)


def _constant(node: Node) -> Array:
    for name, dtype in (("float", np.float32), ("int", np.int64)):
        for attribute in (f"value_{name}", f"value_{name}s"):
            if attribute in node.attributes:
                return np.array(node.get(attribute), dtype)
    return np.asarray(node.need("value"))


def _filled(node: Node) -> Array:
    value = node.get("value", np.zeros(1, np.float32))
    return np.broadcast_to(value.reshape(()), _shape(node.numbers(0)))


def _range(node: Node) -> Array:
    start, stop, step = (node.constant(index).item() for index in range(3))
    _shape([math.ceil((stop - start) / step)])
    return np.arange(start, stop, step)


def _shape_of(node: Node) -> Array:
    value = node.value(0)
    shape = value.shape if isinstance(value, Tensor) else node.known(0).shape
    if node.op == "Size":
        return np.array(math.prod(shape), object)
    return np.array(shape[node.get("start", 0) : node.get("end")], object)


def _slice(node: Node) -> Array:
    array = node.known(0)
    for axis, *bounds in moves.slices(node):
        array = array[(slice(None),) * (axis % array.ndim) + (slice(*bounds),)]
    return array


def _split(node: Node) -> list[Array]:
    array, axis = node.known(0), node.get("axis", 0)
    return np.split(array, np.cumsum(moves.split_sizes(node, array.shape[axis]))[:-1], axis)


def _expand(node: Node) -> Array:
    array = node.known(0)
    return np.broadcast_to(array, np.broadcast_shapes(array.shape, _shape(node.numbers(1))))


def _reduce(function: Callable[..., Any]) -> Callable[[Node], Any]:
    def fold(node: Node) -> Any:
        axes = moves.reduced_axes(node, node.known(0).ndim)
        return function(node.known(0), tuple(axes), keepdims=bool(node.get("keepdims", 1)))

    return fold


def _reshape(node: Node) -> Array:
    return node.known(0).reshape(_shape(moves.NEW_SHAPES[node.op](node, node.known(0).shape)))


_LOGIC: dict[str, Callable[[Node], Any]] = {
    "Equal": _each(np.equal, lambda a, b: 1 - _differs(a, b)),
    "Less": _each(np.less, _sizes.is_less),
    "Greater": _each(np.greater, lambda a, b: _sizes.is_less(b, a)),
    "LessOrEqual": _each(np.less_equal, lambda a, b: 1 - _sizes.is_less(b, a)),
    "GreaterOrEqual": _each(np.greater_equal, lambda a, b: 1 - _sizes.is_less(a, b)),
    "Not": _each(np.logical_not, lambda a: 1 - a),
    "And": _each(np.logical_and, _sizes.minimum),
    "Or": _each(np.logical_or, _sizes.maximum),
    "Xor": _each(np.logical_xor, _differs),
}

FOLDERS: dict[str, Callable[[Node], Any]] = {
    **_LOGIC,
    **dict.fromkeys(moves.NEW_SHAPES, _reshape),
    "Abs": _each(np.abs, lambda a: _sizes.maximum(a, -a)),
    "Add": _each(np.add, operator.add),
    "Cast": _cast,
    "CastLike": _cast,
    "Ceil": _each(np.ceil, lambda a: -(-a // 1)),
    "Clip": _clip,
    "Concat": lambda node: np.concatenate(_inputs(node), node.need("axis")),
    "Constant": _constant,
    "ConstantOfShape": _filled,
    "Div": _divide,
    "Expand": _expand,
    "Floor": _each(np.floor, lambda a: a // 1),
    "Gather": lambda node: np.take(node.known(0), node.constant(1), node.get("axis", 0)),
    "Identity": lambda node: node.known(0),
    "Max": _reducing(np.maximum, _sizes.maximum),
    "Min": _reducing(np.minimum, _sizes.minimum),
    "Mod": _modulo,
    "Mul": _each(np.multiply, operator.mul),
    "Neg": _each(np.negative, operator.neg),
    "Pow": lambda node: np.power(node.constant(0), node.constant(1)),
    "Range": _range,
    "Reciprocal": lambda node: 1 / node.constant(0),
    "ReduceProd": _reduce(np.prod),
    "ReduceSum": _reduce(np.sum),
    "Shape": _shape_of,
    "Size": _shape_of,
    "Slice": _slice,
    "Split": _split,
    "Sqrt": lambda node: np.sqrt(node.constant(0)),
    "Sub": _each(np.subtract, operator.sub),
    "Transpose": lambda node: node.known(0).transpose(node.get("perm")),
    "Where": _each(np.where, lambda chosen, a, b: b + chosen * (a - b)),
}


def can_fold(node: Node) -> bool:
    values = [node.value(index) for index in range(len(node.inputs)) if node.has(index)]
    if node.op not in FOLDERS or any(x is None for x in values):
        return False
    read = {"Shape": 0, "Size": 0, "CastLike": 1}.get(node.op, len(values))
    return not any(isinstance(x, Tensor) for x in values[:read])


def _result_type(node: Node) -> np.dtype[Any]:
    if node.op in _LOGIC:
        return np.dtype(bool)
    if node.op in ("Shape", "Size"):
        return np.dtype(np.int64)
    if node.op == "Cast":
        return moves.cast_type(node)
    if node.op == "CastLike" and isinstance(node.value(1), Tensor):
        return np.dtype(np.float32)
    return _dtype(node, 1 if node.op in ("Where", "CastLike") else 0)


def fold(node: Node) -> list[Array | Sizes]:
    with np.errstate(all="ignore"):
        results = FOLDERS[node.op](node)
    if node.op.startswith("Constant"):
        return [results]
    dtype, folded = _result_type(node), []
    for array in map(np.asarray, results if isinstance(results, list) else [results]):
        symbolic = array.dtype == object and any(isinstance(x, Size) for x in array.flat)
        folded.append(Sizes(array, dtype) if symbolic else array.astype(dtype, copy=False))
    return folded
