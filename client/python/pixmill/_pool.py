"""Reuses the memory of batches, once their users and the GPU are done with it."""

import collections
import os
import threading
import time
import weakref

from ._blocks import Block, Kind, Loan
from ._channel import Channel
from ._contract import DescribeRequest
from ._cuda import Gpu
from ._lending import NoRoom, Refused, lend, unregister
from ._link import Link

_SMALLEST_BLOCK_BYTES = 1 << 21
# Batches that a user keeps beyond this many stop being regions, and their memory is not reused.
_MAX_LOANS = 16
_MAX_FREE_BLOCKS = 12  # Of each kind.
_FREE_SECONDS = 60
# With this many blocks behind fences, a batch waits for the oldest and takes no new one.
_MAX_FENCED_BLOCKS = 2
# A driver without fences has to wait for the GPU, so it does that for several blocks at once.
_BLOCKS_PER_WAIT = 4
_REFUSAL_SECONDS = 30

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork)


class Pool:
    """For batches that end on one GPU, or on the host. Thread-safe.

    A block that is taken and never given back is simply freed. That is safe even while the
    daemon still writes to it, since the daemon has a mapping of its own.
    """

    def __init__(self, gpu: Gpu | None) -> None:
        self.gpu = gpu
        self.process = os.getpid()
        self.has_warned = False
        self._lock = threading.Lock()
        self._free: list[Block] = []  # The oldest first, as in the next.
        self._loans: dict[Block, int] = {}  # With the count of forks at their start.
        self._ended_loans: collections.deque[Block] = collections.deque()
        self._channel: Channel | None = None
        self._limits: dict[str, int] = {}
        self._refusals: dict[bool, tuple[str, float]] = {}  # By whether of a GPU's memory.
        self._closed = False

    def limits(self, link: Link) -> dict[str, int]:
        """The daemon's."""
        if link.channel is not self._channel:
            self._limits = dict(link.call("describe", DescribeRequest()).limits)
            self._channel, self._refusals = link.channel, {}
        return self._limits

    def settle(self) -> None:
        """Takes back the memory of dropped batches. On the consumer's thread."""
        with self._lock:
            if not self.gpu or self.gpu.has_fences or len(self._ended_loans) >= _BLOCKS_PER_WAIT:
                self._take_back()
            self._drop_surplus()
        if self.gpu:
            self.gpu.free_garbage()

    def _take_back(self) -> None:
        ended = [self._ended_loans.popleft() for _ in range(len(self._ended_loans))]
        # A process that was forked during the loan may be reading the same pages.
        blocks = [block for block in ended if self._loans.pop(block, None) == _forks]
        fence = self.gpu.fence() if self.gpu and blocks else None
        for block in blocks:
            block.fence, block.free_since = fence, time.monotonic()
        self._free += blocks

    def _drop_surplus(self) -> None:
        counts: collections.Counter[Kind] = collections.Counter()
        stale, kept = time.monotonic() - _FREE_SECONDS, []
        for block in reversed(self._free):
            counts[block.kind] += 1
            if counts[block.kind] <= _MAX_FREE_BLOCKS and block.free_since > stale:
                kept.append(block)
        self._free = kept[::-1]

    def take(self, link: Link, kind: Kind, size: int) -> Block:
        """One that nothing uses. It may wait for the GPU, and raises Refused."""
        size = max(size, _SMALLEST_BLOCK_BYTES)
        while block := self._take_free(kind, size):
            region = block.region
            if region is None or (region.channel is link.channel and region.is_alive()):
                if block.fence:
                    block.fence.wait()
                block.fence = None
                return block
        if self.gpu and kind is Kind.PRIVATE:
            return Block(kind, self.gpu.allocate(size))
        # The files of the next batch may well be larger.
        return self._lend(link, kind, size + size // 4 if kind is Kind.STAGING else size)

    def _take_free(self, kind: Kind, size: int) -> Block | None:
        with self._lock:
            alike = [block for block in self._free if block.kind is kind and block.size >= size]
            if kind is Kind.STAGING:  # The size is only a guess.
                alike.sort(key=lambda block: -block.size)
            else:  # A user may keep it.
                alike = [block for block in alike if block.size <= 2 * size]
            if not alike:
                return None
            fence = alike[0].fence
            if fence and len(alike) < _MAX_FENCED_BLOCKS and not fence.is_passed():
                return None
            self._free.remove(alike[0])
            return alike[0]

    def _lend(self, link: Link, kind: Kind, size: int) -> Block:
        reason, expiry = self._refusals.get(kind is Kind.DEVICE, ("", 0.0))
        if time.monotonic() < expiry:
            raise Refused(reason)
        limits = self.limits(link)
        loans = min(_MAX_LOANS, limits["max-regions"] // 2)
        self._drop_blocks(link, loans, limits["max-region-bytes"] // 2)
        while True:
            try:
                return lend(link, kind, size, self.gpu)
            except NoRoom:
                if not self._drop_blocks(link, 0, 0, free_too=True):
                    raise
            except Refused as refused:
                expiry = time.monotonic() + _REFUSAL_SECONDS
                self._refusals[kind is Kind.DEVICE] = str(refused), expiry
                raise

    def _drop_blocks(self, link: Link, count: int, size: int, *, free_too: bool = False) -> bool:
        """Ends the regions of the oldest loans, down to a count and a size. True if any."""
        with self._lock:
            shed = []
            while len(self._loans) > count or sum(block.size for block in self._loans) > size:
                shed.append(next(iter(self._loans)))
                del self._loans[shed[-1]]
            if free_too:
                shed, self._free = shed + self._free, []
        for block in shed:
            if region := block.region:
                block.region = None
                if region.channel is link.channel:
                    unregister(link, region.name)
                region.end()
        return bool(shed)

    def give_back(self, block: Block) -> None:
        """One that only the daemon has used, in calls that it has answered."""
        block.free_since = time.monotonic()
        with self._lock:
            if not self._closed:
                self._free.append(block)

    def loan(self, block: Block) -> Loan:
        """For a user. The block comes back when the loan is collected."""
        loan = Loan(block)
        with self._lock:
            if not self._closed:
                self._loans[block] = _forks
        weakref.finalize(loan, _end_loan, weakref.ref(self), block).atexit = False
        return loan

    def close(self) -> None:
        """Batches that users keep stay valid. On the consumer's thread."""
        if self.process != os.getpid():
            return
        with self._lock:
            self._closed = True
            regions = [block.region for block in (*self._loans, *self._free)]
            self._loans, self._free = {}, []
            self._ended_loans.clear()
        for region in filter(None, regions):
            region.end()
        if self.gpu:
            self.gpu.free_garbage(wait=True)


def _end_loan(owner: "weakref.ref[Pool]", block: Block) -> None:
    # The collector may run this anywhere, even under the pool's lock.
    if (pool := owner()) and block in pool._loans:
        pool._ended_loans.append(block)
