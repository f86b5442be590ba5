"""An optimistic transaction, which takes one round trip where an ordinary one takes two.

The rule runs first, unchanged, on assumptions: each row is as this process last saw it, or absent if it saw none, and
the time is what the server's clock must say by now. Then one message takes the rule's locks, checks every assumption
under them, makes the rule's writes if all hold, and commits. So it stores just what an ordinary transaction would have.

If an assumption is wrong, the writes match no row, the commit is empty, and the rule is run again in the ordinary way.
Nothing fails on the server, which would log the whole message with the user's data in it.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from operator import is_not
from typing import Any

from decklog._storage.database import Lookup, Mode, Row
from decklog._storage.postgres_recent import TOO_LARGE, Recent, RowName
from decklog._storage.postgres_session import Query, Session
from decklog._storage.postgres_transaction import END_IF_FROZEN, NOW, PostgresTransaction

VALID_FOR = 100_000
"""The microseconds by which the server's clock may be past the assumed time, once it has the locks.

To a rule, that is no different from an ordinary transaction that takes this long from reading the clock to writing.
"""

_MARK_AS_HELD = "set_config('decklog.assumptions', 'held', true)"  # The setting ends with the transaction.
_HAVE_HELD = "current_setting('decklog.assumptions', true) = 'held'"
_IS_IN_TIME = f"{NOW} >= ? AND {NOW} <= ?"
_INSERT = re.compile(r"(INSERT INTO \w+ \([\w, ]+\)) VALUES \(([?, ]+)\)( ON CONFLICT DO NOTHING|)")
_CHANGE_BY_KEY = re.compile(r"(UPDATE \w+ SET \w+ = \?(, \w+ = \?)*|DELETE FROM \w+) WHERE \w+ = \?( AND \w+ = \?)*")


class CannotAssume(Exception):
    """The rule needs something that only an ordinary transaction can do. Nothing has been sent."""


class OptimisticTransaction(PostgresTransaction):
    prefetches = False

    def __init__(
        self,
        session: Session,
        recent: Recent,
        mode: Mode,
        actor: str,
        fixed_time: int | None,
        deadline: float,
        *,
        prepare: bool,
        server_time: int,
    ) -> None:
        now = server_time if fixed_time is None else fixed_time
        super().__init__(session, recent, mode, actor, now, deadline, prepare=prepare)
        self.has_held = False
        """Whether the server has found all the assumptions true, and so has made the writes."""
        self._pending.remove(END_IF_FROZEN)  # The server never waits for this client while it holds the locks.
        self._server_time = server_time
        self._assumed: dict[RowName, Row | None] = {}
        self._writes: list[Query] = []
        self._first_written: RowName | None = None

    def stop_assuming(self) -> None:
        raise CannotAssume

    def lookup(self, lookup: Lookup, *key: str) -> Row | None:
        name = (lookup, key)
        if not lookup.may_be_assumed or (self._writes and any(lookup.table in sql for sql, _ in self._writes)):
            raise CannotAssume
        row = self._assumed.setdefault(name, self._recent.rows.get(name))
        if row == TOO_LARGE:
            raise CannotAssume
        return row

    def prefetch(self, sql: str, *params: Any) -> None: ...

    def all(self, sql: str, *params: Any) -> list[Row]:
        raise CannotAssume

    def insert(self, into: str, rows: Iterable[Sequence[Any]], conflict: str = "") -> None:
        raise CannotAssume

    def execute(self, sql: str, *params: Any) -> None:
        if _only_if(sql, _HAVE_HELD) is None:
            raise CannotAssume
        self._writes.append((sql, params))

    def write_row(self, lookup: Lookup, key: tuple[str, ...], row: Row, sql: str, params: tuple[Any, ...]) -> None:
        if not self._writes:
            self._first_written = (lookup, key)
        super().write_row(lookup, key, row, sql, params)

    def commit(self) -> str | None:
        # A write of exactly one row can carry the check, which spares the server a statement.
        carrier, others = (self._writes[0], self._writes[1:]) if self._first_written else (None, self._writes)
        self._pending.append(self._check(carrier))
        self._pending += [(str(_only_if(sql, _HAVE_HELD)), params) for sql, params in others]
        results, doubt = self._send_commit()
        self.has_held = bool(results) and results[-1].ntuples == 1
        return doubt

    def _check(self, carrier: Query | None) -> Query:
        """The statement that gives a row, and lets the writes go ahead, only if every assumption holds."""
        write, write_params = carrier or (None, ())
        conditions = [_IS_IN_TIME]
        params: list[Any] = [self._server_time, self._server_time + VALID_FOR]
        for name, row in self._assumed.items():
            lookup, key = name
            if row is None:
                conditions.append(f"NOT EXISTS (SELECT FROM {lookup.table} WHERE {lookup.where})")
                params += key
                continue
            has_value = tuple(map(is_not, row, repeat(None)))
            if name == self._first_written:  # The carrier is an update of this row, so it is at the row already.
                conditions.append(_is_unchanged(lookup, has_value))
            else:
                unchanged = _is_unchanged(lookup, has_value)
                conditions.append(f"EXISTS (SELECT FROM {lookup.table} WHERE {lookup.where} AND {unchanged})")
                params += key
            params += compress(row, has_value)
        all_hold = " AND ".join(conditions)
        if write is None:
            return f"SELECT {_MARK_AS_HELD} WHERE {all_hold}", tuple(params)
        return f"{_only_if(write, all_hold)} RETURNING {_MARK_AS_HELD}", (*write_params, *params)


@functools.lru_cache(maxsize=256)
def _is_unchanged(lookup: Lookup, has_value: tuple[bool, ...]) -> str:
    """Compare every column. With `=`, the server might choose an index on one of them over that on the key."""
    filled = list(compress(lookup.columns, has_value))
    empty = [column for column in lookup.columns if column not in filled]
    same_values = f"({', '.join(filled)}) IS NOT DISTINCT FROM ({', '.join('?' * len(filled))})"
    still_empty = f"num_nonnulls({', '.join(empty)}) = 0"
    return " AND ".join(compress([same_values, still_empty], [filled, empty]))


@functools.lru_cache(maxsize=256)
def _only_if(write: str, condition: str) -> str | None:
    """The write with a condition, whose parameters come after its own. It is `None` for any but the simplest forms."""
    if insert := _INSERT.fullmatch(write):
        into, marks, conflict = insert.groups()
        return f"{into} SELECT {marks} WHERE {condition}{conflict}"
    return f"{write} AND {condition}" if _CHANGE_BY_KEY.fullmatch(write) else None
