"""How mix_up and cut_mix combined the rows of a batch."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._parameters import Drawn
from ._tensors import Array


def _weights_in(draws: Sequence[Drawn]) -> Iterator[float]:
    for step in (step for drawn in draws for step in drawn.ran):
        if "mix_up" in step:
            yield step["mix_up"]["weight"]
        elif "cut_mix" in step:
            _, _, width, height, image_width, image_height = step["cut_mix"]["box"]
            yield 1 - width * height / (image_width * image_height)


class Mix:
    """Row i is `weights[i]` of itself, and the rest of row `partners[i]`."""

    def __init__(self, calls: Sequence[tuple[int, list[Drawn]]], outputs: int) -> None:
        """A batch that is too large for one call is mixed within each. Each has some rows."""
        counts = [count for count, _ in calls]
        rows = np.split(np.arange(sum(counts), dtype=np.int64), np.cumsum(counts)[:-1])
        self.partners: Array = np.concatenate([np.roll(x, 1) for x in rows])
        self.draws = [drawn for _, draws in calls for drawn in draws]
        """What the steps on the whole batch did. A cut_mix has its box here."""
        weights = [list(_weights_in(draws)) for _, draws in calls]
        # Several outputs that were mixed alike, as images and their masks are.
        weights = [x[:1] if outputs >= len(x) and len(set(x)) == 1 else x for x in weights]
        most = max(1, *map(len, weights))
        padded = np.array([x + [1.0] * (most - len(x)) for x in weights], np.float32)
        self._weights_by_step: Array = np.repeat(padded.T, counts, axis=1)
        self._outputs = outputs

    def __repr__(self) -> str:
        return f"Mix({self.draws})"

    @property
    def weights(self) -> Array:
        """FLOAT32, one for each row. They are 1 if the batch skipped the mixing."""
        if len(self._weights_by_step) > 1:
            raise ValueError("several steps mixed this batch, so a row has more than one partner")
        weights: Array = self._weights_by_step[0]
        return weights

    def apply(self, values: ArrayLike) -> Array:
        """Mixes an array with a row for each of the batch's, such as targets, as those were."""
        mixed = np.asarray(values, np.float32)
        if mixed.shape[:1] != self.partners.shape:
            raise ValueError(f"the batch has {len(self.partners)} rows, not {mixed.shape}")
        if len(self._weights_by_step) > 1 and self._outputs > 1:
            raise ValueError("several steps mixed this batch's outputs; see `draws` for each")
        for weights in self._weights_by_step:
            own = weights.reshape(-1, *[1] * (mixed.ndim - 1))
            mixed = own * mixed + (1 - own) * mixed[self.partners]
        return mixed
