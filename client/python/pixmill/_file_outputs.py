"""Brings the files that a batch encodes back through shared memory, where that pays."""

import ctypes
import itertools
from collections.abc import Sequence

from ._blocks import Block, Kind
from ._contract import Message
from ._lending import Refused
from ._link import Link
from ._pool import Pool
from ._template import BatchHistory

_LEAST_SHARED_BYTES = 1 << 18  # Of one call.
# As a multiple of what the latest files took. A call whose files do not fit must be made again.
_ROOM = 2
# A smaller file is copied faster than Python's lock changes hands.
_LEAST_UNLOCKED_BYTES = 1 << 17

_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)


def _bytes_at(address: int, size: int) -> bytes:
    locked = size < _LEAST_UNLOCKED_BYTES
    file: bytes = _new_bytes(address if locked else None, size)
    if not locked:
        ctypes.memmove(ctypes.c_char_p(file), address, size)  # Nothing else has seen it yet.
    return file


class FileOutputs:
    """For one call at a time. Until a work's files have been seen, they come inline."""

    def __init__(self, pool: Pool, history: BatchHistory) -> None:
        self._pool, self._history = pool, history
        self._block: Block | None = None
        self._sizes: dict[int, int] = {}  # Of the spans, by output.

    def describe(self, outputs: Sequence[Message], link: Link, items: int) -> None:
        """Gives spans to those of the request's outputs that are files."""
        self.give_back()
        expected = self._history.file_bytes
        total = items * sum(expected.values())
        if total < _LEAST_SHARED_BYTES:
            return
        try:
            self._block = self._pool.take(link, Kind.STAGING, _ROOM * total)
        except Refused:
            return
        offset = 0
        for index, size in expected.items():
            span = outputs[index].shared
            span.region, span.offset = self._block.region_name, offset
            span.size = self._sizes[index] = self._block.size * items * size // total
            offset += span.size

    def owns(self, output: int) -> bool:
        return output in self._sizes

    def enlarge(self, needed: Sequence[int], items: int) -> bool:
        """False if the files had room."""
        if all(needed[index] <= size for index, size in self._sizes.items()):
            return False
        self._history.file_bytes = {index: needed[index] // items + 1 for index in self._sizes}
        return True

    def take(self, outputs: Sequence[Message]) -> dict[int, list[bytes]]:
        """From the answer's outputs, the files of each that has any."""
        files, means = {}, {}
        for index, output in enumerate(outputs):
            if not (sizes := output.file_sizes):
                continue
            ends = list(itertools.accumulate(sizes, initial=0))
            if self._block and self.owns(index):
                first = self._block.address + output.tensor.shared.offset
                if output.tensor.shared.offset + ends[-1] > self._block.size:
                    raise ValueError("the daemon reports files beyond their memory")
                files[index] = [_bytes_at(first + x, y - x) for x, y in itertools.pairwise(ends)]
            else:
                data = output.tensor.data
                files[index] = [data[x:y] for x, y in itertools.pairwise(ends)]
            means[index] = ends[-1] // len(sizes) + 1
        self._history.file_bytes = means
        return files

    def give_back(self) -> None:
        """Only after the daemon's answer."""
        if self._block:
            self._pool.give_back(self._block)
        self._block, self._sizes = None, {}
