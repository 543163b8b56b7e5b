"""Nodes on each value, and reductions."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .._graph import Graph
from .._tensors import Array
from .moves import reduced_axes
from .node import Node, Translator
from .tensor import Tensor, common_size, joint_reach

Term: TypeAlias = "Tensor | Array"

_STEPS = {"Add": "add", "Sum": "add", "Mean": "add", "Sub": "subtract", "Mul": "multiply"}
_STEPS |= {"Div": "divide", "Min": "minimum", "Max": "maximum"}
_FUNCTIONS = {"Relu": "RELU", "Tanh": "TANH", "HardSwish": "HARD_SWISH", "Sigmoid": "SIGMOID"}
_REDUCTIONS = {"ReduceMean": "mean", "ReduceSum": "sum", "ReduceMax": "max", "ReduceMin": "min"}
_REDUCTIONS |= {"GlobalAveragePool": "mean", "GlobalMaxPool": "max"}
_HIGHEST_POWER = 8


def term(node: Node, index: int) -> Term:
    value = node.value(index)
    return value if isinstance(value, Tensor) else node.constant(index)


def combine(node: Node, op: str, a: Term, b: Term) -> Tensor:
    """With broadcasting, in the order of the larger tensor."""
    rank = max(len(a.shape), len(b.shape))
    tensors = [x.with_rank(rank) for x in (a, b) if isinstance(x, Tensor)]
    if not tensors:
        raise ValueError("its first two inputs are both constants")
    order = max(tensors, key=lambda x: sum(size != 1 for size in x.shape)).order
    tensors = [x.in_order(order) for x in tensors]
    shapes: list[Any] = [(1,) * (rank - len(x.shape)) + tuple(x.shape) for x in (a, b)]
    shape = [common_size([x for x in both if x != 1] or [1]) for both in zip(*shapes, strict=True)]
    graphs, varying, remaining = [], [], iter(tensors)
    for x, own in zip((a, b), shapes, strict=True):
        if isinstance(x, Tensor):
            graphs.append(next(remaining).graph)
            continue
        varying = [axis for axis, size in enumerate(own) if size != 1]
        graphs.append(node.operand(x.reshape(own).transpose(order) if varying else x.reshape(())))
    graph = getattr(graphs[0], op)(graphs[1], dtype=node.model.dtype)
    return Tensor(graph, tuple(shape), order, joint_reach([x.across(*varying) for x in tensors]))


def _arithmetic(node: Node) -> Tensor:
    first, *others = (term(node, index) for index in range(len(node.inputs)))
    result: Any = functools.reduce(functools.partial(combine, node, _STEPS[node.op]), others, first)
    return (
        combine(node, "divide", result, np.array(len(node.inputs))) if node.op == "Mean" else result
    )


def _power(node: Node) -> Tensor:
    x, exponent = node.tensor(), node.constant(1)
    if exponent.size != 1 or exponent.item() not in range(1, _HIGHEST_POWER + 1):
        raise ValueError(f"only one whole exponent from 1 to {_HIGHEST_POWER} is supported")
    factors = [x] * int(exponent.item())
    return functools.reduce(functools.partial(combine, node, "multiply"), factors)


def _expand(node: Node) -> Tensor:
    """It is left to the arithmetic that reads it, as after expand_as()."""
    shape, x = node.numbers(1) or [], node.tensor()
    shape, x = [1] * (x.rank - len(shape)) + shape, x.with_rank(len(shape))
    repeated = {axis: size for axis, size in enumerate(shape) if x.shape[axis] == 1 != size}
    for reader in node.model.readers[node.outputs[0]] if repeated else ():
        inputs = [] if reader is None or reader.op not in _STEPS else reader.inputs
        others = [node.model.values.get(name) for name in inputs if name != node.outputs[0]]
        if not any(isinstance(y, Tensor) and _has_sizes(y, x.rank, repeated) for y in others):
            raise ValueError("it is supported only before arithmetic with a tensor of that shape")
    return x


def _has_sizes(x: Tensor, rank: int, sizes: dict[int, Any]) -> bool:
    return x.rank == rank and all(x.shape[axis] == size for axis, size in sizes.items())


def _activated(x: Tensor, function: str, **fields: Any) -> Tensor:
    return x.having(Graph("activation", [x.graph], function=function, **fields))


def _gates_its_input(node: Node) -> bool:
    """If the next node multiplies its result by its input, it takes that on."""
    reader = node.only_reader()
    if reader is None or reader.op != "Mul":
        return False
    if sorted(reader.inputs) != sorted([node.inputs[0], node.outputs[0]]):
        return False
    node.absorb(reader)
    return True


def _activation(node: Node) -> Tensor:
    is_silu = node.op == "Sigmoid" and _gates_its_input(node)
    return _activated(node.tensor(), "SILU" if is_silu else _FUNCTIONS[node.op])


def _hard_sigmoid(node: Node) -> Tensor:
    slope, offset = node.get("alpha", 0.2), node.get("beta", 0.5)
    if math.isclose(slope, 1 / 6, rel_tol=1e-6) and offset == 0.5 and _gates_its_input(node):
        return _activated(node.tensor(), "HARD_SWISH")
    return _activated(node.tensor(), "HARD_SIGMOID", slope=[slope], offset=offset)


def _prelu(node: Node) -> Tensor:
    x, slope = node.tensor(), term(node, 1)
    if isinstance(slope, np.ndarray) and slope.ndim <= x.rank:
        varying = [axis for axis, size in enumerate(slope.shape, x.rank - slope.ndim) if size != 1]
        if varying in ([], list(x.order[-1:])):
            return _activated(x, "LEAKY_RELU", slope=slope.astype(float).ravel().tolist())
    below = combine(node, "multiply", x.having(x.graph.clamp(high=0)), slope)
    return combine(node, "add", _activated(x, "RELU"), below)


def clip_bounds(node: Node) -> tuple[float, float]:
    low = node.constant(1).item() if node.has(1) else node.get("min", -math.inf)
    high = node.constant(2).item() if node.has(2) else node.get("max", math.inf)
    return min(low, high), high


def _clip(node: Node) -> Tensor:
    x = node.tensor()
    if node.is_constant(1, 2):
        return x.having(x.graph.clamp(*clip_bounds(node)))
    for index, op in ((1, "maximum"), (2, "minimum")):
        x = combine(node, op, x, term(node, index)) if node.has(index) else x
    return x


def _softmax(node: Node) -> Tensor:
    x = given = node.tensor()
    axis = x.axis(node.get("axis", -1 if node.model.opset >= 13 else 1))
    if node.model.opset < 13:
        x = x.reshaped([*x.shape[:axis], math.prod(x.shape[axis:])])
    graph = x.graph.softmax(x.place(axis), log=node.op == "LogSoftmax")
    return x.across(axis).having(graph).reshaped(given.shape)


def _reduced(node: Node, axes: Sequence[int], keeps_axes: bool) -> Tensor:
    x = node.tensor()
    if not axes:
        return x
    step = getattr(x.graph, _REDUCTIONS[node.op])
    graph = step(sorted(map(x.place, axes)), keep_axes=keeps_axes, dtype=node.model.dtype)
    x = x.across(*axes).having(graph, dict.fromkeys(axes, 1))
    if keeps_axes:
        return x
    kept = [axis for axis in range(x.rank) if axis not in axes]
    order = tuple(kept.index(axis) for axis in x.order if axis in kept)
    return dataclasses.replace(x, shape=tuple(x.shape[axis] for axis in kept), order=order)


def _reduction(node: Node) -> Tensor:
    rank = node.tensor().rank
    if node.op.startswith("Global"):
        return _reduced(node, range(2, rank), keeps_axes=True)
    return _reduced(node, reduced_axes(node, rank), bool(node.get("keepdims", 1)))


TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(_STEPS, _arithmetic),
    **dict.fromkeys(_FUNCTIONS, _activation),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    "Abs": lambda node: combine(node, "abs_diff", node.tensor(), np.array(0)),
    "Clip": _clip,
    "Expand": _expand,
    "HardSigmoid": _hard_sigmoid,
    "LeakyRelu": lambda node: _activated(
        node.tensor(), "LEAKY_RELU", slope=[node.get("alpha", 0.01)]
    ),
    "LogSoftmax": _softmax,
    "Neg": lambda node: combine(node, "multiply", node.tensor(), np.array(-1)),
    "Pow": _power,
    "PRelu": _prelu,
    "Reciprocal": lambda node: combine(node, "divide", np.array(1), node.tensor()),
    "Softmax": _softmax,
}
