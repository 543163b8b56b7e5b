"""Benchmark inputs: random tensors that repeat a few slices, and their copies in the daemon."""

import functools
import math
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from daemon import Array, Daemon, Quantization

# Odd periods, so that no tile or power-of-two stride maps the data onto itself.
DISTINCT_IMAGES = 3
DISTINCT_ROWS = 127


@dataclass(frozen=True, eq=False)
class Source:
    """A tensor whose slice i along the first axis is `distinct[i % len(distinct)]`.

    Only the distinct slices cross the wire; the device still holds and reads the whole tensor.
    """

    shape: tuple[int, ...]
    dtype: str
    make_distinct: Callable[[], Array]
    quantization: Quantization | None = None
    # The held tensor has this many more rows on top and columns on the left, to be cropped off.
    margin: int = 0

    @functools.cached_property
    def distinct(self) -> Array:
        return self.make_distinct()

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def take(self, span: range, columns: slice = slice(None)) -> Array:
        """tensor[span, columns], without the margin."""
        edge = self.margin
        if len(self.shape) == 2:
            inner, indices = self.distinct[:, edge:], np.asarray(span) + edge
        else:
            inner, indices = self.distinct[:, edge:, edge:], np.asarray(span)
        return np.ascontiguousarray(inner[:, columns][indices % len(inner)])

    def whole(self) -> Array:
        return self.take(range(self.shape[0]))


def _with_margin(shape: tuple[int, ...], margin: int) -> tuple[int, ...]:
    image_axes = (0, 1) if len(shape) == 2 else (1, 2)
    return tuple(size + margin * (axis in image_axes) for axis, size in enumerate(shape))


@functools.cache
def noise(
    shape: tuple[int, ...],
    dtype: str,
    seed: int,
    quantization: Quantization | None = None,
    margin: int = 0,
    levels: range = range(256),
) -> Source:
    """Uniform `levels` for UINT8, else a standard normal. Equal calls share one upload."""

    def make_distinct() -> Array:
        count, *rest = _with_margin(shape, margin)
        size = (min(count, DISTINCT_ROWS if len(shape) == 2 else DISTINCT_IMAGES), *rest)
        random = np.random.default_rng(seed)
        if dtype == "uint8":
            return random.integers(levels.start, levels.stop, size, dtype=np.uint8)
        return random.standard_normal(size, dtype=np.float32).astype(dtype, copy=False)

    return Source(shape, dtype, make_distinct, quantization, margin)


class HeldSources:
    """Uploads each source once. Safe to share between threads."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._handles: dict[Source, str] = {}
        self._locks: dict[Source, threading.Lock] = {}

    def handle(self, source: Source) -> str:
        with self._locks.setdefault(source, threading.Lock()):
            if source not in self._handles:
                self._handles[source] = self._build(source)
            return self._handles[source]

    def release_all_but(self, needed: Collection[Source]) -> None:
        unneeded = [source for source in self._handles if source not in needed]
        if unneeded:
            self._daemon.release([self._handles.pop(source) for source in unneeded])

    def _build(self, source: Source) -> str:
        count = _with_margin(source.shape, source.margin)[0]
        repeats, rest = divmod(count, len(source.distinct))
        pieces = {"period": self._daemon.upload(source.distinct, source.quantization)}
        if (repeats, rest) == (1, 0):
            return pieces["period"]
        try:
            order = ["period"] * repeats
            if rest:
                pieces["rest"] = self._daemon.upload(source.distinct[:rest], source.quantization)
                order.append("rest")
            response = self._daemon.keep(pieces, [{"inputs": order, "concat": {"axis": 0}}])
            return str(response.outputs[0].handle)
        finally:
            self._daemon.release(pieces.values())
