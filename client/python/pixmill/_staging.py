"""Puts the items of one call where the daemon reads them, and describes them in its request."""

import errno
import math
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ._blocks import Block, Kind, Loan
from ._contract import Message
from ._cuda_array import CudaArray
from ._errors import Error, OverLimit, UnreadableFile
from ._holdings import Handle, Holdings
from ._items import Column
from ._lending import Refused
from ._link import Link
from ._pool import Pool
from ._reader import aligned, gather
from ._shared import Span, span_of
from ._template import BatchHistory
from ._tensors import Array, Quantized, describe, little_endian, type_number

DEVICE_TAIL_BYTES = 32
"""A span in a GPU's memory must end this far before its region does."""

_UINT8 = type_number(np.uint8)


def without(positions: range, left_out: Collection[int]) -> Array:
    array = np.arange(positions.start, positions.stop, dtype=np.int64)
    return np.delete(array, [x - positions.start for x in left_out]) if left_out else array


def _array_of(item: Array | Quantized) -> Array:
    return item.array if isinstance(item, Quantized) else item


def _view(buffer: Array, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return np.ndarray(shape, little_endian(dtype), buffer, offset)


class _StagedColumn:
    """The items of `part`, numbered from 0."""

    def __init__(self, column: Column, part: range) -> None:
        self.column, self.part = column, part
        self.others = {i - part.start: x for i, x in column.others.items() if i in part}
        self.sizes = self.offsets = self.errors = np.zeros(len(part), np.int64)
        self.row: tuple[np.dtype[Any], tuple[int, ...]] | None = None
        """The type and shape of the items, if they are staged as one array."""
        self.in_place: Span | None = None
        """Where that array is, if it needs no place in the buffer."""
        if column.stack is not None:
            self.row = column.stack.dtype, column.stack.shape[1:]
        elif len(self.others) == len(part):
            plain = all(isinstance(x, np.ndarray) for x in self.others.values())
            if plain and len(forms := column.forms()) == 1:
                ((dtype, shape),) = forms
                self.row = np.dtype(dtype), shape or ()

    @property
    def row_bytes(self) -> int:
        return self.row[0].itemsize * math.prod(self.row[1]) if self.row else 0

    def fill(self, buffer: Array, start: int, largest: int) -> int:
        """Returns where it ends, which may be past the buffer's end."""
        if self.row:
            return self._fill_stack(buffer, start, *self.row)
        column, part = self.column, slice(self.part.start, self.part.stop)
        files = gather(column.files[part], column.sizes[part], buffer[start:], largest)
        self.sizes, self.offsets, self.errors = files.sizes, files.offsets + start, files.errors
        end = start + files.needed
        for index, item in self.others.items():
            if not isinstance(item, Handle):
                array = _array_of(item)
                self.offsets[index], self.sizes[index] = end, array.nbytes
                if end + array.nbytes <= len(buffer):
                    _view(buffer, end, array.shape, array.dtype)[...] = array
                end += aligned(array.nbytes)
        return end

    def _fill_stack(
        self, buffer: Array, start: int, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> int:
        count, stack = len(self.part), self.column.stack
        self.sizes = np.full(count, self.row_bytes)
        self.offsets = np.arange(count) * self.row_bytes
        if self.in_place:
            self.offsets += self.in_place.offset
            return start
        self.offsets += start
        size = count * self.row_bytes
        if size and start + size <= len(buffer):
            target = _view(buffer, start, (count, *shape), dtype)
            if isinstance(stack, CudaArray):
                stack._gpu.copy(target.ctypes.data, self.device_address(stack), size)
            elif stack is not None:
                target[...] = stack[self.part.start : self.part.stop]
            else:
                arrays: Any = list(self.others.values())
                np.stack(arrays, out=target)
        return start + aligned(size)

    def device_address(self, stack: CudaArray) -> int:
        return stack._address + self.part.start * self.row_bytes


class Staging:
    """The items of one call. Those that cannot be sent have an entry in `errors`."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        part: range,
        link: Link,
        pool: Pool,
        holdings: Holdings,
        history: BatchHistory,
    ) -> None:
        self.refusal = ""
        """Why the items travel inline, if they do."""
        self._link, self._pool = link, pool
        self._largest = pool.limits(link)["max-request-bytes"]
        self._blocks: list[Block] = []
        self._region = ""
        self._columns = {name: _StagedColumn(column, part) for name, column in columns.items()}
        for staged in self._columns.values():
            stack = staged.column.stack
            if isinstance(stack, CudaArray):
                staged.in_place = self._keep_on_gpu(staged, stack)
            elif stack is not None:
                staged.in_place = self._find_shared(stack[part.start : part.stop], holdings)
        needed = history.staging_bytes = self._fill(history.staging_bytes)
        self.is_too_large = not self._region and needed > self._largest
        """For one request."""
        self.errors: dict[int, Error] = {}
        for staged in self._columns.values():
            self.errors |= {i: error for i, error in staged.column.errors.items() if i in part}
            for index in staged.errors.nonzero()[0].tolist():
                self.errors[part[index]] = self._read_error(staged, index)
        self.positions = without(part, self.errors)
        """Of the items that are sent."""
        self._sent = self.positions - part.start

    def _find_shared(self, array: Array, holdings: Holdings) -> Span | None:
        span = span_of(array) if array.flags.c_contiguous else None
        lease = holdings.find(span.region) if span else None
        return span if lease and lease.channel is self._link.channel else None

    def _keep_on_gpu(self, staged: _StagedColumn, stack: CudaArray) -> Span | None:
        address, size = staged.device_address(stack), len(staged.part) * staged.row_bytes
        if stack._gpu is not self._pool.gpu or not size:
            return None
        if isinstance(stack._owner, Loan):
            block, region = stack._owner.block, stack._owner.block.region
            if region and region.channel is self._link.channel and region.is_alive():
                return Span(region.name, address - block.address, size)
        try:
            block = self._pool.take(self._link, Kind.DEVICE, size + DEVICE_TAIL_BYTES)
        except Refused:
            return None
        self._blocks.append(block)
        stack._gpu.copy(block.address, address, size)
        return Span(block.region_name, 0, size)

    def _fill(self, size: int) -> int:
        """Starts with a buffer of that size, and returns the size that was needed."""
        while True:
            block, self._buffer = None, np.empty(0, np.uint8)
            try:
                block = self._pool.take(self._link, Kind.STAGING, size)
                self._buffer = Loan(block).bytes()
            except Refused as refused:
                self.refusal = str(refused)
                self._buffer = np.empty(size + size // 4, np.uint8)
            size = 0
            for staged in self._columns.values():
                size = staged.fill(self._buffer, size, self._largest)
            if size <= len(self._buffer):
                if block:
                    self._blocks.append(block)
                    self._region, self.refusal = block.region_name, ""
                return size

    def _read_error(self, staged: _StagedColumn, index: int) -> Error:
        number, path = int(staged.errors[index]), staged.column.path_of(staged.part[index])
        prefix = "" if path is None else f"{path}: "
        if number == errno.EFBIG:
            return OverLimit(f"{prefix}the file is over max-request-bytes, {self._largest}")
        reason = "Not a regular file" if number == errno.ESPIPE else os.strerror(number)
        error = UnreadableFile(prefix + reason)
        error.__cause__ = OSError(number, reason, path)
        return error

    def give_back(self) -> None:
        """Only after the daemon's answer."""
        while self._blocks:
            self._pool.give_back(self._blocks.pop())

    def describe(self, request: Message) -> None:
        for name, staged in self._columns.items():
            items = request.item_inputs.add(name=name)
            sizes, offsets = staged.sizes[self._sent], staged.offsets[self._sent]
            if staged.row and not self.errors:
                items.stacked.dtype = type_number(staged.row[0])
                items.stacked.shape.extend([len(sizes), *staged.row[1]])
                self._set_content(items.stacked, staged, int(offsets[0]), int(sizes.sum()))
            elif not staged.row and not staged.others:
                start, end = int(offsets.min()), int((offsets + sizes).max())
                items.files.sizes.extend(sizes.tolist())
                items.files.offsets.extend((offsets - start).tolist())
                self._set_content(items.files, staged, start, end - start)
            else:
                for place in zip(
                    self._sent.tolist(), offsets.tolist(), sizes.tolist(), strict=True
                ):
                    self._describe_item(items.tensors.add(), staged, *place)

    def _describe_item(
        self, tensor: Message, staged: _StagedColumn, index: int, offset: int, size: int
    ) -> None:
        item = staged.others.get(index)
        if isinstance(item, Handle):
            tensor.handle = item.name
            return
        if item is not None:
            describe(item, _array_of(item), tensor)
        else:
            tensor.dtype = type_number(staged.row[0]) if staged.row else _UINT8
            tensor.shape.extend(staged.row[1] if staged.row else [size])
        self._set_content(tensor, staged, offset, size)

    def _set_content(self, message: Message, staged: _StagedColumn, offset: int, size: int) -> None:
        region = staged.in_place.region if staged.in_place else self._region
        if region and size:
            message.shared.region, message.shared.offset, message.shared.size = region, offset, size
        else:
            message.data = self._buffer[offset : offset + size].tobytes()
