"""The part of a batch's request that is the same whatever its items are."""

import dataclasses
import threading
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ._contract import Message, RunRequest
from ._description import PipelineInfo
from ._errors import BadRequest
from ._graph import Data, Graph, Input
from ._holdings import Handle, Holdings
from ._items import Column, Listed, columns_of
from ._request import Priority, Request, Work
from ._steps import Steps, input_names
from ._tensors import Quantization

_REMEMBERED_WORKS = 256


@dataclasses.dataclass(frozen=True)
class RowType:
    """Of one output. The default stands for one that has not been seen."""

    dtype: np.dtype[Any] = np.dtype(np.uint8)
    shape: tuple[int, ...] = ()
    """Without the first axis of the batch's output."""
    is_file: bool = False
    quantization: Quantization | None = None
    is_joined: bool = False


@dataclasses.dataclass
class BatchHistory:
    """What earlier batches of a work have shown. Threads replace these whole."""

    row_types: list[RowType]
    row_bytes: list[int]
    staging_bytes: int = 0
    varying_bytes: list[int] | None = None
    """If the outputs' sizes depend on the items: the room to give each, for a whole batch."""
    file_bytes: dict[int, int] = dataclasses.field(default_factory=dict)
    """The mean size of the files of each output that has any."""


class BatchHistories:
    """Of the latest works."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[Hashable, BatchHistory] = {}

    def of(self, key: Hashable, row_types: list[RowType]) -> BatchHistory:
        with self._lock:
            found = self._known.pop(key, None) or BatchHistory(row_types, [1] * len(row_types))
            self._known[key] = found
            if len(self._known) > _REMEMBERED_WORKS:
                del self._known[next(iter(self._known))]
        return found


@dataclasses.dataclass(frozen=True)
class Template:
    request: Request
    """It keeps the constants alive, and knows their replica."""
    serialized: bytes
    """The fields that a BatchRequest shares with a RunRequest, without the outputs."""
    outputs: dict[str, str]
    """The step of each."""
    history: BatchHistory


def _examples(column: Column) -> list[Data]:
    """An item of each type that the column has, as far as the steps can depend on it."""
    shapes = dict(column.forms())
    if column.has_files or not shapes:
        shapes.pop(np.dtype(np.uint8), None)  # As files are, once decoded.
        return [b"", *(Handle("", shape, dtype) for dtype, shape in shapes.items())]
    return [Handle("", shape, dtype) for dtype, shape in shapes.items()]


class BatchWork:
    """A work and its options. It makes a new template only when the form of the items changes."""

    def __init__(
        self,
        work: Work,
        pipeline: PipelineInfo | None,
        holdings: Holdings,
        histories: BatchHistories,
        outputs: Sequence[str] | None,
        priority: Priority | None,
        report_draws: bool,
        report_placements: bool,
    ) -> None:
        self.holdings, self.report_draws = holdings, report_draws
        self.report_placements = report_placements
        self._work, self._pipeline, self._histories = work, pipeline, histories
        self._outputs, self._priority = outputs, priority
        graphs = {"output": work} if isinstance(work, Graph) else work
        self._graphs: Mapping[str, Graph] = {}
        self._inputs: Collection[str] | None = pipeline.inputs if pipeline else None
        if isinstance(graphs, Mapping) and all(isinstance(x, Graph) for x in graphs.values()):
            self._graphs, self._inputs = graphs, input_names(graphs)
        self._latest: tuple[Hashable, Template] | None = None

    def columns(self, lists: Mapping[str | None, Listed]) -> dict[str, Column]:
        return columns_of(lists, self._inputs, self._pipeline.inputs if self._pipeline else {})

    def template(self, columns: Mapping[str, Column]) -> Template:
        form = tuple((name, x.has_files, frozenset(x.forms())) for name, x in columns.items())
        latest = self._latest
        if latest is None or latest[0] != form:
            latest = self._latest = form, self._make(columns)
        return latest[1]

    def _make(self, columns: Mapping[str, Column]) -> Template:
        examples = {name: _examples(column) for name, column in columns.items()}
        firsts = {name: items[0] for name, items in examples.items()}
        request = Request(
            self._work,
            firsts,
            self.holdings,
            self._pipeline,
            outputs=self._outputs,
            priority=self._priority,
            as_examples=True,
        )
        self._check_alike(columns, examples, firsts)
        message = RunRequest.FromString(request.serialized)
        outputs = {label: x.name for label, x in zip(request.labels, message.outputs, strict=True)}
        message.ClearField("outputs")
        row_types = [RowType(is_file=self._is_file(message, name)) for name in outputs.values()]
        steps = tuple(step.SerializeToString() for step in message.steps)
        key = message.pipeline, steps, tuple(outputs.values())
        for index, step in enumerate(message.steps):
            # A first step that names no input reads the only one.
            read = step.inputs or (columns if index == 0 else ())
            if step.HasField("decode") and any(x in columns and columns[x].forms() for x in read):
                step.decode.pass_arrays = True
        history = self._histories.of(key, row_types)
        return Template(request, message.SerializeToString(), outputs, history)

    def _is_file(self, message: Message, name: str) -> bool:
        if self._pipeline:
            return name in self._pipeline.outputs and self._pipeline.outputs[name].image_file
        steps = [step for step in message.steps if not name or step.name == name]
        return bool(steps) and steps[-1].HasField("encode")

    def _check_alike(
        self,
        columns: Mapping[str, Column],
        examples: Mapping[str, list[Data]],
        firsts: Mapping[str, Data],
    ) -> None:
        """That the steps which were made for the first items suit the others."""
        for graph in self._graphs.values():
            column = columns[graph.name] if isinstance(graph, Input) else None
            if column and not column.has_files and len(column.forms()) > 1:
                raise BadRequest("the items differ in shape or type, so they do not stack")
        for name, items in examples.items() if self._graphs else ():
            variants = (Steps(self._graphs, {**firsts, name: item}) for item in items)
            if len(items) > 1 and len({tuple(x.chosen_types) for x in variants}) > 1:
                raise BadRequest("the items differ in type, so arithmetic on them needs a dtype")
