"""What a request gives."""

import functools
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ._contract import Message
from ._errors import Error
from ._holdings import Handle
from ._operators import MOVES_PIXELS
from ._parameters import Drawn
from ._placement import Placement
from ._tensors import Array, Quantization

S = TypeVar("S")


@dataclass(frozen=True)
class Stats:
    """Of the batch that the request ran in; RunStats in service.proto explains each."""

    device: str
    batch_size: int
    launches: int
    queue_micros: int
    kernel_micros: int
    device_bytes: int
    kernels: tuple[str, ...]


def stats_of(x: Message) -> Stats:
    times = x.queue_micros, x.kernel_micros
    return Stats(x.device, x.batch_size, x.launches, *times, x.device_bytes, tuple(x.kernels))


@dataclass(frozen=True, eq=False)
class Result:
    """`result[name]` is that output's array."""

    arrays: dict[str, Array]
    handles: dict[str, Handle]
    """The outputs that were kept."""
    quantizations: dict[str, Quantization]
    """Of the outputs that have one."""
    placements: dict[int, Placement]
    """Of each resize and crop, by the number of its step."""
    stats: Stats
    draws: list[Drawn]
    """What the random steps did, if execute() was asked for that."""
    # For each output, the steps from the input to it. Known only for a Graph.
    _paths: dict[str, list[tuple[int, str]]] = field(repr=False)

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    @property
    def array(self) -> Array:
        """The first output that was not kept."""
        if not self.arrays:
            raise ValueError("every output was kept; see `handles`")
        return next(iter(self.arrays.values()))

    def placement(self, output: str | None = None) -> Placement:
        """All the resizes and crops that lead to an output, by default the first, as one.

        The steps of a pipeline or a list are taken to be one chain.
        """
        steps = list(self.placements)
        if self._paths:
            path = self._paths[output] if output else next(iter(self._paths.values()))
            for _, op in path:
                if op in (*MOVES_PIXELS, "swap of H and W"):
                    raise ValueError(f"a placement cannot follow pixels through a {op}")
            steps = [step for step, _ in path if step in self.placements]
        if not steps:
            raise ValueError("no resize or crop leads to this output")
        return functools.reduce(Placement.then, (self.placements[step] for step in steps))


@dataclass(frozen=True, eq=False)
class Item(Generic[S]):
    """What became of one of map()'s sources."""

    source: S
    _outcome: Result | Error | OSError

    @property
    def error(self) -> Error | OSError | None:
        """Why it failed. An OSError is about reading its file."""
        return None if isinstance(self._outcome, Result) else self._outcome

    @property
    def result(self) -> Result:
        """Raises the error, if there is one."""
        if not isinstance(self._outcome, Result):
            raise self._outcome
        return self._outcome

    @property
    def array(self) -> Array:
        return self.result.array
