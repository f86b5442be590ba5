"""An ordinary transaction on PostgreSQL: advisory locks, and as few round trips as its queries allow."""

import functools
import hashlib
import re
import time
from collections.abc import Iterable, Sequence
from itertools import compress, islice
from typing import Any

import psycopg
from psycopg.pq.abc import PGresult

from decklog._storage.batches import placeholders
from decklog._storage.database import Lookup, Mode, Row, Transaction
from decklog._storage.postgres_recent import Recent, RowName, monotonic_now
from decklog._storage.postgres_session import NoAnswer, Query, Session, Statement

_ROWS_PER_INSERT = 1000
_FROZEN_SECONDS = 10  # The server ends a transaction left idle this long, so a frozen worker's locks come free.
_MIN_LOCK_WAIT_SECONDS = 0.25  # Even past its deadline, a transaction may wait for another that is about to commit.

NOW = "(date_part('epoch', clock_timestamp()) * 1000000)::bigint"
END_IF_FROZEN = f"SET LOCAL idle_in_transaction_session_timeout = {_FROZEN_SECONDS * 1000}"
_BEGIN = {
    "read": ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"],
    "synced": ["BEGIN ISOLATION LEVEL READ COMMITTED", END_IF_FROZEN, "SET LOCAL synchronous_commit = on"],
    "unsynced": ["BEGIN ISOLATION LEVEL READ COMMITTED", END_IF_FROZEN, "SET LOCAL synchronous_commit = off"],
}


class PostgresTransaction(Transaction):
    """Holds back statements that return nothing, and sends them with the next one that does, or with the commit."""

    skip_locked = " FOR UPDATE SKIP LOCKED"
    prefetches = True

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
    ) -> None:
        super().__init__(actor)
        self.seen: dict[RowName, Row | None] = {}
        """The rows that a later transaction may assume, as this one leaves them."""
        self._session = session
        self._recent = recent
        self._prepare = prepare
        lock_timeout = round(1000 * max(deadline - time.monotonic(), _MIN_LOCK_WAIT_SECONDS))
        self._pending: list[Statement] = [*_BEGIN[mode], f"SET LOCAL lock_timeout = {lock_timeout}", *session.settings]
        self._expected: list[Query] = []
        self._prefetched: dict[Query, list[Row]] = {}  # A new lock, or a write to their tables, makes these stale.
        self._locked: set[tuple[str, ...]] = set()
        self._fixed_time = fixed_time
        self._time: int | None = None
        self._began = False

    @property
    def now(self) -> int:
        if self._fixed_time is not None:
            return self._fixed_time
        if self._time is None:
            self._select(NOW)
            asked_at = monotonic_now()
            return self._take_time(self._flush()[-1], asked_at)
        return self._time

    def lock(self, scope_id: str, kind: str, name: str = "") -> None:
        self._lock("pg_advisory_xact_lock_shared", scope_id)
        self._lock("pg_advisory_xact_lock", scope_id, kind, name)

    def try_locks(self, names: Sequence[tuple[str, str, str]]) -> list[bool]:
        tries = ", ".join(["pg_try_advisory_xact_lock_shared(?) AND pg_try_advisory_xact_lock(?)"] * len(names))
        numbers = [number for name in names for number in (_lock_number(name[0]), _lock_number(*name))]
        self._prefetched.clear()
        taken = list(self.all(f"SELECT {tries}", *numbers)[0])
        for name in compress(names, taken):
            self._locked |= {("pg_advisory_xact_lock_shared", name[0]), ("pg_advisory_xact_lock", *name)}
        return taken

    def lock_scope(self, scope_id: str) -> None:
        self._lock("pg_advisory_xact_lock", scope_id)
        self._recent.rows.clear()  # This may be an erasure, and what it erases is not to be kept here either.

    def lookup(self, lookup: Lookup, *key: str) -> Row | None:
        row = super().lookup(lookup, *key)
        if lookup.may_be_assumed:
            self.seen[lookup, key] = row
        return row

    def write_row(self, lookup: Lookup, key: tuple[str, ...], row: Row, sql: str, params: tuple[Any, ...]) -> None:
        self.execute(sql, *params)
        if lookup.may_be_assumed:
            self.seen[lookup, key] = row

    def prefetch(self, sql: str, *params: Any) -> None:
        self._expected.append((sql, params))

    def together(self, queries: Sequence[tuple[Any, ...]]) -> list[list[Row]]:
        if all((query[0], query[1:]) in self._prefetched for query in queries):
            return [self.all(*query) for query in queries]
        return super().together(queries)

    def execute(self, sql: str, *params: Any) -> None:
        self._drop_prefetched(sql)
        self._pending.append((sql, params))

    def all(self, sql: str, *params: Any) -> list[Row]:
        if self._prefetched and (sql, params) in self._prefetched:
            return self._prefetched.pop((sql, params))
        ahead, self._expected = self._expected, []
        # The clock is read after any wait for a lock, and shares the round trip.
        needs_time = self._time is None
        if needs_time:
            self._select(NOW)
        self._pending += [(sql, params), *ahead]
        asked_at = monotonic_now()
        results = self._flush()
        if needs_time:
            self._take_time(results[-2 - len(ahead)], asked_at)
        rows, *later = map(self._session.rows, results[-1 - len(ahead) :])
        self._prefetched = dict(zip(ahead, later, strict=True))
        return rows

    def insert(self, into: str, rows: Iterable[Sequence[Any]], conflict: str = "") -> None:
        self._drop_prefetched(into)
        remaining = iter(rows)
        while batch := list(islice(remaining, _ROWS_PER_INSERT)):
            if len(batch) == 1:  # In this form it can be prepared.
                self.execute(f"INSERT INTO {into} VALUES ({placeholders(batch[0])}) {conflict}", *batch[0])
                return
            tuples = ",".join([f"({','.join(map(self._session.literal, row))})" for row in batch])
            self._pending.append(f"INSERT INTO {into} VALUES {tuples} {conflict}")
            if len(batch) == _ROWS_PER_INSERT:
                self._flush()

    def commit(self) -> str | None:
        """Commit, and return what leaves the outcome in doubt, if anything does."""
        if not self._began:
            self._flush()  # A connection that died while idle shows itself here, where trying again is safe.
        return self._send_commit()[1]

    def _send_commit(self) -> tuple[list[PGresult], str | None]:
        self._session.warnings.clear()
        self._pending.append("COMMIT")
        try:
            results = self._flush()
        except NoAnswer as silence:
            return [], str(silence)
        except psycopg.Error:
            if not self._session.connection.closed:
                raise
            return [], "the connection was lost"
        # A commit that gave up waiting for its standby succeeds with a warning, and a failover may undo it.
        return results, next(iter(self._session.warnings), None)

    def _take_time(self, result: PGresult, asked_at: int) -> int:
        self._time = int(result.get_value(0, result.nfields - 1) or 0)
        self._recent.note_clock(self._time, asked_at)
        return self._time

    def _drop_prefetched(self, write: str) -> None:
        if self._prefetched:
            for query in [each for each in self._prefetched if _tables_in(each[0]) & _tables_in(write)]:
                del self._prefetched[query]

    def _lock(self, function: str, *name: str) -> None:
        if (function, *name) not in self._locked:
            self._locked.add((function, *name))
            self._select(f"{function}(?)", _lock_number(*name))
            self._time = None  # The wait for the lock makes an earlier reading stale.
            self._prefetched.clear()

    def _select(self, call: str, *params: int) -> None:
        last = self._pending[-1] if self._pending else ""
        if isinstance(last, tuple) and last[0].startswith("SELECT pg_advisory"):
            # The server calls them in order, and runs one statement less.
            self._pending[-1] = (f"{last[0]}, {call}", last[1] + params)
        else:
            self._pending.append((f"SELECT {call}", params))

    def _flush(self) -> list[PGresult]:
        statements, self._pending = self._pending, []
        self._began = True
        return self._session.send(statements, prepare=self._prepare)


@functools.lru_cache(maxsize=64)
def _lock_number(*name: str) -> int:
    return int.from_bytes(hashlib.sha256("\0".join(name).encode()).digest()[:8]) >> 1


@functools.lru_cache(maxsize=256)
def _tables_in(sql: str) -> frozenset[str]:
    return frozenset(re.findall(r"\bdecklog_\w+", sql))
