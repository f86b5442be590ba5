"""A bounded pool of connections, which heals after an interruption and carries no connection across a fork."""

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
        """Closing again changes nothing."""

    def disown(self) -> None:
        """In a forked child, make sure that it never touches the parent's transaction."""


C = TypeVar("C", bound=Connection)
T = TypeVar("T")

_PAUSE_SECONDS = 0.002


class _Slot(Generic[C]):
    """The place of one connection. Only the turn that is first in its line may touch it."""

    def __init__(self) -> None:
        self.line = WaitQueue()
        self.connection: C | None = None
        self.used = False  # True from before a use until the connection is known to be clean.

    def empty(self) -> None:
        if self.connection is not None:
            self.used = True
            self.connection.close()
        self.connection = None
        self.used = False


class Pool(Generic[C]):
    def __init__(self, connect: Callable[[], C], size: int, location: str) -> None:
        self._connect = connect
        self._location = location
        self._line = WaitQueue(size)
        self._slots: list[_Slot[C]] = [_Slot() for _ in range(size)]
        self._spares: list[_Slot[C]] = []
        self.closed = False
        forking.watch_pool(self)

    def use(self, work: Callable[[C], T], deadline: float) -> T:
        """Run `work` on a connection. However it ends, no transaction is left open and no lock held."""
        turn = Waiter()
        taken: list[_Slot[C]] = []

        def borrow() -> T:
            slot = self._take(turn, taken, deadline)
            if slot.used:
                slot.empty()
            slot.used = True
            if slot.connection is None:
                slot.connection = self._connect()
            return work(slot.connection)

        return turn.run(borrow, lambda: self._give_back(turn, taken))

    def close(self) -> None:
        """Close the idle connections now, and the others when their transactions end."""
        self.closed = True
        self.close_idle()

    def close_idle(self) -> bool:
        """Return whether every connection was idle."""
        busy = [slot for slot in self._slots if not self._empty_if_free(slot)]
        return not busy and not self._spares

    def serves_this_thread(self) -> bool:
        return bool(self._line.turns) and self._line.has_this_thread()

    def reset_in_child(self) -> None:
        for slot in (*self._slots, *self._spares):
            if slot.connection is not None:
                slot.connection.disown()
        self._line = WaitQueue(len(self._slots))
        self._slots, self._spares = [_Slot() for _ in self._slots], []

    def _take(self, turn: Waiter, taken: list[_Slot[C]], deadline: float) -> _Slot[C]:
        self._refuse_if_closed()
        if self.serves_this_thread():  # A signal handler must not wait behind the call that it has interrupted.
            taken.append(_Slot())
            self._spares.append(taken[0])
            return taken[0]
        for ended in [other for other in self._line.turns[: len(self._slots)] if not other.under_way]:
            for slot in self._slots:
                if slot.used:
                    self._empty_if_free(slot)
            self._line.leave(ended)
        admitted = self._line.wait(turn, deadline)
        while admitted:
            for slot in self._slots:
                taken[:] = [slot]
                if slot.line.enter_if_free(turn):
                    # Asked only now, so that a fork or a close either sees this turn or is seen by it.
                    self._refuse_if_closed()
                    if not (forking.forks_under_way and forking.must_pause()):
                        return slot
                    slot.line.leave(turn)
                    break
            time.sleep(_PAUSE_SECONDS)
            admitted = time.monotonic() < deadline
        raise StoreUnavailable(
            f"No connection to {self._location} came free in {locks.LOCK_TIMEOUT:.0f} seconds: other threads are using "
            "them, or are waiting for a writer that may be frozen. Resume it or end it, then try again."
        )

    def _give_back(self, turn: Waiter, taken: list[_Slot[C]]) -> None:
        broken = False
        for slot in taken:
            if slot in self._spares:
                slot.empty()
                self._spares.remove(slot)
            elif slot.used and slot.line.turns[:1] == [turn]:
                if broken := slot.connection is None or not slot.connection.reset():
                    slot.empty()
                slot.used = False
            slot.line.leave(turn)
        self._line.leave(turn)
        # What broke one connection, such as a restart of the server, has most likely broken the idle ones.
        if broken or self.closed:
            self.close_idle()

    def _empty_if_free(self, slot: _Slot[C]) -> bool:
        turn = Waiter()

        def empty() -> bool:
            if free := slot.line.enter_if_free(turn):
                slot.empty()
            return free

        return turn.run(empty, lambda: slot.line.leave(turn))

    def _refuse_if_closed(self) -> None:
        if self.closed:
            raise Refused("This store is closed. Open it again with decklog.open().")
