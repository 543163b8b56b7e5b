"""From a graph to a request's list of steps."""

import weakref
from collections.abc import Collection, Iterator, Mapping

from ._contract import Message, Step
from ._errors import BadRequest
from ._graph import Constant, Data, Graph, Input, Weights
from ._holdings import Handle
from ._operators import KEEPS_ALPHA
from ._promotion import Types, as_number, beside, is_arithmetic, result_type
from ._tensors import as_array, is_file, type_number


def in_order(outputs: Mapping[str, Graph]) -> Iterator[Graph]:
    """Each node once, after its operands."""
    done: set[Graph] = set()
    stack = list(reversed(list(outputs.values())))
    while stack:
        waiting = [operand for operand in stack[-1]._operands if operand not in done]
        if waiting:
            stack += reversed(waiting)
        elif (node := stack.pop()) not in done:
            done.add(node)
            yield node


_leaves: weakref.WeakKeyDictionary[Graph, list[Graph]] = weakref.WeakKeyDictionary()


def leaves_of(outputs: Mapping[str, Graph]) -> Collection[Graph]:
    """Their inputs and constants, in order."""
    found: list[Graph] = []
    for graph in outputs.values():
        if graph._operands and graph not in _leaves:
            _leaves[graph] = [node for node in in_order({"": graph}) if not node._operands]
        found += _leaves.get(graph, [graph])
    return dict.fromkeys(found)


def input_names(outputs: Mapping[str, Graph]) -> list[str]:
    return list({node.name: None for node in leaves_of(outputs) if isinstance(node, Input)})


class Steps:
    """The steps of graphs for these inputs, with a decode for each file that lacks one."""

    def __init__(self, outputs: Mapping[str, Graph], inputs: Mapping[str, Data]) -> None:
        self.inputs = dict(inputs)
        """Those given, and the graphs' constants."""
        self.messages: list[Message] = []
        self.chosen_types: list[int] = []
        """Those that the inputs' types gave to arithmetic and to numbers."""
        self._types = Types(self.inputs, self.messages)
        self._names: dict[Graph, str] = {}
        self._decoded: dict[tuple[str, bool], str] = {}
        self._steps: dict[str, int] = {}
        for node in in_order(outputs):
            if isinstance(node, Input):
                self._names[node] = node.name
            elif isinstance(node, Constant):
                self._names[node] = self._add_data(node.data)
            else:
                self._add_node(node)
        self.outputs = {label: self._output(node) for label, node in outputs.items()}
        """The name of each one's step."""
        self.weights: dict[str, Graph] = {
            name: node for node, name in self._names.items() if isinstance(node, Weights)
        }

    @property
    def added_decodes(self) -> Collection[str]:
        """The names of the decode steps that the graphs do not have themselves."""
        return self._decoded.values()

    def _unused(self, name: str) -> str:
        while name in self.inputs:
            name += "_"
        return name

    def _add_data(self, data: Data) -> str:
        name = self._unused(f"data{len(self.inputs)}")
        self.inputs[name] = data
        return name

    def _add(self, step: Message) -> str:
        name = step.name = self._unused(f"step{len(self.messages)}")
        self._steps[name] = len(self.messages)
        self.messages.append(step)
        return name

    def _pixels(self, node: Graph, alpha: bool = False) -> str:
        name = self._names[node]
        if not is_file(self.inputs.get(name)):
            return name
        if (name, alpha) not in self._decoded:
            decode = {"color": "RGBA"} if alpha else {}
            self._decoded[name, alpha] = self._add(Step(inputs=[name], decode=decode))
        return self._decoded[name, alpha]

    def _output(self, node: Graph) -> str:
        name = self._pixels(node)
        if name in self._steps:
            return name
        data = self.inputs[name]  # Only a step can be an output.
        shape = data.shape if isinstance(data, Handle) else as_array(data).shape
        if shape is None:
            raise BadRequest("a borrowed handle cannot be an output; use download()")
        return self._add(Step(inputs=[name], reshape={"shape": shape}))

    def _add_node(self, node: Graph) -> None:
        step = Step.FromString(node._step)
        for index, operand in enumerate(node._operands):
            if node._op == "decode":
                step.inputs.append(self._names[operand])
            else:
                step.inputs.append(self._pixels(operand, (node._op, index) in KEEPS_ALPHA))
        if node._op in ("compare", "select") or is_arithmetic(step):
            self._settle_types(step, node._op)
        self._names[node] = self._add(step)

    def _settle_types(self, step: Message, op: str) -> None:
        """Of the step's last two inputs."""
        numbers = [as_number(self.inputs.get(name)) for name in step.inputs[-2:]]
        for place in (-2, -1):
            if (number := numbers[place]) is None:
                continue
            if not is_arithmetic(step) and numbers[-3 - place] is None:
                number = beside(op, number, self._types.of(step.inputs[-3 - place]))
                self.chosen_types.append(type_number(as_array(number).dtype))
            if number is not self.inputs[step.inputs[place]]:
                # Under a new name, since another step may read it too.
                step.inputs[place] = self._add_data(number)
        if is_arithmetic(step) and not getattr(step, op).dtype:
            types = [self._types.of(name) for name in step.inputs]
            getattr(step, op).dtype = result_type(op, types, [x is not None for x in numbers])
            self.chosen_types.append(getattr(step, op).dtype)
