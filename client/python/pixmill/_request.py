"""One request: its bytes, the replica it must go to, and the reading of its response."""

import contextlib
import functools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from ._arguments import choice
from ._bfloat16 import exportable
from ._channel import Channel
from ._connection import Route
from ._contract import Message, ParseError, RunRequest, parse_dict
from ._description import PipelineInfo
from ._errors import BadRequest, Error, OverLimit, UnknownHandle
from ._graph import Data, Graph
from ._holdings import Handle, Holdings, own_handle
from ._layout import looks_channel_first, refuse_cut_i420, warn_of_channel_first
from ._names import advice_for_json
from ._parameters import drawn_steps, with_parameters
from ._placement import NO_PLACEMENTS, Placement, Placements
from ._result import Result, stats_of
from ._shared import span_of
from ._step_cache import written_steps
from ._steps import input_names
from ._tensors import (
    Array,
    as_array,
    as_declared,
    dense_bytes,
    describe,
    inline_array,
    is_file,
    quantization_of,
    type_of,
)

Work: TypeAlias = Graph | Mapping[str, Graph] | str | Sequence[Mapping[str, Any]]
Inputs: TypeAlias = "Data | Mapping[str, Data] | None"
Out: TypeAlias = Array | Mapping[str, Array] | None
Priority: TypeAlias = Literal["low", "normal", "high"]

_MAX_INLINE_BYTES = 2**31 - 2**20  # Of any protobuf message.


def _by_name(inputs: Inputs, expected: Collection[str] | None) -> dict[str, Data]:
    if isinstance(inputs, Mapping):
        named = dict(inputs)
    elif inputs is None:
        named = {}
    elif expected is None or len(expected) == 1:
        named = {next(iter(expected or ["input"])): inputs}
    else:
        raise BadRequest(f"the inputs are {list(expected)}; give them as a dict")
    return named


def _file_names(inputs: Mapping[str, Data]) -> dict[str, str]:
    """What an error should call each input that is a file. The only one's bytes need no name."""
    files = {name: data for name, data in inputs.items() if is_file(data)}
    unnamed = {name: f"input {name!r}" for name in files if len(files) > 1}
    paths = {name: os.fsdecode(x) for name, x in files.items() if isinstance(x, str | os.PathLike)}
    return unnamed | paths


def add_json_steps(steps: Sequence[Mapping[str, Any]], request: Message) -> None:
    try:
        parse_dict({"steps": list(map(with_parameters, steps))}, request)
    except (ParseError, TypeError) as error:
        named_wrongly = advice_for_json({"steps": steps}, RunRequest.DESCRIPTOR)
        raise BadRequest(f"steps: {next(named_wrongly, error)}") from None


class Request:
    """Making one reads its files, and copies the arrays that are not in shared memory.

    With `as_examples`, the inputs only stand for the items of a batch, and are left out.
    """

    def __init__(
        self,
        work: Work,
        inputs: Inputs,
        holdings: Holdings,
        pipeline: PipelineInfo | None = None,
        *,
        outputs: Sequence[str] | None = None,
        out: Out = None,
        keep: bool | Collection[str] = False,
        priority: Priority | None = None,
        id: str = "",
        draws: Mapping[str, Any] | None = None,
        report_draws: bool = False,
        report_placements: bool = True,
        as_examples: bool = False,
    ) -> None:
        self._holdings = holdings
        self._replicas: set[Channel] = set()
        self._needs_home = False
        self._in_use: list[object] = []  # Collecting these would release them.
        self._inline_bytes = 0
        urgency = choice("priority", "RunRequest.Priority", priority)
        message = RunRequest(id=id, priority=urgency, draws=draws, report_draws=report_draws)
        message.report_placements = report_placements and not as_examples
        named, steps = self._set_work(work, inputs, pipeline, message)
        if outputs is not None:
            if not outputs or isinstance(outputs, str):
                raise BadRequest("outputs is a list of one or more names")
            if isinstance(work, Graph | Mapping) and (unknown := set(outputs) - set(steps)):
                raise BadRequest(f"outputs: {sorted(unknown)} is not among {list(steps)}")
            steps = {label: steps.get(label, label) for label in outputs}
        self._files = _file_names(named)
        self._set_outputs(steps, out, keep, message)
        channel_first = {}
        for name, data in named.items():
            shape: Sequence[int] = (data.shape or ()) if isinstance(data, Handle) else ()
            if not (as_examples and isinstance(inputs, Mapping) and name in inputs):
                shape = self._set_input(data, message.inputs[name]) or shape
            if looks_channel_first(shape):
                channel_first[name] = shape
        if channel_first:
            warn_of_channel_first(message.steps, channel_first)
        refuse_cut_i420(message.steps, named)
        if len(self._replicas) > 1:
            raise UnknownHandle("the handles and regions are on different replicas; make them anew")
        self.route: Route | Channel = next(
            iter(self._replicas), Route.HOME if self._needs_home else Route.ANY
        )
        self.serialized: bytes = message.SerializeToString()

    def _set_work(
        self, work: Work, inputs: Inputs, pipeline: PipelineInfo | None, message: Message
    ) -> tuple[dict[str, Data], dict[str, str]]:
        """Returns the inputs, and the step of each output."""
        if isinstance(work, str):
            message.pipeline = work
            names = list(pipeline.outputs) if pipeline else []
            named = _by_name(inputs, pipeline.inputs if pipeline else None)
            declared = pipeline.inputs if pipeline else {}
            self._own_inputs = list(declared)
            for name, data in named.items():
                # A pipeline's only input may come under any name.
                info = next(iter(declared.values())) if len(declared) == 1 else declared.get(name)
                if info and not info.image_file:
                    named[name] = as_declared(data, info.dtype)
            return named, {name: name for name in names} or {"output": ""}
        if isinstance(work, Graph | Mapping):
            graphs = {"output": work} if isinstance(work, Graph) else work
            if not graphs or not all(isinstance(graph, Graph) for graph in graphs.values()):
                raise BadRequest("a dict of outputs holds graphs; steps in JSON form go in a list")
            expected = input_names(graphs)
            named = _by_name(inputs, expected)
            if set(named) != set(expected):
                raise BadRequest(f"the graph's inputs are {expected}, but it got {list(named)}")
            written = written_steps(graphs, named)
            message.MergeFromString(written.request)
            self._own_inputs = list(expected)
            named |= written.constants
            for name, node in written.weights.items():
                if handle := self._holdings.weights.get(node):
                    del named[name]
                    self._set_input(handle, message.inputs[name])
            return named, written.outputs
        json_steps: Sequence[Mapping[str, Any]] = work
        if not isinstance(work, Sequence):
            kind = type(work).__name__
            raise BadRequest(f"a {kind} is not a graph, a pipeline's name or a list of steps")
        add_json_steps(json_steps, message)
        named = _by_name(inputs, None)
        self._own_inputs = list(named)
        return named, {"output": ""}

    def _set_outputs(
        self, steps: dict[str, str], out: Out, keep: bool | Collection[str], message: Message
    ) -> None:
        self.labels = list(steps)
        if out is not None and not isinstance(out, Mapping):
            out = {self.labels[0]: out}
        self._out = dict(out or {})
        kept = set(steps if keep is True else [keep] if isinstance(keep, str) else keep or ())
        if unknown := (kept | set(self._out)) - set(steps):
            raise BadRequest(f"{sorted(unknown)} is not among the outputs, {self.labels}")
        self._needs_home |= bool(kept)
        for label, name in steps.items():
            output = message.outputs.add(name=name, keep=label in kept)
            if label in self._out:
                array = self._out[label]
                dense = isinstance(array, np.ndarray) and array.flags.c_contiguous
                if not (dense and array.flags.writeable and self._share(array, output.shared)):
                    raise BadRequest("out must be a contiguous part of this client's shared()")

    def _set_input(self, data: Data, tensor: Message) -> Sequence[int]:
        """Returns an array's shape."""
        if isinstance(data, Handle):
            tensor.handle = data.name
            self._in_use.append(data)
            if lease := self._holdings.find(data.name):
                self._replicas.add(lease.channel)
            self._needs_home = True
            return ()
        array = as_array(data)
        describe(data, array, tensor)
        if self._share(array, tensor.shared):
            if not array.flags.c_contiguous:
                tensor.strides.extend(array.strides)
            return array.shape
        self._inline_bytes += array.nbytes
        if self._inline_bytes > _MAX_INLINE_BYTES:
            raise OverLimit("a request cannot carry 2 GiB; upload() its inputs")
        tensor.data = dense_bytes(array).tobytes()
        return array.shape

    def _share(self, array: Array, shared: Message) -> bool:
        span = span_of(array)
        if span is None or not (lease := self._holdings.find(span.region)):
            return False
        shared.region, shared.offset, shared.size = span
        self._replicas.add(lease.channel)
        self._in_use.append(array)
        return True

    @contextlib.contextmanager
    def naming_files(self) -> Iterator[None]:
        """Adds the file to an error about one, since the daemon has seen only its bytes."""
        try:
            yield
        except Error as error:
            if files := [self._files[x] for x in self.suspects(error) if x in self._files]:
                error.args = (f"{' or '.join(files)}: {error.args[0]}",)
            raise

    @functools.cached_property
    def _inputs_of_steps(self) -> list[list[str]]:
        return [list(step.inputs) for step in RunRequest.FromString(self.serialized).steps]

    def suspects(self, error: Error) -> Collection[str]:
        if error.step is None:
            return []
        if error.step < len(self._inputs_of_steps):
            # A first step that names no input reads the only one.
            return self._inputs_of_steps[error.step] or (self._files if error.step == 0 else [])
        return self._files if "(decode)" in str(error) else []  # A pipeline's steps are not known.

    def placements_in(self, report: Message) -> Placements:
        return Placements(report.SerializeToString(), self.labels, self._own_inputs)

    def read(self, response: Message, channel: Channel) -> Result:
        arrays, handles, quantizations = {}, {}, {}
        for label, tensor in zip(self.labels, response.outputs, strict=True):
            if quantization := quantization_of(tensor):
                quantizations[label] = quantization
            if tensor.HasField("handle"):
                handles[label] = own_handle(tensor.handle, tensor, channel, self._holdings)
            elif label in self._out:
                written = self._out[label].reshape(-1).view(np.uint8)[: tensor.shared.size]
                arrays[label] = exportable(
                    written.view(type_of(tensor)).reshape(tuple(tensor.shape))
                )
            else:
                arrays[label] = inline_array(tensor)
        placements = {
            x.step: Placement(
                (x.input_width, x.input_height), (x.scale_x, x.scale_y), (x.offset_x, x.offset_y)
            )
            for x in response.placements
        }
        stats = stats_of(response.stats)
        draws, reported = [], NO_PLACEMENTS
        if response.HasField("report"):
            report = response.report
            draws, reported = drawn_steps(report.draws), self.placements_in(report)
        return Result(arrays, handles, quantizations, placements, stats, draws, reported)
