"""From an ONNX model to graphs on stand-ins for its inputs."""

import contextlib
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from .. import _sizes
from .._errors import BadRequest
from .._graph import Input
from . import arithmetic, folding, layers, moves, windows
from .node import Model, Node
from .tensor import NHWC, Tensor

TRANSLATORS = arithmetic.TRANSLATORS | layers.TRANSLATORS | moves.TRANSLATORS | windows.TRANSLATORS
_OLDEST_OPSET = 7  # Older ones broadcast in another way.
_MOST_CHANNELS_OF_AN_IMAGE = 4
_MOST_NAMED = 8


def _attribute(attribute: Any) -> Any:
    from onnx import helper

    value = helper.get_attribute_value(attribute)
    if attribute.type == attribute.TENSOR:
        return _array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _array(tensor: Any) -> Any:
    from onnx import numpy_helper

    if tensor.data_location == tensor.EXTERNAL:
        raise ValueError(f"{tensor.name!r} is in an external file; pass the model's path")
    array = numpy_helper.to_array(tensor)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


@contextlib.contextmanager
def _naming(node: Node) -> Iterator[None]:
    try:
        yield
    except (ValueError, BadRequest) as error:
        raise ValueError(f"{node.label}: {error}") from None
    except (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError) as error:
        raise ValueError(
            f"{node.label}: its inputs or attributes are not valid: {error}"
        ) from error


def _stand_in(info: Any) -> Tensor:
    """With channels last if it has four axes."""
    if not info.type.tensor_type.HasField("shape"):
        raise ValueError(f"the input {info.name!r} is not a tensor with a known number of axes")
    fixed = [
        x.dim_value if x.HasField("dim_value") else -1 for x in info.type.tensor_type.shape.dim
    ]
    order = tuple(range(len(fixed)))
    few = [0 < size <= _MOST_CHANNELS_OF_AN_IMAGE for size in fixed]
    if len(fixed) == 4 and (few[1] or not few[3]):
        order = NHWC
    graph, shape = Input(info.name), []
    for axis, size in enumerate(fixed):
        place = order.index(axis)
        shape.append(size if size >= 0 else _sizes.measured(graph, place, place in (1, 2)))
    free = len(fixed) == 4 and fixed[0] <= 1 and all(fixed[axis] < 0 for axis in order[1:3])
    return Tensor(graph, tuple(shape), order, Fraction(0) if free else None)


class Translation:
    def __init__(self, proto: Any, dtype: np.dtype[Any], precision: str) -> None:
        versions = [x.version for x in proto.opset_import if x.domain in ("", "ai.onnx")]
        if not proto.graph.output:
            raise ValueError("the model has no outputs")
        if not versions or versions[0] < _OLDEST_OPSET:
            raise ValueError(
                f"the model needs an opset of at least {_OLDEST_OPSET}, not {versions}"
            )
        model = self._model = Model(versions[0], dtype, precision)
        model.values.update((x.name, _array(x)) for x in proto.graph.initializer)
        nodes = self._needed_nodes(proto.graph)
        self._refuse_unknown(nodes)
        declared = [x for x in proto.graph.input if x.name not in model.values]
        self.inputs = {x.name: _stand_in(x) for x in declared}
        self.multiple = 1
        """Tiles that start on multiples of this meet every stride alike."""
        self.obstacle = "" if len(self.inputs) == 1 else "it has several inputs"
        """What keeps tiles from giving the whole image's result."""
        self._refuse_integers(declared)
        # First the constants, so that a layer finds those of the nodes after it.
        for node in filter(folding.can_fold, nodes):
            self._translate(node)
        model.values.update(self.inputs)
        for node in nodes:
            if not node.is_done:
                self._translate(node)
        self.outputs = {x.name: self._output(x.name) for x in proto.graph.output}

    def _needed_nodes(self, graph: Any) -> list[Node]:
        readers = self._model.readers
        readers.update((x.name, [None]) for x in graph.output)
        nodes = []
        for index, proto in reversed(list(enumerate(graph.node))):
            if not any(name in readers for name in proto.output):
                continue
            op = (
                proto.op_type
                if proto.domain in ("", "ai.onnx")
                else f"{proto.domain}.{proto.op_type}"
            )
            label = f"node {proto.name!r} ({op})"
            if not proto.name:
                label = f"node {index} ({op}, which makes {proto.output[0]!r})"
            node = Node(self._model, label, op, list(proto.input), list(proto.output), {})
            with _naming(node):
                node.attributes = {x.name: _attribute(x) for x in proto.attribute}
            node.unread = set(node.attributes)
            nodes.append(node)
            for name in filter(None, node.inputs):
                readers.setdefault(name, []).append(node)
        return nodes[::-1]

    @staticmethod
    def _refuse_unknown(nodes: list[Node]) -> None:
        unknown = [x for x in nodes if x.op not in TRANSLATORS and x.op not in folding.FOLDERS]
        if not unknown:
            return
        others = sorted({x.op for x in unknown} - {unknown[0].op})
        also = f", and neither are {', '.join(others[:_MOST_NAMED])}" if others else ""
        raise ValueError(f"{unknown[0].label}: the operator is not supported{also}")

    def _refuse_integers(self, declared: list[Any]) -> None:
        from onnx import TensorProto as Type

        for info in declared:
            if info.type.tensor_type.elem_type in (
                Type.FLOAT,
                Type.FLOAT16,
                Type.BFLOAT16,
                Type.DOUBLE,
            ):
                continue
            for reader in self._model.readers.get(info.name, []):
                if reader is None or reader.op != "Cast":
                    raise ValueError(
                        f"{reader.label if reader else 'an output'}: the model's input"
                        f" {info.name!r} must be floats, be cast to them, or be made a constant"
                    )

    def _translate(self, node: Node) -> None:
        values = self._model.values
        with _naming(node):
            if missing := [name for name in node.inputs if name and name not in values]:
                raise ValueError(f"nothing before it makes its input {missing[0]!r}")
            if folding.can_fold(node):
                results: Any = folding.fold(node)
            elif node.op in TRANSLATORS:
                results = TRANSLATORS[node.op](node)
            else:
                raise ValueError("the operator is supported only for constants and shapes")
            results = results if isinstance(results, list) else [results]
            results = [x.with_short_sizes() if isinstance(x, Tensor) else x for x in results]
            if node.unread:
                raise ValueError(f"the attribute {min(node.unread)} is not supported")
            if extra := [x for x in node.outputs[len(results) :] if x in self._model.readers]:
                raise ValueError(f"its output {extra[0]!r} is not supported")
        node.is_done = True
        values.update((name, x) for name, x in zip(node.outputs, results, strict=False) if name)
        for result in results:
            if isinstance(result, Tensor):
                self.multiple = math.lcm(self.multiple, *map(_sizes.period, result.shape))
                if result.reach is None and not self.obstacle:
                    self.obstacle = f"{node.label} depends on the whole image or on its size"

    def _output(self, name: str) -> Tensor:
        value = self._model.values.get(name)
        if not isinstance(value, Tensor):
            raise ValueError(f"the output {name!r} is not computed from the inputs' values")
        return value
