"""For the tests of your own agent: a throwaway store, a clock that you set, weeks of a worker, and a crash anywhere."""

import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from decklog._core import Core
from decklog._storage import CommitThenRaise, Duration, Transaction, Work, values
from decklog._store.store import Store, open as open_store
from decklog.errors import InvalidInput

if TYPE_CHECKING:
    from decklog import aio
    from decklog._worker.worker import Worker

__all__ = ["Clock", "Crash", "Crashed", "crash_at", "crashes", "store", "work_for"]

_S = TypeVar("_S", Store, "aio.Store")


class Clock:
    """A clock for `clock=` that moves only when told to. It starts at `now`, or else at the real time.

    A probe's `settle` and a block's `wait` still take real time.
    """

    def __init__(self, now: float | None = None) -> None:
        self.now = float(int(time.time())) if now is None else now

    def __call__(self) -> float:
        return self.now

    def advance(self, by: Duration) -> None:
        self.now += values.parse_duration(by, "by", zero=True) / values.SECOND


@contextmanager
def store(**options: Any) -> Iterator[Store]:
    """An empty store that is removed afterwards. The options are those of `decklog.open`; models are off by default."""
    options.setdefault("embedder", None)
    with _throwaway_path() as path, open_store(path, **options) as opened:
        yield opened


def work_for(worker: "Worker", duration: Duration) -> None:
    """Let this much time pass on the store's `Clock`, and have the worker do each thing at the moment that it is due.

    The clock jumps from one such moment to the next, so a week takes about as long as the work that falls in it.
    """
    clock = worker._agent._core.database._clock
    if not isinstance(clock, Clock):
        raise InvalidInput(
            "This worker's store has no clock that can be set. Open it with clock=decklog.testing.Clock()."
        )
    end = round(clock.now * values.SECOND) + values.parse_duration(duration, "duration", zero=True)
    while True:
        with worker._dispatching(True, None) as dispatcher:
            dispatcher.run(until_idle=True, grace=0)
        if round(clock.now * values.SECOND) >= end:
            return
        clock.now = min(end, dispatcher.next_wake or end) / values.SECOND


class Crashed(BaseException):
    """Unwinds an agent whose crash is simulated. Like a real one, it is not an `Exception` that code would catch."""


def crash_at(store: _S, point: str, *, key: str | None = None, signal: int | None = None) -> _S:
    """Make the store's process crash at a point, once, and return the store.

    A point is "before" or "after" and a kind of event in the trail: "before effect.done" is when the call has been made
    and its outcome is not yet stored. With `signal`, the process sends itself that. Otherwise `Crashed` is raised, and
    the store acts as if its process had died: it writes nothing more, and others see its leases as abandoned.

    "after effect.started" is when the intent is on disk and the call is not yet made. Your own `finally` blocks run in
    a simulated crash, so pass `signal.SIGKILL` for a real one, or `SIGSTOP` to freeze there.

    A point that is never reached, such as a misspelt one, does nothing. So expect `Crashed` in your test, and take the
    kinds from `scope.events()`.
    """
    side, _, kind = point.partition(" ")
    if side not in ("before", "after") or "." not in kind:
        raise InvalidInput(f"{point!r} is not a point. Write 'before' or 'after' and an event, as 'after step.done'.")
    _CrashInjector(_get_core(store), lambda at, about: at == point and key in (None, about), signal)
    return store


class Crash:
    """One crash of `crashes()`, with a store of its own. As a block, it gives the store that will crash."""

    def __init__(self, url: str, skip: int, options: dict[str, Any]) -> None:
        self.url = url
        self.point: str | None = None
        """Where it crashed, or `None` until then."""
        self._skip = skip
        self._options: dict[str, Any] = {"embedder": None, **options}
        self._opened: list[Store] = []

    def __repr__(self) -> str:
        return f"<Crash {self.point or 'not reached'}>"

    def __enter__(self) -> Store:
        return self.arm(self.restart())

    def __exit__(self, *exception: object) -> bool:
        return self.point is not None  # Whatever the dying agent raised on its way out is part of the crash.

    def arm(self, store: _S) -> _S:
        """Make a store that you opened on `url`, such as an async one, crash at this point."""
        _CrashInjector(_get_core(store), self._is_due, None)
        return store

    def restart(self) -> Store:
        """Open the store as the next process would find it."""
        self._opened.append(open_store(self.url, **self._options))
        return self._opened[-1]

    def _is_due(self, point: str, key: str | None) -> bool:
        self._skip -= 1
        if self._skip == -1:
            self.point = f"{point} of {key!r}"
        return self._skip == -1


def crashes(**options: Any) -> Iterator[Crash]:
    """One `Crash` for each point that the agent passes: before and after every change that it stores.

    The last round is the one in which the agent gets through with no crash. The options are those of `decklog.open`.

    For an async agent, open `crash.url` yourself, and pass the store to `crash.arm` inside `with crash:`.
    """
    for skip in itertools.count():
        with _throwaway_path() as path:
            crash = Crash(path, skip, options)
            try:
                yield crash
            finally:
                for opened in crash._opened:
                    opened.close()
        if crash.point is None:
            return


class _RollBack(Exception):
    """Rolls back the transaction before which a crash is due."""


class _CrashInjector:
    """Replaces a store's `write`, and crashes at the first point that is due."""

    def __init__(self, core: Core, is_due: Callable[[str, str | None], bool], signal: int | None) -> None:
        self._core = core
        self._is_due = is_due
        self._signal = signal
        self._fired = False
        self._write = core.database.write
        vars(core.database)["write"] = self.write

    def write(self, work: Work[Any], **options: Any) -> Any:
        committed: list[tuple[str, str | None]] = []

        def watched(tx: Transaction) -> Any:
            committed.clear()
            try:
                result = work(tx)
            except CommitThenRaise:
                before_commit(tx)
                raise
            before_commit(tx)
            return result

        def before_commit(tx: Transaction) -> None:
            if not self._fired:
                tx.stop_assuming()  # Or it might crash before a change that was never going to be made.
            if self._reaches("before", tx.recorded):
                raise _RollBack
            committed.extend(tx.recorded)

        try:
            return self._write(watched, **options)
        except _RollBack:
            self._crash()
            return self._write(work, **options)  # The signal only stopped the process, and it has been continued.
        finally:
            if self._reaches("after", committed):
                self._crash()

    def _reaches(self, side: str, recorded: list[tuple[str, str | None]]) -> bool:
        due = not self._fired and any(self._is_due(f"{side} {kind}", key) for kind, key in recorded)
        self._fired |= due
        return due

    def _crash(self) -> None:
        if self._signal is not None:
            os.kill(os.getpid(), self._signal)
            return
        self._core.heartbeat.close()
        self._core.database.close()
        self._core.process_lock.reset_in_child()  # This releases the lock file, as death would.
        vars(self._core.database).update(write=_raise_crashed, read=_raise_crashed)
        vars(self._core)["close"] = lambda: None
        raise Crashed


def _raise_crashed(*args: object, **options: object) -> None:
    raise Crashed


def _get_core(store: "Store | aio.Store") -> Core:
    return store._core if isinstance(store, Store) else store._handle._core


@contextmanager
def _throwaway_path() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="decklog-") as folder:
        yield os.path.join(folder, "decklog.db")
