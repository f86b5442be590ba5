"""The interface that both databases implement, and the running of reads and writes."""

from __future__ import annotations

import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

from decklog import _log
from decklog._storage import locks, values
from decklog._storage.locks import Waiter
from decklog.errors import CommitInDoubt, DecklogError

T = TypeVar("T")
Row: TypeAlias = tuple[Any, ...]
Clock: TypeAlias = Callable[[], float]
Work: TypeAlias = Callable[["Transaction"], T]
Mode: TypeAlias = Literal["read", "synced", "unsynced"]
Obstacle: TypeAlias = Literal["reader", "size"]
"""`purge_files` can be stopped by a reader that stays open, or by a file too large to rewrite."""

_actor_override: ContextVar[str | None] = ContextVar("acting_as", default=None)
_write_wrapper: ContextVar[tuple[Database, Callable[[Work[Any]], Work[Any]]] | None] = ContextVar("wrap", default=None)


class Lookup:
    """A query for some columns of one row, by the columns of a unique key.

    With `may_be_assumed`, a process keeps the rows that it has lately seen, for its optimistic transactions.
    """

    def __init__(self, table: str, columns: Sequence[str], key: Sequence[str], *, may_be_assumed: bool = False) -> None:
        self.table = table
        self.columns = columns
        self.may_be_assumed = may_be_assumed
        self.where = " AND ".join(f"{column} = ?" for column in key)
        self.sql = f"SELECT {', '.join(columns)} FROM {table} WHERE {self.where}"


class Transaction(ABC):
    """Runs SQL that both databases understand, with `?` for each parameter and nowhere else."""

    skip_locked: ClassVar[str] = ""
    """Ends a query of one table, so that it locks its rows and passes over those that another transaction has."""

    prefetches: ClassVar[bool] = False
    """Whether `prefetch` does anything. If not, a caller can spare itself the work of preparing the arguments."""

    def __init__(self, actor: str) -> None:
        self.actor = current_actor(actor)
        self.notices: list[object] = []
        """These go to `Database.on_notices` after the commit."""
        self.recorded: list[tuple[str, str | None]] = []
        """The kind and key of each event that it has added to the trail."""

    @property
    @abstractmethod
    def now(self) -> int:
        """The database's clock, in microseconds."""

    @abstractmethod
    def lock(self, scope_id: str, kind: str, name: str = "") -> None:
        """Keep out other transactions that lock the same name, until this one ends. The row need not exist.

        Lock before reading whatever a write depends on. SQLite has one writer anyway; PostgreSQL needs this.
        """

    def try_locks(self, names: Sequence[tuple[str, str, str]]) -> list[bool]:
        """Take each lock that is free, given as the arguments of `lock`, and say which were. This never waits."""
        return [True] * len(names)

    @abstractmethod
    def lock_scope(self, scope_id: str) -> None:
        """Keep out every transaction that locks any name in the scope."""

    @abstractmethod
    def execute(self, sql: str, *params: Any) -> None:
        """Run a statement that returns nothing. An error in it may surface at a later call, or at the commit."""

    @abstractmethod
    def all(self, sql: str, *params: Any) -> list[Row]: ...

    @abstractmethod
    def insert(self, into: str, rows: Iterable[Sequence[Any]], conflict: str = "") -> None:
        """Add many rows to `into`, written as "table (column, ...)", with an optional ON CONFLICT clause."""

    def prefetch(self, sql: str, *params: Any) -> None:  # noqa: B027
        """Announce a query that will follow the next one, so that they can share a round trip."""

    def together(self, queries: Sequence[tuple[Any, ...]]) -> list[list[Row]]:
        """The rows of each query, which is given as the arguments of `all`. They share a round trip."""
        for later in queries[1:]:
            self.prefetch(*later)
        return [self.all(*query) for query in queries]

    def read(self, work: Work[T]) -> T:
        """Lets a job that reads in many transactions be given this one in place of the database."""
        return work(self)

    def lookup(self, lookup: Lookup, *key: str) -> Row | None:
        rows = self.all(lookup.sql, *key)
        return rows[0] if rows else None

    def write_row(self, lookup: Lookup, key: tuple[str, ...], row: Row, sql: str, params: tuple[Any, ...]) -> None:
        """Run a statement that inserts or updates just the row under this key, after which `lookup` gives `row`."""
        self.execute(sql, *params)

    def stop_assuming(self) -> None:  # noqa: B027
        """If this transaction is optimistic, have its work begun again in an ordinary one."""

    def one(self, sql: str, *params: Any) -> Row | None:
        rows = self.all(sql, *params)
        return rows[0] if rows else None

    def value(self, sql: str, *params: Any) -> Any:
        """The first column of the first row, or `None`."""
        row = self.one(sql, *params)
        return None if row is None else row[0]


class Database(ABC):
    """Runs transactions. Each is a function that may be run again, so it must have no other side effects."""

    column_types: ClassVar[Mapping[str, str]]
    """How this database spells the column types and functions that the migrations use."""

    location: str
    """Names the database in messages, without its password."""

    def __init__(self, actor: str, clock: Clock | None) -> None:
        self.actor = actor
        self.store_id = ""
        self.on_notices: Callable[[list[object]], None] = lambda notices: None
        self._clock = clock
        self.identity: tuple[str, ...] = ()
        """Two handles on one store have the same identity. A copy shares only the `store_id`."""
        self._last_write_at = 0.0

    def read(self, work: Work[T]) -> T:
        """Run `work` on one snapshot. It blocks no writer."""
        return self._transact(work, "read", time.monotonic() + locks.LOCK_TIMEOUT)

    def write(
        self,
        work: Work[T],
        *,
        synced: bool = True,
        repeatable: bool = False,
        wait: float | None = None,
        optimistic: bool = False,
    ) -> T:
        """Run `work` and commit.

        With `synced=False` a power cut may undo the commit, unless a synced one has followed it. `repeatable` says
        that running `work` again after it committed does no harm, so a commit in doubt can be tried again.
        A write that can be left for later gives the seconds that it may `wait` for locks. `optimistic` says that
        `work` is likely to read only rows that this process has just seen, or that do not exist, which lets
        PostgreSQL save a round trip.
        """
        if (wrapper := _write_wrapper.get()) is not None and wrapper[0] is self:
            work = wrapper[1](work)

        def catch_refusal(tx: Transaction) -> tuple[T | CommitThenRaise, list[object]]:
            try:
                return work(tx), tx.notices
            except CommitThenRaise as refusal:
                return refusal, tx.notices

        mode: Mode = "synced" if synced else "unsynced"

        def commit(deadline: float) -> tuple[T | CommitThenRaise, list[object]]:
            try:
                return self._transact(catch_refusal, mode, deadline, optimistic)
            except CommitInDoubt:
                if not repeatable:
                    raise
                return self._transact(catch_refusal, mode, deadline)

        result, notices = self._as_writer(commit, wait)
        if notices:
            self.on_notices(notices)
        if isinstance(result, CommitThenRaise):
            raise result.error
        return result

    @contextmanager
    def wrapping_writes(self, wrap: Callable[[Work[Any]], Work[Any]]) -> Iterator[None]:
        """Pass each write of this thread or task through `wrap`, so that a door can add a condition to any call."""
        token = _write_wrapper.set((self, wrap))
        try:
            yield
        finally:
            _write_wrapper.reset(token)

    @property
    def lasting_identity(self) -> tuple[str, ...]:
        """The part of `identity` that a restart of the database leaves as it is."""
        return self.identity

    @property
    def url(self) -> str:
        """What opens this store on a command line, without its password."""
        return self.location

    def write_or_defer(self, work: Work[object]) -> None:
        """Write now or, from a signal handler that interrupted a transaction, as soon as that one has ended."""
        if self._is_writing():
            this_thread.deferred.append((self, work))
        else:
            self.write(work, repeatable=True)

    def identify(self) -> None:  # noqa: B027
        """Set the `identity`, if that needs the store's tables to exist."""

    @abstractmethod
    def has_table(self, tx: Transaction, name: str) -> bool: ...

    @abstractmethod
    def columns(self, tx: Transaction, table: str) -> list[Column]: ...

    @abstractmethod
    def stream(self, tx: Transaction, sql: str, *params: Any) -> Iterator[Row]:
        """Yield a query's rows without holding them all. Finish one stream before opening the next."""

    def purge_files(self, *, at_any_size: bool = False) -> Obstacle | None:
        """Purge deleted data from any local files, or return what prevents it."""
        return None

    @abstractmethod
    def lock_folder(self) -> str:
        """The folder of the lock files that show which processes of this host are alive."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _transact(self, work: Work[T], mode: Mode, deadline: float, optimistic: bool = False) -> T:
        """Run one transaction, all of whose waits end by the monotonic `deadline`."""

    def _as_writer(self, write: Callable[[float], T], wait: float | None = None) -> T:
        """Call `write` with its deadline. Refuse if this thread is already writing, which would deadlock."""
        running = [each for each in this_thread.writes if each[0].is_running]
        if running and self._is_writing():
            raise locks.reentry_error(f"was writing to {self.location}")
        queued_at, this_thread.queued_at = this_thread.queued_at, None
        # Time in the queue counts only since the last write, because a queue that moves is not a held lock.
        began = time.monotonic() if queued_at is None else max(queued_at, self._last_write_at)
        waiter = Waiter()
        this_thread.writes = (*running, (waiter, self.identity))
        try:
            result = waiter.run(lambda: write(began + (wait or locks.LOCK_TIMEOUT)))
            self._last_write_at = time.monotonic()
            return result
        finally:
            if this_thread.deferred:
                _run_deferred_writes()

    def _is_writing(self) -> bool:
        return any(waiter.is_running and identity == self.identity for waiter, identity in this_thread.writes)

    def _fixed_time(self) -> int | None:
        return None if self._clock is None else round(self._clock() * values.SECOND)


class CommitThenRaise(Exception):
    """Raise this in a transaction to refuse a call but keep what was written, such as an alert."""

    def __init__(self, error: DecklogError) -> None:
        self.error = error


class Column(NamedTuple):
    name: str
    type: type
    optional: bool


@contextmanager
def acting_as(actor: str) -> Iterator[None]:
    """Name another actor in the trail, in this thread or task, so that one open store can serve many callers."""
    token = _actor_override.set(actor)
    try:
        yield
    finally:
        _actor_override.reset(token)


def without_password(url: str) -> str:
    from urllib.parse import unquote

    address, _, query = re.sub(r"(://[^:/@]*):[^/]*@", r"\1@", url, count=1).partition("?")
    kept = "&".join(pair for pair in query.split("&") if not unquote(pair.partition("=")[0]).endswith("password"))
    return f"{address}?{kept}" if kept else address


def current_actor(default: str) -> str:
    return _actor_override.get() or default


class _ThreadState(threading.local):
    writes: tuple[tuple[Waiter, tuple[str, ...]], ...] = ()
    """The thread's latest writes, each with the identity of its store."""
    queued_at: float | None = None
    """When the thread's job was queued in a thread pool. Its first write counts that wait."""
    on_outage: Callable[[BaseException], object] | None = None
    """This is told when a transaction of the thread cannot reach the server, even if a later try of it succeeds."""

    def __init__(self) -> None:
        self.deferred: list[tuple[Database, Work[object]]] = []


this_thread = _ThreadState()


def _run_deferred_writes() -> None:
    waiting, this_thread.deferred = this_thread.deferred, []
    for database, work in waiting:
        try:
            database.write_or_defer(work)
        except DecklogError as error:  # Raising it would make the interrupted write seem to have failed.
            _log.warn("A write that a signal handler asked for has failed: %s", error)
