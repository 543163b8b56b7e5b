"""Tells whether asking an iterator for its next value may block.

map() must know beforehand. It reads on the caller's thread, so it yields nothing while the iterator
blocks, and one that waits for an item would wait for ever. A wrong guess that it blocks only costs
the reading ahead.
"""

import gc
import inspect
import multiprocessing.queues
import queue
import sys
import types
from collections.abc import Collection, Iterator
from typing import Any

_QUEUES = (queue.Queue, queue.SimpleQueue, multiprocessing.queues.Queue)
_CALLS_THAT_WAIT = {"acquire", "recv", "sleep", "wait", "wait_for"}
_DEEPEST = 8


def _functions_of(thing: Any, names: Collection[str]) -> list[types.FunctionType]:
    """The thing itself or those of its methods that are named, where written in Python."""
    methods = (inspect.getattr_static(type(thing), name, None) for name in names)
    return [each for each in (thing, *methods) if type(each) is types.FunctionType]


class Blocking:
    """Looks, once, at the iterator's code and at the queues, iterators and helpers it names."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self.always = False
        self._queues: list[Any] = []
        self._seen: set[tuple[int, Collection[str] | None]] = set()
        self._look_at(iterator, (), _DEEPEST)

    def is_likely(self) -> bool:
        try:
            return self.always or any(each.empty() for each in self._queues)
        except OSError:  # A closed queue, which blocks nobody.
            return False

    def _is_new(self, thing: Any, names: Collection[str] | None) -> bool:
        was_seen = (id(thing), names) in self._seen
        self._seen.add((id(thing), names))
        return not was_seen

    def _look_at(self, thing: Any, names: Collection[str], depth: int) -> None:
        """`names` are those that the code which holds the thing uses."""
        if depth == 0 or not self._is_new(thing, names):
            return
        kind = type(thing)  # isinstance() would wake a lazy proxy.
        if issubclass(kind, _QUEUES):
            if "get" in names:
                self._queues.append(thing)
        elif kind is types.GeneratorType:
            if frame := thing.gi_frame:
                variables = [*frame.f_locals.values()]
                self._look_in(thing.gi_code.co_names, frame.f_globals, variables, depth)
        elif issubclass(kind, Iterator) and inspect.isfunction(kind.__next__):
            self._look_in_function(kind.__next__, [thing], depth)
            self._look_at_attributes(thing, names, depth)
        elif issubclass(kind, Iterator):
            for part in gc.get_referents(thing):
                self._look_at_part(part, depth - 1)
        elif not issubclass(kind, (type, types.ModuleType)):
            self._look_at_attributes(thing, names, depth)

    def _look_at_attributes(self, thing: Any, names: Collection[str], depth: int) -> None:
        for name in names:
            attribute = inspect.getattr_static(thing, name, None)
            if attribute is not None and not callable(attribute):
                self._look_at(attribute, names, depth - 1)

    def _look_at_part(self, part: Any, depth: int) -> None:
        """Of a built-in iterator, such as zip(a, b), map(f, a) or iter(jobs.get, None)."""
        kind = type(part)
        if issubclass(kind, (types.MethodType, types.BuiltinMethodType)):
            self.always |= part.__name__ in _CALLS_THAT_WAIT
            self._look_at(part.__self__, (part.__name__,), depth)
        if kind is types.MethodType and inspect.isfunction(part.__func__):
            self._look_in_function(part.__func__, [part.__self__], depth)
        elif kind is types.FunctionType:
            self._look_in_function(part, [], depth)
        else:
            for each in part[:_DEEPEST] if kind is tuple else [part]:
                self._look_at(each, (), depth)

    def _look_in_function(
        self, function: Any, arguments: list[Any], depth: int, callers_names: tuple[str, ...] = ()
    ) -> None:
        enclosed = gc.get_referents(*function.__closure__ or ())
        names = function.__code__.co_names + callers_names
        self._look_in(names, function.__globals__, arguments + enclosed, depth)

    def _look_in(
        self, names: tuple[str, ...], module: dict[str, Any], variables: list[Any], depth: int
    ) -> None:
        # The standard library waits for its own workers, as Pool.imap() does, and not for an item.
        if str(module.get("__name__")).partition(".")[0] in sys.stdlib_module_names:
            return
        self.always |= not _CALLS_THAT_WAIT.isdisjoint(names)
        variables = variables + [module[name] for name in names if name in module]
        for variable in variables:
            self._look_at(variable, names, depth - 1)
            for helper in _functions_of(variable, names):
                # Another module's locks and pauses are its own affair.
                if depth > 1 and helper.__globals__ is module and self._is_new(helper, None):
                    self._look_in_function(helper, variables, depth - 1, names)
