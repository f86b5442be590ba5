"""PostgreSQL: transaction-level advisory locks, and no need of session state, so that it also works behind a pooler."""

import functools
import hashlib
import os
import re
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from typing import Any, ClassVar, TypeVar

import platformdirs
import psycopg
from psycopg.pq.abc import PGresult

from decklog._storage import postgres_urls
from decklog._storage.batches import placeholders
from decklog._storage.database import (
    Clock,
    Column,
    Database,
    Mode,
    Row,
    Transaction,
    Work,
    this_thread,
    without_password,
)
from decklog._storage.pool import Pool
from decklog._storage.postgres_prepared import LOST_STATEMENT
from decklog._storage.postgres_session import Query, Session, Statement
from decklog.errors import CommitInDoubt, DecklogError, InvalidInput, StoreUnavailable

T = TypeVar("T")

_MIN_DRIVER_VERSION = (3, 3)  # This version added `Cursor.set_result`.
_CONNECTIONS = 8
_ROWS_PER_INSERT = 1000
_ROWS_PER_FETCH = 200
_TYPES = {"bigint": int, "double precision": float, "text": str, "bytea": bytes}
_RECONNECT_SECONDS = 5.0  # This outlasts a restart of the server, yet reports an outage promptly.
_FROZEN_SECONDS = 10  # The server ends a transaction left idle this long, so a frozen worker's locks come free.

_MIN_LOCK_WAIT_SECONDS = 0.25  # Even past its deadline, a transaction may wait for another that is about to commit.
# A server can be silent with its connection alive: it is frozen, or a commit waits for a standby that has gone.
# These limits count from the deadline. They also end a wait for several locks, each with its own `lock_timeout`.
_SILENT_WRITE_SECONDS = 2.0  # The server's own time-out, which says more, comes first.
_SILENT_READ_SECONDS = 90.0  # An audit of a large store may take a while.
_SILENT_MIGRATION_SECONDS = 3600.0

_BEGIN_WRITE = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED;SET LOCAL idle_in_transaction_session_timeout = {_FROZEN_SECONDS * 1000};"
)
_BEGIN = {
    "read": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    "synced": _BEGIN_WRITE + "SET LOCAL synchronous_commit = on",
    "unsynced": _BEGIN_WRITE + "SET LOCAL synchronous_commit = off",
}
_IDENTITY = (
    "SELECT oid::text, 'decklog_meta'::regclass::oid::text, extract(epoch FROM pg_postmaster_start_time())::text "
    "FROM pg_database WHERE datname = current_database()"
)
_SCHEMAS_WITH_A_STORE = (
    "SELECT current_schema(), schemaname FROM pg_tables WHERE tablename = 'decklog_meta' "
    "AND schemaname = ANY (current_schemas(false)) ORDER BY array_position(current_schemas(false), schemaname)"
)
_NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"


_open_handles: "set[weakref.ref[Postgres]]" = set()


class PostgresTransaction(Transaction):
    """Holds back statements that return nothing, and sends them with the next one that does, or with the commit."""

    skip_locked = " FOR UPDATE SKIP LOCKED"

    def __init__(
        self, session: Session, mode: Mode, actor: str, fixed_time: int | None, deadline: float, *, prepare: bool
    ) -> None:
        super().__init__(actor)
        self._session = session
        self._prepare = prepare
        lock_timeout = round(1000 * max(deadline - time.monotonic(), _MIN_LOCK_WAIT_SECONDS))
        self._pending: list[Statement] = [_BEGIN[mode], f"SET LOCAL lock_timeout = {lock_timeout}", *session.settings]
        self._expected: list[Query] = []
        self._prefetched: dict[Query, list[Row]] = {}  # A new lock, or a write to their tables, makes these stale.
        self._locked: set[tuple[str, ...]] = set()
        self._time = self._fixed_time = fixed_time
        self._began = False

    @property
    def now(self) -> int:
        if self._time is None:
            self._select(_NOW)
            self._time = int(self._session.rows(self._flush()[-1])[0][-1])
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

    def prefetch(self, sql: str, *params: Any) -> None:
        self._expected.append((sql, params))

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
            self._select(_NOW)
        self._pending += [(sql, params), *ahead]
        results = self._flush()
        if needs_time:
            self._time = self._session.rows(results[-2 - len(ahead)])[0][-1]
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
        self._session.warnings.clear()
        self._pending.append("COMMIT")
        try:
            self._flush()
        except psycopg.Error:
            if not self._session.connection.closed:
                raise
            return "the connection was lost"
        # A commit that gave up waiting for its standby succeeds with a warning, and a failover may undo it.
        return next(iter(self._session.warnings), None)

    def _drop_prefetched(self, write: str) -> None:
        for query in [each for each in self._prefetched if _tables_in(each[0]) & _tables_in(write)]:
            del self._prefetched[query]

    def _lock(self, function: str, *name: str) -> None:
        if (function, *name) not in self._locked:
            self._locked.add((function, *name))
            self._select(f"{function}(?)", _lock_number(*name))
            self._time = self._fixed_time  # The wait for the lock makes an earlier reading stale.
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


class Postgres(Database):
    column_types: ClassVar = {
        "SEQUENCE": "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
        "INTEGER": "BIGINT",
        "REAL": "DOUBLE PRECISION",
        "TEXT": 'TEXT COLLATE "C"',
        "BLOB": "BYTEA",
        "WITHOUT ROWID": "",
        "INSTR": "STRPOS",
    }

    def __init__(self, url: str, actor: str, clock: Clock | None) -> None:
        super().__init__(actor, clock)
        if tuple(map(int, re.findall(r"\d+", psycopg.__version__)[:2])) < _MIN_DRIVER_VERSION:
            raise InvalidInput(
                f"psycopg {psycopg.__version__} is installed, and decklog needs {_MIN_DRIVER_VERSION[0]}."
                f"{_MIN_DRIVER_VERSION[1]} or later. Upgrade it: pip install --upgrade 'psycopg[binary]'"
            )
        parsed = self._url = postgres_urls.parse(url)
        self.location = parsed.location
        self._shown_url = without_password(url)
        self.identity = (self.location,)  # This stands in until `identify` is called.
        self._may_prepare = True
        self._pool = Pool(lambda: Session(parsed.parameters, parsed.schema), _CONNECTIONS, self.location)
        try:
            self.read(self._refuse_unclear_schema)
        except BaseException:
            self.close()
            raise

    @property
    def lasting_identity(self) -> tuple[str, ...]:
        return self.identity[:2]

    @property
    def url(self) -> str:
        return self._shown_url

    def identify(self) -> None:
        # Only its start time tells a server from its clones. That changes at a restart or a failover, so handles that
        # were opened earlier are asked again.
        identity = self.read(_read_identity)
        for reference in _open_handles.copy():
            other = reference()
            if other is not None and other.identity[:2] == identity[:2] and other._is_same_store(self, identity):
                identity = other.identity
                break
        self.identity = identity
        _open_handles.add(weakref.ref(self, _open_handles.discard))

    def has_table(self, tx: Transaction, name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = ANY (current_schemas(false))"
        return tx.one(query, name) is not None

    def columns(self, tx: Transaction, table: str) -> list[Column]:
        query = (
            "SELECT attname, format_type(atttypid, NULL), attnotnull FROM pg_attribute "
            "WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )
        return [Column(name, _TYPES[kind], not required) for name, kind, required in tx.all(query, table)]

    def stream(self, tx: Transaction, sql: str, *params: Any) -> Iterator[Row]:
        tx.execute(f"DECLARE decklog_stream NO SCROLL CURSOR FOR {sql}", *params)
        while len(rows := tx.all(f"FETCH {_ROWS_PER_FETCH} FROM decklog_stream")) == _ROWS_PER_FETCH:
            yield from rows
        tx.execute("CLOSE decklog_stream")
        yield from rows

    def lock_folder(self) -> str:
        root = os.environ.get("DECKLOG_LOCK_DIR") or os.path.join(platformdirs.user_state_dir("decklog"), "locks")
        return os.path.join(os.path.abspath(root), self.store_id)

    def close(self) -> None:
        self._pool.close()

    def _is_same_store(self, newer: "Postgres", identity: tuple[str, ...]) -> bool:
        if self._pool.closed:
            return False
        try:
            return self._url == newer._url or self.identity == identity or self.read(_read_identity) == identity
        except DecklogError:
            return False

    def _refuse_unclear_schema(self, tx: Transaction) -> None:
        """Using a store further down the path could mix two stores, and making a new one could repeat every effect."""
        if (schema := self._url.schema) is not None and tx.value("SELECT current_schema()") is None:
            raise InvalidInput(
                f"{self.location} has no schema {schema!r} that this user may use. Create it, or correct the URL."
            )
        first, found = tx.one(_SCHEMAS_WITH_A_STORE) or (None, None)
        if first != found:
            raise InvalidInput(
                f"The search_path of {self.location} begins with the schema {first!r}, which has no store, and goes "
                f"on to {found!r}, which has one. To go on with that store and all that it has done, add "
                f"schema={found} to the URL's parameters. For a new, empty store, add schema={first}."
            )

    def _transact(self, work: Work[T], mode: Mode, deadline: float) -> T:
        retry_until = None
        pause = 0.0
        while True:
            try:
                return self._pool.use(lambda session: self._try_once(session, work, mode, deadline), deadline)
            except psycopg.Error as error:
                if error.sqlstate in LOST_STATEMENT:  # A pooler has passed for the server itself.
                    self._may_prepare = False
                # Before the store has opened, a failure is more likely a wrong address than a restart.
                retry_until = retry_until or min(
                    deadline, time.monotonic() + (_RECONNECT_SECONDS if self.store_id else 0)
                )
                if not _is_transient(error) or time.monotonic() >= retry_until:
                    raise self._translate_error(error) from error
                if pause and error.sqlstate in (None, "57P03") and this_thread.on_outage is not None:
                    this_thread.on_outage(self._translate_error(error))
            time.sleep(pause)
            pause = min(2 * pause + 0.02, 0.5)

    def _try_once(self, session: Session, work: Work[T], mode: Mode, deadline: float) -> T:
        writing = _SILENT_WRITE_SECONDS if self.store_id else _SILENT_MIGRATION_SECONDS
        session.deadline, session.grace = deadline, _SILENT_READ_SECONDS if mode == "read" else writing
        # Reads are left out since their best plans depend on their values, and migrations since they change tables.
        prepare = mode != "read" and bool(self.store_id) and self._may_prepare and session.is_direct()
        tx = PostgresTransaction(session, mode, self.actor, self._fixed_time(), deadline, prepare=prepare)
        result = work(tx)
        if mode != "read" and (doubt := tx.commit()):
            raise CommitInDoubt(
                f"{self.location} did not confirm a commit ({doubt}). Read the record back, or try again."
            )
        return result

    def _translate_error(self, error: psycopg.Error) -> StoreUnavailable:
        cause = " ".join((error.diag.message_primary or str(error)).split())
        if isinstance(error, psycopg.errors.DiskFull):
            fix = "Free some disk space on the server, then try again."
        elif isinstance(error, psycopg.errors.LockNotAvailable):
            fix = "Another session holds a lock. End it, then try again."
        elif isinstance(error, psycopg.OperationalError) or error.sqlstate is None:
            fix = "Check that the server is running, and the URL's host, database, user and password."
        else:
            fix = "Check that this is the primary server, and that this user may create and write tables."
        return StoreUnavailable(f"Cannot use the store at {self.location}: {cause.rstrip('.')}. {fix}")


@functools.lru_cache(maxsize=64)
def _lock_number(*name: str) -> int:
    return int.from_bytes(hashlib.sha256("\0".join(name).encode()).digest()[:8]) >> 1


@functools.lru_cache(maxsize=256)
def _tables_in(sql: str) -> frozenset[str]:
    return frozenset(re.findall(r"\bdecklog_\w+", sql))


def _read_identity(tx: Transaction) -> tuple[str, ...]:
    return tx.all(_IDENTITY)[0]


def _is_transient(error: psycopg.Error) -> bool:
    """A lost connection, a restart or a deadlock rolls the transaction back, so it can be tried again."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(("08", "40", "57P", "25P03", *LOST_STATEMENT))
