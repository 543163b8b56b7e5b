"""Each operator of Graph as a call of its own: client.warp(image, matrix)."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ._errors import BadRequest
from ._graph import Constant, Data, Graph, Operand, Scaling

P = ParamSpec("P")
R = TypeVar("R")


def _alone(
    step: Callable[Concatenate[Graph, P], Graph],
) -> "Callable[Concatenate[Operators[R], Data, P], R]":
    def method(self: "Operators[R]", data: Data, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._run_alone(step(Constant(data), *args, **kwargs))

    own = list(inspect.signature(method).parameters.values())[:2]
    rest = list(inspect.signature(step).parameters.values())[1:]
    vars(method)["__signature__"] = inspect.Signature(own + rest)  # For help().
    method.__name__, method.__doc__ = step.__name__, step.__doc__
    return method


class Operators(Generic[R]):
    """R is an array, or what awaits one. Each client has its own encode(), which gives bytes."""

    def _run_alone(self, graph: Graph) -> R:
        raise NotImplementedError

    def concat(
        self,
        data: "Data | Sequence[object]",  # mypy sees a mixed list as one of objects.
        /,
        *others: Operand,
        axis: int = 0,
        stack: bool = False,
        quantization: Scaling = None,
    ) -> R:
        """Joins tensors along an axis, or with `stack` along a new one. They may be in one list."""
        parts: Any = data if isinstance(data, list | tuple) and not others else (data, *others)
        if not parts:
            raise BadRequest("concat: the list is empty")
        graph = Constant(parts[0]).concat(
            *parts[1:], axis=axis, stack=stack, quantization=quantization
        )
        return self._run_alone(graph)

    abs_diff = _alone(Graph.abs_diff)
    add = _alone(Graph.add)
    conv2d = _alone(Graph.conv2d)
    convert = _alone(Graph.convert)
    convert_color = _alone(Graph.convert_color)
    crop = _alone(Graph.crop)
    decode = _alone(Graph.decode)
    filter2d = _alone(Graph.filter2d)
    flip = _alone(Graph.flip)
    multiply = _alone(Graph.multiply)
    normalize = _alone(Graph.normalize)
    remap = _alone(Graph.remap)
    reshape = _alone(Graph.reshape)
    resize = _alone(Graph.resize)
    subtract = _alone(Graph.subtract)
    transpose = _alone(Graph.transpose)
    warp = _alone(Graph.warp)
