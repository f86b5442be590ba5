"""The `with` form of runs and claims, built on their ticketed form."""

import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Generic, TypeVar

from decklog._core import Core
from decklog._leases import leases
from decklog._leases.leases import LeaseRequest
from decklog._runtime import exceptions, flows
from decklog._runtime.flows import Flow
from decklog._runtime.heartbeat import Renewal
from decklog._storage.scopes import Address
from decklog.errors import DecklogError, Refused

T = TypeVar("T")


@dataclass(eq=False)
class HeldLease(Generic[T]):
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
    _beat: Renewal | None = None

    def keep(self) -> None:
        self._beat = leases.keep_renewed(self.core, self.scope, self.kind, self.ticket, self.lease)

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


OPEN: ContextVar[tuple[HeldLease[Any], ...]] = ContextVar("open_blocks", default=())


def open_blocks(kind: leases.Kind) -> list[HeldLease[Any]]:
    """The blocks that this thread or task is in, outermost first.

    A task inherits those that it was started in. One that it outlives stops counting, unless it was lost.
    """
    return [hold for hold in OPEN.get() if hold.kind == kind and not hold.left_cleanly]


def _push(hold: HeldLease[Any]) -> None:
    OPEN.set((*OPEN.get(), hold))


def _pop(hold: HeldLease[Any]) -> None:
    OPEN.set(tuple(other for other in OPEN.get() if other is not hold))


class Block(Generic[T]):
    """Takes a run or a claim on entry, keeps its lease alive, and ends it on exit."""

    def __init__(
        self,
        core: Core,
        scope: Address,
        kind: leases.Kind,
        lease: int,
        take: Callable[[LeaseRequest], Flow[HeldLease[T]]],
        undo: Callable[[str], object],
    ) -> None:
        """`undo` lets go of a ticket that was granted, but that an interrupt kept from reaching the block."""
        self._core = core
        self._scope = scope
        self._kind = kind
        self._lease = lease
        self._take = take
        self._undo = undo
        self._request: LeaseRequest | None = None
        self._hold: HeldLease[T] | None = None

    def __enter__(self) -> T:
        try:
            return self._entered(flows.drive(self._taking()))
        except BaseException as error:
            if exceptions.is_interruption(error) or not isinstance(error, DecklogError):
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
            if hold is not None and (exceptions.is_interruption(ending) or not isinstance(ending, DecklogError)):
                self._hold = None
                _pop(hold)
                with suppress(DecklogError):
                    hold.leave(error)
            raise

    def _taking(self) -> Flow[HeldLease[T]]:
        if self._hold is not None:
            raise Refused("This block is already open. Call run(), runs.next() or claim() once for each `with`.")
        self._request = leases.request_for_process(self._core, self._lease)
        return self._take(self._request)

    def _entered(self, hold: HeldLease[T]) -> T:
        self._hold = hold
        hold.keep()
        _push(hold)
        return hold.value

    def _leaving(self) -> HeldLease[T]:
        hold, self._hold = self._hold, None
        if hold is None:
            raise Refused("This block is not open. Use it in a `with` statement.")
        _pop(hold)
        return hold

    def _give_back(self) -> None:
        """Let go of whatever this block's request was granted. The heartbeat stops by itself once the lease is gone."""
        if self._hold is not None:
            self._leaving()
        if (request := self._request) is not None:
            with suppress(DecklogError):
                for lease in self._core.database.read(lambda tx: leases.list_held(tx, self._scope, self._kind)):
                    if lease.is_held_with(request.ticket(lease.name)):
                        self._undo(request.ticket(lease.name))
