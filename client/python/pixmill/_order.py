"""Which items a rank gets in an epoch, and in which batches."""

import operator
import sys
from dataclasses import dataclass

import numpy as np

from ._tensors import Array


def ranks(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """With the defaults of torch.distributed, if it is running."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        world_size = distributed.get_world_size() if world_size is None else world_size
        if rank is None and world_size > 1:
            rank = distributed.get_rank()
    if world_size is None and rank:
        raise ValueError(f"rank {rank} needs a world_size")
    world_size = 1 if world_size is None else operator.index(world_size)
    if rank is None and world_size > 1:
        raise ValueError(f"a world_size of {world_size} needs a rank")
    rank = operator.index(rank or 0)
    if not 0 <= rank < world_size:
        raise ValueError(f"there is no rank {rank} in a world_size of {world_size}")
    return rank, world_size


@dataclass(frozen=True)
class Order:
    count: int
    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    rank: int
    world_size: int

    def __len__(self) -> int:
        step = self.batch_size * self.world_size
        return self.count // step if self.drop_last else -(-self.count // step)

    def positions(self, epoch: int) -> Array:
        """This rank's, in order."""
        positions = np.arange(self.count, dtype=np.int64)
        if self.shuffle:
            words = [x >> shift & 0xFFFFFFFF for x in (self.seed, epoch) for shift in (0, 32)]
            # The one generator that NumPy promises to keep, so that all hosts agree.
            np.random.RandomState(words).shuffle(positions)
        return positions[self.rank :: self.world_size][: len(self) * self.batch_size]

    def batch(self, positions: Array, number: int) -> Array:
        """A rank that runs out a batch early saves an item for it, if it has one to spare."""

        def start(number: int) -> int:
            if number == len(self) - 1 and len(positions) >= len(self):
                return min(number * self.batch_size, len(positions) - 1)
            return number * self.batch_size

        return positions[start(number) : start(number + 1)]
