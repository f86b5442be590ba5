"""Limits the console's queries to a caller's scopes, and pages their results."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from decklog._server.service import Service
from decklog._service.callers import Caller
from decklog._storage import Address, Row, Select, Transaction, Work, placeholders, values
from decklog._store.scope import Scope
from decklog.errors import InvalidInput

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

PAGE_SIZE = 50

_MOST_MATCHES = 10_000  # Each is a parameter of a query, and a database takes only so many.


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
    """The scopes that a caller may access, optionally narrowed to an agent or a subject.

    In a list, a name stands for all that contain it, in any letter case, if `part` is set or nobody has exactly that
    name. `address` is always exact, and so is a name to which the caller is bound.
    """

    def __init__(
        self, service: Service, caller: Caller, agent: str | None = None, subject: str | None = None, part: bool = False
    ) -> None:
        self.service = service
        self.caller = caller
        self.core = service._store._core
        self.agent = caller.agent if agent is None else values.check_name(agent, "agent's name")
        self.subject = None if subject is None else values.check_name(subject, "subject's name")
        if self.agent is not None:
            self.agent, self.subject = caller.resolve_scope(self.agent, self.subject)
        self._part = part
        self._matched: dict[str, list[str]] | None = None

    @property
    def address(self) -> Address:
        return Address(*self.caller.resolve_scope(self.agent, self.subject))

    def open_scope(self, role: str) -> AbstractContextManager[Scope]:
        return self.service.open_scope(self.caller, role, self.agent, self.subject)

    def call(self, operation: str, **arguments: Any) -> None:
        self.service.call(self.caller, operation, arguments, agent=self.agent, subject=self.subject)

    def read(self, query: Callable[Concatenate[Transaction, "Viewer", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def run(tx: Transaction) -> T:
            if self._matched is None:
                self._matched = self._match_names(tx)
            return query(tx, self, *args, **kwargs)

        return self.core.database.read(run)

    def write(self, work: Work[object]) -> None:
        """Make a change as the operator, for which the service has no operation."""
        with self.open_scope("operator"):
            self.core.database.write(work)

    def now(self) -> datetime:
        return values.to_datetime(self.core.database.read(lambda tx: tx.now))

    def scopes(self, tx: Transaction) -> list[Address]:
        condition, params = self.names_condition()
        rows = tx.all(f"SELECT agent, subject FROM decklog_scopes s WHERE {condition}", *params)
        return sorted((Address(*row) for row in rows), key=lambda scope: (scope.agent, scope.subject or ""))

    def agents(self, tx: Transaction) -> list[str]:
        """List the agents that have a scope in view."""
        condition, params = self.names_condition()
        rows = tx.all(f"SELECT DISTINCT agent FROM decklog_scopes s WHERE {condition}", *params)
        return sorted(agent for (agent,) in rows)

    def select_in_view(self, columns: str, table: str, *, per_scope: bool = True) -> Select:
        """Select a table's rows in every scope in view, with `s.agent` and `subject` as extra columns.

        `per_scope` makes SQLite loop over the scopes, and so use the index of open rows.
        """
        condition, params = self.names_condition()
        found = Select(columns, f"decklog_scopes s {'CROSS JOIN' if per_scope else ','} {table} t")
        return found.where("t.scope = s.scope").where(condition, *params)

    def covers(self) -> tuple[str, list[str]]:
        """Return a condition, with its parameters, that a row of `t` is in view. It suits a query of a whole table."""
        condition, params = self.names_condition()
        if not params:
            return "TRUE", []
        # Reading a table in its own order is far quicker than subject by subject, and "||" hides the index.
        is_broad = self.subject is None or len(params) > PAGE_SIZE
        column = "t.scope || ''" if is_broad else "t.scope"
        return f"{column} IN (SELECT s.scope FROM decklog_scopes s WHERE {condition})", params

    def names_condition(self) -> tuple[str, list[str]]:
        """Return a condition, with its parameters, that a row of `decklog_scopes s` is in view."""
        return _among_names(self._matched or {column: [name] for column, name in self._typed().items()})

    def _typed(self) -> dict[str, str]:
        return {column: name for column, name in (("agent", self.agent), ("subject", self.subject)) if name is not None}

    def _match_names(self, tx: Transaction) -> dict[str, list[str]]:
        matched: dict[str, list[str]] = {}
        for column, typed in self._typed().items():
            condition, params = _among_names(matched)
            query = f"SELECT DISTINCT {column} FROM decklog_scopes s WHERE {condition} AND {column} IS NOT NULL"
            is_bound = getattr(self.caller, column) is not None
            is_exact = is_bound or (not self._part and tx.one(f"{query} AND {column} = ?", *params, typed))
            wanted = values.fold_name(typed)
            names = [] if is_exact else [name for (name,) in tx.all(query, *params) if wanted in values.fold_name(name)]
            if len(names) > _MOST_MATCHES:
                raise InvalidInput(f"More than {_MOST_MATCHES:,} names contain {typed!r}. Type more of the name.")
            matched[column] = names or [typed]
        return matched


def _among_names(by_column: dict[str, list[str]]) -> tuple[str, list[str]]:
    conditions = [f"s.{column} IN ({placeholders(names)})" for column, names in by_column.items()]
    return " AND ".join(conditions) or "TRUE", [name for names in by_column.values() for name in names]
