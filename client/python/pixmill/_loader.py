"""Epochs of batches, made ahead of their use."""

import atexit
import dataclasses
import operator
import os
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ._batch import Batch
from ._batch_job import BatchJob, raise_common_fault, warn_of_detour
from ._client import Client
from ._cuda import Gpu, gpu_named
from ._cuda_array import CudaArray
from ._errors import Error, Unavailable
from ._items import Listed, Sources, listed
from ._link import Abandoned
from ._local import LocalClient, local
from ._order import Order, ranks
from ._parameters import draws_of
from ._pool import Pool
from ._prefetch import Prefetcher
from ._request import Priority, Work
from ._tensors import Array
from ._waiting import finish

_JOIN_SECONDS = 4

# Loaders on one GPU share a daemon, which stops with the last of them.
_private: "weakref.WeakValueDictionary[tuple[int, Gpu | None], LocalClient]"
_private = weakref.WeakValueDictionary()
_private_lock = threading.Lock()
_running: "weakref.WeakSet[Prefetcher]" = weakref.WeakSet()


def _default_client(gpu: Gpu | None) -> Client:
    if os.environ.get("PIXMILL_ADDRESS"):
        return Client()
    with _private_lock:
        client = _private.get((os.getpid(), gpu))
        if client is None or client._daemon.process.poll() is not None:
            client = _private[os.getpid(), gpu] = _start_daemon(gpu)
        return client


def _start_daemon(gpu: Gpu | None) -> LocalClient:
    if gpu and not os.environ.get("PIXMILL_DEVICE"):
        try:
            return local(f"--device=uuid:{gpu.uuid.hex()}")
        except Unavailable:
            pass  # OpenCL does not have that GPU, but may have another device.
    return local()


def _stop(prefetchers: "weakref.WeakSet[Prefetcher]") -> None:
    for prefetcher in (stopped := list(prefetchers)):
        prefetcher.stop()
    for prefetcher in stopped:
        prefetcher.join(_JOIN_SECONDS)


atexit.register(_stop, _running)  # A thread that Python ends inside gRPC can abort the process.


def _label_array(labels: Any, count: int) -> Array:
    if len(labels) != count:
        raise ValueError(f"there are {len(labels)} labels for {count} sources")
    try:
        array = np.array(labels) if isinstance(labels, np.ndarray) else np.asarray(labels)
    except ValueError:  # Of different lengths, as boxes are.
        return np.fromiter(labels, object, count)
    return array.astype(np.int64) if array.dtype.kind in "iu" else array


class Loader:
    """Each iteration is an epoch: len(loader) batches, as Client.batch() gives them."""

    def __init__(
        self,
        work: Work,
        sources: Sources,
        batch_size: int = 256,
        device: object = "cuda",
        labels: Any = None,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        client: Client | None = None,
        *,
        prefetch: int = 6,
        outputs: Sequence[str] | None = None,
        priority: Priority | None = None,
        timeout: float | None = None,
        draws: bool = False,
        placements: bool = False,
    ) -> None:
        """See Client.batch() for the arguments that it has too.

        labels: one for each source. `batch.labels` has those of its rows.
        shuffle: in an order that depends only on the seed and the epoch.
        seed: also for steps that draw at random. An item's draws depend only on the seed, the
            epoch and its position in the sources.
        drop_last: leaves out the items that do not fill a batch on every rank.
        rank, world_size: by default those of torch.distributed, if it is running.
        client: by default one for $PIXMILL_ADDRESS if that is set, or else local().
        prefetch: how many batches are made ahead.
        """
        for name, value in (("batch_size", batch_size), ("prefetch", prefetch)):
            if operator.index(value) < 1:
                raise ValueError(f"{name} must be at least 1, not {value}")
        if client is not None and not isinstance(client, Client):
            raise TypeError(f"a Loader needs a pixmill.Client, not {type(client).__name__}")
        self._lists = {
            name: items.numpy() if isinstance(items, CudaArray) else items
            for name, items in listed(sources).items()
        }
        count = len(next(iter(self._lists.values())))
        self._labels = None if labels is None else _label_array(labels, count)
        self.rank, self.world_size = ranks(rank, world_size)
        self.batch_size, self.epoch, seed = operator.index(batch_size), 0, operator.index(seed)
        self._order = Order(
            count, self.batch_size, shuffle, seed, drop_last, self.rank, self.world_size
        )
        self.errors: dict[int, Error] = {}
        """Of the items that have failed so far, by position in the sources."""
        self._prefetch, self._timeout = prefetch, timeout
        self._prefetchers: weakref.WeakSet[Prefetcher] = weakref.WeakSet()
        self._has_succeeded = False
        self._warned: set[str] = set()
        self._pool = Pool(gpu_named(device))
        self._client: Client | None = client or _default_client(self._pool.gpu)
        self._owns_client = client is None and not isinstance(self._client, LocalClient)
        session = self._client._session
        finish(session._hold_weights(work, timeout))
        self._work = finish(
            session._batch_work(work, outputs, priority, timeout, draws, placements)
        )

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._order)

    def set_epoch(self, epoch: int) -> None:
        """For the iterations that start from now on."""
        self.epoch = operator.index(epoch)

    def __iter__(self) -> Iterator[Batch]:
        self._open_client()
        return self._batches(self._order.positions(self.epoch), self.epoch)

    def close(self) -> None:
        """Frees the loader's memory, and stops its private daemon. Batches stay valid."""
        _stop(self._prefetchers)
        self._pool.close()
        client, self._client = self._client, None
        if client and self._owns_client:
            client.close()

    def _open_client(self) -> Client:
        if self._client is None:
            raise ValueError("the loader is closed")
        if self._pool.process != os.getpid():
            self._pool = Pool(self._pool.gpu)
        return self._client

    def _batches(self, positions: Array, epoch: int) -> Iterator[Batch]:
        count, order = len(self), self._order
        prefetcher = Prefetcher(min(self._prefetch, count))
        self._prefetchers.add(prefetcher)
        _running.add(prefetcher)
        try:
            for number in range(min(self._prefetch, count)):
                self._submit(prefetcher, order.batch(positions, number), epoch)
            for number in range(count):
                # No local name for it, which would keep its memory from being reused.
                yield self._next(prefetcher, positions, number, epoch)
        finally:
            prefetcher.stop()

    def _next(self, prefetcher: Prefetcher, positions: Array, number: int, epoch: int) -> Batch:
        self._open_client()
        if number + self._prefetch < len(self):
            self._submit(prefetcher, self._order.batch(positions, number + self._prefetch), epoch)
        try:
            batch = prefetcher.next()
        except Abandoned:
            raise ValueError("the loader is closed") from None
        if not self._has_succeeded:
            raise_common_fault(batch)
        self._has_succeeded |= len(batch) > 0
        warn_of_detour(batch, self._pool, stacklevel=3)
        for position, error in batch.errors.items():
            self._note(position, error)
        return batch

    def _note(self, position: int, error: Error) -> None:
        self.errors[position] = error
        items = self._lists.get(None)
        is_path = isinstance(items, list | tuple) and isinstance(items[position], str | os.PathLike)
        message = f"pixmill skips {error}" if is_path else f"pixmill skips item {position}: {error}"
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def _submit(self, prefetcher: Prefetcher, positions: Array, epoch: int) -> None:
        connection = self._open_client()._session._connection
        job = BatchJob(connection, self._pool, self._work, self._timeout, self.batch_size)
        # Here, since a sequence may be bound to its thread. Arrays are left to the other one.
        lists: dict[str | None, Any] = self._lists
        picked: dict[str | None, Listed] = {
            name: list(map(items.__getitem__, positions.tolist()))
            for name, items in lists.items()
            if not isinstance(items, np.ndarray)
        }
        labels, draws = self._labels, draws_of(self._order.seed, epoch)

        def run() -> Batch:
            chosen = {
                name: picked[name] if name in picked else x[positions] for name, x in lists.items()
            }
            batch = finish(job.run(chosen, draws, positions))
            indices = positions[batch.indices]
            return dataclasses.replace(
                batch,
                indices=indices,
                errors={int(positions[index]): error for index, error in batch.errors.items()},
                labels=None if labels is None else labels[indices],
            )

        prefetcher.submit(run, job.cancel)
