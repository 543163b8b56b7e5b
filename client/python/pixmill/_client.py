"""The two clients. Both are a Session; they differ in how they wait."""

import functools
from collections.abc import Callable, Coroutine, Generator, Iterable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from ._channel import Tls
from ._graph import Graph, Operators
from ._request import Priority, Work
from ._result import Item
from ._session import S, Session
from ._tensors import Array
from ._waiting import BlockingWaiter, finish

P = ParamSpec("P")
T = TypeVar("T")


class AsyncClient(Session, Operators[Coroutine[Any, Any, Array]]):
    """As Client, for asyncio. Cancelling a task cancels its request."""

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _run_alone(self, graph: Graph) -> Coroutine[Any, Any, Array]:
        return self.run(graph)


class _BlockingSession(Session):
    _waiter = BlockingWaiter()
    _frames_to_caller = 4


def _blocking(
    method: Callable[Concatenate[Session, P], Coroutine[Any, Any, T]],
) -> "Callable[Concatenate[Client, P], T]":
    def blocking(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._session, *args, **kwargs))

    functools.update_wrapper(blocking, method)
    return blocking


class Client(Operators[Array]):
    """Calls block, and any number of threads may make them at once."""

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        tls: Tls | bool | None = None,
        timeout: float | None = 300,
        retry_seconds: float = 10,
    ) -> None:
        self._session = _BlockingSession(
            address, token=token, tls=tls, timeout=timeout, retry_seconds=retry_seconds
        )

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run_alone(self, graph: Graph) -> Array:
        return self.run(graph)

    run = _blocking(Session.run)
    execute = _blocking(Session.execute)
    keep = _blocking(Session.keep)
    encode = _blocking(Session.encode)
    batch = _blocking(Session.batch)
    upload = _blocking(Session.upload)
    download = _blocking(Session.download)
    shared = _blocking(Session.shared)
    release = _blocking(Session.release)
    describe = _blocking(Session.describe)
    probe = _blocking(Session.probe)
    close = _blocking(Session.close)

    def map(
        self,
        work: Work,
        sources: Iterable[S],
        *,
        outputs: Sequence[str] | None = None,
        out: Array | None = None,
        window: int = 64,
        priority: Priority | None = None,
        timeout: float | None = None,
        read_in_thread: bool = False,
        seed: int = 0,
    ) -> Generator[Item[S], None, None]:
        items = self._session.map(
            work,
            sources,
            outputs=outputs,
            out=out,
            window=window,
            priority=priority,
            timeout=timeout,
            read_in_thread=read_in_thread,
            seed=seed,
        )
        try:
            while True:
                yield finish(anext(items))
        except StopAsyncIteration:
            return
        finally:
            finish(items.aclose())

    __init__.__doc__ = Session.__init__.__doc__
    map.__doc__ = Session.map.__doc__
