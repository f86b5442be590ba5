"""Filtered queries, and lists that say how much their limit left out."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from decklog._storage import values
from decklog._storage.batches import placeholders
from decklog._storage.database import Row, Transaction

T = TypeVar("T")

DEFAULT_LIMIT = 1000
_LAST_CHARACTER = "\U0010ffff"


class Listing(list[T]):
    """A list, with the number of matching items that its limit left out in `omitted`."""

    def __init__(self, items: Iterable[T] = (), omitted: int = 0) -> None:
        super().__init__(items)
        self.omitted = omitted


def keep_last(items: Sequence[T], limit: int | None) -> Listing[T]:
    omitted = 0 if limit is None else max(0, len(items) - values.check_count(limit, "limit"))
    return Listing(items[omitted:], omitted)


class Select:
    """A query over a table that has a `seq` column, built one condition at a time."""

    def __init__(self, columns: str, source: str) -> None:
        self._columns = columns
        self._source = source
        self._conditions = ["TRUE"]
        self._params: list[Any] = []

    def where(self, condition: str, *params: Any) -> "Select":
        self._conditions.append(condition)
        self._params.extend(params)
        return self

    def equal(self, column: str, value: str | None) -> "Select":
        """Keep rows with this value. `None` keeps all."""
        return self if value is None else self.where(f"{column} = ?", value)

    def among(self, column: str, allowed: Sequence[str]) -> "Select":
        return self.where(f"{column} IN ({placeholders(allowed)})", *allowed)

    def starting_with(self, column: str, prefix: str | None) -> "Select":
        """Keep rows that start with `prefix`, which unlike in LIKE has no special characters."""
        if prefix is None or prefix == "":
            return self
        values.check_name(prefix, "prefix")
        return self.where(f"{column} BETWEEN ? AND ?", prefix, prefix + _LAST_CHARACTER * (values.MAX_NAME_BYTES // 4))

    def oldest(self, tx: Transaction, limit: int) -> list[Row]:
        return tx.all(f"SELECT {self._columns} {self._body()} ORDER BY seq LIMIT ?", *self._params, limit)

    def newest(self, tx: Transaction, record: Callable[[Row], T], limit: int | None) -> Listing[T]:
        """The last `limit` rows, oldest first."""
        # Without a limit, "+" keeps SQLite from preferring an index that gives the order to one that finds the rows.
        order = "+seq DESC" if limit is None else f"seq DESC LIMIT {values.check_count(limit, 'limit')}"
        rows = tx.all(f"SELECT {self._columns} {self._body()} ORDER BY {order}", *self._params)
        total = tx.value(f"SELECT COUNT(*) {self._body()}", *self._params) if len(rows) == limit else len(rows)
        return Listing(map(record, reversed(rows)), total - len(rows))

    def _body(self) -> str:
        return f"FROM {self._source} WHERE {' AND '.join(self._conditions)}"
