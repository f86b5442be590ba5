"""A bounded connection pool that survives an exception at any line, and a fork.

A slot is marked dirty before use, and clean only after its reset. If that is interrupted, its next user reconnects.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from decklog._storage import forking, locks
from decklog._storage.locks import Waiter, WaitQueue
from decklog.errors import Refused, StoreUnavailable


class Connection(Protocol):
    def reset(self) -> bool:
        """End any transaction and give up any lock. Return whether the connection can be used again."""

    def close(self) -> None:
        """Closing twice must do no harm."""

    def disown(self) -> None:
        """In a forked child, make sure that it never touches the parent's transaction."""


C = TypeVar("C", bound=Connection)
T = TypeVar("T")

_PAUSE_SECONDS = 0.002


class _Slot(Generic[C]):
    """Holds one connection, which only the first waiter in its queue may touch."""

    def __init__(self) -> None:
        self.queue = WaitQueue()
        self.connection: C | None = None
        self.dirty = False

    def empty(self) -> None:
        if self.connection is not None:
            self.dirty = True
            self.connection.close()
        self.connection = None
        self.dirty = False


class Pool(Generic[C]):
    def __init__(self, connect: Callable[[], C], size: int, location: str) -> None:
        self._connect = connect
        self._location = location
        self._queue = WaitQueue(size)
        self._slots: list[_Slot[C]] = [_Slot() for _ in range(size)]
        self._overflow: list[_Slot[C]] = []  # These extra slots serve signal handlers.
        self.closed = False
        forking.watch_pool(self)

    def use(self, work: Callable[[C], T], deadline: float) -> T:
        """Run `work` on a connection. However it ends, no transaction is left open and no lock held."""
        waiter = Waiter()
        taken: list[_Slot[C]] = []  # An interrupt could lose a returned slot, so it is noted here first.

        def borrow() -> T:
            slot = self._acquire(waiter, taken, deadline)
            if slot.dirty:
                slot.empty()
            slot.dirty = True
            if slot.connection is None:
                slot.connection = self._connect()
            return work(slot.connection)

        return waiter.run(borrow, lambda: self._release(waiter, taken))

    def close(self) -> None:
        """Close the idle connections now, and the others when their transactions end."""
        self.closed = True
        self.close_idle()

    def close_idle(self) -> bool:
        """Return whether every connection was idle."""
        busy = [slot for slot in self._slots if not self._empty_if_free(slot)]
        return not busy and not self._overflow

    def serves_this_thread(self) -> bool:
        return self._queue.has_this_thread()

    def reset_in_child(self) -> None:
        for slot in (*self._slots, *self._overflow):
            if slot.connection is not None:
                slot.connection.disown()
        self._queue = WaitQueue(len(self._slots))
        self._slots, self._overflow = [_Slot() for _ in self._slots], []

    def _acquire(self, waiter: Waiter, taken: list[_Slot[C]], deadline: float) -> _Slot[C]:
        self._refuse_if_closed()
        if self._queue.waiters:
            if self.serves_this_thread():  # A signal handler must not wait behind the call that it has interrupted.
                taken.append(_Slot())
                self._overflow.append(taken[0])
                return taken[0]
            self._remove_ended_waiters()
        admitted = self._queue.wait(waiter, deadline)
        while admitted:
            for slot in self._slots:
                taken[:] = [slot]
                if slot.queue.enter_if_free(waiter):
                    # Checking after entry means that a fork or a close either sees this waiter or is seen by it.
                    self._refuse_if_closed()
                    if not (forking.forks_in_progress and forking.must_pause()):
                        return slot
                    slot.queue.leave(waiter)
                    break
            time.sleep(_PAUSE_SECONDS)
            admitted = time.monotonic() < deadline
        raise StoreUnavailable(
            f"No connection to {self._location} came free in {locks.LOCK_TIMEOUT:.0f} seconds: other threads are using "
            "them, or are waiting for a writer that may be frozen. Resume it or end it, then try again."
        )

    def _remove_ended_waiters(self) -> None:
        for ended in [other for other in self._queue.waiters[: len(self._slots)] if not other.is_running]:
            for slot in self._slots:
                if slot.dirty:
                    self._empty_if_free(slot)
            self._queue.leave(ended)

    def _release(self, waiter: Waiter, taken: list[_Slot[C]]) -> None:
        """This may run twice, and after any part of `_acquire`, so it checks that the waiter has the slot."""
        broken = False
        for slot in taken:
            if slot in self._overflow:
                slot.empty()
                self._overflow.remove(slot)
            elif slot.dirty and slot.queue.waiters[:1] == [waiter]:
                if broken := slot.connection is None or not slot.connection.reset():
                    slot.empty()
                slot.dirty = False
            slot.queue.leave(waiter)
        self._queue.leave(waiter)
        # What broke one connection, such as a restart of the server, has most likely broken the idle ones.
        if broken or self.closed:
            self.close_idle()

    def _empty_if_free(self, slot: _Slot[C]) -> bool:
        waiter = Waiter()

        def empty() -> bool:
            if free := slot.queue.enter_if_free(waiter):
                slot.empty()
            return free

        return waiter.run(empty, lambda: slot.queue.leave(waiter))

    def _refuse_if_closed(self) -> None:
        if self.closed:
            raise Refused("This store is closed. Open it again with decklog.open().")
