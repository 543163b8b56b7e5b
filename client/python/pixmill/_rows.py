"""Gives the outputs of a batch their memory, and makes arrays of what the daemon wrote."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from ._bfloat16 import exportable
from ._blocks import Block, Kind, Loan
from ._contract import Message
from ._cuda import Gpu
from ._cuda_array import CudaArray
from ._errors import BadRequest
from ._file_outputs import FileOutputs
from ._lending import Refused
from ._link import Link
from ._pool import Pool
from ._reader import aligned
from ._staging import DEVICE_TAIL_BYTES
from ._template import RowType, Template
from ._tensors import Array, quantization_of, type_of

Transport: TypeAlias = Literal["device", "host", "inline"]

_OUTPUT_ALIGNMENT = 256  # As CUDA's own allocations have.
# Less than this is copied out of shared memory, so that keeping it costs no more than its size.
_COPIED_BYTES = 1 << 20
# Where sizes vary, memory has this much to spare for the next batch, and shrinks if it has more.
_HEADROOM, _MOST_HEADROOM = 1.25, 3


def _row_type(output: Message) -> RowType:
    if output.file_sizes:
        return RowType(is_file=True)
    tensor = output.tensor
    shape, is_joined = tuple(tensor.shape[1:]), bool(output.row_counts)
    return RowType(type_of(tensor), shape, False, quantization_of(tensor), is_joined)


def _row_bytes(row: RowType) -> int:
    return 0 if row.is_file else row.dtype.itemsize * math.prod(row.shape)


def _starts(sizes: Sequence[int]) -> list[int]:
    """Of outputs that share a block, and last their end."""
    return [0, *itertools.accumulate(aligned(size, _OUTPUT_ALIGNMENT) for size in sizes)]


class Rows:
    """Of one batch, over one call or several. `capacity` is at least its number of items."""

    def __init__(self, template: Template, pool: Pool, capacity: int) -> None:
        self.count = 0
        """Of the items that have their rows."""
        self.types = template.history.row_types
        self.transport: Transport | None = None
        """None while no output has needed memory."""
        self.refusal = ""
        """Why the rows do not take the shortest way."""
        self.has_dropped = False
        """Whether rows were dropped, so that all items must be sent again."""
        self._template, self._pool, self._capacity = template, pool, capacity
        history = template.history
        self._room = history.varying_bytes or [capacity * size for size in history.row_bytes]
        self._block: Block | None = None
        self._starts: list[int] = []
        self._files = FileOutputs(pool, template.history)
        self._clear()

    def _clear(self) -> None:
        self.count = 0
        self.counts: list[list[int]] = [[] for _ in self.types]
        """Of each item's rows, for the outputs that are joined."""
        self._pieces: list[list[bytes]] = [[] for _ in self.types]  # Files, and what came inline.

    def drop_earlier(self) -> None:
        """Those of earlier calls, which do not fit with the next."""
        self.has_dropped |= self.count > 0
        self._clear()

    def _shapes(self) -> list[tuple[int, ...]]:
        return [
            (sum(counts) if row.is_joined else self.count, *row.shape)
            for row, counts in zip(self.types, self.counts, strict=True)
        ]

    def _sizes(self) -> list[int]:
        """The bytes of each output so far."""
        return [x[0] * _row_bytes(row) for x, row in zip(self._shapes(), self.types, strict=True)]

    def _for_capacity(self, sizes: Iterable[int], items: int, headroom: float = 1) -> list[int]:
        return [math.ceil(size / items * headroom) * self._capacity for size in sizes]

    def describe(self, request: Message, link: Link, items: int) -> None:
        if self.transport is None and not all(row.is_file for row in self.types):
            self._take_block(link)
        sizes = self._sizes()
        for index, step in enumerate(self._template.outputs.values()):
            output = request.outputs.add(name=step)
            if self._block and not self.types[index].is_file:
                output.shared.region = self._block.region_name
                output.shared.offset = self._starts[index] + sizes[index]
                output.shared.size = self._starts[index + 1] - output.shared.offset
        self._files.describe(request.outputs, link, items)

    def _take_block(self, link: Link) -> None:
        self._starts = _starts([size + 1 for size in self._room])
        self.transport, self.refusal = "inline", ""
        for kind in (Kind.DEVICE, Kind.HOST) if self._pool.gpu else (Kind.HOST,):
            try:
                self._block = self._pool.take(link, kind, self._starts[-1] + DEVICE_TAIL_BYTES)
            except Refused as refused:
                self.refusal = str(refused)
            else:
                self.transport = "device" if kind is Kind.DEVICE else "host"
                return

    def enlarge(self, needed: Sequence[int], items: int) -> None:
        """After the daemon has found a span too small."""
        if self._files.enlarge(needed, items):
            return
        history = self._template.history
        if history.varying_bytes:
            sizes = map(operator.add, self._sizes(), needed)
            wanted = self._for_capacity(sizes, self.count + items, _HEADROOM)
            self._room = history.varying_bytes = list(map(max, self._room, wanted))
        else:
            history.row_bytes = [-(-x // items) for x in needed]
            self._room = self._for_capacity(needed, items)
        self.drop_earlier()
        if self._block:
            self._pool.give_back(self._block)
        self._block = self.transport = None

    def accept(self, response: Message, count: int) -> bool:
        """The rows of one call. False if it must be made again, since a row is a file."""
        if not count:
            return True
        outputs = response.outputs
        types = [_row_type(output) for output in outputs]
        if self.count and types != self.types:
            raise BadRequest("the items' outputs differ in shape or type, so they do not stack")
        history = self._template.history
        self.types = history.row_types = types
        shared = (i for i, x in enumerate(outputs) if x.file_sizes and x.tensor.HasField("shared"))
        if not all(map(self._files.owns, shared)):
            return False
        files = self._files.take(outputs)
        for index, output in enumerate(outputs):
            self.counts[index] += output.row_counts
            self._pieces[index] += files.get(index) or filter(None, [output.tensor.data])
        self.count += count
        if response.largest or any(row.is_joined for row in types):
            # It changes seldom, so that the pool's blocks suit one batch after another.
            wanted = self._for_capacity(self._sizes(), self.count, _HEADROOM)
            known = history.varying_bytes
            if not known or sum(known) > _MOST_HEADROOM * sum(wanted):
                history.varying_bytes = wanted
        else:
            history.row_bytes = [_row_bytes(row) for row in types]
        return True

    def finish(self, link: Link | None) -> dict[str, Any]:
        """The outputs by name. There is a link if there are rows."""
        self._files.give_back()
        if not self.count:  # Another batch may have found out meanwhile.
            self.types = self._template.history.row_types
        sizes = self._sizes()
        block, gpu = self._block, self._pool.gpu
        self._block = None
        if block and block.is_on_gpu and any(sizes) and gpu and not any(self._inline_tensors()):
            arrays = self._on_gpu(gpu, self._pool.loan(block), self._starts)
        elif gpu:
            arrays = self._copied_to_gpu(gpu, link, block, sizes)
        else:
            arrays = self._on_host(block, sizes)
        return {
            label: pieces if row.is_file else array
            for label, row, pieces, array in zip(
                self._template.outputs, self.types, self._pieces, arrays, strict=True
            )
        }

    def _inline_tensors(self) -> list[bool]:
        return [
            bool(x) and not row.is_file for x, row in zip(self._pieces, self.types, strict=True)
        ]

    def _inline_bytes(self, index: int) -> Array:
        pieces = [] if self.types[index].is_file else self._pieces[index]
        return np.frombuffer(bytearray().join(pieces), np.uint8)

    def _on_host(self, block: Block | None, sizes: list[int]) -> list[Any]:
        copied = sum(sizes) < _COPIED_BYTES
        memory = (Loan(block) if copied else self._pool.loan(block)).bytes() if block else None
        arrays = []
        shapes = self._shapes()
        for index, (row, size) in enumerate(zip(self.types, sizes, strict=True)):
            if memory is None or self._pieces[index]:
                content = self._inline_bytes(index)
            else:
                content = memory[self._starts[index] :][:size]
                content = content.copy() if copied else content
            shape = (0,) if row.is_file else shapes[index]
            arrays.append(exportable(np.ndarray(shape, row.dtype, content)))
        if block and copied:
            self._pool.give_back(block)
        return arrays

    def _on_gpu(self, gpu: Gpu, loan: Loan | None, starts: list[int]) -> list[Any]:
        address = loan.block.address if loan else 0
        return [
            CudaArray(gpu, address + start, shape, row.dtype, loan)
            for row, shape, start in zip(self.types, self._shapes(), starts, strict=False)
        ]

    def _copied_to_gpu(
        self, gpu: Gpu, link: Link | None, block: Block | None, sizes: list[int]
    ) -> list[Any]:
        starts = _starts(list(map(max, self._room, sizes)))
        target = self._pool.take(link, Kind.PRIVATE, starts[-1]) if link and any(sizes) else None
        for index, size in enumerate(sizes):
            if target and size:
                inline = self._inline_bytes(index)
                shared = block and not len(inline) and block.address + self._starts[index]
                gpu.copy(target.address + starts[index], shared or inline.ctypes.data, size)
        if block:
            self._pool.give_back(block)
        return self._on_gpu(gpu, self._pool.loan(target) if target else None, starts)
