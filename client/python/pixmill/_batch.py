"""What a batch gives."""

from dataclasses import dataclass, field
from typing import Any

from ._errors import Error
from ._result import Stats
from ._rows import Transport
from ._tensors import Array, Quantization


@dataclass(frozen=True, eq=False)
class Batch:
    """`batch[name]` is that output, with a row for each item that succeeded.

    An output is a NumPy array on "cpu" and a CudaArray on "cuda". That of an encode() is a list
    of bytes on both.
    """

    arrays: dict[str, Any] = field(repr=False)
    indices: Array
    """For each row, its position in the sources."""
    errors: dict[int, Error]
    """By position in the sources."""
    transport: Transport
    """How the rows came: "device" if the daemon wrote them into the GPU's memory, "host" through
    shared memory, or "inline" in its answer."""
    transport_reason: str
    """Why they did not take the shortest way. Empty if they did."""
    quantizations: dict[str, Quantization]
    """Of the outputs that have one."""
    stats: Stats | None
    """None if no item was sent."""
    labels: Any = None
    """In a Loader that has labels, a NumPy array with that of each row."""

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def array(self) -> Any:
        """The first output."""
        return next(iter(self.arrays.values()))
