"""The `with` form of runs and claims, built on their tickets."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import TracebackType
from typing import Any, Generic, TypeVar

from decklog._core import Core
from decklog._leases import leases
from decklog._leases.leases import LeaseRequest
from decklog._runtime import exceptions, flows
from decklog._runtime.flows import Flow
from decklog._runtime.heartbeat import Renewal
from decklog._storage import Address
from decklog.errors import DecklogError, Refused

T = TypeVar("T")

OPEN_BLOCKS: ContextVar[tuple["HeldLease[Any]", ...]] = ContextVar("open_blocks", default=())


@dataclass(eq=False)
class HeldLease(Generic[T]):
    """A run or a claim that a block holds and renews, until `end`."""

    core: Core
    scope: Address
    kind: leases.Kind
    ticket: str
    lease: int
    value: T
    finish: Callable[[BaseException | None], None]
    translate: Callable[[BaseException], None] = lambda error: None
    """This may raise another error in place of the one that ended the block."""
    ended_cleanly: bool = False
    pid: int = field(default_factory=os.getpid)
    _renewal: Renewal | None = None

    def start_renewing(self, statement: Callable[[], object]) -> None:
        """`statement` gives `None` once the `with` statement is over. If the lease is still held then, it is ended."""

        def is_wanted() -> bool:
            if is_over := statement() is None:
                self.end(InterruptedError("its worker was interrupted as it entered or left the block"))
            return not is_over

        self._renewal = leases.keep_renewed(self.core, self.scope, self.kind, self.ticket, self.lease, is_wanted)

    def end(self, error: BaseException | None) -> None:
        if os.getpid() != self.pid:
            return  # A forked child is unwinding its copy of the block, which is not its to end.
        try:
            self.finish(error)
            self.ended_cleanly = True
        except DecklogError:
            if error is None:
                raise
        finally:
            if self._renewal is not None:
                self.core.heartbeat.stop(self._renewal)
        if error is not None:
            self.translate(error)


class _Exit:
    """A block's `__exit__`, which a `with` statement fetches before it enters, and keeps until it is over.

    An interrupt can stop any Python method before its first line. Only a weak reference to the method shows that.
    """

    def __get__(self, block: "Block[Any] | None", owner: object) -> Callable[..., None]:
        if block is None:
            return Block._exit
        method = partial(block._exit)  # A bound method would be freed as it is called, before it has run.
        block._statement = weakref.ref(method)
        return method


class Block(Generic[T]):
    """Takes a run or a claim on entry, keeps its lease alive, and ends it on exit."""

    __exit__ = _Exit()

    def __init__(
        self,
        core: Core,
        scope: Address,
        kind: leases.Kind,
        lease: int,
        take: Callable[[LeaseRequest], Flow[HeldLease[T]]],
        undo: Callable[[str], object],
    ) -> None:
        """`undo` releases a ticket that was granted, but that an interrupt kept from reaching the block."""
        self._core = core
        self._scope = scope
        self._kind = kind
        self._lease = lease
        self._take = take
        self._undo = undo
        self._request: LeaseRequest | None = None
        self._held: HeldLease[T] | None = None
        self._statement: Callable[[], object] = lambda: None

    def __enter__(self) -> T:
        try:
            return self._open(flows.drive(self._acquire()))
        except BaseException as error:
            if exceptions.is_interruption(error) or not isinstance(error, DecklogError):
                self._undo_acquire()
            raise

    def _exit(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        held = self._held
        try:
            self._close().end(error)
        except BaseException as ending:
            # An interrupt may have cut the ending short. Repeating it is harmless, and lets other workers in.
            if held is not None and (exceptions.is_interruption(ending) or not isinstance(ending, DecklogError)):
                self._held = None
                _pop(held)
                with suppress(DecklogError):
                    held.end(error)
            raise

    def _acquire(self) -> Flow[HeldLease[T]]:
        if self._held is not None:
            raise Refused("This block is already open. Call run(), runs.next() or claim() once for each `with`.")
        self._request = leases.request_for_process(self._core, self._lease)
        return self._take(self._request)

    def _open(self, held: HeldLease[T]) -> T:
        self._held = held
        held.start_renewing(self._statement if self._statement() else lambda: self)  # It may be entered by hand.
        OPEN_BLOCKS.set((*OPEN_BLOCKS.get(), held))
        return held.value

    def _close(self) -> HeldLease[T]:
        held, self._held = self._held, None
        if held is None:
            raise Refused("This block is not open. Use it in a `with` statement.")
        _pop(held)
        return held

    def _undo_acquire(self) -> None:
        """Release whatever the request was granted. The heartbeat stops by itself once the lease is gone."""
        if self._held is not None:
            self._close()
        if (request := self._request) is not None:
            with suppress(DecklogError):
                for lease in self._core.database.read(lambda tx: leases.list_held(tx, self._scope, self._kind)):
                    if lease.is_held_with(request.ticket(lease.name)):
                        self._undo(request.ticket(lease.name))


def open_blocks(kind: leases.Kind) -> list[HeldLease[Any]]:
    """The blocks that this thread or task is in, outermost first.

    A task inherits the blocks that it was started in. One that has since ended counts only if its lease was lost.
    """
    return [held for held in OPEN_BLOCKS.get() if held.kind == kind and not held.ended_cleanly]


def _pop(held: HeldLease[Any]) -> None:
    OPEN_BLOCKS.set(tuple(other for other in OPEN_BLOCKS.get() if other is not held))
