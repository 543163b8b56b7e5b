"""What a batch gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._errors import Error
from ._mix import Mix
from ._parameters import Drawn
from ._placement import Placement, Placements
from ._result import Stats
from ._rows import Transport
from ._tensors import Array, Quantization


@dataclass(frozen=True, eq=False)
class Batch:
    """`batch[name]` is that output, with a row for each item that succeeded.

    An output is a NumPy array on "cpu" and a CudaArray on "cuda". That of an encode() is a list
    of bytes on both. After join_rows(), an item has as many rows as `counts` says.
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
    draws: list[list[Drawn]] | None = field(default=None, repr=False)
    """If they were asked for: for each row, what the random steps did to it."""
    mix: Mix | None = None
    """How mix_up or cut_mix combined the rows. None without such a step, or without rows."""
    _placements: list[Placements] | None = field(default=None, repr=False)
    counts: dict[str, Array] = field(default_factory=dict)
    """For each output of join_rows(), int64: the rows of each item in `indices`."""

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def array(self) -> Any:
        """The first output."""
        return next(iter(self.arrays.values()))

    def placement(
        self, row: int, output: str | None = None, *, input: str | None = None
    ) -> Placement:
        """As Result.placement(), for one row."""
        if self._placements is None:
            raise ValueError("ask for placements with placements=True")
        return self._placements[row].of_output(output, input)

    def soft_labels(self, classes: int, labels: ArrayLike | None = None) -> Array:
        """FLOAT32 [rows, classes]: the rows' classes as one-hot vectors, mixed as the rows were.

        labels: a class for each of the sources. A Loader's batch has its own.
        """
        if labels is None and self.labels is None:
            raise ValueError("the batch has no labels; pass one for each of the sources")
        own = np.asarray(self.labels) if labels is None else np.asarray(labels)[self.indices]
        if own.ndim != 1 or own.dtype.kind not in "iu":
            raise ValueError("each label must be one integer; `mix.apply` takes other targets")
        if len(wrong := own[(own < 0) | (own >= classes)]):
            raise ValueError(f"the label {wrong[0]} is not one of {classes} classes")
        one_hot = np.zeros((len(own), classes), np.float32)
        one_hot[np.arange(len(own)), own] = 1
        return self.mix.apply(one_hot) if self.mix else one_hot
