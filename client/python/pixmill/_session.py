"""Everything that a client does, as coroutines."""

import contextlib
import functools
import math
import os
import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Iterator,
    Sequence,
)
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ._batch import Batch
from ._batch_job import BatchJob, raise_common_fault, warn_of_detour
from ._bfloat16 import exportable
from ._channel import Channel, Tls, tls_of_environment
from ._connection import Connection, Route
from ._contract import (
    DescribeRequest,
    DownloadRequest,
    Message,
    RegisterRegionRequest,
    UploadRequest,
)
from ._cuda import Gpu, gpu_named
from ._description import Description, PipelineInfo, description_of
from ._errors import NotFound, Unavailable
from ._graph import Constant, Data, Graph
from ._holdings import Handle, Holdings, Lease, own_handle, release_calls
from ._items import Sources, listed
from ._map import Mapper
from ._operators import EncodeFormat, EncodeSubsampling, StepLayout
from ._parameters import draws_of
from ._pool import Pool
from ._probe import FileInfo, file_info_of, probe_request
from ._request import Inputs, Out, Priority, Request, Work
from ._result import Item, Result
from ._shared import existing_memory, memory_of, new_memory
from ._template import BatchHistories, BatchWork
from ._tensors import (
    Array,
    as_array,
    as_dtype,
    dense_bytes,
    describe,
    is_file,
    is_open_file,
    type_of,
)
from ._waiting import AsyncioWaiter, Waiter
from ._weights import holding_weights, weights_of

S = TypeVar("S", bound=Inputs)
T = TypeVar("T")

DEFAULT_ADDRESS = "127.0.0.1:50051"
_UPLOAD_PIECE_BYTES = 1 << 20
_PIPELINES_SECONDS = (
    1.0  # How long to remember their inputs and outputs, which a reload may change.
)


class Session:
    _waiter: Waiter = AsyncioWaiter()
    _frames_to_caller = 2

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        tls: Tls | bool | None = None,
        timeout: float | None = 300,
        retry_seconds: float = 10,
    ) -> None:
        """Connects on first use.

        address: HOST:PORT, unix:PATH, or a list of replicas; by default $PIXMILL_ADDRESS, or
            127.0.0.1:50051. A name with several addresses is a list of replicas too.
        token: the bearer token; by default $PIXMILL_TOKEN.
        tls: True, or a Tls with certificates; by default, what $PIXMILL_TLS* say.
        timeout: seconds for each call, its retries included. None waits for ever.
        retry_seconds: how long to keep trying while no daemon answers or it is full.
        """
        if address is None:
            address = os.environ.get("PIXMILL_ADDRESS") or DEFAULT_ADDRESS
        token = (os.environ.get("PIXMILL_TOKEN", "") if token is None else token).strip()
        tls = tls_of_environment() if tls is None else tls
        self._settings = {
            "address": address,
            "token": token,
            "tls": tls,
            "timeout": timeout,
            "retry_seconds": retry_seconds,
        }
        secure = Tls() if tls is True else tls or None
        self._connection = Connection(address, token, secure, timeout, retry_seconds, self._waiter)
        self._holdings = Holdings(self._connection.metadata)
        self._pipelines: dict[str, PipelineInfo] = {}
        self._pipelines_expiry = 0.0
        self._pools: dict[tuple[int, Gpu | None], Pool] = {}  # By process, for forks.
        self._histories = BatchHistories()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._settings), ()  # type: ignore[arg-type]

    async def run(
        self,
        work: Work,
        inputs: Inputs = None,
        *,
        outputs: Sequence[str] | None = None,
        out: Array | None = None,
        priority: Priority | None = None,
        timeout: float | None = None,
        seed: int = 0,
    ) -> Array:
        """The first output of a graph or a named pipeline. See execute() for the arguments."""
        result = await self.execute(
            work,
            inputs,
            outputs=outputs,
            out=out,
            priority=priority,
            timeout=timeout,
            seed=seed,
            placements=False,
        )
        return result.array

    async def execute(
        self,
        work: Work,
        inputs: Inputs = None,
        *,
        outputs: Sequence[str] | None = None,
        out: Out = None,
        keep: bool | Collection[str] = False,
        priority: Priority | None = None,
        timeout: float | None = None,
        id: str = "",
        seed: int = 0,
        draws: bool = False,
        placements: bool = True,
    ) -> Result:
        """Runs one request, and gives all its outputs, placements and statistics.

        work: a Graph, a dict of them by output name, the name of one of the daemon's pipelines,
            or a list of steps in the contract's JSON form.
        inputs: the only input, or a dict of them by name.
        outputs: which to return. By default, all.
        out: memory from shared() for the first output, or a dict of it by output name.
        keep: True, or the names of outputs that stay in the daemon as handles.
        id: names the request in the daemon's log and in an error. By default, a random one.
        seed: for steps that draw at random. The request is the item at position 0.
        draws: whether the result is to say what those steps did.
        placements: False spares the daemon the work for placement().
        """
        pipeline = await self._pipeline(work, timeout)
        prepare = functools.partial(
            Request,
            outputs=outputs,
            out=out,
            keep=keep,
            priority=priority,
            id=id,
            draws=draws_of(seed) if seed else None,
            report_draws=draws,
            report_placements=placements,
        )

        async def call() -> Result:
            request = await self._waiter.work(prepare, work, inputs, self._holdings, pipeline)
            route, serialized = request.route, request.serialized
            with request.naming_files():
                answer = await self._connection.call(
                    route, "run", serialized, timeout, request_id=id
                )
            return request.read(*answer)

        return await self._with_weights(work, timeout, call)

    async def keep(
        self,
        work: Work,
        inputs: Inputs = None,
        *,
        outputs: Sequence[str] | None = None,
        timeout: float | None = None,
        seed: int = 0,
    ) -> Handle:
        """As run(), but the output stays in the daemon."""
        result = await self.execute(
            work, inputs, outputs=outputs, keep=True, timeout=timeout, seed=seed, placements=False
        )
        return next(iter(result.handles.values()))

    async def encode(
        self,
        data: Data,
        /,
        format: EncodeFormat = "png",
        *,
        quality: int = 90,
        progressive: bool = False,
        optimize: bool = False,
        lossless: bool = False,
        subsampling: EncodeSubsampling | None = None,
        effort: int = 0,
        keep_profile: bool = False,
        keep_copyright: bool = False,
        layout: StepLayout | None = None,
    ) -> bytes:
        """A grey, RGB or RGBA image to the bytes of a file. Graph.encode() has the options."""
        graph = Constant(data).encode(
            format,
            quality=quality,
            progressive=progressive,
            optimize=optimize,
            lossless=lossless,
            subsampling=subsampling,
            effort=effort,
            keep_profile=keep_profile,
            keep_copyright=keep_copyright,
            layout=layout,
        )
        return (await self.run(graph)).tobytes()

    async def map(
        self,
        work: Work,
        sources: Iterable[S] | AsyncIterable[S],
        *,
        outputs: Sequence[str] | None = None,
        out: Array | None = None,
        window: int = 64,
        priority: Priority | None = None,
        timeout: float | None = None,
        read_in_thread: bool = False,
        seed: int = 0,
    ) -> AsyncGenerator[Item[S], None]:
        """Runs the work on each source, and yields an Item for each, in order.

        A source that fails has its error in its Item. Only what would fail them all is raised.

        An error of the sources themselves is raised after the items of those before it.

        A plain iterable is read on the caller's thread. One that is seen to wait, on a queue for
        example, gets the items so far first; pass read_in_thread if it waits in another way.
        An async iterable holds no item back.

        outputs: which to return. By default, all.
        out: memory from shared(), whose rows take the first outputs in turn. An item's row is
            used again once the next item is asked for.
        window: the most sources that are taken and not yet yielded; at most len(out).
        timeout: seconds to wait for each item.
        read_in_thread: reads a plain iterable on a thread of its own, so that it holds no item back
            however it waits. Not for one that is bound to its thread, as an sqlite3 cursor is.
        seed: for steps that draw at random. Each source gets the draws that batch() gives it.
        """
        if is_file(sources) or is_open_file(sources):
            raise TypeError("map() takes an iterable of inputs, not one path or file")
        window = window if out is None else min(window, len(out))
        if window < 1:
            raise ValueError("map() needs a window of at least 1")
        pipeline, draws = await self._pipeline(work, timeout), draws_of(seed)
        await self._hold_weights(work, timeout)

        def prepare(source: S, index: int) -> Request:
            row = None if out is None else out[index % len(out), ...]
            return Request(
                work,
                source,
                self._holdings,
                pipeline,
                outputs=outputs,
                out=row,
                priority=priority,
                draws=draws | {"positions": [index]},
            )

        mapper = Mapper(self._connection, prepare, window, timeout, out is not None)
        async with contextlib.aclosing(mapper.run(sources, read_in_thread)) as items:
            async for item in items:
                yield item

    async def batch(
        self,
        work: Work,
        sources: Sources,
        device: object = "cpu",
        seed: int = 0,
        *,
        outputs: Sequence[str] | None = None,
        priority: Priority | None = None,
        timeout: float | None = None,
        draws: bool = False,
        placements: bool = False,
    ) -> Batch:
        """Runs the work on all the sources at once, and stacks the outputs of those that succeed.

        sources: paths, files' bytes or arrays, or dicts of them by input. An array, on the host
            or a GPU, stands for its rows. A dict has such a list for each input.
        device: where the outputs go: "cpu", "cuda", "cuda:N" or a torch.device.
        seed: for steps that draw at random. An item's draws depend on it and on the item's
            position in the sources.
        outputs: which to return. By default, all.
        draws: whether the batch is to say what the random steps did to each row.
        placements: whether it is to have a placement() for each row.
        """
        lists, gpu, key = listed(sources), gpu_named(device), draws_of(seed)
        pool = self._pools.setdefault((os.getpid(), gpu), Pool(gpu))

        async def call() -> Batch:
            prepared = await self._batch_work(work, outputs, priority, timeout, draws, placements)
            batch = await BatchJob(self._connection, pool, prepared, timeout).run(lists, key)
            raise_common_fault(batch)
            return batch

        batch = await self._with_weights(work, timeout, call)
        warn_of_detour(batch, pool, stacklevel=self._frames_to_caller)
        return batch

    async def _batch_work(
        self,
        work: Work,
        outputs: Sequence[str] | None,
        priority: Priority | None,
        timeout: float | None,
        draws: bool,
        placements: bool,
    ) -> BatchWork:
        pipeline = await self._pipeline(work, timeout)
        return BatchWork(
            work, pipeline, self._holdings, self._histories, outputs, priority, draws, placements
        )

    async def _with_weights(
        self, work: Work, timeout: float | None, call: Callable[[], Awaitable[T]]
    ) -> T:
        upload = functools.partial(self.upload, timeout=timeout)
        return await holding_weights(weights_of(work), self._holdings, upload, call)

    async def _hold_weights(self, work: Work, timeout: float | None) -> None:
        """Before calls that cannot be repeated, makes sure that the daemon has them."""
        if weights := weights_of(work):
            # A step that names them all, and reads none.
            step = {"shape_of": {}, "measured_inputs": len(weights) - 1}
            await self.run(Graph(step, weights), timeout=timeout)

    async def upload(self, data: Data, *, timeout: float | None = None) -> Handle:
        """Keeps an array of any size in the daemon, or the RGB pixels of an image file."""
        if is_file(data) or isinstance(data, Handle):
            return await self.keep(Constant(data), timeout=timeout)
        first = UploadRequest()
        array = as_array(data)
        describe(data, array, first.tensor)
        content = await self._waiter.work(dense_bytes, array)

        def pieces() -> Iterator[Message]:
            yield first
            for start in range(0, len(content), _UPLOAD_PIECE_BYTES):
                piece = content[start : start + _UPLOAD_PIECE_BYTES]
                yield UploadRequest(tensor={"data": piece.tobytes()})

        response, channel = await self._connection.call(Route.HOME, "upload", pieces, timeout)
        return own_handle(response.handle, first.tensor, channel, self._holdings)

    async def download(self, handle: Handle, *, timeout: float | None = None) -> Array:
        """A held tensor of any size."""

        async def attempt(channel: Channel, **options: Any) -> Array:
            call = channel.download(DownloadRequest(handle=handle.name), **options)
            try:
                return await self._waiter.work(_join_pieces, call)
            finally:
                call.cancel()

        lease = self._holdings.find(handle.name)
        return await self._connection.retry(
            lease.channel if lease else Route.HOME, attempt, timeout
        )

    async def shared(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = "uint8",
        *,
        key: str | None = None,
        mode: int = 0o600,
    ) -> Array:
        """An array in memory that a daemon on this host reads and writes in place.

        It and its views are passed by reference when they are an input or an `out`.

        key: an existing POSIX shared memory object to use, in place of new zeros.
        mode: the permissions of a new one, for a daemon that runs as another user.
        """
        shape, dtype = tuple(np.ravel(shape).tolist()), as_dtype(dtype)
        size = math.prod(shape) * dtype.itemsize
        if size <= 0 or min(shape, default=1) < 0:
            raise ValueError(f"shared memory cannot have the shape {shape}")
        with new_memory(size, mode) if key is None else existing_memory(size, key) as (key, memory):
            request = RegisterRegionRequest(key=key, size=size)
            response, channel = await self._connection.call(Route.HOME, "register_region", request)
        memory.region = response.region
        self._holdings.add(memory, Lease(memory.region, channel, is_region=True))
        return exportable(np.ndarray(shape, dtype, memory))

    async def release(self, *held: Handle | Array) -> None:
        """Frees handles and shared arrays now. Such an array lives on as an ordinary one."""
        leases = []
        for item in held:
            if isinstance(item, Handle):
                leases += self._holdings.take([item.name]) or [
                    Lease(item.name, await self._connection.channel(Route.HOME))
                ]
            elif (memory := memory_of(item)) is not None:
                leases += self._holdings.take([memory.region])
            else:
                raise TypeError("release() takes handles, and arrays from shared()")
        for channel, method, request in release_calls(leases):
            with contextlib.suppress(NotFound):
                await self._connection.call(channel, method, request)

    async def describe(self, *, timeout: float | None = None) -> Description:
        """The daemon's version, devices, limits and pipelines."""
        response, _ = await self._connection.call(Route.ANY, "describe", DescribeRequest(), timeout)
        description = description_of(response)
        self._pipelines = dict(description.pipelines)
        self._pipelines_expiry = time.monotonic() + _PIPELINES_SECONDS
        return description

    async def probe(self, file: Data, *, timeout: float | None = None) -> FileInfo:
        """An image file's format, upright size, alpha, depth and frames, without decoding it."""
        request = await self._waiter.work(probe_request, file)
        response, _ = await self._connection.call(Route.ANY, "probe", request, timeout)
        return file_info_of(response)

    async def close(self) -> None:
        """Releases this client's handles and shared memory, and disconnects."""
        try:
            for pool in list(self._pools.values()):
                pool.close()
            await self._waiter.work(self._holdings.close)
        finally:
            self._connection.close()

    async def _pipeline(self, work: Work, timeout: float | None) -> PipelineInfo | None:
        if not isinstance(work, str):
            return None
        if work not in self._pipelines or time.monotonic() > self._pipelines_expiry:
            await self.describe(timeout=timeout)
        return self._pipelines.get(work)


def _join_pieces(responses: Iterator[Message]) -> Array:
    array, filled = None, 0
    for response in responses:
        if array is None:
            array = np.empty(tuple(response.tensor.shape), type_of(response.tensor))
        piece = np.frombuffer(response.tensor.data, np.uint8)
        array.reshape(-1).view(np.uint8)[filled : filled + len(piece)] = piece
        filled += len(piece)
    if array is None or filled != array.nbytes:
        raise Unavailable("the download ended early")
    return exportable(array)
