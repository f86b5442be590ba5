"""The `with` form of runs and claims, built on their ticketed form."""

import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Generic, TypeVar

from decklog._handles import failures, flows
from decklog._handles.core import Core
from decklog._handles.flows import Flow
from decklog._handles.heartbeat import Beat
from decklog._storage.scopes import Address
from decklog._work import leases
from decklog._work.leases import Bid
from decklog.errors import DecklogError, Refused

T = TypeVar("T")


@dataclass(eq=False)
class Hold(Generic[T]):
    """A run or a claim that a block has, with a heartbeat, until `leave`."""

    core: Core
    scope: Address
    kind: leases.Kind
    ticket: str
    lease: int
    value: T
    finish: Callable[[BaseException | None], None]
    translate: Callable[[BaseException], None] = lambda error: None
    """May raise another error in place of the one that ended the block."""
    left_cleanly: bool = False
    pid: int = field(default_factory=os.getpid)
    _beat: Beat | None = None

    def keep(self) -> None:
        self._beat = self.core.keep_lease(self.scope, self.kind, self.ticket, self.lease)

    def leave(self, error: BaseException | None) -> None:
        if os.getpid() != self.pid:
            return  # A forked child is unwinding its copy of the block, which is not its to end.
        try:
            self.finish(error)
            self.left_cleanly = True
        except DecklogError:
            if error is None:
                raise
        finally:
            if self._beat is not None:
                self.core.heartbeat.stop(self._beat)
        if error is not None:
            self.translate(error)


_open: ContextVar[tuple[Hold[Any], ...]] = ContextVar("open_blocks", default=())


def around(kind: leases.Kind) -> list[Hold[Any]]:
    """The blocks that this thread or task is in, outermost first.

    A task inherits those that it was started in. One that it outlives stops counting, unless it was lost.
    """
    return [hold for hold in _open.get() if hold.kind == kind and not hold.left_cleanly]


def step_in(hold: Hold[Any]) -> None:
    _open.set((*_open.get(), hold))


def step_out(hold: Hold[Any]) -> None:
    _open.set(tuple(other for other in _open.get() if other is not hold))


class Block(Generic[T]):
    """Takes a run or a claim on entry, keeps its lease alive, and ends it on exit."""

    def __init__(
        self,
        core: Core,
        scope: Address,
        kind: leases.Kind,
        lease: int,
        take: Callable[[Bid], Flow[Hold[T]]],
        undo: Callable[[str], object],
    ) -> None:
        """`undo` lets go of a ticket that was granted, but that an interrupt kept from reaching the block."""
        self._core = core
        self._scope = scope
        self._kind = kind
        self._lease = lease
        self._take = take
        self._undo = undo
        self._bid: Bid | None = None
        self._hold: Hold[T] | None = None

    def __enter__(self) -> T:
        try:
            return self._entered(flows.drive(self._taking()))
        except BaseException as error:
            if failures.is_interruption(error) or not isinstance(error, DecklogError):
                self._give_back()
            raise

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        hold = self._hold
        try:
            self._leaving().leave(error)
        except BaseException as ending:
            # Ending it again changes nothing, whereas not ending it would keep other workers out.
            if hold is not None and (failures.is_interruption(ending) or not isinstance(ending, DecklogError)):
                self._hold = None
                step_out(hold)
                with suppress(DecklogError):
                    hold.leave(error)
            raise

    def _taking(self) -> Flow[Hold[T]]:
        if self._hold is not None:
            raise Refused("This block is already open. Call run(), runs.next() or claim() once for each `with`.")
        self._bid = self._core.bid(self._lease)
        return self._take(self._bid)

    def _entered(self, hold: Hold[T]) -> T:
        self._hold = hold
        hold.keep()
        step_in(hold)
        return hold.value

    def _leaving(self) -> Hold[T]:
        hold, self._hold = self._hold, None
        if hold is None:
            raise Refused("This block is not open. Use it in a `with` statement.")
        step_out(hold)
        return hold

    def _give_back(self) -> None:
        """Let go of whatever this block's bid was granted. The heartbeat stops by itself once the lease is gone."""
        if self._hold is not None:
            self._leaving()
        if (bid := self._bid) is not None:
            with suppress(DecklogError):
                for lease in self._core.database.read(lambda tx: leases.held(tx, self._scope, self._kind)):
                    if lease.is_held_with(bid.ticket(lease.name)):
                        self._undo(bid.ticket(lease.name))
