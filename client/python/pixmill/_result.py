"""What a request gives."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ._contract import Message
from ._errors import Error
from ._holdings import Handle
from ._parameters import Drawn
from ._placement import Placement, Placements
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
    _placements: Placements = field(repr=False)

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    @property
    def array(self) -> Array:
        """The first output that was not kept."""
        if not self.arrays:
            raise ValueError("every output was kept; see `handles`")
        return next(iter(self.arrays.values()))

    def placement(self, output: str | None = None, *, input: str | None = None) -> Placement:
        """Where the input's pixels lie in an output, by default the first.

        Raises a ValueError that says why if no matrix describes that. `input` chooses among several
        that the output is made from.
        """
        return self._placements.of_output(output, input)

    def step_placements(self) -> dict[int, Placement]:
        """Of each geometric step that has one, by its number."""
        return self._placements.of_steps()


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
