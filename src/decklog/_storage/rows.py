"""Maps rows to dataclasses, and writes back only the columns that changed."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from itertools import compress, repeat
from operator import attrgetter, is_not, itemgetter, ne
from typing import Any, Generic, TypeVar

from decklog._storage.database import Lookup, Row, Transaction
from decklog._storage.scopes import Address


@dataclass
class ScopedRow:
    """A row of one scope. Every field that a subclass adds is kept in a column."""

    scope: Address
    stored_row: Row | None = field(default=None, init=False, repr=False)
    """This is `None` until the row is in the database."""


S = TypeVar("S", bound=ScopedRow)
Codec = tuple[Callable[[Any], Any], Callable[[Any], Any]]

FLAG: Codec = (int, bool)
LIST: Codec = (
    lambda items: json.dumps(items) if items else "[]",
    lambda text: [] if text == "[]" else json.loads(text),
)
DICT: Codec = (
    lambda items: json.dumps(items) if items else "{}",
    lambda text: {} if text == "{}" else json.loads(text),
)
OPTIONAL_LIST: Codec = (
    lambda items: json.dumps(items, ensure_ascii=False) if items else None,
    lambda encoded: json.loads(encoded) if encoded else [],
)
OPTIONAL_DICT: Codec = (OPTIONAL_LIST[0], lambda encoded: json.loads(encoded) if encoded else {})
OPTIONAL_FLAG: Codec = (lambda flag: int(flag) or None, bool)
_NEVER = object()
_WHEN_EMPTY: dict[Codec, tuple[object, Any]] = {
    codec: (codec[0](kind()), kind)
    for codec, kind in [(LIST, list), (DICT, dict), (OPTIONAL_LIST, list), (OPTIONAL_DICT, dict), (OPTIONAL_FLAG, bool)]
}


class Table(Generic[S]):
    """Maps a `ScopedRow` class to a table, in which the scope and the first `key_length` columns name a row.

    `columns` lists the stored names, with spaces between them. A column whose attribute has another name is written
    `column=attribute`, so the fields of the class can be renamed and reordered freely. `codecs` goes by column, and
    `may_be_assumed` is that of a `Lookup`.
    """

    def __init__(
        self,
        name: str,
        record: type[S],
        columns: str,
        *,
        key_length: int = 1,
        codecs: Mapping[str, Codec] | None = None,
        may_be_assumed: bool = False,
    ) -> None:
        self.name = name
        self._record = record
        self._names = [entry.partition("=")[0] for entry in columns.split()]
        attributes = [entry.rpartition("=")[2] for entry in columns.split()]
        declared = [each.name for each in fields(record)][len(fields(ScopedRow)) :]
        if unmatched := set(attributes) ^ set(declared):
            raise TypeError(
                f"The columns of {name} and the fields of {record.__name__} differ in {', '.join(sorted(unmatched))}. "
                "List a column for each field, as `column=attribute` where their names differ."
            )
        # Most of these columns are empty in most rows, and are then not worth a call of their codec.
        self._codecs = [
            (self._names.index(column), *codec, *_WHEN_EMPTY.get(codec, (_NEVER, None)))
            for column, codec in (codecs or {}).items()
        ]
        self._values = attrgetter(*attributes)
        self._in_order_of_fields = itemgetter(*map(attributes.index, declared))
        self._key_length = key_length
        self._lookup = Lookup(name, self._names, ["scope", *self._names[:key_length]], may_be_assumed=may_be_assumed)
        self.columns = ", ".join(self._names)

    def build(self, scope: Address, row: Row) -> S:
        decoded = list(row)
        for index, _, decode, stored_empty, make_empty in self._codecs:
            decoded[index] = make_empty() if row[index] == stored_empty else decode(row[index])
        record = self._record(scope, *self._in_order_of_fields(decoded))
        record.stored_row = row
        return record

    def from_columns(self, scope: Address, by_column: Mapping[str, Any]) -> S:
        return self.build(scope, tuple(by_column[name] for name in self._names))

    def get(self, tx: Transaction, scope: Address, *key: str) -> S | None:
        row = tx.lookup(self._lookup, scope.id, *key)
        return None if row is None else self.build(scope, row)

    def prefetch(self, tx: Transaction, scope: Address, *key: str) -> None:
        """Have the row fetched with the next query, for a `get` that follows it."""
        tx.prefetch(self._lookup.sql, scope.id, *key)

    def save(self, tx: Transaction, record: S) -> None:
        """Write the columns that changed, if any did. The row must have been locked before it was read."""
        row = list(self._values(record))
        for index, encode, _, stored_empty, make_empty in self._codecs:
            row[index] = stored_empty if make_empty and not row[index] else encode(row[index])
        saved, key = tuple(row), (record.scope.id, *row[: self._key_length])
        if record.stored_row is None:
            given = tuple(map(is_not, row, repeat(None)))
            tx.write_row(self._lookup, key, saved, _insert_sql(self, given), (key[0], *compress(row, given)))
        elif any(changed := tuple(map(ne, row, record.stored_row))):
            tx.write_row(self._lookup, key, saved, _update_sql(self, changed), (*compress(row, changed), *key))
        record.stored_row = saved

    def delete(self, tx: Transaction, scope: Address, *key: str) -> None:
        tx.execute(f"DELETE FROM {self.name} WHERE {self._lookup.where}", scope.id, *key)


@lru_cache(maxsize=256)
def _insert_sql(table: Table[Any], chosen: tuple[bool, ...]) -> str:
    names = list(compress(table._names, chosen))
    return f"INSERT INTO {table.name} (scope, {', '.join(names)}) VALUES (?{', ?' * len(names)})"


@lru_cache(maxsize=256)
def _update_sql(table: Table[Any], chosen: tuple[bool, ...]) -> str:
    return f"UPDATE {table.name} SET {' = ?, '.join(compress(table._names, chosen))} = ? WHERE {table._lookup.where}"
