"""Makes `fork` safe: it waits for transactions and lazy imports to end, and the child resets what it inherits.

A child that inherits an open SQLite file believes that it holds locks that it does not, and can lose commits. One that
inherits half an import waits for ever.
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
_LAZY_PACKAGES = {"decklog", "numpy", "Stemmer", "pathspec", "platformdirs", "psycopg", *sys.stdlib_module_names}


class Resettable(Protocol):
    def reset_in_child(self) -> None: ...


class _Pool(Resettable, Protocol):
    def close_idle(self) -> bool: ...

    def serves_this_thread(self) -> bool: ...


_pools: "set[weakref.ref[_Pool]]" = set()  # Unlike a WeakSet, it can be copied while other threads add to it.
_resettables: "weakref.WeakSet[Resettable]" = weakref.WeakSet()
forks_in_progress: list[None] = []
_this_thread = threading.local()


def reset_after_fork(resettable: Resettable) -> None:
    _resettables.add(resettable)


def watch_pool(pool: _Pool) -> None:
    _pools.add(weakref.ref(pool, _pools.discard))


def must_pause() -> bool:
    """Whether a new transaction must wait for the fork. A thread that the fork is waiting for must not."""
    if getattr(_this_thread, "forking", False):
        return False
    return sum(pool.serves_this_thread() for pool in _live_pools()) < 2  # One of them is the pool that asks.


def _live_pools() -> list[_Pool]:
    return [pool for reference in _pools.copy() if (pool := reference()) is not None]


def _wait_until_idle() -> None:
    began = time.monotonic()
    timeout = _HANDLER_SECONDS if any(pool.serves_this_thread() for pool in _live_pools()) else locks.LOCK_TIMEOUT
    _this_thread.forking = True
    try:
        with _logging_unlocked():
            while time.monotonic() < began + locks.LOCK_TIMEOUT:
                busy = [pool for pool in _live_pools() if not pool.close_idle()]
                if (not busy or time.monotonic() > began + timeout) and not _another_thread_imports():
                    return
                time.sleep(_PAUSE_SECONDS)
    finally:
        _this_thread.forking = False


@contextmanager
def _logging_unlocked() -> Iterator[None]:
    """Release the lock that `logging` takes for a fork, since the threads that we wait for may need it."""

    def lock() -> Any:
        return getattr(sys.modules.get("logging"), "_lock", None)

    # If it is first imported during the wait, it will release a lock after the fork that it never took.
    must_reacquire = lock() is None or lock()._is_owned()
    if must_reacquire and lock() is not None:
        lock().release()
    try:
        yield
    finally:
        if must_reacquire and lock() is not None:
            lock().acquire(timeout=locks.LOCK_TIMEOUT)


def _another_thread_imports() -> bool:
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return any(map(_imports_for_decklog, frames.values()))


def _imports_for_decklog(frame: FrameType | None) -> bool:
    importing = False
    while frame is not None:
        importing = importing or frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        if importing and _is_decklog_module(str(frame.f_globals.get("__name__"))):
            return True
        frame = frame.f_back
    return False


def _is_decklog_module(module: str) -> bool:
    return module.partition(".")[0] == "decklog"


def _reset_in_child() -> None:
    forks_in_progress.clear()
    _forget_broken_imports()
    for pool in _live_pools():
        pool.reset_in_child()
    if sys.version_info < (3, 12):
        _unlock_cached_properties()


def _reset_registered() -> None:
    for resettable in _resettables:
        resettable.reset_in_child()


def _forget_broken_imports() -> None:
    """Let the child begin again an import that another thread began between the end of the wait and the fork."""
    locks = getattr(importlib._bootstrap, "_module_locks", {})
    for name, reference in list(locks.items()):
        owner = getattr(reference(), "owner", None)
        if owner != threading.get_ident() and name.partition(".")[0] in _LAZY_PACKAGES:
            locks.pop(name, None)
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                del sys.modules[name]


def _unlock_cached_properties() -> None:
    """In Python 3.11 each `cached_property` has a lock, which a thread of the parent may have held."""
    modules = [module for name, module in list(sys.modules.items()) if module and _is_decklog_module(name)]
    for cls in {value for module in modules for value in vars(module).values() if type(value) is type}:
        if _is_decklog_module(cls.__module__):
            for member in vars(cls).values():
                if type(member) is functools.cached_property:
                    vars(member)["lock"] = threading.RLock()


# The `before` hooks run in reverse order. Built-ins count the forks, since no signal can interrupt them.
os.register_at_fork(before=_wait_until_idle, after_in_child=_reset_in_child)
os.register_at_fork(before=functools.partial(forks_in_progress.append, None), after_in_parent=forks_in_progress.pop)
os.register_at_fork(after_in_child=_reset_registered)
