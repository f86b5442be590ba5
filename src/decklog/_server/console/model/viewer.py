"""Limits the console's queries to a caller's scopes, and pages their results."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from decklog._server.service import Service
from decklog._service.callers import Caller
from decklog._storage import Address, Row, Select, Transaction, values
from decklog._store.scope import Scope

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

PAGE_SIZE = 50


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    remaining: int = 0
    next_start: int | None = None

    def map(self, convert: Callable[[T], U]) -> "Page[U]":
        return Page([convert(item) for item in self.items], self.remaining, self.next_start)


def paginate(items: Sequence[T], start: int, size: int = PAGE_SIZE) -> Page[T]:
    remaining = max(0, len(items) - start - size)
    return Page(list(items[start : start + size]), remaining, start + size if remaining else None)


def newest_page(tx: Transaction, found: Select, start: int, size: int = PAGE_SIZE) -> Page[Row]:
    """The first column must be `seq`. It is the cursor, and is dropped."""
    rows = (found.where("seq < ?", start) if start else found).newest(tx, tuple, size)
    return Page([row[1:] for row in reversed(rows)], rows.omitted, rows[0][0] if rows.omitted else None)


def omit_columns(columns: str, large: Iterable[str]) -> str:
    """Select NULL for large columns, which a list does not show. The table must go by the name `t`."""
    return ", ".join("NULL" if name in large else f"t.{name}" for name in columns.split(", "))


class Viewer:
    """The scopes that a caller may access, optionally narrowed to an agent or a subject."""

    def __init__(self, service: Service, caller: Caller, agent: str | None = None, subject: str | None = None) -> None:
        self.service = service
        self.caller = caller
        self.core = service._store._core
        self.agent = caller.agent if agent is None else values.check_name(agent, "agent's name")
        self.subject = None if subject is None else values.check_name(subject, "subject's name")
        if self.agent is not None:
            self.agent, self.subject = caller.resolve_scope(self.agent, self.subject)

    @property
    def address(self) -> Address:
        return Address(*self.caller.resolve_scope(self.agent, self.subject))

    def open_scope(self, role: str) -> AbstractContextManager[Scope]:
        return self.service.open_scope(self.caller, role, self.agent, self.subject)

    def call(self, operation: str, **arguments: Any) -> None:
        self.service.call(self.caller, operation, arguments, agent=self.agent, subject=self.subject)

    def read(self, query: Callable[Concatenate[Transaction, "Viewer", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self.core.database.read(lambda tx: query(tx, self, *args, **kwargs))

    def now(self) -> datetime:
        return values.to_datetime(self.core.database.read(lambda tx: tx.now))

    def scopes(self, tx: Transaction) -> list[Address]:
        named = {name: value for name, value in (("agent", self.agent), ("subject", self.subject)) if value}
        conditions = "".join(f" AND {name} = ?" for name in named)
        rows = tx.all(f"SELECT agent, subject FROM decklog_scopes WHERE TRUE{conditions}", *named.values())
        return sorted((Address(*row) for row in rows), key=lambda scope: (scope.agent, scope.subject or ""))

    def select_in_view(self, columns: str, table: str, *, per_scope: bool = True) -> Select:
        """Select a table's rows in every scope in view, with `s.agent` and `subject` as extra columns.

        `per_scope` makes SQLite loop over the scopes, and so use the index of open rows.
        """
        found = Select(columns, f"decklog_scopes s {'CROSS JOIN' if per_scope else ','} {table} t")
        return found.where("t.scope = s.scope").equal("s.agent", self.agent).equal("subject", self.subject)
