"""A network that graphs can pass through."""

import copy
import math
import os
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from .. import _sizes
from .._graph import Constant, Graph, Operand
from .._sizes import Size, sized_step
from .._steps import in_order
from .tensor import NHWC, Tensor
from .translation import Translation


def from_onnx(
    model: "str | os.PathLike[str] | Any",
    dtype: DTypeLike = "float32",
    precision: Literal["full", "reduced"] = "full",
) -> "Network":
    """A convolutional image network, from an ONNX file or an onnx.ModelProto.

    dtype: "float32" or "float16", for its weights and every tensor. Sums are kept in float32.
    precision: "reduced" lets float32 convolutions use 10-bit mantissas, as PyTorch's TF32 does.

    What pixmill cannot run is a ValueError that names the node.
    """
    if (name := _name_of(dtype)) not in ("float32", "float16"):
        raise ValueError(f"dtype is 'float32' or 'float16', not {dtype!r}")
    if precision not in ("full", "reduced"):
        raise ValueError(f"precision is 'full' or 'reduced', not {precision!r}")
    return Network(Translation(_loaded(model), np.dtype(name), precision.upper()), name)


def _name_of(dtype: DTypeLike) -> str:
    try:
        return np.dtype(dtype).name
    except TypeError:
        return str(dtype).removeprefix("torch.")


def _loaded(model: Any) -> Any:
    try:
        import onnx
        import onnx.inliner
    except ImportError as error:
        raise ImportError("from_onnx needs onnx: pip install 'pixmill[onnx]'") from error
    from google.protobuf.message import DecodeError

    if isinstance(model, str | os.PathLike):
        try:
            model = onnx.load(os.fspath(model), format="protobuf")
        except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
            raise ValueError(f"{model} cannot be read as an ONNX model: {error}") from None
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"the model is a path or an onnx.ModelProto, not a {type(model).__name__}")
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _declared(tensor: Tensor) -> tuple[int, ...]:
    return tuple(-1 if isinstance(size, Size) else size for size in tensor.shape)


def _substituted(outputs: Mapping[str, Graph], given: dict[Graph, Graph]) -> dict[str, Graph]:
    """The weights are shared, so that a client holds them once."""
    made = dict(given)
    for node in in_order(outputs):
        if node._operands:
            made[node] = twin = copy.copy(node)
            twin._set_operands([made.get(x, x) for x in node._operands])
    return {name: made.get(graph, graph) for name, graph in outputs.items()}


class Network:
    """What from_onnx() gives. Call it on graphs, and run the result as any other graph."""

    def __init__(self, translation: Translation, dtype: str) -> None:
        self._inputs, self._outputs = translation.inputs, translation.outputs
        self._multiple, self._obstacle = translation.multiple, translation.obstacle
        self.dtype = dtype
        self.inputs = {name: _declared(x) for name, x in self._inputs.items()}
        """The shape of each, with -1 for any size."""
        self.outputs = {name: _declared(x) for name, x in self._outputs.items()}
        """Likewise."""
        self.overlap: int | None = None
        """What tiles need to give the whole image's result. None if no overlap is enough."""
        image = self._image_output()
        self._can_tile = image is not None
        if image is not None:
            self._outputs = dict.fromkeys(self._outputs, image)
            self.overlap = None if image.reach is None else math.ceil(image.reach)

    def __repr__(self) -> str:
        return f"<pixmill.Network {self.inputs} to {self.outputs} in {self.dtype}>"

    def __call__(
        self,
        *inputs: "Operand | Mapping[str, Operand]",
        layout: Literal["hwc"] | None = None,
        tile: int | None = None,
        overlap: int | None = None,
    ) -> Any:
        """The output's graph, or a dict of them by name if the model has several.

        inputs: in the model's order, or one dict by name. They are converted to its dtype.
        layout: with "hwc", each input and output lacks the batch's axis, and images are [H,W,C].
        tile: the side of the tiles that it runs in. By default it takes tiles only for an image
            that is too large for the daemon's memory, and only if they give the same result.
        overlap: in place of the network's own `overlap`.
        """
        if layout not in (None, "hwc"):
            raise ValueError(f"layout is 'hwc' or None, not {layout!r}")
        sources = {
            self._inputs[name].graph: self._source(name, x, layout)
            for name, x in self._by_name(inputs).items()
        }
        results = _substituted({name: x.graph for name, x in self._outputs.items()}, sources)
        if fields := self._tiling(tile, overlap):
            results = {name: x.in_tiles(*sources.values(), **fields) for name, x in results.items()}
        for name, graph in results.items():
            result = self._outputs[name].having(graph)
            if layout is None:
                results[name] = result.in_order().graph
                continue
            # An image comes out as it went in.
            order = NHWC if any(x.order == NHWC for x in self._inputs.values()) else None
            if _declared(result)[:1] not in ((1,), (-1,)):
                raise ValueError(f"layout: the output {name!r} has no axis for the batch")
            results[name] = result.in_order(order if result.rank == 4 else None).graph[0]
        return results if len(results) > 1 else next(iter(results.values()))

    def _by_name(self, inputs: tuple[Any, ...]) -> dict[str, Operand]:
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            if set(inputs[0]) == set(self.inputs):
                return dict(inputs[0])
            raise ValueError(f"the network's inputs are {list(self.inputs)}, not {list(inputs[0])}")
        if len(inputs) != len(self.inputs):
            raise ValueError(f"the network's inputs are {list(self.inputs)}; it got {len(inputs)}")
        return dict(zip(self.inputs, inputs, strict=True))

    def _source(self, name: str, given: Operand, layout: str | None) -> Graph:
        graph, order = (
            given if isinstance(given, Graph) else Constant(given),
            self._inputs[name].order,
        )
        shape = self.inputs[name]
        if layout is None:
            graph = Graph("check_shape", [graph], shape=shape).convert(self.dtype)
            return graph.transpose(order) if order == NHWC else graph
        if shape[:1] not in ((1,), (-1,)):
            raise ValueError(f"layout: the input {name!r} is {list(shape)}, not a batch of one")
        item = [shape[axis] for axis in order[1:]]
        graph = Graph("check_shape", [graph], shape=item).convert(self.dtype)
        sizes = [_sizes.measured(graph, axis) if x < 0 else x for axis, x in enumerate(item)]
        return sized_step("reshape", [graph], {"shape": [1, *sizes]})

    def _image_output(self) -> Tensor | None:
        """The only output, with its channels last, if it is an image that grows with the input."""
        if len(self._inputs) != 1 or len(self._outputs) != 1:
            return None
        (given,), (made,) = self._inputs.values(), self._outputs.values()
        if given.reach is None or made.rank != 4:
            return None
        for order in (made.order, NHWC, None):
            image = made.in_order(order)
            sides = zip(given.stored_shape[1:3], image.stored_shape[1:3], strict=True)
            if all(_sizes.origins(x) == _sizes.origins(y) for x, y in sides):
                return image if image.stored_shape[0] == given.stored_shape[0] else None
        return None

    def _tiling(self, tile: int | None, overlap: int | None) -> dict[str, int]:
        if tile is None and overlap is None and self.overlap is None:
            return {}
        if not self._can_tile:
            raise ValueError("tiles need a network from one image of any size to one other")
        if overlap is None and self.overlap is None:
            raise ValueError(
                f"tiles would change the result, since {self._obstacle};"
                " pass overlap= to accept that"
            )
        overlap = self.overlap if overlap is None else overlap
        if overlap is None or overlap < 0 or (tile is not None and tile < 1):
            raise ValueError(f"tile is at least 1 and overlap at least 0, not {tile} and {overlap}")
        return {"overlap": overlap, "multiple": self._multiple, "size": tile or 0}
