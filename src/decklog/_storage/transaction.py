"""A transaction, as the code above storage sees it on either database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

from decklog.errors import DecklogError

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
