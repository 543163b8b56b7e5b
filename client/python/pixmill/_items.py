"""The sources of a batch, sorted by input and by form."""

import os
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._cuda_array import CudaArray, as_cuda_array
from ._description import TensorInfo
from ._errors import BadRequest, Error, UnreadableFile
from ._graph import Data
from ._holdings import Handle
from ._reader import PATH
from ._tensors import (
    Array,
    Quantized,
    as_array,
    as_declared,
    from_torch_bfloat16,
    is_file,
    is_open_file,
    type_number,
)

Sources: TypeAlias = (
    "Iterable[Data | Mapping[str, Data]] | Mapping[str, Iterable[Data] | CudaArray] | CudaArray"
)
Listed: TypeAlias = Sequence[Any] | Array | CudaArray


def _listed(sources: Any) -> Listed:
    if is_file(sources) or is_open_file(sources):
        raise TypeError("the sources are a list of items, not one path or file")
    if (on_gpu := as_cuda_array(sources)) is not None:
        return on_gpu
    if hasattr(sources, "__array__"):
        array = np.asarray(from_torch_bfloat16(sources))
        if array.ndim == 0:
            raise TypeError("the sources are a list of items, not one number")
        return list(array.tolist()) if array.dtype.kind in "OSU" else array
    if hasattr(sources, "__len__") and hasattr(sources, "__getitem__"):
        lazy: Sequence[Any] = sources
        return list(lazy) if isinstance(lazy, list) else lazy
    return list(sources)


def listed(sources: Sources) -> dict[str | None, Listed]:
    """By the name of the input, or all under None. The lists are equally long."""
    if not isinstance(sources, Mapping):
        return {None: _listed(sources)}
    lists: dict[str | None, Listed] = {name: _listed(items) for name, items in sources.items()}
    lengths = {name: len(items) for name, items in lists.items()}
    if len(set(lengths.values())) != 1:
        raise ValueError(f"a dict of sources needs equally many for each input, not {lengths}")
    return lists


class Column:
    """What all the items have for one input."""

    def __init__(self, items: Listed, declared: TensorInfo | None) -> None:
        self.stack: Array | CudaArray | None = None
        """All the items, if they came as one array."""
        self.files: list[bytes] = []
        """Paths and contents, as the reader takes them. Empty for an item that is no file."""
        self.sizes = np.full(len(items), PATH, np.int64)
        self.others: dict[int, Array | Quantized | Handle] = {}
        self.errors: dict[int, Error] = {}
        self._dtype = declared.dtype if declared and not declared.image_file else None
        if isinstance(items, np.ndarray | CudaArray):
            self.stack = items if self._dtype is None else as_declared(items, self._dtype)
            type_number(items.dtype)
        elif not self._take_files_at_once(items):
            self.files = [b""] * len(items)
            self.sizes[:] = 0
            for index, item in enumerate(items):
                try:
                    self._take(index, item)
                except Error as error:
                    self.errors[index] = error.with_traceback(None)

    def _take_files_at_once(self, items: Sequence[Any]) -> bool:
        """Without Python code for each, if they are all bytes or all paths."""
        kinds = set(map(type, items))
        if kinds == {bytes}:
            self.files = list(items)
            self.sizes[:] = np.fromiter(map(len, items), np.int64, len(items))
        elif all(issubclass(kind, str | os.PathLike) for kind in kinds):
            try:
                self.files = os.fsencode("\0".join(map(os.fspath, items))).split(b"\0")
            except (TypeError, UnicodeError):
                return False
        return len(self.files) == len(items)

    def _take(self, index: int, item: Any) -> None:
        if isinstance(item, Error):
            raise item
        if isinstance(item, str | os.PathLike):
            name = os.fspath(item)
            try:
                path = os.fsencode(name)
            except UnicodeError:
                path = b"\0"
            if b"\0" in path:
                encoding = sys.getfilesystemencoding()
                raise UnreadableFile(f"{name!r}: no path in {encoding} has these characters")
            self.files[index], self.sizes[index] = path, PATH
        elif is_file(item):
            self.files[index] = bytes(item)
            self.sizes[index] = len(self.files[index])
        elif isinstance(item, Handle):
            self.others[index] = item
        else:
            array = as_array(item if self._dtype is None else as_declared(item, self._dtype))
            type_number(array.dtype)
            if isinstance(item, Quantized):
                self.others[index] = Quantized(array, item.scale, item.zero_point)
            else:
                self.others[index] = array

    @property
    def has_files(self) -> bool:
        return len(self.others) + len(self.errors) < len(self.files)

    def forms(self) -> set[tuple[np.dtype[Any] | None, tuple[int, ...] | None]]:
        """The types and shapes of the items that are no files."""
        if self.stack is not None:
            return {(self.stack.dtype, self.stack.shape[1:])}
        arrays = (x.array if isinstance(x, Quantized) else x for x in self.others.values())
        return {(array.dtype, array.shape) for array in arrays}

    def path_of(self, index: int) -> str | None:
        return os.fsdecode(self.files[index]) if self.files and self.sizes[index] == PATH else None


def _of_input(items: Sequence[Any], name: str, names: Collection[str]) -> list[Any]:
    def part(item: Any) -> Any:
        if not isinstance(item, Mapping):
            if len(names) == 1:
                return item
            return BadRequest(f"the inputs are {list(names)}; give each item as a dict")
        if set(item) != set(names):
            return BadRequest(f"the inputs are {list(names)}, but the item has {list(item)}")
        return item[name]

    return [part(item) for item in items]


def columns_of(
    lists: Mapping[str | None, Listed],
    expected: Collection[str] | None,
    declared: Mapping[str, TensorInfo],
) -> dict[str, Column]:
    """`expected` has the names of the work's inputs, where those are known."""
    named = {name: items for name, items in lists.items() if name is not None}
    if (items := lists.get(None)) is not None:
        first: Any = None
        if not isinstance(items, np.ndarray | CudaArray):
            items = items if isinstance(items, list) else [items[i] for i in range(len(items))]
            if any(issubclass(kind, Mapping) for kind in set(map(type, items))):
                first = next(item for item in items if isinstance(item, Mapping))
        if expected is not None and not expected:
            raise BadRequest("the work of a batch needs an Input")
        if first is not None and isinstance(items, list):
            # A pipeline's only input may come under any name.
            names = list(first) if expected is None or len(declared) == 1 else list(expected)
            named = {name: _of_input(items, name, names) for name in names}
        elif expected is None or len(expected) == 1 or not len(items):
            named = dict.fromkeys(expected or ["input"], items)
        else:
            raise BadRequest(f"the inputs are {list(expected)}; give each item as a dict")
    if not named:
        raise BadRequest("an item is an empty dict")
    only = next(iter(declared.values())) if len(declared) == 1 else None
    return {name: Column(items, only or declared.get(name)) for name, items in named.items()}
