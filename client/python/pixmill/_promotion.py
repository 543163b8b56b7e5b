"""The types in which a step's operands meet. As in NumPy, a Python number takes the tensor's."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._contract import Message, message_class
from ._holdings import Handle
from ._tensors import as_array, as_declared, is_float, is_numbers, type_number, type_of

Type: TypeAlias = "np.dtype[Any] | None"

_GIVES = {"decode": "uint8", "encode": "uint8", "compare": "bool", "histogram": "int32"}
_GIVES |= {"shape_of": "int64"}
_GIVE_FLOATS = ("activation", "instance_norm", "softmax")
_KEEP_WITHOUT_DTYPE = ("filter2d", "color_matrix", "min", "max")


class Types:
    """Of a request's tensors while its steps are added. None leaves a choice to the daemon."""

    def __init__(self, inputs: Mapping[str, Any], steps: Sequence[Message]) -> None:
        self._inputs, self._steps = inputs, steps
        self._known: dict[str, Type] = {}
        self._seen = 0

    def of(self, name: str) -> Type:
        for step in self._steps[self._seen :]:
            self._known[step.name] = self._of_step(step)
            self._seen += 1
        return self._of_earlier(name)

    def _of_earlier(self, name: str) -> Type:
        if name not in self._known:
            data = self._inputs[name]
            self._known[name] = data.dtype if isinstance(data, Handle) else as_array(data).dtype
        return self._known[name]

    def _of_step(self, step: Message) -> Type:
        op = step.WhichOneof("op")
        fields = getattr(step, op)
        sources = step.inputs[:1]
        given: list[Type] = []
        if getattr(fields, "dtype", 0):
            given, sources = [type_of(fields)], []
        elif op == "pad_mask":
            mask = type_of(message_class("Tensor")(dtype=fields.mask_dtype or "BOOL"))
            given, sources = [mask], []
        elif op in _GIVES or op == "mean":
            given, sources = [np.dtype(_GIVES.get(op, "float32"))], []
        elif op == "divide" and not fields.HasField("quantization"):
            given, sources = [_quotient_type(*map(self._of_earlier, step.inputs))], []
        elif op in _GIVE_FLOATS:
            own = self._of_earlier(step.inputs[0])
            given, sources = [own if own is None or is_float(own) else np.dtype(np.float32)], []
        elif op in ("select", "one_of") or (is_arithmetic(step) and op != "divide"):
            sources = step.inputs[op == "select" :]
        elif hasattr(fields, "dtype") and op not in _KEEP_WITHOUT_DTYPE:
            return None
        if step.HasField("probability"):
            sources = [*sources, step.inputs[0]]
        types = {*given, *map(self._of_earlier, sources)}
        return types.pop() if len(types) == 1 else None


def _quotient_type(first: Type, second: Type) -> Type:
    """Of a division that has no dtype, so that two known types are equal or both integers."""
    if first is None or second is None:
        return None
    return first if is_float(first) else np.dtype(np.float32)


def is_arithmetic(step: Message) -> bool:
    return bool(getattr(step, step.WhichOneof("op")).DESCRIPTOR.name == "Arithmetic")


def as_number(data: object) -> Any:
    """Python's numbers, NumPy's scalars of a type that nobody chose as those, or else None."""
    if isinstance(data, np.float64 | np.int64):
        return data.item()
    return data if is_numbers(data) else None


def result_type(op: str, types: Sequence[Type], are_numbers: Sequence[bool]) -> int:
    """The dtype field of arithmetic that was given none."""
    first, second = types
    if first is None or second is None or first == second:
        return 0
    if are_numbers[0] and not are_numbers[1]:
        first, second = second, first
    if first.kind == "b" or second.kind == "b":
        result = second if first.kind == "b" else first
    elif any(are_numbers):
        result = np.dtype(np.float32) if is_float(second) and not is_float(first) else first
    elif is_float(first) or is_float(second):
        result = np.dtype(np.float32)
    else:
        result = np.promote_types(first, second)
    return 0 if op == "divide" and not is_float(result) else type_number(result)


def beside(op: str, number: Any, tensor: Type) -> Any:
    """What to send for a number that a compare or a select has beside such a tensor."""
    if tensor is None:
        return number
    with np.errstate(over="ignore", invalid="ignore"):
        if is_float(tensor):
            return as_declared(number, tensor)
        if op == "select" and is_float(as_array(number).dtype):
            return number
        # A whole float is compared as an integer, which FLOAT32 might round.
        whole = np.asarray(number).astype(tensor if op == "select" else np.int64)
    return whole if np.array_equal(whole, number) else number
