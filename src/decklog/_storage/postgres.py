"""PostgreSQL: transaction-level advisory locks, and no session state, so that it also works behind a pooler."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar, TypeVar

import platformdirs  # Not on first use: a child forked while another thread imports it would wait for ever.
import psycopg
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict

from decklog._storage.database import LOCK_TIMEOUT, Column, Database, Mode, Work
from decklog._storage.pool import Pool
from decklog._storage.transaction import Clock, Row, Transaction
from decklog.errors import CommitInDoubt, InvalidInput, StoreUnavailable

T = TypeVar("T")
Query = tuple[str, tuple[Any, ...]]

_CONNECTIONS = 8
_ROWS_PER_INSERT = 1000
_ROWS_PER_FETCH = 200
_TYPES = {"bigint": int, "double precision": float, "text": str, "bytea": bytes}
_RECONNECT_SECONDS = 5.0  # Rides out a restart of the server, yet reports an outage while someone is still looking.
_FROZEN_SECONDS = 10  # The server ends a transaction left idle this long, so a frozen worker's locks come free.

# Without these, a call over a broken network would wait for the system's own time-outs, which take many minutes.
_DEFAULTS = {
    "application_name": "decklog",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}

_BEGIN_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED;"
    f"SET LOCAL idle_in_transaction_session_timeout = {_FROZEN_SECONDS * 1000};"
    f"SET LOCAL lock_timeout = {LOCK_TIMEOUT * 1000:.0f};"
)
_BEGIN = {
    "read": b"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    "synced": (_BEGIN_WRITE + "SET LOCAL synchronous_commit = on").encode(),
    "unsynced": (_BEGIN_WRITE + "SET LOCAL synchronous_commit = off").encode(),
}
_NOW = b"SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"


class _Session:
    """A connection that sends several statements in one round trip."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        self.connection = psycopg.connect(**parameters, autocommit=True, prepare_threshold=None)
        self.warnings: list[str] = []
        self.connection.add_notice_handler(self._noticed)
        self._cursor = self.connection.cursor()
        self._quote = Transformer(self.connection).as_literal

    def bind(self, sql: str, params: Sequence[Any]) -> bytes:
        """The statement with its parameters quoted by the driver. Only such statements can share a round trip."""
        first, *rest = sql.encode().split(b"?")
        return first + b"".join([self.literal(param) + piece for param, piece in zip(params, rest, strict=True)])

    def literal(self, value: Any) -> bytes:
        return b"NULL" if value is None else self._quote(value)

    def send(self, statements: list[bytes]) -> psycopg.Cursor[Row]:
        return self._cursor.execute(b";".join(statements))

    def close(self) -> None:
        self.connection.close()

    def _noticed(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            self.warnings.append(notice.message_primary or "a warning")


class PostgresTransaction(Transaction):
    """Holds back statements that return nothing, and sends them with the next one that does, or with the commit."""

    def __init__(self, session: _Session, mode: Mode, actor: str, fixed_time: int | None) -> None:
        super().__init__(actor, fixed_time)
        self._session = session
        self._waiting = [_BEGIN[mode]]
        self._expected: list[Query] = []
        self._fetched: dict[Query, list[Row]] = {}  # Ahead of their turn. Any write or new lock makes them stale.
        self._locked: set[tuple[str, ...]] = set()
        self._time: int | None = None
        self._began = False

    def lock(self, scope_id: str, kind: str, name: str = "") -> None:
        self._lock("pg_advisory_xact_lock_shared", scope_id)
        self._lock("pg_advisory_xact_lock", scope_id, kind, name)

    def lock_scope(self, scope_id: str) -> None:
        self._lock("pg_advisory_xact_lock", scope_id)

    def expect(self, sql: str, *params: Any) -> None:
        self._expected.append((sql, params))

    def execute(self, sql: str, *params: Any) -> None:
        self._fetched.clear()
        self._waiting.append(self._session.bind(sql, params))

    def all(self, sql: str, *params: Any) -> list[Row]:
        if self._fetched and (sql, params) in self._fetched:
            return self._fetched.pop((sql, params))
        ahead, self._expected = self._expected, []
        # The clock is read after any wait for a lock, and shares the round trip.
        timed = self._time is None and self._fixed_time is None
        if timed:
            self._waiting.append(_NOW)
        self._waiting += [self._session.bind(*query) for query in [(sql, params), *ahead]]
        cursor = self._flush()
        if timed:
            self._time = cursor.set_result(-2 - len(ahead)).fetchall()[0][0]
        rows, *later = [cursor.set_result(index).fetchall() for index in range(-1 - len(ahead), 0)]
        self._fetched = dict(zip(ahead, later, strict=True))
        return rows

    def insert(self, into: str, rows: Iterable[Sequence[Any]], conflict: str = "") -> None:
        self._fetched.clear()
        remaining = iter(rows)
        while batch := list(islice(remaining, _ROWS_PER_INSERT)):
            tuples = b",".join([b"(%b)" % b",".join(map(self._session.literal, row)) for row in batch])
            self._waiting.append(b"INSERT INTO %b VALUES %b %b" % (into.encode(), tuples, conflict.encode()))
            if len(batch) == _ROWS_PER_INSERT:
                self._flush()

    def commit(self) -> str | None:
        """Commit, and return what leaves the outcome in doubt, if anything does."""
        if not self._began:
            self._flush()  # A connection that died while idle shows itself here, where trying again is safe.
        self._session.warnings.clear()
        self._waiting.append(b"COMMIT")
        try:
            self._flush()
        except psycopg.Error:
            if not self._session.connection.closed:
                raise
            return "the connection was lost"
        # A commit that gave up waiting for its standby succeeds with a warning, and a failover may undo it.
        return next(iter(self._session.warnings), None)

    def _lock(self, function: str, *name: str) -> None:
        if (function, *name) not in self._locked:
            self._locked.add((function, *name))
            number = int.from_bytes(hashlib.sha256("\0".join(name).encode()).digest()[:8]) >> 1
            self._waiting.append(f"SELECT {function}({number})".encode())
            self._time = None  # The wait for the lock makes an earlier reading stale.
            self._fetched.clear()

    def _flush(self) -> psycopg.Cursor[Row]:
        statements, self._waiting = self._waiting, []
        self._began = True
        return self._session.send(statements)

    def _database_time(self) -> int:
        if self._time is None:
            self._waiting.append(_NOW)
            self._time = int(self._flush().set_result(-1).fetchall()[0][0])
        return self._time


class Postgres(Database):
    column_types: ClassVar = {
        "SEQUENCE": "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
        "INTEGER": "BIGINT",
        "REAL": "DOUBLE PRECISION",
        "TEXT": 'TEXT COLLATE "C"',
        "BLOB": "BYTEA",
        "WITHOUT ROWID": "",
    }

    def __init__(self, url: str, actor: str, clock: Clock | None) -> None:
        super().__init__(actor, clock)
        given = _parse(url)
        self.location = "postgresql://{}{}/{}".format(
            given.get("host", ""), f":{given['port']}" if "port" in given else "", given.get("dbname", "")
        )
        parameters = {**_DEFAULTS, **given, "client_encoding": "utf8"}
        self._pool = Pool(lambda: _Session(parameters), _CONNECTIONS)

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

    def holders_folder(self) -> str:
        root = os.environ.get("DECKLOG_LOCK_DIR") or os.path.join(platformdirs.user_state_dir("decklog"), "locks")
        return os.path.join(os.path.abspath(root), self.store_id)

    def close(self) -> None:
        self._pool.close()

    def _transact(self, work: Work[T], mode: Mode) -> T:
        deadline = None
        pause = 0.0
        while True:
            try:
                return self._try_once(work, mode)
            except psycopg.Error as error:
                # Before the store has opened, a failure is more likely a wrong address than a restart.
                deadline = deadline or time.monotonic() + (_RECONNECT_SECONDS if self.store_id else 0)
                if not _may_pass(error) or time.monotonic() >= deadline:
                    raise self._explain(error) from error
            time.sleep(pause)
            pause = min(2 * pause + 0.02, 0.5)

    def _try_once(self, work: Work[T], mode: Mode) -> T:
        session = self._pool.take()
        try:
            tx = PostgresTransaction(session, mode, self.actor, self._fixed_time())
            result = work(tx)
            if mode != "read" and (doubt := tx.commit()):
                raise CommitInDoubt(
                    f"{self.location} did not confirm a commit ({doubt}). Read the record back, or try again."
                )
            return result
        finally:
            clean = False
            try:
                clean = _roll_back(session.connection)
            finally:
                self._pool.give_back(session, broken=not clean)

    def _explain(self, error: psycopg.Error) -> StoreUnavailable:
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


def _parse(url: str) -> dict[str, Any]:
    # The driver's own message quotes the URL, and a stray "@" or "/" would put part of a password in the host.
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeDecodeError):
        given = None
    if (
        given is None
        or "@" in f"{given.get('host', '')[1:]}{given.get('dbname', '')}"  # type: ignore[index]
        or str(given.get("port", "")).strip("0123456789,")
    ):
        raise InvalidInput(
            "The PostgreSQL URL cannot be read. Write postgresql://user:password@host:port/database, and "
            "percent-encode any special characters in the password."
        )
    return given


def _may_pass(error: psycopg.Error) -> bool:
    """Whether the transaction was rolled back for a passing reason: a lost connection, a restart or a deadlock."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(("08", "40", "57P", "25P03"))


def _roll_back(connection: psycopg.Connection[Row]) -> bool:
    """End any open transaction, and return whether the connection can be used again."""
    try:
        if connection.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            connection.rollback()
    except psycopg.Error:
        return False
    return True
