"""What the two databases have in common: a transaction, and how one is run."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

from decklog._storage import locks, values
from decklog._storage.locks import LOCK_TIMEOUT as LOCK_TIMEOUT
from decklog._storage.locks import Waiter
from decklog.errors import CommitInDoubt, DecklogError

Row: TypeAlias = tuple[Any, ...]

_acting: ContextVar[str | None] = ContextVar("acting_as", default=None)


@contextmanager
def acting_as(actor: str) -> Iterator[None]:
    """Name another actor in the trail, in this thread or task, so that one open store can serve many callers."""
    outside = _acting.set(actor)
    try:
        yield
    finally:
        _acting.reset(outside)


def current_actor(default: str) -> str:
    return _acting.get() or default


class CommitThenRaise(Exception):
    """Raised inside a transaction to refuse a call but keep what was written, such as an alert or a request."""

    def __init__(self, error: DecklogError) -> None:
        self.error = error


class Transaction(ABC):
    """Runs SQL that both databases understand, with `?` for each parameter and nowhere else."""

    def __init__(self, actor: str, fixed_time: int | None) -> None:
        self.actor = current_actor(actor)
        self.notices: list[object] = []
        """What the store is told once this transaction has committed."""
        self.recorded: list[tuple[str, str | None]] = []
        """The kind and key of each event that it has added to the trail."""
        self._fixed_time = fixed_time

    @property
    def now(self) -> int:
        """The database's clock, in microseconds."""
        return self._database_time() if self._fixed_time is None else self._fixed_time

    @abstractmethod
    def lock(self, scope_id: str, kind: str, name: str = "") -> None:
        """Keep out other transactions that lock the same name, until this one ends. The row need not exist.

        Lock before reading whatever a write depends on. SQLite has one writer anyway; PostgreSQL needs this.
        """

    @abstractmethod
    def lock_scope(self, scope_id: str) -> None:
        """Keep out every transaction that locks any name in the scope."""

    @abstractmethod
    def execute(self, sql: str, *params: Any) -> None:
        """Run a statement that returns nothing. An error in it may surface at a later call, or at the commit."""

    @abstractmethod
    def all(self, sql: str, *params: Any) -> list[Row]:
        """Run a statement, and return its rows."""

    @abstractmethod
    def insert(self, into: str, rows: Iterable[Sequence[Any]], conflict: str = "") -> None:
        """Add many rows to `into`, written as "table (column, ...)", with an optional ON CONFLICT clause."""

    def expect(self, sql: str, *params: Any) -> None:  # noqa: B027
        """Say that this query will follow the next one, so that they can share a round trip. It changes no result."""

    def one(self, sql: str, *params: Any) -> Row | None:
        rows = self.all(sql, *params)
        return rows[0] if rows else None

    def value(self, sql: str, *params: Any) -> Any:
        """The first column of the first row, or `None`."""
        row = self.one(sql, *params)
        return None if row is None else row[0]

    @abstractmethod
    def _database_time(self) -> int: ...


Clock: TypeAlias = Callable[[], float]

T = TypeVar("T")
Work: TypeAlias = Callable[[Transaction], T]
Mode: TypeAlias = Literal["read", "synced", "unsynced"]
Obstacle: TypeAlias = Literal["reader", "size"]


class Column(NamedTuple):
    name: str
    type: type
    optional: bool


class _ThisThread(threading.local):
    writes: tuple[tuple[Waiter, tuple[str, ...]], ...] = ()
    """Its latest writes, each with the identity of its store."""
    queued_at: float | None = None
    """When its job was handed in, if that had to wait for a thread. The job's first write counts that wait."""

    def __init__(self) -> None:
        self.put_off: list[tuple[Database, Work[object]]] = []


this_thread = _ThisThread()


class Database(ABC):
    """A transaction is a function. It may be run more than once, so it must do nothing but use the transaction."""

    column_types: ClassVar[Mapping[str, str]]
    """How this database spells the column types that the migrations use."""

    location: str
    """Names the database in messages, without its password."""

    def __init__(self, actor: str, clock: Clock | None) -> None:
        self.actor = actor
        self.store_id = ""
        self.on_notices: Callable[[list[object]], None] = lambda notices: None
        self._clock = clock
        self._place: tuple[str, ...] | None = None
        self._wrote_at = 0.0

    def read(self, work: Work[T]) -> T:
        """Run `work` on one snapshot. It blocks no writer."""
        return self._transact(work, "read", time.monotonic() + locks.LOCK_TIMEOUT)

    def write(self, work: Work[T], *, synced: bool = True, repeatable: bool = False) -> T:
        """Run `work` and commit.

        With `synced=False` a power cut may undo the commit, unless a synced one has followed it. `repeatable` says
        that running `work` again after it committed does no harm, so a commit in doubt can be tried again.
        """

        def keeping_refusals(tx: Transaction) -> tuple[T | CommitThenRaise, list[object]]:
            try:
                return work(tx), tx.notices
            except CommitThenRaise as refusal:
                return refusal, tx.notices

        mode: Mode = "synced" if synced else "unsynced"

        def commit(deadline: float) -> tuple[T | CommitThenRaise, list[object]]:
            try:
                return self._transact(keeping_refusals, mode, deadline)
            except CommitInDoubt:
                if not repeatable:
                    raise
                return self._transact(keeping_refusals, mode, deadline)

        result, notices = self._as_writer(commit)
        if notices:
            self.on_notices(notices)
        if isinstance(result, CommitThenRaise):
            raise result.error
        return result

    def write_when_free(self, work: Work[object]) -> None:
        """Write now or, from a signal handler that interrupted a transaction, as soon as that one has ended."""
        if self._is_writing():
            this_thread.put_off.append((self, work))
        else:
            self.write(work, repeatable=True)

    @property
    def identity(self) -> tuple[str, ...]:
        """Equal for two handles on one store. A copy or an import shares the `store_id`, but is another store."""
        return self._place or (self.location,)

    def identify(self) -> None:  # noqa: B027
        """Find the `identity`, if that needs the store's tables to exist."""

    @abstractmethod
    def has_table(self, tx: Transaction, name: str) -> bool: ...

    @abstractmethod
    def columns(self, tx: Transaction, table: str) -> list[Column]: ...

    @abstractmethod
    def stream(self, tx: Transaction, sql: str, *params: Any) -> Iterator[Row]:
        """The rows of a query, however many, without holding them all. Read one stream to its end before the next."""

    def clear_files(self, *, at_any_size: bool = False) -> Obstacle | None:
        """Take what was deleted out of the files too, if they are in reach, or return what stands in the way."""
        return None

    @abstractmethod
    def holders_folder(self) -> str:
        """Where the processes of this host keep the lock files that show them to be alive."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _transact(self, work: Work[T], mode: Mode, deadline: float) -> T:
        """Run one transaction. All its waits together end at `deadline`, which is by the monotonic clock."""

    def _as_writer(self, write: Callable[[float], T]) -> T:
        """Call `write` with its deadline, unless it would have to wait for a write that its own thread has begun."""
        if self._is_writing():
            raise locks.reentry_error(f"was writing to {self.location}")
        queued_at, this_thread.queued_at = this_thread.queued_at, None
        # A queue that moves is not a held lock, however long it is.
        began = time.monotonic() if queued_at is None else max(queued_at, self._wrote_at)
        turn = Waiter()
        this_thread.writes = (*[each for each in this_thread.writes if each[0].under_way], (turn, self.identity))
        try:
            result = turn.run(lambda: write(began + locks.LOCK_TIMEOUT))
            self._wrote_at = time.monotonic()
            return result
        finally:
            if this_thread.put_off:
                _write_what_was_put_off()

    def _is_writing(self) -> bool:
        return any(turn.under_way and identity == self.identity for turn, identity in this_thread.writes)

    def _fixed_time(self) -> int | None:
        return None if self._clock is None else round(self._clock() * values.SECOND)


def _write_what_was_put_off() -> None:
    waiting, this_thread.put_off = this_thread.put_off, []
    for database, work in waiting:
        try:
            database.write_when_free(work)
        except DecklogError as error:  # Raising it would make the write that was interrupted look as if it had failed.
            import logging

            logging.getLogger("decklog").warning("A write that a signal handler asked for has failed: %s", error)
