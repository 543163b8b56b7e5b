"""One batch, from its sources to its rows."""

import functools
import warnings
from collections.abc import Mapping
from typing import Any

import grpc
import numpy as np

from ._batch import Batch
from ._channel import Channel
from ._connection import Connection, Route
from ._contract import BatchRequest, Message
from ._cuda_array import CudaArray
from ._errors import (
    BadImage,
    BadRequest,
    Busy,
    Error,
    OverLimit,
    UnknownRegion,
    error_of_message,
    needed_bytes,
)
from ._holdings import Handle
from ._items import Listed
from ._link import Cancellation, Link
from ._mix import Mix
from ._parameters import Drawn, drawn_steps
from ._pool import Pool
from ._result import Stats, stats_of
from ._rows import Rows
from ._staging import Staging, without
from ._template import BatchWork
from ._tensors import Array

_ITEMS_PER_CALL = 8192  # Bounds the memory that files take on their way.
_TRIES = 3  # With regions that the daemon turns out to have lost, or spans that are too small.


class BatchJob:
    """Create it on the consumer's thread. `capacity` is the size of the batches around it."""

    def __init__(
        self,
        connection: Connection,
        pool: Pool,
        work: BatchWork,
        timeout: float | None,
        capacity: int = 0,
    ) -> None:
        self._connection, self._pool, self._work = connection, pool, work
        self._timeout, self._capacity = timeout, capacity
        self._cancellation = Cancellation()
        pool.settle()

    def cancel(self) -> None:
        self._cancellation.set()

    async def run(
        self,
        lists: Mapping[str | None, Listed],
        draws: Mapping[str, int],
        positions: Array | None = None,
    ) -> Batch:
        """`draws` has the seed and the epoch. `positions` are the items' in a larger data set."""
        self._draws, self._positions = draws, positions
        waiter = self._connection.waiter
        try:
            for items in lists.values():
                if isinstance(items, CudaArray):  # A stream may still be writing it.
                    await waiter.work(items._gpu.fence().wait)
            route = await waiter.work(self._prepare, lists)
            if not self._count:
                return self._finish(None)
            attempt = functools.partial(waiter.work, self._attempt)

            async def attempt_on(channel: Channel, timeout: float | None, metadata: Any) -> Batch:
                addresses = self._connection.addresses
                return await attempt(
                    Link(channel, addresses, self._cancellation, timeout, metadata)
                )

            return await self._connection.retry(route, attempt_on, self._timeout)
        finally:
            self.cancel()

    def _prepare(self, lists: Mapping[str | None, Listed]) -> Route | Channel:
        self._count = len(next(iter(lists.values())))
        self._columns = self._work.columns(lists)
        self._template = self._work.template(self._columns)
        self._largest: list[int] = []
        self._start_over()
        route = self._template.request.route
        if isinstance(route, Channel):
            return route
        for column in self._columns.values():
            for item in column.others.values():
                if isinstance(item, Handle):
                    lease = self._work.holdings.find(item.name)
                    return lease.channel if lease else Route.HOME
        return Route.HOME if self._connection.addresses.is_local else route

    def _start_over(self) -> None:
        """With other memory, since a call that broke off may still be writing."""
        self._rows = Rows(self._template, self._pool, max(self._count, self._capacity))
        self._errors: dict[int, Error] = {}
        self._stats: Stats | None = None
        self._reports: list[Message] = []
        self._mixed: list[tuple[int, list[Drawn]]] = []
        self._staging_refusal = ""
        items = range(self._count)
        # The next is the last.
        self._parts = [items[x : x + _ITEMS_PER_CALL] for x in items[::_ITEMS_PER_CALL]][::-1]

    def _attempt(self, link: Link) -> Batch:
        losses = 0
        while self._parts:
            try:
                self._send_next_part(link)
            except (grpc.RpcError, Error) as failed:
                error = failed if isinstance(failed, Error) else link.error_of(failed)
                if not isinstance(error, Busy):
                    self._start_over()
                losses += 1
                if not isinstance(error, UnknownRegion) or losses == _TRIES:
                    raise
                del error
            if not self._parts and self._rows.has_dropped:
                self._start_over()
        return self._finish(link)

    def _send_next_part(self, link: Link) -> None:
        part, pool = self._parts[-1], self._pool
        staging = Staging(
            self._columns, part, link, pool, self._work.holdings, self._template.history
        )
        self._staging_refusal = staging.refusal
        errors, halves = staging.errors, []
        try:
            if staging.is_too_large:
                raise OverLimit("the item is over max-request-bytes; upload() it")
            if len(staging.positions):
                errors = errors | self._exchange(link, staging)
        except OverLimit as error:
            if len(part) > 1:
                errors, halves = {}, [part[len(part) // 2 :], part[: len(part) // 2]]
            elif staging.is_too_large:
                errors = {part.start: self._named(part.start, error.with_traceback(None))}
            else:
                raise
        except grpc.RpcError as failed:
            if isinstance(link.error_of(failed), Busy):
                staging.give_back()
            raise
        staging.give_back()
        self._errors |= errors
        self._parts[-1:] = halves

    def _exchange(self, link: Link, staging: Staging) -> dict[int, Error]:
        """Adds the rows of these items, and returns the errors of the others."""
        count = len(staging.positions)
        sent = staging.positions if self._positions is None else self._positions[staging.positions]
        draws = {**self._draws, "positions": sent.tolist()}
        for _ in range(_TRIES):
            request = BatchRequest(draws=draws, report_draws=self._work.report_draws)
            request.report_placements = self._work.report_placements
            request.largest.extend(self._largest)
            staging.describe(request)
            self._rows.describe(request, link, count)
            if (response := self._call(link, request, count)) is None:
                continue
            errors = {
                int(staging.positions[x.item]): error_of_message(x.error) for x in response.errors
            }
            for error in errors.values():
                if isinstance(error, UnknownRegion):
                    raise error
            if len(errors) < count and list(response.largest) != self._largest:
                self._largest = list(response.largest)
                self._rows.drop_earlier()
            if self._rows.accept(response, count - len(errors)):
                self._stats = stats_of(response.stats)
                self._reports += response.reports
                if response.batch_draws:
                    self._mixed.append((count - len(errors), drawn_steps(response.batch_draws)))
                return {position: self._named(position, x) for position, x in errors.items()}
        raise BadRequest("the size of the outputs changes from one call to the next")

    def _call(self, link: Link, request: Message, count: int) -> Message | None:
        """None if the rows needed more memory, which they now have."""
        try:
            # Messages that are joined are merged.
            return link.call("run_batch", self._template.serialized + request.SerializeToString())
        except grpc.RpcError as failed:
            if needed := needed_bytes(failed):
                self._rows.enlarge(needed, count)
                return None
            if isinstance(error := link.error_of(failed), OverLimit):
                raise error from None
            raise

    def _named(self, position: int, error: Error) -> Error:
        """With the item's file, since the daemon has seen only its bytes."""
        paths = {name: column.path_of(position) for name, column in self._columns.items()}
        suspects = [*self._template.request.suspects(error), *(paths if len(paths) == 1 else ())]
        if named := [path for name, path in paths.items() if path and name in suspects]:
            error._unnamed = str(error)
            error.args = (f"{' or '.join(named)}: {error}",)
        return error

    def _finish(self, link: Link | None) -> Batch:
        rows = self._rows
        arrays = rows.finish(link)
        inline = self._staging_refusal or not link
        types = dict(zip(arrays, rows.types, strict=True))
        placements = map(self._template.request.placements_in, self._reports)
        draws = [drawn_steps(report.draws) for report in self._reports]
        return Batch(
            arrays,
            without(range(self._count), self._errors),
            dict(sorted(self._errors.items())),
            rows.transport or ("inline" if inline else "host"),
            rows.refusal if rows.transport else self._staging_refusal,
            {label: row.quantization for label, row in types.items() if row.quantization},
            self._stats,
            draws=draws if self._work.report_draws else None,
            mix=Mix(self._mixed, len(arrays)) if self._mixed else None,
            _placements=list(placements) if self._work.report_placements else None,
            counts={
                label: np.array(counts, np.int64)
                for (label, row), counts in zip(types.items(), rows.counts, strict=True)
                if row.is_joined
            },
        )


def raise_common_fault(batch: Batch) -> None:
    """Raises the error that every item has, if it is the work's fault and not theirs."""
    if len(batch) or not batch.errors:
        return
    first = next(iter(batch.errors.values()))
    faults = {(type(error), error._unnamed or str(error)) for error in batch.errors.values()}
    if len(faults) == 1 and not isinstance(first, BadImage | OverLimit):
        raise first


def warn_of_detour(batch: Batch, pool: Pool, stacklevel: int) -> None:
    """Once, when rows for a GPU do not go straight there."""
    on_gpu = any(isinstance(array, CudaArray) for array in batch.arrays.values())
    if on_gpu and batch.transport_reason and not pool.has_warned:
        pool.has_warned = True
        way = "through host memory" if batch.transport == "host" else "through the connection"
        message = (
            f"pixmill's batches reach the GPU {way}, which is slower: {batch.transport_reason}"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=stacklevel + 1)
