"""`Viewer`: the part of the store that one caller looks at, a page at a time."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from decklog._server.service import Service
from decklog._service.callers import Caller
from decklog._storage import values
from decklog._storage.database import Row, Transaction
from decklog._storage.listing import Select
from decklog._storage.scopes import Address
from decklog._store.scope import Scope

T = TypeVar("T")
U = TypeVar("U")

PAGE_SIZE = 50


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    left: int = 0
    """How many come after these."""
    next: int | None = None
    """The `start` of the next page."""

    def map(self, convert: Callable[[T], U]) -> "Page[U]":
        return Page([convert(item) for item in self.items], self.left, self.next)


def sliced(items: Sequence[T], start: int, size: int = PAGE_SIZE) -> Page[T]:
    left = max(0, len(items) - start - size)
    return Page(list(items[start : start + size]), left, start + size if left else None)


def newest(tx: Transaction, found: Select, start: int, size: int = PAGE_SIZE) -> Page[Row]:
    """Newest first. The first column must be `seq`, which is the cursor, and is dropped."""
    rows = (found.where("seq < ?", start) if start else found).newest(tx, tuple, size)
    return Page([row[1:] for row in reversed(rows)], rows.omitted, rows[0][0] if rows.omitted else None)


def without(columns: str, large: Iterable[str]) -> str:
    """The columns with NULL for some, which may hold megabytes that a list does not show."""
    return ", ".join("NULL" if name in large else name for name in columns.split(", "))


class Viewer:
    """All that a caller reaches, narrowed to an agent or a subject if it names one. Naming another's is refused."""

    def __init__(self, service: Service, caller: Caller, agent: str | None = None, subject: str | None = None) -> None:
        self.service = service
        self.caller = caller
        self.core = service._store._core
        self.agent = caller.agent if agent is None else values.name(agent, "agent's name")
        self.subject = None if subject is None else values.name(subject, "subject's name")
        if self.agent is not None:
            self.agent, self.subject = caller.place(self.agent, self.subject)

    @property
    def address(self) -> Address:
        """The one scope that is named."""
        return Address(*self.caller.place(self.agent, self.subject))

    def within(self, role: str) -> AbstractContextManager[Scope]:
        return self.service.within(self.caller, role, self.agent, self.subject)

    def call(self, operation: str, **arguments: Any) -> None:
        """Perform one of `OPERATIONS` in the scope. An argument that is `None` is left out."""
        given = {name: value for name, value in arguments.items() if value is not None}
        self.service.call(self.caller, operation, given, agent=self.agent, subject=self.subject)

    def read(self, work: Callable[[Transaction], T]) -> T:
        return self.core.database.read(work)

    def now(self) -> datetime:
        return values.to_datetime(self.read(lambda tx: tx.now))

    def scopes(self, tx: Transaction) -> list[Address]:
        """Those in view that hold anything, by name."""
        named = {name: value for name, value in (("agent", self.agent), ("subject", self.subject)) if value}
        conditions = "".join(f" AND {name} = ?" for name in named)
        rows = tx.all(f"SELECT agent, subject FROM decklog_scopes WHERE TRUE{conditions}", *named.values())
        return sorted((Address(*row) for row in rows), key=lambda scope: (scope.agent, scope.subject or ""))

    def across(self, columns: str, table: str, *, few: bool = True) -> Select:
        """The rows of a table in every scope in view, in one query. `agent` and `subject` are columns too.

        With `few`, SQLite is made to go scope by scope, and so through the index of what is open.
        """
        found = Select(columns, f"decklog_scopes s {'CROSS JOIN' if few else ','} {table} t")
        return found.where("t.scope = s.scope").equal("agent", self.agent).equal("subject", self.subject)
