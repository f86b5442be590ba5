"""Makes a fork wait for a moment at which no other thread is in a transaction, or is importing for decklog.

A child that inherits an open SQLite file believes that it holds locks that it does not, and can lose commits. One that
inherits half an import waits for ever for the thread that was making it.
"""

import functools
import importlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Protocol

from decklog._storage import locks

_PAUSE_SECONDS = 0.002
_HANDLER_SECONDS = 0.5  # Other threads may be waiting for the transaction that the forking thread has interrupted.
_IMPORTED_LATE = {"decklog", "numpy", "Stemmer", "pathspec", "platformdirs", "psycopg", *sys.stdlib_module_names}


class Connections(Protocol):
    def close_idle(self) -> bool: ...

    def serves_this_thread(self) -> bool: ...

    def reset_in_child(self) -> None: ...


_pools: "set[weakref.ref[Connections]]" = set()  # Unlike a WeakSet, it can be copied while other threads add to it.
forks_under_way: list[None] = []
_this_thread = threading.local()


def watch_pool(pool: Connections) -> None:
    _pools.add(weakref.ref(pool, _pools.discard))


def must_pause() -> bool:
    """Whether a new transaction must wait for a fork, which it need not if the fork is waiting for this thread."""
    if getattr(_this_thread, "forking", False):
        return False
    return sum(pool.serves_this_thread() for pool in _watched()) < 2  # One of them is the pool that asks.


def _watched() -> list[Connections]:
    return [pool for reference in _pools.copy() if (pool := reference()) is not None]


def _wait_for_quiet() -> None:
    began = time.monotonic()
    patience = _HANDLER_SECONDS if any(pool.serves_this_thread() for pool in _watched()) else locks.LOCK_TIMEOUT
    _this_thread.forking = True
    try:
        with _logging_unlocked():
            while time.monotonic() < began + locks.LOCK_TIMEOUT:
                busy = [pool for pool in _watched() if not pool.close_idle()]
                if (not busy or time.monotonic() > began + patience) and not _another_thread_imports():
                    return
                time.sleep(_PAUSE_SECONDS)
    finally:
        _this_thread.forking = False


@contextmanager
def _logging_unlocked() -> Iterator[None]:
    """`logging` takes its lock for a fork, perhaps before this wait, and the threads that we wait for may need it."""

    def lock() -> Any:
        return getattr(sys.modules.get("logging"), "_lock", None)

    # If it is first imported during the wait, it will release a lock after the fork that it never took.
    owed = lock() is None or lock()._is_owned()
    if owed and lock() is not None:
        lock().release()
    try:
        yield
    finally:
        if owed and lock() is not None:
            lock().acquire(timeout=locks.LOCK_TIMEOUT)


def _another_thread_imports() -> bool:
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return any(map(_imports_for_decklog, frames.values()))


def _imports_for_decklog(frame: FrameType | None) -> bool:
    importing = False
    while frame is not None:
        importing = importing or frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        if importing and _is_ours(str(frame.f_globals.get("__name__"))):
            return True
        frame = frame.f_back
    return False


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "decklog"


def _reset_in_child() -> None:
    forks_under_way.clear()
    _forget_broken_imports()
    for pool in _watched():
        pool.reset_in_child()
    if sys.version_info < (3, 12):
        _unlock_cached_properties()


def _forget_broken_imports() -> None:
    """Let the child begin again an import that another thread began between the end of the wait and the fork."""
    locks = getattr(importlib._bootstrap, "_module_locks", {})
    for name, reference in list(locks.items()):
        owner = getattr(reference(), "owner", None)
        if owner != threading.get_ident() and name.partition(".")[0] in _IMPORTED_LATE:
            locks.pop(name, None)
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                del sys.modules[name]


def _unlock_cached_properties() -> None:
    """In Python 3.11 each has one lock for all instances, which a thread that is gone may have held."""
    modules = [module for name, module in list(sys.modules.items()) if module and _is_ours(name)]
    for kind in {value for module in modules for value in vars(module).values() if type(value) is type}:
        if _is_ours(kind.__module__):
            for member in vars(kind).values():
                if type(member) is functools.cached_property:
                    vars(member)["lock"] = threading.RLock()


# Hooks run before a fork in the reverse of this order. The count is kept by built-ins, which no signal can cut short.
os.register_at_fork(before=_wait_for_quiet, after_in_child=_reset_in_child)
os.register_at_fork(before=functools.partial(forks_under_way.append, None), after_in_parent=forks_under_way.pop)


class Resettable(Protocol):
    def reset_in_child(self) -> None: ...


_resettable: "weakref.WeakSet[Resettable]" = weakref.WeakSet()


def reset_after_fork(thing: Resettable) -> None:
    _resettable.add(thing)


def _reset_all() -> None:
    for thing in _resettable:
        thing.reset_in_child()


os.register_at_fork(after_in_child=_reset_all)
