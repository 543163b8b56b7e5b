"""Keeps a network's weights in the daemon, so that they are sent and transformed once."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from ._errors import Unavailable, UnknownHandle
from ._graph import Data, Graph, Weights
from ._holdings import Handle, Holdings
from ._steps import leaves_of

T = TypeVar("T")


def weights_of(work: object) -> list[Weights]:
    graphs = work if isinstance(work, Mapping) else {"": work}
    having = {name: x for name, x in graphs.items() if isinstance(x, Graph) and x._has_weights}
    return [node for node in leaves_of(having) if isinstance(node, Weights)]


async def holding_weights(
    weights: list[Weights],
    holdings: Holdings,
    upload: Callable[[Data], Awaitable[Handle]],
    call: Callable[[], Awaitable[T]],
) -> T:
    """Makes the call with the weights held. It is repeated if the daemon has lost them."""
    held = holdings.weights

    async def attempt() -> T:
        try:
            for node in weights:
                if node not in held:
                    held.setdefault(node, await upload(node.data))
            return await call()
        except (UnknownHandle, Unavailable):
            # The daemon has restarted or let them expire, or another replica is to take over.
            for node in weights:
                held.pop(node, None)
            raise

    if any(node in held for node in weights):
        with contextlib.suppress(UnknownHandle):
            return await attempt()
    return await attempt()
