"""Remembers the steps of graphs, since writing a network's takes as long as running them."""

import weakref
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from ._contract import RunRequest
from ._graph import Data, Graph
from ._holdings import Handle
from ._steps import Steps
from ._tensors import is_file


@dataclass(frozen=True)
class WrittenSteps:
    request: bytes
    """A RunRequest with only the steps."""
    constants: dict[str, Data]
    weights: dict[str, Graph]
    """Those of the constants that a client may hold."""
    outputs: dict[str, str]


# By the first output. An entry must not keep that alive, so it refers to no step.
_latest: weakref.WeakKeyDictionary[Graph, tuple[Hashable, WrittenSteps]]
_latest = weakref.WeakKeyDictionary()


def _form_of(graphs: Mapping[str, Graph], inputs: Mapping[str, Data]) -> Hashable | None:
    """All that the steps depend on, or None if that is more than the inputs' types."""
    types: list[Hashable] = []
    for name, data in inputs.items():
        if isinstance(data, Handle | np.ndarray):
            types.append((name, str(data.dtype)))
        elif is_file(data):
            types.append(name)
        else:
            return None
    if not all(graph._operands for graph in graphs.values()):
        return None
    return tuple(types), tuple(graphs), tuple(map(weakref.ref, graphs.values()))


def written_steps(graphs: Mapping[str, Graph], inputs: Mapping[str, Data]) -> WrittenSteps:
    first, form = next(iter(graphs.values())), _form_of(graphs, inputs)
    if (known := _latest.get(first)) and known[0] == form:
        return known[1]
    steps = Steps(graphs, inputs)
    constants = {name: data for name, data in steps.inputs.items() if name not in inputs}
    request = RunRequest(steps=steps.messages).SerializeToString()
    written = WrittenSteps(request, constants, steps.weights, steps.outputs)
    # A list may be changed later, and its type with it.
    if form is not None and not any(isinstance(data, list) for data in constants.values()):
        _latest[first] = form, written
    return written
