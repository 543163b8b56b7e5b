"""Remembers the steps of graphs, since writing a network's takes as long as running them."""

import weakref
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from ._contract import RunRequest
from ._graph import Constant, Data, Graph
from ._holdings import Handle
from ._steps import Steps, leaves_of
from ._tensors import is_file


@dataclass(frozen=True)
class WrittenSteps:
    request: bytes
    """A RunRequest with only the steps."""
    constants: dict[str, Data]
    weights: dict[str, Graph]
    """Those of the constants that a client may hold."""
    outputs: dict[str, str]


@dataclass(frozen=True)
class _Entry:
    """It must not keep an output alive, so it refers to no step."""

    form: Hashable
    constants: list[tuple[Constant, Data]]
    written: WrittenSteps
    watchers: list[object]


# By the first output.
_latest: weakref.WeakKeyDictionary[Graph, _Entry] = weakref.WeakKeyDictionary()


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


def _holds_list(data: object) -> bool:
    return isinstance(data, list) or (isinstance(data, tuple) and any(map(_holds_list, data)))


def _remember(graphs: Mapping[str, Graph], form: Hashable, written: WrittenSteps) -> None:
    first, *others = graphs.values()
    key = weakref.ref(first)

    def forget(_: object) -> None:  # Or the entry would keep the constants of an output that died.
        if (graph := key()) is not None:
            _latest.pop(graph, None)

    constants = [(node, node.data) for node in leaves_of(graphs) if isinstance(node, Constant)]
    # A list may be changed later, and its type with it.
    if not any(_holds_list(data) for _, data in constants):
        _latest[first] = _Entry(form, constants, written, [weakref.ref(x, forget) for x in others])


def written_steps(graphs: Mapping[str, Graph], inputs: Mapping[str, Data]) -> WrittenSteps:
    form, known = _form_of(graphs, inputs), _latest.get(next(iter(graphs.values())))
    if known and known.form == form and all(node.data is data for node, data in known.constants):
        return known.written
    steps = Steps(graphs, inputs)
    constants = {name: data for name, data in steps.inputs.items() if name not in inputs}
    request = RunRequest(steps=steps.messages).SerializeToString()
    written = WrittenSteps(request, constants, steps.weights, steps.outputs)
    if form is not None:
        _remember(graphs, form, written)
    return written
