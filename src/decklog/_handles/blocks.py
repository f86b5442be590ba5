"""The `with` form of runs and claims, built on their ticketed form."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Generic, TypeVar

from decklog._handles import flows
from decklog._handles.core import Core
from decklog._handles.flows import Flow
from decklog._storage.scopes import Address
from decklog._work import leases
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
    left_cleanly: bool = False
    pid: int = field(default_factory=os.getpid)

    def __post_init__(self) -> None:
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
            self.core.heartbeat.stop(self._beat)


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

    def __init__(self, take: Callable[[], Flow[Hold[T]]]) -> None:
        self._take = take
        self._hold: Hold[T] | None = None

    def __enter__(self) -> T:
        return self._entered(flows.drive(self._taking()))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._leaving().leave(error)

    def _taking(self) -> Flow[Hold[T]]:
        if self._hold is not None:
            raise Refused("This block is already open. Call run(), runs.next() or claim() once for each `with`.")
        return self._take()

    def _entered(self, hold: Hold[T]) -> T:
        self._hold = hold
        step_in(hold)
        return hold.value

    def _leaving(self) -> Hold[T]:
        hold, self._hold = self._hold, None
        if hold is None:
            raise Refused("This block is not open. Use it in a `with` statement.")
        step_out(hold)
        return hold
